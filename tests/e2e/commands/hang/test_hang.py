"""cutrace hang."""

import pytest

import lockstep
from harness import cutrace, cutrace_json
from recording import eventually
from tracefile import ABRUPT, EXIT, Trace

SECOND = 1_000_000_000
WAIT = [("main", "train.py", 9), ("step", "train.py", 42)]
LOAD = [("main", "train.py", 8), ("load", "data.py", 7)]


def write_rank(directory, rank, waits=True, reduces=3, world_size=4, pid=None, ending=ABRUPT):
    trace = Trace(rank=rank, pid=pid or 10 + rank, world_size=world_size)
    trace.call("cudaMemcpyAsync", 0, stack=LOAD)
    for i in range(reduces):
        trace.launch("ncclDevKernel_AllReduce_Sum", 100 + i, 200 + i, 1, stack=LOAD)
    trace.flush()
    if waits:
        site = trace.site(WAIT)
        trace.add("open_call", name="cudaStreamSynchronize", start=SECOND, thread=1, site=site)
    trace.add("checkpoint", start=60 * SECOND)
    trace.write(directory, ending=ending, time=60 * SECOND)


def hang(run):
    return cutrace_json("hang", run)


def test_the_stuck_rank_of_four_is_named_with_its_line_alive_and_after_a_kill(tmp_path):
    def check(report, state):
        odd, rest = report["groups"]
        assert report["odd"] == ["rank 2"]
        assert lockstep.line_with("the stuck rank's last line") in report["verdict"]
        assert (odd["where"], odd["threads"][0]["range"]) == ("after", "load")
        assert (rest["where"], rest["call"]) == ("in", "cudaDeviceSynchronize")
        assert lockstep.line_with("where the others wait") in rest["line"]
        assert [thread["process"] for thread in rest["threads"]] == ["rank 0", "rank 1", "rank 3"]
        assert [row["nccl_count"] for row in report["processes"]] == [5, 6, 6, 6]
        assert {row["state"] for row in report["processes"]} == {state}
        assert report["nccl_source"] == "ranges"
        unfinished = {row["process"]: row["last_kernel"] for row in report["unfinished"]}
        assert all("AllReduce" in unfinished[f"rank {rank}"] for rank in (0, 1, 3))

    def is_stuck(report):
        return all((row["for_ns"] or 0) > 1.5 * SECOND for row in report["processes"])

    with lockstep.job(tmp_path, 5, 2, ranks=4) as processes:
        lockstep.take_steps(processes, wait=False)
        eventually(lambda: is_stuck(report := hang(tmp_path)) and ".c:" in report["verdict"])
        check(hang(tmp_path), "running")
        assert cutrace("hang", tmp_path).stdout.startswith("The odd one out is rank 2")
    check(hang(tmp_path), "killed")


@pytest.mark.parametrize(("duration", "is_shown"), [(SECOND, True), (40_000, False)])
def test_a_sample_that_began_before_the_last_call_counts_if_it_lies_mostly_after(
    tmp_path, duration, is_shown
):
    trace, sleeping = Trace(), 5
    trace.call("cudaMemcpyAsync", SECOND, stack=LOAD)
    start, site = SECOND - 30_000, trace.site(WAIT)
    trace.add("sample", start=start, duration=duration, thread=1, state=sleeping, site=site)
    trace.write(tmp_path, ending=ABRUPT, time=2 * SECOND)
    (group,) = hang(tmp_path)["groups"]
    assert bool(group["sampled_stack"]) == is_shown


def test_ranks_in_one_place_are_told_apart_by_their_nccl_calls(tmp_path):
    for rank in range(4):
        write_rank(tmp_path, rank, reduces=2 if rank == 1 else 3)
    report = hang(tmp_path)
    assert (report["finding"], report["odd"]) == ("odd_count", ["rank 1"])
    assert "2 NCCL calls, and most ranks 3" in report["verdict"]
    assert report["processes"][0]["for_ns"] == 59 * SECOND


def test_of_two_ranks_the_one_that_is_not_waiting_is_odd(tmp_path):
    write_rank(tmp_path, 0, world_size=2)
    write_rank(tmp_path, 1, world_size=2, waits=False)
    assert hang(tmp_path)["odd"] == ["rank 1"]
    assert "data.py:7" in cutrace("hang", tmp_path).stdout


def test_a_rank_that_exited_early_is_odd(tmp_path):
    for rank in range(4):
        write_rank(tmp_path, rank, waits=rank != 3, ending=ABRUPT if rank != 3 else EXIT)
    assert "rank 3: exited" in hang(tmp_path)["verdict"]


def test_missing_ranks_are_named_and_a_data_loader_is_not_blamed(tmp_path):
    for rank in (0, 2):
        write_rank(tmp_path, rank, world_size=6)
    write_rank(tmp_path, 0, world_size=6, pid=99, waits=False, reduces=0)
    report = hang(tmp_path)
    assert (report["finding"], report["odd"]) == ("none", [])
    assert report["missing_ranks"] == [{"first": 1, "last": 1}, {"first": 3, "last": 5}]
    assert "All are in one place" in report["verdict"] and "1, 3-5" in report["verdict"]


def test_without_a_snapshot_the_last_call_of_each_thread_is_used(tmp_path):
    trace = Trace()
    trace.call("cudaMalloc", 50, thread=2)
    trace.call("cudaMemcpy", 900, stack=WAIT)
    trace.call("cudaMemset", 100)
    groups = hang(trace.write(tmp_path, ending=None))["groups"]
    assert [(group["main"], group["call"]) for group in groups] == [
        (True, "cudaMemcpy"),
        (False, "cudaMalloc"),
    ]


def test_a_thread_that_spins_on_a_query_is_polling(tmp_path):
    trace = Trace()
    trace.call("cudaLaunchKernel", 0)
    trace.add("poll", start=SECOND, duration=SECOND, thread=1, name="cudaStreamQuery", count=9)
    assert "polling with cudaStreamQuery" in hang(trace.write(tmp_path, ABRUPT))["verdict"]


@pytest.mark.parametrize("calls", [0, 1])
def test_a_job_that_ended_well_is_not_stuck(tmp_path, calls):
    trace = Trace()
    for start in range(calls):
        trace.call("cudaMalloc", start)
    assert hang(trace.write(tmp_path))["finding"] == "exited"
