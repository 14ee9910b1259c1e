"""NCCL's payloads, from the preload to `report collectives`, `report ranks` and `hang`."""

import random
import sys
from contextlib import contextmanager

import pytest

import environments
import pytorch
import recording
from harness import PROGRAMS, cutrace_json
from recording import eventually, record, rows, summary
from tracefile import Trace

BYTES = 4 << 20
MILLISECONDS = 1_000_000
LATENCY_NS, BUS_BYTES_PER_NS = 10_000, 300  # the simulator's


@contextmanager
def job(run, scenario, ranks, fault, faulty_rank, skew_ns=0):
    """The ranks of groups.c, once all have launched their work. They are killed afterwards."""
    command = PROGRAMS / "groups", scenario, random.getrandbits(60), fault, faulty_rank
    processes = []
    try:
        for rank in range(ranks):
            settings = {"first_gpu": 8 * rank, "early_ns": rank * skew_ns}
            env = {"RANK": rank, "WORLD_SIZE": ranks}
            processes.append(
                recording.start(run, *command, simulated=settings, env=env, run_id="j")
            )
        for process in processes:
            assert process.stdout.readline() == "launched\n", process.stderr.read()
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def finished(run, *arguments, **options):
    with job(run, *arguments, **options) as processes:
        assert [process.wait(timeout=60) for process in processes] == [0] * len(processes)
    summary(run)  # waits for the collectors
    return run


@pytest.fixture(scope="module")
def two_by_four(tmp_path_factory):
    run = tmp_path_factory.mktemp("groups")
    return finished(run, "tensor_and_data", 8, "slow", 5, skew_ns=50 * MILLISECONDS)


def test_eight_ranks_in_groups_on_clocks_50_ms_apart_give_the_straggler(two_by_four):
    broadcasts = [row for row in rows(two_by_four, "gpu") if "Broadcast" in row["name"]]
    ends = sorted(row["start"] + row["duration"] for row in broadcasts)
    assert ends[-1] - ends[0] == pytest.approx(350 * MILLISECONDS, abs=MILLISECONDS)

    report = cutrace_json("report", "ranks", two_by_four)
    assert report["straggler"] == 5
    assert report["matched_count"] == report["matchable_count"] == 8 * (2 + 4)


def test_collectives_have_sizes_and_a_bus_bandwidth_without_the_waiting(two_by_four):
    report = cutrace_json("report", "collectives", two_by_four)
    by_kind = {row["kind"]: row for row in report["sizes"]}
    assert {k: (r["bytes"], r["group_size"], r["count"]) for k, r in by_kind.items()} == {
        "AllReduce": (BYTES, 4, 64),
        "AllGather": (2 * BYTES, 2, 64),
        "Broadcast": (BYTES, 8, 8),
    }
    assert not report["totals"]["bus_includes_waits"]
    for kind, crossing in {"AllReduce": 1.5 * BYTES, "AllGather": BYTES}.items():
        transfer_ns = LATENCY_NS + crossing // BUS_BYTES_PER_NS
        assert by_kind[kind]["bus_bytes_per_second"] == pytest.approx(1e9 * crossing / transfer_ns)


def test_one_rank_alone_does_not_guess_the_size_of_a_split_communicator(two_by_four):
    report = cutrace_json("report", "collectives", two_by_four, "--rank", "0")
    sizes = {row["kind"]: (row["bytes"], row["group_size"]) for row in report["sizes"]}
    assert sizes == {"AllReduce": (BYTES, None), "AllGather": (None, None), "Broadcast": (BYTES, 8)}
    assert report["totals"]["bus_includes_waits"]


def test_the_slow_stage_of_a_pipeline_is_the_straggler(tmp_path):
    report = cutrace_json("report", "ranks", finished(tmp_path, "pipeline", 4, "slow", 1))
    assert (report["straggler"], report["matched_count"]) == (1, 8 * 3)


@pytest.mark.parametrize(
    "scenario, ranks, words",
    [
        ("tensor_and_data", 8, "rank 2 made no call"),
        ("pipeline", 4, "For their transfer"),
    ],
)
def test_hang_names_the_rank_that_a_group_waits_for(tmp_path, scenario, ranks, words):
    with job(tmp_path, scenario, ranks, "absent", 2):
        pass
    eventually(lambda: {p["ending"] for p in summary(tmp_path)["processes"]} <= {"abrupt", "exit"})
    report = cutrace_json("hang", tmp_path)
    assert report["odd"] == ["rank 2"] and words in report["verdict"]
    assert " at groups.c:" in report["verdict"]


@pytest.mark.parametrize(
    "fault, odd_call", [("size", "AllReduce with 4,194,308"), ("kind", "AllGather with 4,194,304")]
)
def test_hang_names_a_mismatch(tmp_path, fault, odd_call):
    report = cutrace_json("hang", finished(tmp_path, "tensor_and_data", 8, fault, 6))
    assert (report["finding"], report["odd"]) == ("mismatch", ["rank 6"])
    assert report["verdict"] == (
        "The ranks' NCCL calls do not match. For collective 3 of the communicator of ranks 4-7, "
        f"rank 6 called {odd_call} bytes, and ranks 4-5, 7 called AllReduce with 4,194,304 bytes."
    )
    assert [len(call["processes"]) for call in report["mismatch"]["calls"]] == [1, 3]


def test_hang_names_a_send_and_receive_of_different_sizes_and_blames_neither(tmp_path):
    report = cutrace_json("hang", finished(tmp_path, "pipeline", 2, "size", 1))
    assert (report["finding"], report["odd"]) == ("mismatch", [])
    assert "rank 1 called Send with 4,194,308 bytes, and rank 0 called Recv" in report["verdict"]


def test_a_job_that_agrees_has_no_mismatch(two_by_four):
    report = cutrace_json("hang", two_by_four)
    assert (report["finding"], report["mismatch"]) == ("exited", None)


@pytest.mark.parametrize("has_window, matched", [(False, 5), (True, 0)])
def test_replays_of_a_graph_are_matched_only_if_all_are_there(tmp_path, has_window, matched):
    collective = {"kind": "AllReduce", "group": "a1", "group_size": 2, "bytes": 64}
    for rank in range(2):
        trace = Trace(pid=rank + 1, rank=rank, world_size=2, wall_offset=rank * 50 * MILLISECONDS)
        if has_window:
            trace.add("window", start=0, duration=10 * MILLISECONDS)
        for replay in range(5):
            fields = {"collective": collective, "collective_number": 1, "graph": 1}
            wait = 0 if rank else 500_000
            trace.gpu("ncclDevKernel", (replay + 1) * MILLISECONDS - wait, wait + 1000, **fields)
        trace.write(tmp_path)
    report = cutrace_json("report", "ranks", tmp_path)
    assert (report["matched_count"], report["straggler"]) == (matched, 1 if matched else None)


# With no GPU there is no communicator, so each call fails, after it has described itself.
REAL_CALLS = """
import ctypes, sys
nccl = ctypes.CDLL(sys.argv[1])
nccl.ncclGroupStart()
nccl.ncclAllReduce(None, None, ctypes.c_size_t(1000), 7, 0, None, None)
nccl.ncclAllGather(None, None, ctypes.c_size_t(300), 9, None, None)
nccl.ncclReduceScatter(None, None, ctypes.c_size_t(7), 8, 0, None, None)
nccl.ncclBroadcast(None, None, ctypes.c_size_t(5), 0, 1, None, None)
nccl.ncclSend(None, ctypes.c_size_t(11), 7, 3, None, None)
nccl.ncclGroupEnd()
"""
HEAVY_RELEASES = [pytest.param(release, marks=pytest.mark.heavy) for release in ("2.7", "newest")]


@pytest.mark.pytorch
@pytest.mark.parametrize("release", ["2.11", *HEAVY_RELEASES])
def test_payloads_are_read_from_nvidias_own_nccl(tmp_path, release):
    packages = environments.torch_python(release).parents[1]
    (library,) = packages.glob("lib/*/site-packages/nvidia/nccl/lib/libnccl.so.2")
    record(tmp_path, sys.executable, "-c", REAL_CALLS, library)
    ranges = rows(tmp_path, "range")
    assert (ranges[0]["name"], ranges[-1]["name"]) == ("ncclGroupStart", "ncclGroupEnd")
    calls = [row["collective"] for row in ranges if row["collective"]]
    assert [(call["kind"], call["bytes"], call["peer"]) for call in calls] == [
        ("AllReduce", 4000, 0),
        ("AllGather", 600, 0),
        ("ReduceScatter", 56, 0),
        ("Broadcast", 5, 0),
        ("Send", 44, 4),
    ]


def test_an_nccl_without_payloads_runs_unharmed_and_the_trace_says_so(tmp_path):
    record(tmp_path, PROGRAMS / "lockstep", 3, simulated=True)
    assert any("collectives have no sizes" in note for note in summary(tmp_path)["notes"])
    (row,) = cutrace_json("report", "collectives", tmp_path)["sizes"]
    assert (row["kind"], row["count"], row["bytes"]) == ("AllReduce", 3, None)


@pytest.mark.pytorch
@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_every_collective_of_pytorch_has_a_size_and_is_matched(strategy):
    run = pytorch.record("distributed.py", strategy, ranks=2).run
    report = cutrace_json("report", "collectives", run)
    assert all(row["bytes"] and row["group_size"] == 2 for row in report["sizes"])
    assert report["sizes"] and not report["totals"]["bus_includes_waits"]
