"""cutrace diff."""

import json
from xml.etree import ElementTree

import pytest

import recording
from harness import PROGRAMS, by_name, cutrace, cutrace_json
from samples import sample
from tracefile import EXIT, Trace

US = 1000
BASE = {"gemm": 8000, "relu": 2000}


def write(directory, kernels=None, steps=6, first=1, gpu="A100", ending=EXIT, name="step {}"):
    """Steps that run `kernels`, in microseconds; the first takes `first` times as long."""
    trace, now = Trace(), 0
    trace.add("device", name=gpu, uuid=directory.name)
    for step in range(steps):
        times = {k: t * US * (1 if step else first) for k, t in (kernels or BASE).items()}
        with trace.range(name.format(step), now, sum(times.values())):
            for kernel, time in times.items():
                trace.launch(kernel, now, now, time, stack=[(f"run_{kernel}", "model.py", 3)])
                now += time
    trace.write(directory, ending=ending)
    return directory


@pytest.fixture
def before(tmp_path):
    return write(tmp_path / "before")


def gate(before, after, *flags, status):
    return cutrace("diff", before, after, "--fail-above", "5%", *flags, status=status)


def test_changes_are_per_step_whatever_the_number_of_steps_or_the_warm_up(tmp_path):
    old = write(tmp_path / "a", {"gemm": 8000, "relu": 2000, "cast": 500, "norm": 100})
    new = write(tmp_path / "b", {"gemm": 9000, "relu": 1300, "fused": 200, "norm": 100}, 20, 9)
    diff = cutrace_json("diff", old, new)
    assert [(row["name"], row["change"], row["delta_ns"]) for row in diff["kernels"]] == [
        ("gemm", "slower", 1000 * US),
        ("relu", "faster", -700 * US),
        ("cast", "gone", -500 * US),
        ("fused", "appeared", 200 * US),
        ("norm", "same", 0),
    ]
    assert by_name(diff["calls"], "after_count") == {"cudaLaunchKernel": 4}
    assert by_name(diff["ranges"], "change") == {"step {n}": "same"}
    assert (diff["after"]["step_count"], diff["after"]["warmup_count"]) == (19, 1)
    table = cutrace("diff", old, new).stdout
    assert "-700 µs" in table and "norm" not in table


def test_only_the_table_leaves_out_changes_too_small_for_the_step(tmp_path):
    old = write(tmp_path / "a", BASE | {"cast": 5, "norm": 5})
    new = write(tmp_path / "b", BASE | {"cast": 14, "norm": 16})
    table = cutrace("diff", old, new).stdout
    assert "norm" in table and "cast" not in table
    assert by_name(cutrace_json("diff", old, new)["kernels"], "delta_ns")["cast"] == 9 * US
    assert "cast" in cutrace("diff", old, new, "--format", "csv").stdout


@pytest.mark.parametrize(("gemm", "status"), [(8500, 0), (8501, 3), (4000, 0)])
def test_the_threshold_applies_to_the_median_step(before, tmp_path, gemm, status):
    after = write(tmp_path / "after", BASE | {"gemm": gemm}, first=10)
    done = gate(before, after, "--format", "json", status=status)
    assert json.loads(done.stdout)["result"] == ("fail" if status else "pass")
    assert "Median step time" in done.stderr
    cutrace("diff", before, after)


def test_a_difference_below_the_floor_is_noise(tmp_path):
    old, new = write(tmp_path / "a", {"gemm": 50}), write(tmp_path / "b", {"gemm": 90})
    gate(old, new, status=0)
    gate(old, new, "--noise-floor", "10us", status=3)


def test_whole_runs_are_compared_by_their_totals(tmp_path):
    old, new = write(tmp_path / "a", name="work"), write(tmp_path / "b", steps=7, name="work")
    assert "GPU time rose by 16.7%" in gate(old, new, "--whole-run", status=3).stderr
    gate(old, new, status=0)
    gate(old, new, "--step", "work", status=0)


@pytest.mark.parametrize(
    ("difference", "doubt"),
    [
        ({"gpu": "H100"}, "the GPUs differ"),
        ({"ending": None}, "AFTER is incomplete"),
        ({"name": "work", "steps": 2}, "AFTER has no whole steps"),
        ({"name": "work"}, "iterations of a loop after"),
        ({"name": "epoch {}"}, "'epoch {n}' after"),
        ({"steps": 0}, "only BEFORE has GPU times"),
    ],
)
def test_a_doubtful_comparison_never_passes_silently(before, tmp_path, difference, doubt):
    after = write(tmp_path / "after", **difference)
    assert doubt in gate(before, after, "--format", "json", status=1).stderr
    assert doubt in gate(before, after, "--format", "json", "--lenient", status=0).stderr
    assert doubt in cutrace("diff", before, after).stderr
    assert not cutrace_json("diff", before, after)["comparable"]


@pytest.mark.parametrize(
    "flags", [["--fail-above", "5"], ["--fail-above", "-1%"], ["--lenient"], ["third"]]
)
def test_wrong_usage_is_refused(before, flags):
    assert "cutrace help diff" in cutrace("diff", before, before, *flags, status=2).stderr


def test_the_flame_graph_has_the_stacks_of_both_runs_and_the_doubts(before, tmp_path):
    after = write(tmp_path / "after", {"gemm": 8000, "gelu": 3000}, gpu="H100")
    cutrace("diff", before, after, "--flame", tmp_path / "diff.svg")
    text = "".join(ElementTree.parse(tmp_path / "diff.svg").getroot().itertext())
    assert all(word in text for word in ("run_relu", "run_gelu", "the GPUs differ"))


def test_a_real_trace_equals_its_import(tmp_path):
    trace = sample("resnet-ddp-a100-nccl")
    cutrace("import", trace, "-o", tmp_path)
    diff = cutrace_json("diff", trace, tmp_path, "--fail-above", "0%", "--noise-floor", "0")
    assert {row["change"] for key in ("kernels", "calls", "ranges") for row in diff[key]} == {
        "same"
    }
    assert sum(row["after_count"] for row in diff["kernels"]) == pytest.approx(1258)


def test_a_slower_kernel_in_a_recorded_program_fails_the_check(tmp_path):
    for name, time in {"a": 1_000_000, "b": 9_000_000}.items():
        slowed = {"kernel_ns": f"decode={time}"}
        recording.record(tmp_path / name, PROGRAMS / "graphs", 8, simulated=slowed)
    flags = ("--step", "cudaGraphLaunch", "--format", "json")
    diff = json.loads(gate(tmp_path / "a", tmp_path / "b", *flags, status=3).stdout)
    assert "decode" in diff["kernels"][0]["name"]


def test_kernels_are_not_said_to_have_gone_from_a_run_without_gpu_times(tmp_path):
    timed, untimed = Trace(), Trace()
    timed.launch("gemm", 0, 100, 5000)
    untimed.call("cudaLaunchKernel", 0, kernel="gemm")
    runs = timed.write(tmp_path / "before.cutrace"), untimed.write(tmp_path / "after.cutrace")
    assert cutrace_json("diff", *runs)["kernels"] == []
    assert "only BEFORE has GPU times" in cutrace("diff", *runs).stderr
