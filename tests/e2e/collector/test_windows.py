"""Recording only chosen steps and stretches, and keeping only the last of a long run."""

import json
import random
import subprocess
from pathlib import Path

import pytest

import environments
import simulator
from harness import PROGRAMS, by_name, cutrace
from recording import folded, record, rows, start, summary
from tracefile import chain

ITERATIONS = PROGRAMS / "iterations"
STYLE_STEP = 7


def grids(run, table="call"):
    return [r["shape"]["grid_x"] for r in rows(run, table) if r["shape"] and r["shape"]["grid_x"]]


def iterations_in(run, table="call"):
    return sorted({grid - 100 for grid in grids(run, table)})


def step_numbers(run, style=STYLE_STEP):
    named = (r for r in rows(run, "range") if r["style"] == style and r["name"] == "step {n}")
    return [int(str(row["counter0"])[1:]) for row in named]


def test_a_schedule_records_exactly_its_steps_with_their_gpu_work(tmp_path):
    schedule = "skip_first=10,wait=5,warmup=1,active=3,repeat=2"
    slow = {"kernel_ns": "kernel=2000000"}  # the GPU runs far behind the host
    record(tmp_path, ITERATIONS, "steps", 40, step="step", schedule=schedule, simulated=slow)

    chosen = [16, 17, 18, 25, 26, 27]
    assert iterations_in(tmp_path) == iterations_in(tmp_path, "gpu") == chosen
    assert step_numbers(tmp_path) == step_numbers(tmp_path, style=1) == chosen
    result = summary(tmp_path)
    assert by_name(result["ranges"]) == {"training": 1, "step {n}": 6, "optimizer step": 6}
    assert by_name(result["calls"]) == {"cudaLaunchKernel": 12}
    assert result["complete"] and result["totals"]["kernel_total_ns"] == 12 * 2_000_000
    assert {stack[0] for stack in folded(tmp_path)} == {"training"}
    assert [row["bytes"] for row in rows(tmp_path, "memory")] == [1 << 20, -1 << 20]


@pytest.mark.parametrize("pattern", ["step", "step *", "step {n}", "st?p@*"])
def test_steps_records_the_first_few(tmp_path, pattern):
    record(tmp_path, ITERATIONS, "steps", 9, step=pattern, steps=3)
    assert grids(tmp_path) == [100, 100, 101, 101, 102, 102]


def test_step_alone_marks_steps_and_records_everything(tmp_path):
    record(tmp_path, ITERATIONS, "steps", 3, step="optimizer step")
    assert step_numbers(tmp_path) == [0, 1, 2] and len(grids(tmp_path)) == 8


def test_a_call_can_mark_steps_and_a_graph_keeps_its_earlier_capture(tmp_path):
    options = {"step": "cudaGraphLaunch", "schedule": "wait=4,active=2,repeat=1"}
    record(tmp_path, PROGRAMS / "graphs", 10, simulated=True, **options)
    assert step_numbers(tmp_path) == [4, 5]
    assert len(rows(tmp_path, "gpu")) == 10
    assert all("capture_model" in " ".join(stack) for stack in folded(tmp_path))


def test_cuptis_activity_is_off_outside_windows(tmp_path):
    options = {"step": "cudaLaunchKernel", "schedule": "wait=2,active=2,repeat=1"}
    record(
        tmp_path / "run", ITERATIONS, "paced", 40, 50_000, simulated={"ledger": tmp_path}, **options
    )
    assert iterations_in(tmp_path / "run", "gpu") == [2, 3]
    assert simulator.ledger(tmp_path)["records"]["emitted"] < 38


def test_work_that_ends_long_after_its_window_is_kept(tmp_path):
    slow = {"kernel_ns": "kernel=600000000"}
    record(tmp_path, ITERATIONS, "paced", 3, 0, step="cudaLaunchKernel", steps=2, simulated=slow)
    assert summary(tmp_path)["totals"]["kernel_total_ns"] == 1_200_000_000


def test_the_profiler_api_opens_and_closes_windows(tmp_path):
    record(tmp_path, ITERATIONS, "profiler_api", capture_range="cudaProfilerApi", simulated=True)
    assert iterations_in(tmp_path) == iterations_in(tmp_path, "gpu") == [1, 2, 4]


def test_a_range_opens_and_closes_windows(tmp_path):
    record(tmp_path, ITERATIONS, "steps", 3, capture_range="optimizer step")
    assert grids(tmp_path) == [100, 101, 102]
    scopes = {
        tuple(s["name"] for s in chain(c["site"]["scope"], "outer")) for c in rows(tmp_path, "call")
    }
    assert scopes == {("training", "step {n}", "optimizer step")}


def test_delay_and_duration_cut_out_one_stretch_and_the_program_runs_on(tmp_path):
    record(tmp_path, ITERATIONS, "paced", 200, 10_000, delay="500ms", duration="0.7s")
    recorded = iterations_in(tmp_path)
    assert recorded == list(range(recorded[0], recorded[-1] + 1))
    assert recorded[0] > 0 and recorded[-1] < 199


def test_start_and_stop_from_another_shell_reach_a_pointer_taken_before(tmp_path):
    with start(tmp_path, ITERATIONS, "on_request", paused=1, simulated=True) as program:
        for command in None, "start", None, "stop", None, "start":
            if command:
                cutrace(command, tmp_path)
            program.stdin.write("\n")
            program.stdin.flush()
            assert program.stdout.readline() == "launched\n"
        program.communicate()
    assert iterations_in(tmp_path) == iterations_in(tmp_path, "gpu") == [1, 2, 5]


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"step": "iter", "steps": 1}, "never matched. NVTX ranges seen: 'training', 'step {n}'"),
        ({"capture_range": "epoch"}, "never matched. NVTX ranges seen: 'training', 'step {n}'"),
        ({"step": "cudaGraphLaunch", "steps": 1}, "seen: 'cudaMalloc', 'cudaLaunchKernel'"),
        ({"step": "step", "schedule": "wait=9,active=1"}, "before the first step"),
        ({"delay": "1h"}, "--delay"),
        ({"paused": 1}, "cutrace start"),
    ],
)
def test_a_window_that_never_opened_is_explained(tmp_path, options, says):
    record(tmp_path, ITERATIONS, "steps", 3, **options)
    result = summary(tmp_path)
    assert result["totals"]["cuda_api_count"] == result["totals"]["range_count"] == 0
    assert any(says in warning for warning in result["warnings"])


@pytest.mark.parametrize(
    ("trace", "counts"),
    [("calls", (11, 0, 0)), ("gpu", (0, 8, 0)), ("nvtx", (0, 0, 7)), ("gpu,nvtx", (0, 8, 7))],
)
def test_trace_chooses_what_is_recorded(tmp_path, trace, counts):
    record(tmp_path, ITERATIONS, "steps", 3, trace=trace, simulated=True)
    totals = summary(tmp_path)["totals"]
    assert (totals["cuda_api_count"], totals["kernel_count"], totals["range_count"]) == counts
    assert ["--trace left them out" in w for w in summary(tmp_path)["warnings"]] == [True] * (
        "gpu" not in trace
    )


def disk_used(run):
    sizes = []
    for path in Path(run).glob("*.cutrace"):
        try:
            sizes.append(path.stat().st_size)
        except FileNotFoundError:
            continue
    return sum(sizes)


def test_the_flight_recorder_bounds_the_disk_and_what_remains_is_whole(tmp_path):
    options = {"keep_last": "2MB", "simulated": {"kernel_ns": "kernel=1"}, "cupti": "off"}
    with start(tmp_path, ITERATIONS, "server", 3_000_000, **options) as program:
        peak = 0
        while program.poll() is None:
            peak = max(peak, disk_used(tmp_path))
    assert 1_000_000 < peak <= 2_000_000

    result = summary(tmp_path)
    kept = by_name(result["calls"])["cudaLaunchKernel"]
    assert 0 < kept < 3_000_000 and any("--keep-last" in warning for warning in result["warnings"])
    stacks = folded(tmp_path, "--weight", "count", "--range", "request")
    assert (
        sum(n for s, n in stacks.items() if s[0] == "serving" and "serve" in " ".join(s[2:]))
        == kept
    )
    assert folded(tmp_path, "--weight", "count", "--range", "request 2999999")
    assert "1.05 MB" in cutrace("report", "memory", tmp_path).stdout


def test_the_flight_recorder_can_keep_a_length_of_time(tmp_path):
    record(tmp_path, ITERATIONS, "paced", 300, 10_000, keep_last="1s")
    checkpoints = rows(tmp_path, "checkpoint")
    assert checkpoints[-1]["start"] - checkpoints[0]["start"] >= 1e9 and grids(tmp_path)[0] > 100
    assert grids(tmp_path) == list(range(grids(tmp_path)[0], 400))


TORCH_SCHEDULES = """
import json, sys, warnings
from torch.profiler import ProfilerAction, schedule
warnings.simplefilter("ignore")
recording = ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE
chosen = lambda action: [step for step in range(40) if action(step) in recording]
print(json.dumps([chosen(schedule(**fields)) for fields in json.load(sys.stdin)]))
"""


@pytest.mark.heavy
def test_schedules_agree_with_torch_profilers(tmp_path):
    choose = random.Random(6).randrange
    limits = {"skip_first": 12, "skip_first_wait": 2, "wait": 6, "warmup": 4, "repeat": 4}
    schedules = [
        {k: choose(n) for k, n in limits.items()} | {"active": choose(1, 6)} for _ in range(300)
    ]
    command = [environments.heavy_python(), "-c", TORCH_SCHEDULES]
    theirs = subprocess.run(
        command, input=json.dumps(schedules), capture_output=True, text=True, check=True
    )

    for number, (fields, expected) in enumerate(
        zip(schedules, json.loads(theirs.stdout), strict=True)
    ):
        schedule = ",".join(f"{name}={value}" for name, value in fields.items())
        record(
            tmp_path / str(number),
            ITERATIONS,
            "steps",
            40,
            step="step",
            schedule=schedule,
            stacks="none",
        )
        assert [i for i in iterations_in(tmp_path / str(number)) if i >= 0] == expected, schedule
