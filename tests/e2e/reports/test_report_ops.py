"""cutrace report ops."""

import json
import os
import random
import subprocess
from collections import Counter, defaultdict

import pytest

import tracefile as tf
from environments import heavy_python
from harness import by_name, cutrace, cutrace_json
from raw_samples import GPU_WORK, events, rows
from samples import sample
from tracefile import Trace

IS_OPERATOR = 2
FIELDS = ("count", "self_cpu_ns", "total_cpu_ns", "self_gpu_ns", "total_gpu_ns")


@pytest.mark.parametrize("seed", range(10))
def test_self_and_total_times_agree_with_a_naive_model(seed, tmp_path):
    dice, trace, model = random.Random(seed), Trace(), defaultdict(Counter)
    kind = {"style": tf.OPERATOR} if seed % 2 else {"flags": IS_OPERATOR}

    def fill(thread, start, end, parent):
        """Returns the time of the children, and the GPU time of its own and of all launches."""
        covered = own = launched = 0
        while (start := start + dice.randint(0, 30)) < end - 1:
            length = dice.randint(1, min(end - start, 500))
            if dice.random() < 0.5:
                gpu = dice.randint(1, 99)
                trace.launch("k", start, start + 700, gpu, duration=length, thread=thread)
                own, launched = own + gpu, launched + gpu
            else:
                name = dice.choice([name for name in "abcd" if name != parent])
                dims = dice.choice(["[[2,3]]", "[[4]]"])
                with trace.range(name, start, length, thread, inputs={"dims": dims}, **kind):
                    inner, *gpu = fill(thread, start + 1, start + length, name)
                sums = zip(FIELDS, (1, length - inner, length, *gpu), strict=True)
                model[name, dims].update(dict(sums))
                launched += gpu[1]
            covered, start = covered + length, start + length
        return covered, own, launched

    outside = sum(fill(thread, 0, 9000, None)[1] for thread in (1, 2))
    run = trace.write(tmp_path)
    result = cutrace_json("report", "ops", run)
    found = {
        (row["name"], row["input_shapes"]): {field: row[field] for field in FIELDS}
        for row in result["rows"]
    }
    assert found == model
    assert result["outside_gpu_ns"] == outside
    merged = by_name(rows("ops", run, "--merge-shapes"), "total_gpu_ns")
    assert sum(merged.values()) == sum(sums["total_gpu_ns"] for sums in model.values())
    assert len(merged) == len({name for name, _ in model})


def test_an_overload_that_only_calls_its_namesake_is_one_call(tmp_path):
    trace = Trace()
    with (
        trace.range("aten::sum", 0, 100, style=tf.OPERATOR),
        trace.range("aten::sum", 10, 80, style=tf.OPERATOR),
    ):
        trace.launch("reduce", 20, 50, 7)
    with trace.range("aten::to", 200, 100, style=tf.OPERATOR):
        trace.add_range("aten::to", 210, 10, style=tf.OPERATOR)
        trace.add_range("aten::to", 230, 10, style=tf.OPERATOR)
    found = {
        row["name"]: [row[key] for key in FIELDS] for row in rows("ops", trace.write(tmp_path))
    }
    assert found == {"aten::sum": [1, 90, 100, 7, 7], "aten::to": [3, 100, 120, 0, 0]}


IMAGE, FILTER = [2, 3, 224, 224], [64, 3, 7, 7]
STEM = 2 * 2 * 64 * 112 * 112 * 3 * 7 * 7
BACKWARD = [""] * 7 + ["False", "", "1"]


@pytest.mark.parametrize(
    ("name", "dims", "values", "flops"),
    [
        ("mm", [[8, 3], [3, 5]], [], 240),
        ("addmm", [[5], [8, 3], [3, 5], [], []], [], 240),
        ("baddbmm", [[1], [7, 8, 3], [7, 3, 5]], [], 7 * 240),
        ("matmul", [[7, 1, 8, 3], [2, 3, 5]], [], 14 * 240),
        ("matmul", [[8, 3], [3]], [], 48),
        ("linear", [[2, 8, 3], [5, 3], [5]], [], 480),
        ("conv2d", [IMAGE, FILTER], ["", "", "", "[2, 2]", "[3, 3]", "[1, 1]", "1"], STEM),
        ("cudnn_convolution", [IMAGE, FILTER], ["", "", "[3, 3]", "[2, 2]", "[1, 1]"], STEM),
        ("conv2d", [[1, 4, 9, 9], [4, 1, 3, 3]], ["", "", "", "[1]", "[0]", "[2]", "4"], 1800),
        (
            "convolution_backward",
            [[2, 64, 112, 112], IMAGE, FILTER],
            [*BACKWARD, "[False, True, False]"],
            STEM,
        ),
        ("conv2d", [IMAGE, FILTER], [], None),
        ("conv2d", [IMAGE, FILTER], ["", "", "", "[0, 0]", "[3, 3]", "[1, 1]", "1"], None),
        ("mm", [[8, 3], [4, 5]], [], None),
        ("mm", [["8", None], 4], [], None),
        ("relu", [[8, 3], [3, 5]], [], None),
    ],
)
def test_arithmetic_is_counted_only_where_it_is_known(name, dims, values, flops, tmp_path):
    trace = Trace()
    inputs = {"dims": json.dumps(dims), "values": json.dumps(values)}
    with trace.range(f"aten::{name}", 0, 100, style=tf.OPERATOR, inputs=inputs):
        trace.launch("k", 10, 20, 2000)
    [row] = rows("ops", trace.write(tmp_path))
    assert row["flops"] == flops
    assert row["tflops_per_second"] == (flops and pytest.approx(flops / 2000e-9 / 1e12))


def test_real_gpu_time_goes_to_the_operator_that_pytorch_linked_it_to():
    name = "llm-b200-eager"
    operators = events(name, "cpu_op", "user_annotation")
    by_id = {event["args"]["External id"]: event for event in operators}
    linked, flops = Counter(), 0
    for work in events(name, *GPU_WORK):
        if operator := by_id.get(work["args"].get("External id")):
            linked[operator["name"]] += work["length"]
    for operator in operators:
        if operator["name"] == "aten::addmm":
            _, (m, k), (_, n), *_ = operator["args"]["Input Dims"]
            flops += 2 * m * k * n
    found = rows("ops", sample(name), "--merge-shapes", "--keep-counters")
    found = {row["name"]: row for row in found}
    assert {name: found[name]["self_gpu_ns"] for name in linked} == linked
    assert found["aten::addmm"]["flops"] == flops
    screen = cutrace("report", "ops", sample(name), env=os.environ | {"COLUMNS": "80"}).stdout
    assert "aten::addmm(640, 888x2880, 2880x640)" in screen


PROFILE = """
import json, sys, torch
from torch import nn
model = nn.Sequential(nn.Conv2d(3, 8, 3, stride=2, padding=1), nn.ReLU(), nn.Flatten(),
                      nn.Linear(8 * 8 * 8, 10))
with torch.profiler.profile(record_shapes=True, with_flops=True) as profile:
    for batch in (2, 4, 4):
        with torch.profiler.record_function("train"):
            model(torch.randn(batch, 3, 16, 16)).sum().backward()
profile.export_chrome_trace(sys.argv[1])
print(json.dumps([[row.key, row.input_shapes, row.count, row.self_cpu_time_total,
                   row.cpu_time_total, row.flops]
                  for row in profile.key_averages(group_by_input_shape=True)]))
"""


@pytest.mark.heavy
def test_the_table_is_that_of_torch_profiler(tmp_path):
    path = tmp_path / "trace.json"
    output = subprocess.check_output([heavy_python(), "-c", PROFILE, path], timeout=300)
    found = {
        (row["name"], str(json.loads(row["input_shapes"] or "[]"))): row
        for row in rows("ops", path)
    }
    table = json.loads(output.splitlines()[-1])
    assert len(found) == len(table)
    for name, shapes, count, self_us, total_us, flops in table:
        row = found[name, str(shapes)]
        assert row["count"] == count, name
        assert row["self_cpu_ns"] == pytest.approx(self_us * 1000, abs=10), name
        assert row["total_cpu_ns"] == pytest.approx(total_us * 1000, abs=10), name
        if name in ("aten::mm", "aten::addmm", "aten::conv2d"):
            assert row["flops"] == flops, name
