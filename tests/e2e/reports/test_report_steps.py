"""cutrace report steps."""

import pytest

import lockstep
import recording
from harness import PROGRAMS, cutrace, cutrace_json
from samples import sample
from tracefile import ANNOTATION, PYTHON, STEP, Trace

MS = 1_000_000


def back_to_back(trace, durations, name="step {}", **fields):
    start = 0
    for number, duration in enumerate(durations):
        trace.add_range(name.format(number), start, duration, **fields)
        start += duration
    return trace


def steps(path, *flags):
    return cutrace_json("report", "steps", path, *flags)


def column(report, key, sheet="rows"):
    return [row[key] for row in report[sheet]]


def test_warm_up_is_set_aside_and_outliers_are_listed(tmp_path):
    times = [90, 30, 10, 11, 10, 25, 10, 9, 2, 10]
    path = back_to_back(Trace(), [time * MS for time in times]).write(tmp_path)
    report = steps(path)
    assert column(report, "step_ns") == [time * MS for time in times]
    assert column(report, "note")[:3] == ["warm-up", "warm-up", None]
    assert [(row["step"], row["note"]) for row in report["outliers"]] == [(5, "slow"), (8, "fast")]
    (process,) = report["processes"]
    assert (process["count"], process["warmup_count"], process["median_ns"]) == (10, 2, 10 * MS)
    assert "Outliers" in cutrace("report", "steps", path).stdout
    assert steps(path, "--warmup", 0)["processes"][0]["max_ns"] == 90 * MS


def test_a_host_that_runs_ahead_does_not_hide_the_gpus_pace(tmp_path):
    trace = Trace()
    for i in range(5):
        with trace.range(f"step {i}", i * 100, 100):
            trace.launch("gemm", i * 100, 50 + i * MS, MS)
    report = steps(trace.write(tmp_path))
    assert column(report, "host_ns") == [100] * 5
    assert column(report, "step_ns") == [MS + 50] + [MS] * 4
    assert column(report, "gpu_busy_ns") == [MS] * 5


def test_work_on_two_streams_is_busy_time_once(tmp_path):
    trace = Trace()
    with trace.range("step 0", 0, 1000):
        trace.launch("a", 0, 100, 400)
        trace.launch("b", 20, 300, 400, stream=8)
    (row,) = steps(trace.write(tmp_path))["rows"]
    assert (row["gpu_count"], row["gpu_busy_ns"]) == (2, 600)


@pytest.mark.parametrize("name", ["ProfilerStep#{}", "Iteration {}", "iter{}", "train_step"])
def test_usual_names_are_found_and_beat_the_optimizers_step(tmp_path, name):
    trace = back_to_back(Trace(), [1000] * 3, name, style=ANNOTATION)
    trace.add_range("epoch 0", 0, 3000)
    for start in (900, 1900, 2900):
        trace.add_range("step", start, 50)
    assert column(steps(trace.write(tmp_path)), "step_ns") == [1000] * 3


def test_recorded_steps_come_first_but_another_range_can_be_asked_for(tmp_path):
    trace = back_to_back(Trace(), [1000] * 2, style=STEP)
    path = back_to_back(trace, [500] * 4, "iteration {}").write(tmp_path)
    assert column(steps(path), "step_ns") == [1000] * 2
    assert column(steps(path, "--step", "iteration"), "step_ns") == [500] * 4


def test_a_call_starts_a_step_and_the_last_has_no_end(tmp_path):
    trace = Trace()
    for start in (0, 1000, 2500):
        trace.call("cudaGraphLaunch", start)
        trace.call("cudaStreamSynchronize", start + 20)
    report = steps(trace.write(tmp_path), "--step", "cudaGraphLaunch")
    assert column(report, "step_ns")[:2] == [1000, 1500]
    assert column(report, "note")[2] == "partial"
    assert report["processes"][0]["min_ns"] == 1000


def test_imported_python_calls_give_exact_steps(tmp_path):
    trace = back_to_back(Trace(), [700, 700], "train.py(12): train_step", style=PYTHON)
    report = steps(trace.write(tmp_path), "--step", "py:train_step")
    assert (column(report, "step_ns"), report["approximate"]) == ([700, 700], False)


@pytest.mark.parametrize("lines", [[5, 7, 8, 7, 8, 9], [5], [5, 7, None]])
def test_python_stacks_give_steps_that_are_said_to_be_approximate(tmp_path, lines):
    trace = Trace()
    for step in range(4):
        for i, line in enumerate(lines):
            inner = [("Trainer.train_step", "train.py", line)] if line else []
            trace.call("cudaMemsetAsync", step * 1000 + i * 50, stack=[("main", "t.py", 2), *inner])
    report = steps(trace.write(tmp_path), "--step", "py:train_step")
    assert column(report, "start_ns") == [0, 1000, 2000, 3000]
    assert report["approximate"] and "approximate" in report["warnings"][0]


def test_steps_cut_by_a_window_a_filter_or_the_end_are_partial(tmp_path):
    trace = back_to_back(Trace(), [1000] * 4)
    trace.add_range("step 4", 4000, 10, flags=1)
    trace.add("window", start=500, duration=4000)
    path = trace.write(tmp_path)
    assert column(steps(path), "note") == ["partial", None, None, None, "partial"]
    assert column(steps(path, "--from", "1500ns", "--to", "3us"), "note") == ["partial", None]
    assert column(steps(path, "--range", "step 2"), "step") == [2]


def test_a_pattern_that_matches_nothing_lists_the_ranges(tmp_path):
    path = back_to_back(Trace(), [10], "forward").write(tmp_path)
    assert "'forward'" in cutrace("report", "steps", path, "--step", "x", status=1).stderr
    assert "--step" in cutrace("report", "steps", path).stdout
    assert "--warmup" in cutrace("report", "steps", path, "--warmup", "-1", status=2).stderr


def test_real_profiler_steps_keep_their_numbers_and_durations():
    report = steps(sample("resnet-ddp-a100-nccl"))
    assert column(report, "step") == [4, 5, 6]
    assert column(report, "host_ns") == [222_442_191, 219_726_905, 224_936_243]
    assert column(report, "gpu_count") == [1258] * 3


def test_work_queued_before_a_real_trace_began_is_not_its_first_steps():
    report = steps(sample("cudagraphs-triton-a100"))
    assert column(report, "note") == [None] * 5
    assert column(report, "gpu_count") == [1375] * 5


def test_steps_are_the_same_recorded_or_found_afterwards(tmp_path):
    for name, options in {"plain": {}, "marked": {"step": "cudaGraphLaunch"}}.items():
        recording.record(tmp_path / name, PROGRAMS / "graphs", 6, simulated=True, **options)
    found = steps(tmp_path / "plain", "--step", "cudaGraphLaunch")
    assert column(found, "gpu_count") == column(steps(tmp_path / "marked"), "gpu_count")
    assert column(found, "gpu_count")[:5] == [5] * 5


@pytest.mark.parametrize("flags", [[], ["--step", "step"]])
def test_the_steps_of_a_schedule_are_whole(tmp_path, flags):
    schedule = "wait=2,warmup=1,active=2,repeat=2"
    with lockstep.job(tmp_path, 12, step="step", schedule=schedule) as processes:
        lockstep.take_steps(processes)
        lockstep.finish(processes)
    report = steps(tmp_path, *flags)
    assert column(report, "step") == [3, 4, 8, 9]
    assert "partial" not in column(report, "note")
    assert column(report, "gpu_count") == [3] * 4
