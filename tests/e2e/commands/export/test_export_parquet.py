"""The Parquet export as DuckDB, pyarrow and Spark read it, and the SQL files that come with it."""

import json
import os
import random
import subprocess
from pathlib import Path

import duckdb
import pyarrow.dataset
import pyarrow.parquet
import pytest

import foreign_traces
import pytorch
from environments import spark_python
from harness import ROOT, cutrace, cutrace_json
from tracefile import Trace

SQL = ROOT / "fleet" / "sql"
US, MS = 1000, 1_000_000
EPOCH = 1_800_000_000 * 10**9
RANKS, STRAGGLER, SLOW_GPU = 1024, 700, 33
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
STACK = [("main", "/job/train.py", 9), ("forward", "/job/model.py", 42)]
TOTALS = """SELECT * FROM
    (SELECT count(*) AS kernel_count, sum(duration_ns) AS kernel_total_ns FROM kernels) AS a,
    (SELECT count(*) AS memcpy_count, sum(duration_ns) AS memcpy_total_ns,
        sum(bytes) AS memcpy_bytes FROM copies WHERE kind = 'memcpy') AS b,
    (SELECT sum(count) AS cuda_api_count, sum(duration_ns) AS cuda_api_total_ns FROM calls) AS c,
    (SELECT count(*) AS range_count FROM ranges WHERE kind = 'range') AS d"""


def export(run, fleet, *flags, **options):
    return cutrace("export", run, "--format", "parquet", "-o", fleet, *flags, **options)


def query(fleet, text):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute(f"SET file_search_path = '{fleet}'")
        database.execute((SQL / "views-duckdb.sql").read_text())
        return database.sql(text).to_arrow_table().to_pylist()


def shipped(name):
    return (SQL / f"{name}.sql").read_text()


def arrow(fleet, table):
    return pyarrow.dataset.dataset(fleet / table, partitioning="hive").to_table()


def files(fleet):
    return {path.relative_to(fleet): path.read_bytes() for path in fleet.rglob("*.parquet")}


def assert_totals_equal_summary(found, run):
    totals = cutrace_json("summary", run)["totals"]
    assert found == [{key: totals[key] for key in found[0]}]


def training(rank, late=0, matmul=2 * MS, **process):
    """Four steps of 10 ms. Every all-reduce ends at once, however late it began."""
    trace = Trace(**{"rank": rank, "pid": 100 + rank, "wall_offset": EPOCH, **process})
    for step in range(4):
        start = step * 10 * MS
        ready = start + late + 100 * US + matmul
        with trace.range(f"step {step}", start, 10 * MS):
            trace.copy(4096, start + 1, start + 20 * US, 10 * US)
            trace.launch("matmul", start + late + 50 * US, ready - matmul, matmul, stack=STACK)
            trace.launch(ALL_REDUCE, start + late + 70 * US, ready, start + 9 * MS - ready)
    trace.add("poll", name="cudaEventQuery", start=MS, duration=MS, thread=1, count=25)
    return trace


@pytest.fixture(scope="module")
def large_job(tmp_path_factory):
    directory = tmp_path_factory.mktemp("large")
    for rank in range(RANKS):
        late, matmul = 3 * MS * (rank == STRAGGLER), 2300 * US if rank == SLOW_GPU else 2 * MS
        training(rank, late, matmul).write(directory / "run")
    export(directory / "run", directory / "fleet")
    return directory


def assert_planted_faults(stragglers, slow_gpus):
    assert [(row["rank"], row["late_ms"]) for row in stragglers] == [(STRAGGLER, 3)]
    assert [(row["rank"], row["slower_percent"]) for row in slow_gpus] == [(SLOW_GPU, 15)]


def test_duckdb_finds_a_straggler_and_a_slow_gpu_among_1024_ranks(large_job):
    fleet = large_job / "fleet"
    assert_planted_faults(query(fleet, shipped("stragglers")), query(fleet, shipped("slow-gpus")))
    assert_totals_equal_summary(query(fleet, TOTALS), large_job / "run")


@pytest.mark.heavy
@pytest.mark.timeout(1200)
def test_spark_gives_the_same_answers(large_job, tmp_path):
    fleet, python = large_job / "fleet", spark_python()
    others = [shipped("idle-by-cause"), shipped("regressions"), "SELECT min(frames) f FROM stacks"]
    queries = [shipped("stragglers"), shipped("slow-gpus"), TOTALS, *others]
    script = Path(__file__).with_name("spark_queries.py")
    output = subprocess.check_output(
        [python, script, SQL / "views-spark.sql", fleet, *queries],
        cwd=tmp_path,
        env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PATH": f"{python.parent}:{os.defpath}"},
    )
    stragglers, slow_gpus, totals, *rest = json.loads(output.splitlines()[-1])
    assert_planted_faults(stragglers, slow_gpus)
    assert_totals_equal_summary(totals, large_job / "run")
    assert rest == [query(fleet, text) for text in others]


def test_an_event_has_its_time_step_line_and_stack(tmp_path):
    export(training(3).write(tmp_path / "run"), tmp_path)
    text = "FROM kernels JOIN stacks USING (run, rank, pid, stack_id) WHERE name = 'matmul'"
    (row,) = query(tmp_path, text + " AND step = 2")
    assert (row["run"], row["rank"]) == ("run", 3)
    assert (row["start_ns"], row["duration_ns"]) == (EPOCH + 20 * MS + 100 * US, 2 * MS)
    assert (row["source"], row["source_line"]) == ("model.py:42 in forward", 42)
    assert row["frames"] == "step {n}\nmain (/job/train.py:9)\nforward (/job/model.py:42)"
    assert set(arrow(tmp_path, "collectives")["kind"].to_pylist()) == {"AllReduce"}
    assert arrow(tmp_path, "steps")["duration_ns"].to_pylist() == [10 * MS] * 4


def test_a_ranks_files_are_the_same_alone_as_with_the_others(tmp_path):
    for rank in range(3):
        trace = training(rank, rank * MS, clock="shared", wall_offset=EPOCH + 7 * rank)
        trace.launch(f"only in rank {rank}", 50 * MS, 51 * MS, MS, stack=STACK[:rank])
        export(trace.write(tmp_path / "run"), tmp_path / "apart")
    export(tmp_path / "run", tmp_path / "together")
    export(tmp_path / "run", tmp_path / "together", "--rank", "1")
    assert files(tmp_path / "apart") == files(tmp_path / "together") != {}
    assert (
        len(query(tmp_path / "apart", "SELECT DISTINCT stack_id FROM kernels WHERE step = 0")) == 2
    )


def test_processes_without_a_rank_share_rank_0(tmp_path):
    for host in "ab":
        export(training(-1, host=host).write(tmp_path / host), tmp_path)
    assert query(tmp_path, "SELECT rank, host FROM processes ORDER BY host") == [
        {"rank": 0, "host": host} for host in "ab"
    ]


def test_filters_mean_what_they_do_in_the_summary(tmp_path):
    training(0).write(tmp_path / "run")
    training(1, wall_offset=EPOCH + 10 * MS).write(tmp_path / "run")
    export(tmp_path / "run", tmp_path / "late", "--from", "20ms")
    count = cutrace_json("summary", tmp_path / "run", "--from", "20ms")["totals"]["kernel_count"]
    assert arrow(tmp_path / "late", "kernels").num_rows == count == 10

    Trace(rank=2, pid=102).write(tmp_path / "run")
    assert "rank 2 is left out" in export(tmp_path / "run", tmp_path, "--step", "step*").stderr
    assert arrow(tmp_path, "kernels").num_rows == 16


def test_values_survive_several_row_groups(tmp_path):
    generator, trace, written = random.Random(1), Trace(), []
    for start in range(61_000):
        duration = generator.getrandbits(generator.randrange(1, 40))
        size = generator.getrandbits(62) if start < 300 else start // 1000
        untimed = generator.random() < 0.1
        trace.gpu("", start, 0 if untimed else duration, kind=2, bytes=size, flags=int(untimed))
        written.append((start, None if untimed else duration, size))
    export(trace.write(tmp_path / "run"), tmp_path)

    for rows in arrow(tmp_path, "copies").to_pylist(), query(tmp_path, "FROM copies"):
        assert sorted((r["start_ns"], r["duration_ns"], r["bytes"]) for r in rows) == written
    (path,) = tmp_path.glob("copies/*/*/*")
    bounds = pyarrow.parquet.read_metadata(path).row_group(1).column(0).statistics
    assert 0 < bounds.min < bounds.max == 60_999


def test_any_name_stays_text(tmp_path):
    names = ['it\'s "quoted"', "two\nlines", "µ", "x" * 50_000, *map(str, range(700))]
    trace = Trace(run="../a b=c/'%")
    for start, name in enumerate([*names, b"bad \xff byte"]):
        trace.launch(name, start, start + 100, 1, stack=[(name, "a.py", 1)])
    export(trace.write(tmp_path / "odd.cutrace"), tmp_path)

    for rows in arrow(tmp_path, "kernels").to_pylist(), query(tmp_path, "FROM kernels"):
        assert [row["name"] for row in rows] == [*names, "bad \ufffd byte"]
        assert {row["run"] for row in rows} == {"../a b=c/'%"}
    assert len(set(arrow(tmp_path, "stacks")["frames"].to_pylist())) == len(names) + 1


def test_an_import_is_named_after_its_input(tmp_path):
    events = foreign_traces.launched("gemm", 10, 20, 1)
    path = foreign_traces.write_json(tmp_path / "resnet.v2.pt.trace.json", events)
    export(path, tmp_path)
    export(path, tmp_path, "--run-name", "007")
    assert query(tmp_path, "SELECT run, rank, name FROM kernels ORDER BY run") == [
        {"run": run, "rank": 0, "name": "gemm"} for run in ("007", "resnet.v2")
    ]


def test_runs_are_compared(tmp_path):
    export(training(0, run="old").write(tmp_path / "a"), tmp_path)
    export(
        training(0, MS, 3 * MS, run="new", wall_offset=EPOCH + 10**9).write(tmp_path / "b"),
        tmp_path,
    )
    (row,) = query(tmp_path, shipped("regressions"))
    assert list(row.values())[:6] == ["old", "new", "matmul", 2000, 3000, 4]

    worst, _ = query(tmp_path, shipped("idle-by-cause"))
    verdict = cutrace_json("summary", tmp_path / "b")["verdict"]
    assert worst["run"] == "new"
    assert worst["starved_percent"] == round(100 * verdict["starved_ns"] / verdict["span_ns"], 1)


def test_what_is_missing_is_in_the_export(tmp_path):
    trace = training(0)
    trace.note(5, "the ring was full", count=12)
    assert export(trace.write(tmp_path / "run"), tmp_path).stderr.count("the ring was full") == 1
    (row,) = query(tmp_path, "FROM processes")
    assert (row["complete"], row["dropped_count"]) == (0, 12)
    assert "the ring was full" in row["warnings"]


def test_the_output_must_be_a_directory(tmp_path):
    path = training(0).write(tmp_path)
    (tmp_path / "file").write_text("kept")
    for output in [], ["-o", "-"], ["-o", tmp_path / "file"]:
        done = cutrace("export", path, "--format", "parquet", *output, status=2)
        assert "name a directory with -o" in done.stderr
    assert "cannot create" in export(path, tmp_path / "file" / "below", status=1).stderr


@pytest.mark.pytorch
def test_real_pytorch_has_the_summarys_totals_and_findings(tmp_path):
    run = pytorch.record("train.py").run
    export(run, tmp_path)
    assert_totals_equal_summary(query(tmp_path, TOTALS), run)
    findings = cutrace_json("advise", run, "--all")["findings"]
    assert arrow(tmp_path, "findings")["rule"].to_pylist() == [row["rule"] for row in findings]
    assert arrow(tmp_path, "steps").num_rows == 30
