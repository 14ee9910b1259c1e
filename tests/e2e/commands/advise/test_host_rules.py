"""The rules that rest on host samples, and the other outputs that show them, on made-up traces."""

import os

import pytest

from foreign_traces import event, launched, write_json
from harness import cutrace, cutrace_json
from tracefile import Trace

MS = 1_000_000
RUNNING, IN_CUDA, GIL, LOCK, SLEEP, FILE = range(1, 7)
HOST_RULES = {"data-loading", "gc-pause", "gil-contention", "compilation", "blocking-io"}
TORCH = "/venv/lib/python3.12/site-packages/torch/"
LOADER = [("__next__", TORCH + "utils/data/dataloader.py", 700)]
WAITING = [*LOADER, ("_MultiProcessingDataLoaderIter._get_data", LOADER[0][1], 1400)]
FETCHING = [*LOADER, ("fetch", TORCH + "utils/data/_utils/fetch.py", 50), ("get", "/app/d.py", 3)]
STARTING = [("_get_iterator", LOADER[0][1], 400)]
COMPILING = [("__call__", TORCH + "_dynamo/convert_frame.py", 500)]
SAVING = [("save", TORCH + "serialization.py", 900)]


def at(line):
    return [("train", "/app/train.py", line)]


class Loop:
    """Steps that launch a kernel at line 10, and then do what `host` is told to."""

    def __init__(self, **process):
        self.trace, self.now = Trace(**process), MS

    def kernel(self, duration=10 * MS):
        self.trace.launch("work", self.now, self.now + 5000, duration, 4000, stack=at(10))

    def host(self, duration, stack, state=RUNNING, holder=(), **fields):
        fields |= {"site": self.trace.site(stack), "holder_site": self.trace.site(holder)}
        fields.setdefault("count", -(-duration // (10 * MS)))
        self.trace.add("sample", start=self.now, duration=duration, thread=1, state=state, **fields)
        self.now += duration

    def step(self, duration=0, stack=(), **fields):
        with self.trace.range("step", self.now, 10 * MS + 5000 + duration):
            self.kernel()
            self.host(10 * MS + 5000, (), IN_CUDA)
            if duration:
                self.host(duration, stack, **fields)

    def write(self, path):
        self.kernel()
        return self.trace.write(path, time=self.now + 11 * MS)


def steady(*arguments, steps=10, **fields):
    loop = Loop()
    for _ in range(steps):
        loop.step(*arguments, **fields)
    return loop


def findings(path, *flags):
    return cutrace_json("advise", path, "--whole-run", *flags)["findings"]


@pytest.mark.parametrize(
    ("rule", "line", "sample", "words"),
    [
        ("data-loading", 20, {"stack": at(20) + WAITING, "state": LOCK}, "DataLoader's workers"),
        ("data-loading", 20, {"stack": at(20) + FETCHING, "state": FILE}, "has no workers"),
        ("gc-pause", 20, {"stack": at(20), "is_collecting": 1}, "10 collections. The longest"),
        ("gc-pause", 30, {"stack": at(20), "is_collecting": 1, "state": GIL, "holder": at(30)}, ""),
        ("gil-contention", 30, {"stack": at(20), "state": GIL, "holder": at(30)}, "GIL"),
        ("compilation", 20, {"stack": at(20) + COMPILING, "is_collecting": 1}, "torch.compile"),
        ("cpu-starved", 20, {"stack": at(20), "runnable": 30 * MS}, "had no core"),
        ("cpu-starved", 20, {"stack": at(20) + FETCHING, "runnable": 30 * MS}, "had no core"),
        ("data-loading", 20, {"stack": at(20) + FETCHING, "runnable": 15 * MS}, "has no workers"),
        ("blocking-io", 20, {"stack": at(20), "state": SLEEP}, "slept"),
        ("blocking-io", 20, {"stack": at(20) + SAVING}, "wrote"),
        ("blocking-io", 10, {"state": FILE}, "wrote"),
        ("starvation", 20, {"stack": at(20)}, "sampled"),
    ],
)
def test_each_cause_takes_the_starved_time_at_its_line(rule, line, sample, words, tmp_path):
    (finding,) = findings(steady(30 * MS, **sample).write(tmp_path))

    assert (finding["rule"], finding["at_stake_ns"]) == (rule, 300 * MS)
    assert finding["culprits"][0]["source"] == f"train.py:{line} in train"
    assert finding["sample_count"] == 30
    assert words in finding["evidence"]
    assert "30 samples" in finding["evidence"]


def test_causes_share_a_wait_and_none_is_charged_twice(tmp_path):
    loop = Loop()
    for _ in range(10):
        loop.step(30 * MS, at(20), is_collecting=1)
        loop.host(20 * MS, at(21), SLEEP)
        loop.host(10 * MS, at(22))
    path = loop.write(tmp_path)

    found = {finding["rule"]: finding["at_stake_ns"] // MS for finding in findings(path)}
    assert found == {"gc-pause": 300, "blocking-io": 200, "starvation": 100}
    folded = cutrace("flame", path, "--weight", "idle", "--format", "folded").stdout
    weights = {line.rsplit(" ", 1)[0]: int(line.rsplit(" ", 1)[1]) for line in folded.splitlines()}
    assert weights["train (train.py:21);[sleeping]"] * 3 == sum(weights.values())


def test_work_that_the_queue_hides_is_not_blamed(tmp_path):
    loop = Loop()
    for _ in range(20):
        loop.kernel(50 * MS)
        loop.host(45 * MS, at(20), is_collecting=1)
        loop.host(9 * MS, at(21), SLEEP)  # sampled before the GPU ran dry
    assert not {finding["rule"] for finding in findings(loop.write(tmp_path))} & HOST_RULES


def test_waits_too_short_to_hold_a_sample_are_explained_like_those_that_did(tmp_path):
    loop = Loop()
    for step in range(30):
        loop.step(3 * MS, at(20), state=SLEEP, count=int(step % 3 == 0))
    loop.step()
    (finding,) = findings(loop.write(tmp_path))

    assert (finding["rule"], finding["at_stake_ns"]) == ("blocking-io", 90 * MS)
    assert finding["sample_count"] == 10


def test_a_row_in_cuda_that_outlasts_its_call_explains_nothing(tmp_path):
    loop = Loop()
    for _ in range(10):
        loop.kernel()
        loop.host(22 * MS + 5000, (), IN_CUDA)
        loop.host(18 * MS, at(20), SLEEP)
    (finding,) = findings(loop.write(tmp_path))
    assert (finding["rule"], finding["at_stake_ns"]) == ("blocking-io", 300 * MS)


@pytest.mark.parametrize(("fetch", "rule"), [(MS, "sync-loop"), (3 * MS, "data-loading")])
def test_a_quick_fetch_is_put_down_to_the_synchronisation_before_it(fetch, rule, tmp_path):
    loop = Loop()
    for _ in range(10):
        loop.kernel()
        loop.trace.call("cudaStreamSynchronize", loop.now + 5000, 10 * MS + 1000, stack=at(19))
        loop.host(10 * MS + 6000, (), IN_CUDA)
        loop.host(fetch, at(20) + FETCHING)
    assert findings(loop.write(tmp_path))[0]["rule"] == rule


def test_a_small_cause_is_left_to_starvation(tmp_path):
    loop = steady(steps=200)
    loop.step(40 * MS, at(20), is_collecting=1)
    (finding,) = findings(loop.write(tmp_path))
    assert (finding["rule"], finding["culprits"][0]["source"][:11]) == ("starvation", "train.py:20")


@pytest.mark.parametrize(("busy", "words"), [(0.9, "are busy"), (0.1, "mostly wait")])
def test_the_remedy_depends_on_whether_the_workers_were_busy(busy, words, tmp_path):
    loop = steady(30 * MS, at(20) + WAITING, state=LOCK)
    figures = {"workers": 2, "worker_time": 800 * MS, "worker_cpu": int(800 * MS * busy)}
    loop.trace.add("load", start=MS, duration=400 * MS, cores=8, **figures)
    (finding,) = findings(loop.write(tmp_path))

    assert f"2 workers ran for {busy:.1%}" in finding["evidence"]
    assert words in finding["remedy"]


def test_the_end_of_a_synchronisation_takes_no_samples_from_what_follows(tmp_path):
    loop = Loop()
    for _ in range(10):
        loop.kernel()
        loop.trace.call("cudaStreamSynchronize", loop.now + 5000, 10 * MS + 5000, stack=at(19))
        loop.host(10 * MS, (), IN_CUDA)
        loop.host(30 * MS, at(20), FILE)
    first = findings(loop.write(tmp_path))[0]
    assert first["rule"] == "blocking-io" and first["sample_count"] >= 20


def test_a_synchronisation_that_lacks_a_core_to_return_on_is_cpu_starved(tmp_path):
    loop = Loop()
    for _ in range(10):
        loop.kernel()
        loop.trace.call("cudaStreamSynchronize", loop.now + 5000, 40 * MS, stack=at(20))
        loop.host(40 * MS + 5000, (), IN_CUDA, runnable=30 * MS)
    (finding,) = findings(loop.write(tmp_path))
    assert (finding["rule"], finding["at_stake_ns"]) == ("cpu-starved", 300 * MS)


@pytest.mark.parametrize(("spare", "cpu_starved"), [(0, 580), (20, 400)])
def test_code_that_only_a_lost_lead_exposed_is_cpu_starved(spare, cpu_starved, tmp_path):
    """Two thirds of each 60 ms wait are for a core. So are 20 ms just before it."""
    loop = Loop()
    for _ in range(10):
        loop.kernel((30 + spare) * MS - 5000)
        loop.host(30 * MS, at(20), runnable=20 * MS)
        loop.host(spare * MS, (), IN_CUDA)
        loop.host(60 * MS, at(21), runnable=40 * MS)
    first = findings(loop.write(tmp_path))[0]
    assert (first["rule"], round(first["at_stake_ns"] / MS)) == ("cpu-starved", cpu_starved)


def test_a_row_that_began_before_the_gpu_ran_dry_has_lost_lead_too(tmp_path):
    """Of its 25 ms without a core, only 10 fit into the wait."""
    loop = Loop()
    for _ in range(10):
        loop.kernel(20 * MS - 5000)
        loop.host(30 * MS, at(20), runnable=25 * MS)
        loop.host(50 * MS, at(21), runnable=20 * MS)
    (stake,) = (
        f["at_stake_ns"] for f in findings(loop.write(tmp_path)) if f["rule"] == "cpu-starved"
    )
    assert round(stake / MS) == 10 * (10 + 20) + 9 * 15


def test_throttling_names_the_cores_and_the_quota(tmp_path):
    loop = steady(30 * MS, at(20), runnable=30 * MS)
    loop.trace.add("load", start=MS, duration=400 * MS, cores=64, quota=1500, throttled=280 * MS)
    (finding,) = findings(loop.write(tmp_path))

    assert "64 cores, and its cgroup's quota of 1.5 throttled it for 280 ms" in finding["evidence"]
    assert "CPU limit" in finding["remedy"]


@pytest.mark.parametrize(
    ("name", "style", "rule"),
    [
        ("torch/serialization.py(850): save", 6, "blocking-io"),
        ("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", 4, "data-loading"),
    ],
)
def test_an_imported_traces_events_feed_the_same_rules(name, style, rule, tmp_path):
    loop = Loop(source=2)
    for _ in range(10):
        loop.kernel()
        loop.trace.add_range(name, loop.now + 15 * MS, 20 * MS, style=style)
        loop.now += 35 * MS
    first = findings(loop.write(tmp_path))[0]
    assert (first["rule"], first["at_stake_ns"]) == (rule, 200 * MS)


def profiled(path, loading_us):
    """As PyTorch's profiler writes a loop with_stack=True. A function's line is its first."""
    step_us = 2000 + loading_us
    events = [event("python_function", "train.py(5): main", 0, 10 * step_us)]
    for step in range(10):
        now = step * step_us
        events += [
            event("user_annotation", f"ProfilerStep#{step}", now, step_us),
            *launched("work", now + 10, 1000, step + 1),
            event("python_function", "train.py(30): next_batch", now + 1990, loading_us + 5),
            event("user_annotation", "enumerate(DataLoader)#_Multi", now + 1992, loading_us),
        ]
    return write_json(path, events)


def test_an_imported_traces_python_events_name_the_users_function(tmp_path):
    before, after = profiled(tmp_path / "a.json", 1000), profiled(tmp_path / "b.json", 9000)
    first = findings(after)[0]
    assert (first["rule"], first["culprits"][0]["source"]) == (
        "data-loading",
        "train.py:30 in next_batch",
    )
    words = " ".join(cutrace("diff", before, after).stdout.split())
    assert "8.00 ms more on data loading at train.py:30 in next_batch. " in words


def test_a_slow_step_says_why(tmp_path):
    loop = steady(steps=20)
    loop.step(100 * MS, at(20), is_collecting=1)
    for _ in range(5):
        loop.step()
    command = ("report", "steps", loop.write(tmp_path), "--step", "step")
    assert [row["cause"] for row in cutrace_json(*command)["rows"] if row["cause"]] == [
        "garbage collection at train.py:20 in train"
    ]
    for columns in ("80", "90", "100", "110"):
        assert ".py:20" in cutrace(*command, env=os.environ | {"COLUMNS": columns}).stdout


def test_diff_names_the_line_behind_a_slower_step(tmp_path):
    before = steady(5 * MS, at(20)).write(tmp_path / "before")
    after = steady(25 * MS, at(20)).write(tmp_path / "after")
    cause = cutrace_json("diff", before, after, "--step", "step")["host_cause"]

    assert (cause["source"], round(cause["excess_ns"] / MS)) == ("train.py:20 in train", 20)
    assert cutrace_json("diff", after, before, "--step", "step")["host_cause"] is None


def test_importing_a_compiler_is_not_compiling(tmp_path):
    importing = [("<module>", COMPILING[0][1], 30)]
    (finding,) = findings(steady(30 * MS, at(20) + importing).write(tmp_path))
    assert finding["rule"] == "starvation"


def with_evaluations(*waits):
    """After every tenth step, the host waits and then launches 20 kernels of 5 ms."""
    loop = Loop()
    for step in range(1, 40):
        loop.step()
        if step % 10:
            continue
        for duration, stack in waits:
            loop.host(duration, at(30) + stack, LOCK)
        for _ in range(20):
            loop.kernel(5 * MS)
            loop.host(5 * MS, (), IN_CUDA)
    return loop


def test_starting_workers_for_an_evaluation_is_data_loading_up_to_their_first_batch(tmp_path):
    path = with_evaluations((20 * MS, STARTING), (180 * MS, WAITING)).write(tmp_path)
    advice = cutrace_json("advise", path, "--step", "step")
    first = advice["findings"][0]

    assert (first["rule"], first["at_stake_ns"]) == ("data-loading", 600 * MS)
    assert first["at_stake_percent"] == pytest.approx(100 * 600 / (390 + 900), abs=1)
    assert first["culprits"][0]["source"] == "train.py:30 in train"
    assert "persistent_workers=True" in first["remedy"] and "num_workers" not in first["remedy"]


def test_a_small_part_of_the_time_with_the_pauses_is_no_finding(tmp_path):
    path = with_evaluations((6 * MS, WAITING)).write(tmp_path)
    advice = cutrace_json("advise", path, "--step", "step")
    assert "data-loading" not in [finding["rule"] for finding in advice["findings"]]


def test_a_checkpoint_in_a_pause_between_steps_is_blocking_io(tmp_path):
    loop = Loop()
    for step in range(1, 40):
        loop.step()
        if step % 10 == 0:
            loop.trace.copy(1 << 20, loop.now, loop.now + 5000, MS - 5000, stack=at(20) + SAVING)
            loop.host(MS, (), IN_CUDA)
            loop.host(100 * MS, at(20) + SAVING, FILE)
    advice = cutrace_json("advise", loop.write(tmp_path), "--step", "step")
    first = advice["findings"][0]

    assert (advice["verdict"]["bound"], advice["steps"]["pause_count"]) == ("gpu-bound", 3)
    assert (first["rule"], first["at_stake_ns"]) == ("blocking-io", 300 * MS)
    assert first["culprits"][0]["source"] == "train.py:20 in train"
