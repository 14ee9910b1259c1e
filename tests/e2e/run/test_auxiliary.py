"""Launchers and DataLoader workers are not ranks, and their ends lose nothing."""

import pytest

import tracefile as tf
from harness import cutrace, cutrace_json
from tracefile import Trace


def write_rank(directory, rank, ending=tf.EXIT):
    trace = Trace(pid=100 + rank, rank=rank, world_size=2)
    trace.launch("k", 0, 10, 5)
    trace.write(directory, ending)


def write_idle(directory, ending, **process):
    trace = Trace(pid=200, **process)
    trace.call("cudaGetDeviceCount", 0)
    trace.write(directory, ending)


def ranks(run):
    return [row["rank"] for row in cutrace_json("report", "ranks", run)["rows"]]


@pytest.mark.parametrize(
    "process",
    [{"rank": -1}, {"rank": 0, "world_size": 1}, {"rank": 1, "world_size": 2}],
    ids=["torchrun", "torchrun under srun", "worker"],
)
def test_one_that_leaves_the_gpu_to_others_is_no_rank_and_no_loss(tmp_path, process):
    write_rank(tmp_path, 0)
    write_rank(tmp_path, 1)
    write_idle(tmp_path, tf.ABRUPT, **process)
    summary = cutrace_json("summary", tmp_path)
    assert summary["complete"] and not summary["warnings"]
    assert [row["rank"] for row in summary["processes"]] == [0, 1, None]
    assert ranks(tmp_path) == [0, 1]
    assert "killed" not in cutrace("hang", tmp_path).stdout


def test_a_rank_that_died_before_its_first_launch_is_still_one(tmp_path):
    write_rank(tmp_path, 0)
    write_idle(tmp_path, tf.ABRUPT, rank=1, world_size=2)
    assert not cutrace_json("summary", tmp_path)["complete"]
    assert ranks(tmp_path) == [0, 1]


def test_a_killed_rank_is_a_loss_beside_its_workers(tmp_path):
    write_rank(tmp_path, 0, tf.ABRUPT)
    write_idle(tmp_path, tf.ABRUPT, rank=0, world_size=2)
    (warning,) = cutrace_json("summary", tmp_path)["warnings"]
    assert warning.startswith("rank 0: ended without exit handlers")
