"""`cutrace report breakdown` and `cutrace report gaps`."""

import random
from collections import Counter, namedtuple

import pytest

from harness import by_name, cutrace, cutrace_json
from tracefile import COPY, KERNEL, OPERATOR, Trace

Work = namedtuple("Work", "launch start end name")
NAMES = ["gemm", "gemm", "ncclKernel_AllReduce", "one_shot_all_reduce_kernel", ""]
IDLE_CAUSES = ["starved_ns", "launching_ns", "queued_ns", "in_graph_ns", "unknown_launch_ns"]


def breakdown(path, *flags):
    return cutrace_json("report", "breakdown", path, *flags)["rows"]


def naive_breakdown(works):
    """Looks at every nanosecond by itself."""
    sums = Counter()
    for now in range(min(work.start for work in works), max(work.end for work in works)):
        running = {work.name for work in works if work.start <= now < work.end}
        nccl, custom = NAMES[2] in running, NAMES[3] in running
        compute = "gemm" in running or custom
        exposed = (nccl or custom) and "gemm" not in running
        later = [(work.start, work.launch, work.name) for work in works if work.start > now]
        others = [work for work in later if work[2] not in NAMES[2:4]]
        sums.update(
            span_ns=1,
            idle_ns=not running,
            compute_ns=compute,
            communication_ns=nccl,
            overlap_ns=nccl and compute,
            exposed_communication_ns=nccl and not compute,
            custom_collective_ns=custom,
            exposed_collective_ns=exposed,
            delaying_collective_ns=exposed and bool(others) and min(others)[1] <= now,
            copy_ns="" in running,
            exposed_copy_ns=running == {""},
            starved_ns=not running and now < min(later)[1],
        )
    return sums


@pytest.mark.parametrize("seed", range(25))
def test_the_breakdown_of_random_work_is_that_of_a_naive_model(seed, tmp_path):
    """Two processes share two GPUs, and their blocks are in no order."""
    rng = random.Random(seed)
    traces, works = [Trace(pid=pid, clock="shared") for pid in (1, 2)], [[], []]
    for trace in traces:
        for device in (0, 1):
            trace.add("device", device=device, uuid=f"GPU-{device}")
    for _ in range(rng.randrange(20, 150)):
        trace, device, name = rng.choice(traces), rng.randrange(2), rng.choice(NAMES)
        start, length = rng.randrange(50, 900), rng.choice([0, 1, 5, 20, rng.randrange(60)])
        fields = {"device": device, "stream": rng.randrange(3), "kind": KERNEL if name else COPY}
        launch = rng.choice([-1, start, start - rng.randrange(10), start - rng.randrange(50)])
        if launch < 0:
            trace.gpu(name, start, length, **fields)
        else:
            trace.launch(name, launch, start, length, duration=2, **fields)
        works[device].append(Work(launch, start, start + length, name))
        if rng.random() < 0.1:
            trace.flush()
    for trace in traces:
        trace.write(tmp_path)

    rows = breakdown(tmp_path)
    for row, own in zip(rows, works, strict=True):
        model = naive_breakdown(own)
        assert {key: row[key] for key in model} == model
        assert sum(row[cause] for cause in IDLE_CAUSES) == row["idle_ns"]
    gaps = cutrace_json("report", "gaps", tmp_path)
    starved = sum(row["starved_ns"] for row in rows)
    for sheet in ("rows", "activities", "stacks"):
        assert sum(row["total_ns"] for row in gaps[sheet]) == starved


def test_idle_time_is_divided_by_cause(tmp_path):
    trace, ms = Trace(), 1_000_000
    trace.launch("first", 0, 1 * ms, ms)
    trace.launch("late", 5 * ms, 5 * ms + 7_000, ms - 7_000)
    trace.launch("queued", 5 * ms + 10, 8 * ms, ms)
    trace.gpu("unknown", 13 * ms, ms)
    for start in (14 * ms, 20 * ms):
        trace.launch("node", 6 * ms, start, ms, call="cudaGraphLaunch")
    (row,) = breakdown(trace.write(tmp_path))
    assert [row[cause] for cause in IDLE_CAUSES] == [3 * ms, 7_000, 2 * ms, 5 * ms, 4 * ms]


def test_time_between_recording_windows_is_not_idle(tmp_path):
    trace = Trace()
    for window in (0, 1_000_000):
        trace.add("window", start=window, duration=1000)
        for start in (window + 100, window + 500):
            trace.launch("work", start, start, 100)
    (row,) = breakdown(trace.write(tmp_path))
    assert (row["span_ns"], row["starved_ns"]) == (1000, 600)


def test_untimed_work_is_counted_but_takes_no_time(tmp_path):
    trace = Trace()
    trace.launch("timed", 0, 100, 100)
    trace.launch("lost", 5000, 5000, 0, flags=1)
    (row,) = breakdown(trace.write(tmp_path))
    assert (row["count"], row["untimed_count"], row["span_ns"]) == (1, 1, 100)


def test_work_that_is_filtered_out_does_not_pass_for_idle_time(tmp_path):
    trace = Trace()
    for i, name in enumerate(["gemm", "relu", "gemm", "gemm"]):
        trace.launch(name, 200 * i, 200 * i, 100)
    (row,) = breakdown(trace.write(tmp_path), "--kernel", "gemm")
    assert (row["compute_ns"], row["idle_ns"]) == (300, 100)


@pytest.mark.parametrize(("shared", "spans"), [(False, [300] * 40), (True, [4200])])
def test_many_processes_are_pooled_only_if_they_share_a_gpu(shared, spans, tmp_path):
    for pid in range(40):
        trace = Trace(pid=pid + 1, clock="shared")
        trace.add("device", uuid="GPU-0" if shared else f"GPU-{pid}")
        for start in (100 * pid, 100 * pid + 200):
            trace.launch("work", start, start, 100)
        trace.write(tmp_path)
    assert [row["span_ns"] for row in breakdown(tmp_path)] == spans


@pytest.mark.parametrize("report", ["breakdown", "gaps"])
def test_a_run_without_gpu_times_says_so(report, tmp_path):
    trace = Trace()
    trace.call("cudaMalloc", 0)
    assert "no GPU times" in cutrace("report", report, trace.write(tmp_path)).stderr


def test_a_wait_is_divided_among_what_the_launching_thread_was_in(tmp_path):
    trace = Trace()
    trace.add_range("another thread's", 0, 5000, thread=2)
    with trace.range("step 1", 0, 2000):
        trace.launch("before", 0, 50, 50)
        trace.add_range("load", 200, 600)
        trace.add_range("aten::empty", 300, 300, style=OPERATOR)
        trace.call("cudaMalloc", 400, 100)
        trace.launch("after", 1100, 1200, 100, stack=[("main", "app.py", 7)])
    gaps = cutrace_json("report", "gaps", trace.write(tmp_path))

    assert by_name(gaps["rows"], "total_ns") == {"load": 600, "step {n}": 400}
    assert by_name(gaps["rows"]) == {"load": 1, "step {n}": 1}
    activities = {"(other host code)": 700, "aten::empty": 200, "cudaMalloc": 100}
    assert by_name(gaps["activities"], "total_ns") == activities
    (launch,) = gaps["stacks"]
    assert (launch["source"], launch["stack"]) == ("app.py:7 in main", "step {n};main (app.py:7)")


def test_a_wait_with_too_many_calls_to_keep_still_adds_up_and_says_so(tmp_path):
    trace = Trace()
    trace.launch("before", 0, 0, 10)
    trace.add_range("load", 10, 1_000_000)
    for i in range(70_000):
        trace.add("call", name="cudaEventRecord", start=10 + 10 * i, duration=5, thread=1)
    trace.launch("after", 1_000_010, 1_000_010, 10)
    gaps = cutrace_json("report", "gaps", trace.write(tmp_path))
    assert by_name(gaps["rows"], "total_ns") == {"load": 1_000_000}
    assert "too much" in gaps["warnings"][0]
