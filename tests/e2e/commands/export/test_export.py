"""What each export holds, by other readers and by reading it back."""

import re
import subprocess
from collections import Counter

import pytest

import environments
from export_readers import (
    NAMES,
    export,
    query,
    read_chrome,
    read_perfetto,
    record_program,
    run_pprof,
)
from harness import by_name, cutrace, cutrace_json
from samples import SAMPLES, sample
from tracefile import DROPPED_EVENTS, MARK, START_END, Trace

RECORDED = ["train", "graphs", "api_tour"]
HOSTILE = [
    '"}], "rank": 7, \\',
    "'); DROP TABLE StringIds; --",
    "\x1b]0;title\x07\x1b[2J\u202e",
    "two\nlines\ttab",
    "</script><img src=x onerror=alert(1)>",
    'x":inf, é 漢字 🎉 %s%n',
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Gives a recorded program's or an imported sample's run directory, made once."""
    root = tmp_path_factory.mktemp("runs")

    def run(name):
        directory = root / name
        if not directory.exists():
            if name in RECORDED:
                record_program(directory, name, *([6] if name == "train" else []))
            else:
                cutrace("import", sample(name), "-o", directory)
        return directory

    return run


def sums(summary):
    lists = ["kernels", "copies", "calls", "ranges", "marks", "failures"]
    return summary["totals"], {
        key: Counter((r["name"], r.get("domain"), r["count"], r.get("total_ns")) for r in rows)
        for key, rows in summary.items()
        if key in lists
    }


def gpu_total(totals):
    return totals["kernel_total_ns"] + totals["memcpy_total_ns"] + totals["memset_total_ns"]


def durations(slices):
    total = Counter()
    for piece in slices:
        total[piece.name] += piece.duration
    return dict(total)


@pytest.mark.parametrize("name", SAMPLES + RECORDED)
def test_chrome_and_sqlite_read_back_with_the_same_sums(runs, tmp_path, name):
    before = cutrace_json("summary", runs(name))
    for file in "out.json", "out.sqlite":
        after = cutrace_json("summary", export(runs(name), tmp_path / file))
        assert sums(after) == sums(before), file
        assert after["complete"] == before["complete"]
        for key, field in ("processes", "rank"), ("devices", "name"), ("devices", "busy_ns"):
            assert [row[field] for row in after[key]] == [row[field] for row in before[key]]


@pytest.mark.parametrize("file", ["out.json.gz", "out.sqlite"])
def test_two_ranks_in_one_file_keep_their_totals(runs, tmp_path, file):
    ranks = [runs("recsys-rank0"), runs("recsys-rank1")]
    after = cutrace_json("summary", export(ranks, tmp_path / file))
    assert sums(after) == sums(cutrace_json("summary", *ranks))


@pytest.mark.parametrize("file", ["out.json", "out.sqlite"])
@pytest.mark.parametrize("flags", [["--range", "step 2"], ["--kernel", "sgemm"]])
def test_filters_choose_what_is_exported(runs, tmp_path, file, flags):
    selected = cutrace_json("summary", runs("train"), *flags)
    after = cutrace_json("summary", export(runs("train"), tmp_path / file, *flags))
    assert sums(after) == sums(selected) != sums(cutrace_json("summary", runs("train")))


@pytest.mark.parametrize("name", ["resnet-ddp-a100-nccl", "nsys-matmul-h200-nvtx", *RECORDED])
def test_perfetto_slices_have_the_summarys_times_and_flows_join_launches(runs, tmp_path, name):
    summary = cutrace_json("summary", runs(name))
    slices = read_perfetto(export(runs(name), tmp_path / "out.pftrace")).slices
    calls = slices["cuda_runtime"] + slices["cuda_driver"]
    work = slices["kernel"] + slices["gpu_memcpy"] + slices["gpu_memset"]

    assert durations(work) == by_name(summary["kernels"] + summary["copies"], "total_ns")
    timed = {name: ns for name, ns in by_name(summary["calls"], "total_ns").items() if ns}
    assert {name: ns for name, ns in durations(calls).items() if ns} == timed
    launches = Counter(flow for call in calls for flow in call.flows)
    assert {launches[piece.flows[0]] for piece in work} == {1}


def test_perfetto_has_tracks_for_threads_streams_and_memory(tmp_path):
    trace = Trace(pid=42, rank=3)
    trace.add("device", device=0, name="H100")
    trace.add("thread", thread=1, name="main")
    trace.launch("a", 10, 20, 5, stream=7, stack=[("step", "train.py", 12)])
    trace.launch("b", 30, 40, 5, stream=9, thread=2)
    for time, size, flags in (1, 100, 0), (2, 100, 4), (50, -100, 0):
        trace.add("memory", start=time, thread=1, kind=3, address=16, bytes=size, flags=flags)
    found = read_perfetto(export(trace.write(tmp_path), tmp_path / "out.pftrace"))

    first, second = found.slices["kernel"]
    stream = found.tracks[first.track]
    gpu = found.tracks[stream.parent_uuid]
    assert (stream.name, found.tracks[second.track].name) == ("stream 7", "stream 9")
    assert (gpu.name, found.tracks[gpu.parent_uuid].process.process_name) == (
        "GPU 0 H100",
        "rank 3",
    )
    threads = [found.tracks[call.track].thread for call in found.slices["cuda_runtime"]]
    assert [(t.pid, t.tid, t.thread_name) for t in threads] == [(42, 1, "main"), (42, 2, "")]
    assert first.args["stack"] == "step (train.py:12)"
    assert found.counters == {"GPU 0 memory": [100, 0]}


def test_perfetto_keeps_the_times_of_slices_that_overlap_without_nesting(tmp_path):
    spans = {"a": (0, 50), "b": (10, 60), "c": (20, 70), "d": (75, 30), "e": (75, 5), "f": (80, 0)}
    trace = Trace()
    for name, (start, duration) in spans.items():
        trace.add_range(name, start, duration, style=START_END)
        trace.gpu(name, start, duration)
    slices = read_perfetto(export(trace.write(tmp_path), tmp_path / "out.pftrace")).slices
    for category in "start/end", "kernel":
        assert {piece.name: (piece.start, piece.duration) for piece in slices[category]} == spans


def test_perfetto_names_stay_right_when_interning_starts_afresh(tmp_path):
    names = [f"k{number:03}" + "x" * 100_000 for number in range(180)] * 2
    trace = Trace()
    for time, name in enumerate(names):
        trace.gpu(name, time, 1)
        trace.flush()
    slices = read_perfetto(export(trace.write(tmp_path), tmp_path / "out.pftrace")).slices
    assert [piece.name[:4] for piece in slices["kernel"]] == [name[:4] for name in names]


def test_memory_in_a_slice_of_the_run_counts_what_was_allocated_before(tmp_path):
    trace = Trace()
    for time, address in (0, 16), (1000, 32):
        trace.add("memory", start=time, thread=1, kind=3, address=address, bytes=100)
    path = export(trace.write(tmp_path), tmp_path / "out.pftrace", "--from", "500ns")
    assert read_perfetto(path).counters == {"GPU 0 memory": [200]}


@pytest.mark.parametrize("name", ["resnet50-v100-2021", "cudagraphs-triton-a100", *RECORDED])
def test_pprof_agrees_on_the_totals(runs, tmp_path, name):
    totals = cutrace_json("summary", runs(name))["totals"]
    path = export(runs(name), tmp_path / "out.pb.gz")

    def total(*flags):
        return int(re.search(r"of (\d+)(?:ns)? total", run_pprof(path, "-top", *flags))[1])

    assert total("-unit=ns") == gpu_total(totals)
    assert total("-unit=ns", "-sample_index=call_time") == totals["cuda_api_total_ns"]
    assert total("-sample_index=calls") == totals["cuda_api_count"]


def test_pprof_stacks_run_from_the_range_to_the_kernel(tmp_path):
    trace = Trace(rank=2)
    with trace.range("step 1", 0, 100):
        trace.launch("gemm", 10, 20, 500, stack=[("forward", "model.py", 12)])
    path = export(trace.write(tmp_path), tmp_path / "out.pprof")
    shown = " ".join(run_pprof(path, "-traces", "-lines", "-tagfocus=rank=^2$").split())
    assert "500ns gemm cudaLaunchKernel forward model.py:12 step {n}" in shown


def test_queries_written_for_nsys_give_the_same_answers(tmp_path):
    original = sample("nsys-matmul-h200-nvtx")
    ours = export(original, tmp_path / "out.sqlite")
    queries = [
        """SELECT d.value, s.value, count(*), sum(end - start), max(gridX * blockX), deviceId
           FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds d ON d.id = demangledName
           JOIN StringIds s ON s.id = shortName GROUP BY 1 ORDER BY 1""",
        """SELECT label, srcKind, dstKind, sum(bytes) FROM CUPTI_ACTIVITY_KIND_MEMCPY
           JOIN ENUM_CUDA_MEMCPY_OPER ON id = copyKind GROUP BY 1 ORDER BY 1""",
        """SELECT n.text, count(*), sum(k.end - k.start) FROM NVTX_EVENTS n
           JOIN CUPTI_ACTIVITY_KIND_RUNTIME r ON r.globalTid = n.globalTid
                AND r.start BETWEEN n.start AND n.end
           JOIN CUPTI_ACTIVITY_KIND_KERNEL k ON k.correlationId = r.correlationId
                AND k.globalPid = r.globalTid & ~0xffffff
           WHERE n.eventType = 59 GROUP BY 1 ORDER BY 1""",
        """SELECT utcEpochNs + min(start), globalTid / 0x1000000 % 0x1000000, globalTid % 0x1000000
           FROM CUPTI_ACTIVITY_KIND_RUNTIME, TARGET_INFO_SESSION_START_TIME""",
        "SELECT * FROM ENUM_CUDA_MEM_KIND ORDER BY id",
    ]
    for sql in queries:
        theirs, mine = (
            subprocess.check_output([environments.sqlite3(), "-readonly", path, sql], text=True)
            for path in (original, ours)
        )
        assert mine == theirs != ""


def test_sqlite_leads_from_every_recorded_kernel_to_the_code_that_launched_it(runs, tmp_path):
    path = export(runs("train"), tmp_path / "out.sqlite")
    sql = """SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL
             JOIN CUPTI_ACTIVITY_KIND_RUNTIME USING (correlationId)
             JOIN CUDA_CALLCHAINS c ON c.id = callchainId
             JOIN StringIds s ON s.id = symbol WHERE s.value = 'main'"""
    assert query(path, sql) == [(cutrace_json("summary", runs("train"))["totals"]["kernel_count"],)]


def test_python_stacks_survive_sqlite(tmp_path):
    trace = Trace()
    trace.launch("gemm", 10, 20, 5, stack=[("main", "train.py", 3), ("forward", "model.py", 12)])
    path = export(trace.write(tmp_path), tmp_path / "out.sqlite")
    folded = cutrace("flame", path, "--format", "folded").stdout
    assert folded == "main (train.py:3);forward (model.py:12);cudaLaunchKernel;gemm 5\n"


def test_a_recorded_run_has_what_pytorchs_tools_look_for(runs, tmp_path):
    (path,) = export(runs("train"), f"{tmp_path}/log/").iterdir()
    root = read_chrome(path)
    events = root["by_category"]
    ranges = {event["args"]["External id"]: event for event in events["user_annotation"]}
    calls = {event["args"].get("correlation"): event for event in events["cuda_runtime"]}
    flows = {(event["ph"], event["id"]): event["ts"] for event in events["ac2g"]}

    steps = [event["name"] for event in ranges.values() if "ProfilerStep" in event["name"]]
    counted = [event["name"] for event in ranges.values() if event["name"].startswith("step ")]
    assert steps == [name.replace("step ", "ProfilerStep#") for name in counted] and len(steps) == 6
    assert root["distributedInfo"] == {"rank": 0} and root["deviceProperties"][0]["numSms"] > 0
    around = set()
    for kernel in events["kernel"]:
        number, external = kernel["args"]["correlation"], kernel["args"]["External id"]
        assert (flows["s", number], flows["f", number]) == (calls[number]["ts"], kernel["ts"])
        assert calls[number]["args"]["External id"] == external
        assert str(calls[number]["sf"]) in root["stackFrames"]
        around.add(ranges[external]["name"] if external else None)
    assert around >= {"forward", "backward", "optimizer"}


def test_step_says_what_an_iteration_is(runs, tmp_path):
    events = read_chrome(export(runs("train"), tmp_path / "out.json", "--step", "optimizer"))
    starts = {"ProfilerStep": [], "optimizer": []}
    for event in events["by_category"]["user_annotation"]:
        starts.get(event["name"].split("#")[0], []).append(event["ts"])
    assert starts["ProfilerStep"] == starts["optimizer"] != []


@pytest.mark.parametrize(
    ("sizes", "dims"), [("[[2, 3], []]", [[2, 3], []]), ('[1]}, "x": [', '[1]}, "x": [')]
)
def test_emit_nvtx_ranges_become_operators(tmp_path, sizes, dims):
    trace = Trace()
    trace.add_range("aten::mm", 0, 9, flags=2, sequence=6, inputs={"dims": sizes})
    path = export(trace.write(tmp_path), tmp_path / "out.json")
    (event,) = read_chrome(path)["by_category"]["cpu_op"]
    assert (event["args"]["Sequence number"], event["args"]["Input Dims"]) == (5, dims)
    assert by_name(cutrace_json("summary", path)["ranges"]) == {"aten::mm": 1}


def test_a_directory_gets_a_file_for_each_rank(tmp_path):
    for pid, rank in (10, 0), (11, 1), (12, 1), (13, -1):
        trace = Trace(pid=pid, rank=rank)
        trace.launch(f"k{pid}", 10, 20, 5)
        trace.write(tmp_path / "run")
    (tmp_path / "log").mkdir()
    found = {}
    for path in export(tmp_path / "run", tmp_path / "log").iterdir():
        root = read_chrome(path)
        kernels = [event["name"] for event in root["by_category"]["kernel"]]
        found[path.name] = root["distributedInfo"]["rank"], kernels
    assert found == {
        "rank0.pt.trace.json.gz": (0, ["k10"]),
        "rank1.pt.trace.json.gz": (1, ["k11", "k12"]),
        "pid13.pt.trace.json.gz": (2, ["k13"]),
    }


def test_launches_of_two_processes_in_one_file_stay_with_their_kernels(tmp_path):
    for rank in 0, 1:
        trace = Trace(pid=100 + rank, rank=rank)
        trace.launch(f"k{rank}", 10 + rank, 20, 5, call=f"launch{rank}", thread=rank)
        trace.write(tmp_path / "run")
    path = export(tmp_path / "run", tmp_path / "out.json")
    folded = cutrace("flame", path, "--format", "folded").stdout
    assert sorted(folded.splitlines()) == ["launch0;k0 5", "launch1;k1 5"]


def test_processes_with_one_pid_stay_apart(tmp_path):
    for rank in 0, 1:
        trace = Trace(pid=1, rank=rank, host=f"node{rank}")
        trace.launch("gemm", 10, 20, 5 + rank)
        trace.write(tmp_path / f"{rank}.cutrace")
    processes = cutrace_json("summary", export(tmp_path, tmp_path / "out.db"))["processes"]
    assert [(row["rank"], row["kernel_total_ns"]) for row in processes] == [(0, 5), (1, 6)]


def test_every_format_says_that_the_run_is_incomplete(tmp_path):
    trace = Trace()
    trace.launch("gemm", 10, 20, 5)
    trace.launch("gemm", 30, 40, 0, flags=1)
    trace.note(DROPPED_EVENTS, count=12)
    run = trace.write(tmp_path)
    before = cutrace_json("summary", run)
    assert len(before["warnings"]) == 2

    for file in NAMES.values():
        assert before["warnings"][0] in cutrace("export", run, "-o", tmp_path / file).stderr
    for file in "out.json", "out.db":
        after = cutrace_json("summary", tmp_path / file)
        assert not after["complete"] and set(after["warnings"]) >= set(before["warnings"])
        assert after["kernels"] == before["kernels"]
    shown = read_perfetto(tmp_path / "out.pftrace").slices["warning"]
    assert [event.name for event in shown] == before["warnings"]
    assert run_pprof(tmp_path / "out.pprof", "-comments").splitlines() == before["warnings"]


@pytest.fixture(params=["recorded", "imported"])
def hostile_run(request, tmp_path):
    trace = Trace(command=HOSTILE[0], host=HOSTILE[0], rank=1)
    trace.add("device", device=0, name=HOSTILE[0])
    for number, name in enumerate(HOSTILE):
        time = 100 * number
        trace.add("thread", thread=number, name=name)
        with trace.range(name, time, 90, thread=number, domain=name):
            trace.launch(name, time, time + 20, 5, thread=number, stack=[(name, name, 1)])
        trace.add_range(name, time, thread=number, style=MARK)
    run = trace.write(tmp_path)
    return run if request.param == "recorded" else export(run, tmp_path / "foreign.json")


@pytest.mark.parametrize("file", ["out.json", "out.db"])
def test_hostile_names_come_back_from_json_and_sql_as_they_were(hostile_run, tmp_path, file):
    after = cutrace_json("summary", export(hostile_run, tmp_path / file), "--keep-counters")
    for key in "kernels", "ranges", "marks":
        assert by_name(after[key]) == dict.fromkeys(HOSTILE, 1)
    assert after["processes"][0]["rank"] == 1


def test_events_that_differ_in_one_detail_each_keep_it(tmp_path):
    details = [
        {},
        {"context": 2},
        {"shape": {"grid_x": 3}},
        {"graph": 4, "graph_node": 5},
        {"collective": {"kind": "allreduce"}},
        {"correlation": 0},
        {"flags": 1},
    ]
    trace = Trace()
    for i, detail in enumerate(2 * details):
        trace.launch("gemm", 100 * i, 100 * i + 20, 0 if "flags" in detail else 5, **detail)
        trace.add_range(f"batch {i}", 100 * i + 50, 1)
    events = read_chrome(export(trace.write(tmp_path), tmp_path / "out.json"))["by_category"]
    told = [
        (a["context"], a["grid"][0], a.get("graph node id"), a.get("Collective name"))
        + ("correlation" in a, "untimed" in a)
        for a in (event["args"] for event in events["kernel"])
    ]

    assert told == 2 * [
        (0, 0, None, None, True, False),
        (2, 0, None, None, True, False),
        (0, 3, None, None, True, False),
        (0, 0, 5, None, True, False),
        (0, 0, None, "allreduce", True, False),
        (0, 0, None, None, False, False),
        (0, 0, None, None, True, True),
    ]
    names = [event["name"] for event in events["user_annotation"]]
    assert [name for name in names if "batch" in name] == [f"batch {i}" for i in range(14)]


def test_hostile_names_stay_text_for_other_readers(hostile_run, tmp_path):
    paths = {kind: export(hostile_run, tmp_path / file) for kind, file in NAMES.items()}
    assert [e["name"] for e in read_chrome(paths["chrome"])["by_category"]["kernel"]] == HOSTILE
    assert not re.search("[\x1b\x07\u202e]", paths["chrome"].read_text())
    assert re.findall(r'"rank":\s+(\d+)', paths["chrome"].read_text()) == ["1"]
    assert [piece.name for piece in read_perfetto(paths["perfetto"]).slices["kernel"]] == HOSTILE
    sql = "SELECT value FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = demangledName"
    assert sorted(query(paths["sqlite"], sql)) == sorted((name,) for name in HOSTILE)
    raw = run_pprof(paths["pprof"], "-raw")
    assert [name for name in HOSTILE if name not in raw] == []
