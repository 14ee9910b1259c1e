"""An export reads back with the run's ranks, windows and completeness."""

import pytest

from export_readers import export
from harness import cutrace_json
from tracefile import COPY, Trace

MS = 1_000_000
LOSS = 3
every_format = pytest.mark.parametrize("name", ["all.json", "all.sqlite", "log/"])


def write_rank(directory, rank, loses=False):
    """Two windows, a second apart. The ranks share a GPU, a pid and their correlation ids."""
    trace = Trace(rank=rank, world_size=8, id=f"rank {rank}")
    trace.add("device", name="Test GPU", uuid="GPU-1")
    for start in (0, 1000 * MS):
        trace.add("window", start=start, duration=10 * MS)
        trace.launch(f"kernel_of_{rank}", start + rank * MS, start + rank * MS + 50, MS // 2)
    trace.launch("", 2 * MS, 3 * MS, 100, kind=COPY, shape={"copy_kind": 11, "migration_cause": 1})
    if loses:
        trace.note(LOSS, "something is missing")
    trace.write(directory / f"{rank}.cutrace", time=1010 * MS)


def read_back(directory, name, *flags):
    path = export(directory / "run", f"{directory}/{name}", *flags)
    return sorted(path.iterdir()) if path.is_dir() else [path]


@pytest.fixture
def run(tmp_path):
    (tmp_path / "run").mkdir()
    for rank in (2, 5):
        write_rank(tmp_path / "run", rank)
    return tmp_path / "run"


@every_format
def test_ranks_and_windows_come_back(tmp_path, run, name):
    files = read_back(tmp_path, name)
    for rank in (2, 5):
        rows = cutrace_json("report", "cuda_gpu_kern_sum", *files, "--rank", rank)["rows"]
        assert [(row["name"], row["count"]) for row in rows] == [(f"kernel_of_{rank}", 2)]

    advice, original = cutrace_json("advise", *files), cutrace_json("advise", run)
    assert advice["complete"] and advice["verdict"]["span_ns"] < 20 * MS
    for key in ("span_ns", "busy_ns", "starved_ns", "exposed_transfer_ns"):
        assert advice["verdict"][key] == original["verdict"][key]
    assert not any("not ranks" in warning for warning in advice["warnings"])


@every_format
def test_an_incomplete_run_stays_incomplete(tmp_path, run, name):
    write_rank(run, 5, loses=True)
    summary = cutrace_json("summary", *read_back(tmp_path, name))
    assert not summary["complete"]
    assert any("something is missing" in warning for warning in summary["warnings"])


@every_format
def test_launches_whose_work_is_not_in_a_complete_run_leave_it_complete(tmp_path, name):
    trace = Trace()
    trace.launch("kernel", 100, 200, 50)
    trace.call("cudaLaunchKernel", 300, correlation=9, flags=2)  # captured into a graph
    trace.write(tmp_path / "run", time=400)
    assert cutrace_json("summary", *read_back(tmp_path, name))["complete"]
