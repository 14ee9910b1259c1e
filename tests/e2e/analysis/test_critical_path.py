"""The critical path and what-if, on traces with known answers, the simulator and real traces."""

import pytest

import html_report
import pytorch
import recording
import schedules
import tracefile
from harness import by_name, cutrace, cutrace_json
from samples import SAMPLES, sample
from tracefile import Trace

US, MS = 1000, 1_000_000
STEPS = 6
MAIN, SIDE, EVENT = 0x1000, 0x2000, 0x3000


def at(line):
    return [("step", "/src/model.py", line)]


def launch(trace, kernel, time, start, duration, handle=MAIN, line=10, **fields):
    trace.correlation += 1
    shared = {"site": trace.site(at(line)), "correlation": trace.correlation}
    trace.call("cudaLaunchKernel", time, US, stream=handle, kernel=kernel, **shared)
    shared |= {"launch_call": "cudaLaunchKernel", "launch_start": time, "launch_duration": US}
    trace.gpu(kernel, start, duration, stream=handle >> 12, launch_thread=1, **shared, **fields)


def fork_and_join(directory, event=EVENT, stall=0):
    """Steps of 10 ms: attention for 7 beside side for 5, then update for 2, and 1 on the host."""
    trace = Trace()
    for step in range(STEPS):
        t = MS + step * (10 * MS + stall)
        with trace.range(f"step {step}", t, 10 * MS + stall):
            launch(trace, "attention", t, t + US, 7 * MS - US)
            launch(trace, "side", t + 2 * US, t + 3 * US, 5 * MS - 3 * US, SIDE, line=11)
            trace.call("cudaEventRecord", t + 4 * US, US, stream=SIDE, event=event)
            trace.call("cudaStreamWaitEvent", t + 6 * US, US, stream=MAIN, event=event)
            late = stall * (step % 3 == 2)
            launch(trace, "update", t + 8 * US, t + 7 * MS + late, 2 * MS, line=12)
            wait = 9 * MS + late - 10 * US
            trace.call("cudaStreamSynchronize", t + 10 * US, wait, stream=MAIN, stack=at(13))
    return trace.write(directory)


def path(run, *flags):
    return cutrace_json("report", "critical-path", run, *flags)


def predicted_ms(run, *changes):
    return cutrace_json("whatif", run, *changes)["predicted_ns"] / MS


def test_the_path_has_only_what_the_step_waits_for(tmp_path):
    report = path(fork_and_join(tmp_path))
    rows = by_name(report["rows"], "per_step_ns")
    assert rows["attention"] == 7 * MS - US and rows["update"] == 2 * MS and "side" not in rows
    assert report["step_ns"] == sum(report["parts"].values()) == 10 * MS
    assert sum(row["total_ns"] for row in report["rows"]) == STEPS * 10 * MS
    assert report["gpu_off_path_ns"] == 5 * MS - 3 * US
    assert report["edges"] == "recorded"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (["--speed-up=side=10"], 10),
        (["--speed-up=*att*=7"], 8),
        (["--speed-up=attention=7", "--speed-up=side=5"], 4),
        (["--speed-up=side=0.5"], 13),
        (["--speed-up=host=2"], 9.5),
        (["--remove=model.py:12"], 8),
        (["--remove=model.py:13"], 9),
        (["--speed-up=step=2"], 5),
    ],
)
def test_a_change_wins_only_until_something_else_is_the_limit(tmp_path, changes, expected):
    assert predicted_ms(fork_and_join(tmp_path), *changes) == pytest.approx(expected, abs=0.02)


def test_with_no_change_the_best_are_ranked_and_each_can_be_asked_for(tmp_path):
    run = fork_and_join(tmp_path)
    rows = cutrace_json("whatif", run)["rows"]
    assert rows[0]["change"] == "--speed-up attention=2"
    assert not any("side" in row["change"] or "step" in row["change"] for row in rows)
    for row in rows:
        assert predicted_ms(run, *row["change"].split()) == row["predicted_ns"] / MS


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ("--speed-up=atention=2", 1, "nearest are 'attention'"),
        ("--remove=model.py:14", 1, "nearest are 'model.py:13'"),
        ("--speed-up=communication=2", 1, "no such work"),
        ("--no-stragglers", 1, "two ranks"),
        ("--speed-up=attention", 2, "a name and a factor"),
        ("--speed-up=attention=0", 2, "a name and a factor"),
        ("--speed-up=attention=nan", 2, "a name and a factor"),
    ],
)
def test_a_change_that_cannot_be_made_is_an_error(tmp_path, change, status, words):
    assert words in cutrace("whatif", fork_and_join(tmp_path), change, status=status).stderr


def test_delays_with_no_cause_are_unexplained_and_stop_a_prediction(tmp_path):
    run = fork_and_join(tmp_path, stall=4 * MS)
    assert path(run)["parts"]["unexplained_ns"] == pytest.approx(4 * MS / 3)
    answer = cutrace_json("whatif", run, "--speed-up=attention=2")
    assert answer["declined"] and answer["predicted_ns"] is None
    assert "No prediction" in cutrace("whatif", run).stdout


def test_a_wait_that_the_trace_does_not_name_is_inferred_and_said_to_be(tmp_path):
    trace = Trace()
    for step in range(STEPS):
        t = MS + step * 10 * MS
        with trace.range(f"step {step}", t, 10 * MS):
            launch(trace, "first", t, t + US, 6 * MS - US, SIDE)
            launch(trace, "second", t + 2 * US, t + 6 * MS, 4 * MS)
            trace.call("cudaEventSynchronize", t + 4 * US, 10 * MS - 4 * US)
    run = trace.write(tmp_path)
    assert path(run)["edges"] == "inferred"
    assert "inferred" in cutrace("report", "critical-path", run).stdout
    assert predicted_ms(run, "--speed-up=first=3") == pytest.approx(6, abs=0.02)


def two_ranks(directory, skew=0):
    """Rank 1 computes for 6 ms and rank 0 for 2; their all-reduce then takes 1."""
    for rank, compute in enumerate([2 * MS, 6 * MS]):
        trace = Trace(pid=100 + rank, rank=rank, world_size=2, host=f"node{rank}")
        for step in range(STEPS):
            t = MS + step * 7 * MS + rank * skew
            with trace.range(f"step {step}", t, 7 * MS):
                launch(trace, "forward", t, t + US, compute - US)
                launch(trace, "ncclDevKernel_AllReduce", t + 2 * US, t + compute, 7 * MS - compute)
                trace.call("cudaStreamSynchronize", t + 4 * US, 7 * MS - 4 * US, stream=MAIN)
        trace.write(directory)
    return directory


@pytest.mark.parametrize("skew", [0, 300 * US])
def test_at_a_collective_the_path_crosses_to_the_last_rank(tmp_path, skew):
    run = two_ranks(tmp_path, skew)
    report = path(run)
    assert report["parts"]["collective_ns"] == MS
    assert report["parts"]["kernel_ns"] == pytest.approx(6 * MS, rel=0.01)
    assert report["ranks"][0]["process"] == "rank 1"
    assert predicted_ms(run, "--no-stragglers") == pytest.approx(3, abs=0.02)
    assert predicted_ms(run, "--speed-up=communication=2") == pytest.approx(6.5, abs=0.02)


def test_the_flame_graph_and_the_timeline_show_the_same_path(tmp_path):
    run = fork_and_join(tmp_path / "run")
    stacks = recording.folded(run, "--weight", "critical")
    assert sum(stacks.values()) == STEPS * 10 * MS
    assert stacks["step {n}", "step (model.py:12)", "update"] == STEPS * 2 * MS
    marked = html_report.data_of(html_report.write_report(tmp_path, run))["critical_path"]
    assert {(kind, number) for kind, _, number, _, _ in marked["stretches"]} == {
        ("stream", 1),
        ("calls", 1),
    }
    assert sum(stretch[-1] for stretch in marked["stretches"]) == STEPS * 10 * MS


@pytest.mark.parametrize("is_awaited", [True, False])
def test_advice_puts_nothing_at_stake_for_work_that_the_host_hides(tmp_path, is_awaited):
    trace = Trace()
    for step in range(STEPS):
        t = MS + step * 10 * MS
        with trace.range(f"step {step}", t, 10 * MS):
            launch(trace, "nchwToNhwcKernel", t, t + US, 4 * MS)
            if is_awaited:
                trace.call("cudaStreamSynchronize", t + US, 4 * MS, stream=MAIN)
            launch(trace, "last", t + 9 * MS, t + 9 * MS + US, US, line=11)
    run = trace.write(tmp_path)

    def found(*flags):
        findings = cutrace_json("advise", run, *flags)["findings"]
        return [finding for finding in findings if finding["rule"] == "layout-conversion"]

    (finding,) = found("--all")
    assert finding["count"] == STEPS
    assert finding["at_stake_ns"] == (STEPS * 4 * MS if is_awaited else 0)
    assert ("layout conversions" in cutrace("advise", run).stdout) == is_awaited


def test_events_stream_kinds_and_repeated_queries_are_recorded(tmp_path):
    (file,) = schedules.record(tmp_path, "polling", "steps=2").glob("*.cutrace")
    tables = tracefile.read(file)
    created = [call for call in tables["call"] if call["stream_kind"]]
    assert [call["stream_kind"] for call in created] == [2, 2, 1]
    records = [call for call in tables["call"] if call["name"] == "cudaEventRecord"]
    assert {call["stream"] for call in records} == {created[0]["stream"]}
    waits = [poll for poll in tables["poll"] if not poll["count"]]
    assert waits and {wait["event"] for wait in waits} == {records[0]["event"]} != {0}


@pytest.mark.parametrize(
    ("schedule", "change", "setting"),
    [
        ("two-streams", "--speed-up=attention=4", "attention=15"),
        ("graph", "--speed-up=attention=4", "attention=15"),
        ("legacy-stream", "--speed-up=attention=4", "attention=10"),
    ],
)
def test_a_prediction_has_the_kernels_of_the_reruns_path(tmp_path, schedule, change, setting):
    """Kernels last exactly as long on a busy machine; the rest is for `scripts/bench whatif`."""
    scale = ["steps=5", "scale=4"]
    answer = cutrace_json("whatif", schedules.record(tmp_path / "a", schedule, *scale), change)
    rerun = path(schedules.record(tmp_path / "b", schedule, setting, *scale))
    if answer["declined"]:
        pytest.skip("the machine was too busy for a recording that can be replayed")
    assert answer["parts"]["kernel_ns"] == pytest.approx(rerun["parts"]["kernel_ns"], rel=0.05)
    assert answer["predicted_ns"] < 0.8 * answer["baseline_ns"]


@pytest.mark.pytorch
def test_the_path_of_pytorch_runs_through_autograd_and_adds_up():
    run = pytorch.record("train.py").run
    report = path(run)
    assert report["edges"] == "recorded"
    assert sum(row["total_ns"] for row in report["rows"]) == report["total_ns"]
    assert report["total_ns"] == steady_total_ns(run)
    assert any("train.py" in (row["source"] or "") for row in report["rows"])


def steady_total_ns(run):
    rows = cutrace_json("report", "steps", run, "--limit", "0")["rows"]
    return sum(row["step_ns"] for row in rows if row["note"] not in ("warm-up", "partial"))


@pytest.mark.parametrize("name", [name for name in SAMPLES if "no-kernels" not in name])
def test_a_real_trace_is_replayed_or_declined(name):
    answer = cutrace_json("whatif", sample(name))
    # That one has idle stretches of 60 ms with work queued, and nothing to say why.
    assert answer["declined"] == name.startswith("cudagraphs")
    assert answer["declined"] or answer["replay_error_percent"] < 3


@pytest.mark.parametrize("name", ["alexnet-a100-sync", "nsys-matmul-h200-nvtx"])
def test_other_profilers_synchronisation_records_give_recorded_edges(tmp_path, name):
    cutrace("import", sample(name), "-o", tmp_path / "run")
    (file,) = (tmp_path / "run").glob("*.cutrace")
    syncs = [c for c in tracefile.read(file)["call"] if c["name"] == "cudaStreamSynchronize"]
    assert syncs and {call["stream_number"] for call in syncs} == {7 + 1}
    assert path(tmp_path / "run")["recorded_edge_count"] >= len(syncs)


def test_a_line_that_makes_no_call_is_covered_by_its_samples(tmp_path):
    trace = Trace()
    for start in range(0, STEPS * 10 * MS, 10 * MS):
        loading = trace.site([("main", "app.py", 7)])
        trace.add("sample", start=start, duration=6 * MS, thread=1, state=5, site=loading, count=1)
        with trace.range("step", start, 10 * MS):
            trace.launch("work", start + 6 * MS, start + 6 * MS + US, 4 * MS - 2 * US, US)
            trace.call("cudaDeviceSynchronize", start + 6 * MS + US, 4 * MS - US)
    run = trace.write(tmp_path)
    assert predicted_ms(run, "--remove", "app.py:7") == pytest.approx(4, rel=0.01)
