"""cutrace report: the command, and the twelve reports that nsys has."""

import csv
import io
import os
import random
import sqlite3
import statistics
from collections import defaultdict

import pytest

import tracefile as tf
from harness import by_name, cutrace, cutrace_json
from raw_samples import CALLS, GPU_WORK, events, rows
from samples import expected, sample
from tracefile import Trace


def stats_header(prefix="", unit="ns"):
    return ",".join(f"{prefix}{name} ({unit})" for name in ("Avg", "Med", "Min", "Max", "StdDev"))


TIMES = "Time (%),Total Time (ns),{}," + stats_header()
HEADERS = {
    "cuda_api_sum": TIMES.format("Num Calls") + ",Name",
    "cuda_gpu_kern_sum": TIMES.format("Instances") + ",Name",
    "cuda_gpu_kern_gb_sum": TIMES.format("Instances") + ",GridXYZ,BlockXYZ,Name",
    "cuda_gpu_mem_time_sum": TIMES.format("Count") + ",Operation",
    "cuda_gpu_mem_size_sum": f"Total (MB),Count,{stats_header(unit='MB')},Operation",
    "cuda_gpu_sum": TIMES.format("Instances") + ",Category,Operation",
    "cuda_kern_exec_sum": "PID,TID,DevId,Count,QCount,"
    + ",".join(map(stats_header, "TAQK"))
    + ",API Name,Kernel Name",
    "nvtx_sum": TIMES.format("Instances") + ",Style,Range",
    "nvtx_gpu_proj_sum": "Range,Style,Total Proj Time (ns),Total Range Time (ns),Range Instances,"
    f"{stats_header('Proj ')},Total GPU Ops,Avg GPU Ops,Avg Range Lvl,Avg Num Child",
    "nvtx_kern_sum": "NVTX Range,Style,PID,TID,NVTX Inst,Kern Inst,Total Time (ns),"
    f"{stats_header()},Kernel Name",
    "cuda_api_trace": "Start (ns),Duration (ns),Name,Result,CorrID,Pid,Tid,T-Pri,Thread Name",
    "cuda_gpu_trace": "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,"
    "StcSMem (MB),DymSMem (MB),Bytes (MB),Throughput (MB/s),SrcMemKd,DstMemKd,Device,Ctx,GreenCtx,"
    "Strm,Name",
}
GEMM = "_ZN2nn4gemmIfEEvPT_i"


@pytest.fixture
def training(tmp_path):
    trace = Trace(pid=7)
    trace.add("device", device=0, name="NVIDIA A100")
    trace.add("thread", thread=1, name="main")
    for step in range(2):
        at = step * 1000
        shape = {"grid_x": 64 << step, "grid_y": 2, "grid_z": 1, "registers": 32}
        shape |= {"block_x": 128, "block_y": 1, "block_z": 1, "dynamic_shared": 2048}
        with trace.range(f"step {step}", at, 900, domain="loop"):
            with trace.range("forward", at + 5, 40):
                trace.launch(GEMM, at + 10, at + 100, 300, shape=shape)
                trace.launch("_ZN2nn4gemmIdEEvPT_i", at + 30, at + 35, 2)
            trace.copy(4_000_000, at + 50, at + 500, 200)
    trace.gpu("", 2800, 50, kind=tf.MEMSET, bytes=64)
    trace.add("poll", start=0, duration=2000, name="cudaEventQuery", count=40)
    return trace.write(tmp_path)


def csv_rows(report, run):
    text = cutrace("report", report, run, "--format", "csv").stdout
    return list(csv.DictReader(io.StringIO(text)))


def test_without_a_name_the_reports_are_listed():
    listed = {row["name"] for row in cutrace_json("report")["reports"]}
    assert listed >= {*HEADERS, "errors", "memory", "ops"}
    assert listed <= set(cutrace("report").stdout.split())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cuda_gpu_kern_summ"], "did you mean 'cuda_gpu_kern_sum'"),
        (["memroy"], "did you mean 'memory'"),
        (["cuda_gpu_kern_sum:bse"], "did you mean 'base'"),
        (["cuda_gpu_kern_sum:base:mangled"], "either :base or :mangled"),
        (["nvtx_kern_sum:nvtx-name"], "it takes :base :mangled"),
        (["nvtx_sum", "--merge-shapes"], "report nvtx_sum"),
        (["nvtx_sum", "--sort", "colour"], "total_ns"),
    ],
)
def test_wrong_usage_is_refused_before_the_run_is_opened(words, message):
    assert message in cutrace("report", *words, "/no/such/run", status=2).stderr


@pytest.mark.parametrize("report", HEADERS)
def test_csv_headers_are_those_of_nsys(report, training):
    lines = cutrace("report", report, training, "--format", "csv").stdout.splitlines()
    assert lines[0] == HEADERS[report]
    assert len(lines) > 1


@pytest.mark.parametrize("report", [*HEADERS, "errors", "memory", "ops"])
def test_an_empty_cut_trace_is_said_to_be_both(report, tmp_path):
    run = Trace().write(tmp_path, ending=None)
    result = cutrace_json("report", report, run)
    assert (result["rows"], result["complete"]) == ([], False)
    assert result["warnings"]
    assert "no " in cutrace("report", report, run).stdout.lower()


@pytest.mark.parametrize("report", [*HEADERS, "cuda_gpu_sum:nvtx-name", "errors", "memory", "ops"])
def test_hostile_names_fit_the_terminal_and_cannot_steer_it(report, tmp_path):
    name = "\x1b[2J" + "long" * 500
    trace = Trace()
    with trace.range(name, 0, 100, inputs={"dims": f"[[{name}]]"}):
        site = trace.site([(name, name, 1)])
        trace.launch(name, 10, 20, 30)
        trace.copy(100, 30, 60, 10)
        trace.call(name, 50, result=2, site=site)
        trace.add("memory", start=60, address=1, bytes=100, site=site)
    screen = cutrace("report", report, trace.write(tmp_path), env=os.environ | {"COLUMNS": "80"})
    assert "\x1b" not in screen.stdout
    assert 0 < max(map(len, screen.stdout.splitlines())) <= 80


@pytest.mark.parametrize(
    ("modifiers", "counts"),
    [
        ("", {"void nn::gemm<float>(float*, int)": 2, "void nn::gemm<double>(double*, int)": 2}),
        (":base", {"gemm": 4}),
        (":mangled", {GEMM: 2, "_ZN2nn4gemmIdEEvPT_i": 2}),
        (":nvtx-name:base", {"forward/gemm": 4}),
    ],
)
def test_modifiers_choose_how_kernels_are_named(modifiers, counts, training):
    for report in ("cuda_gpu_kern_sum", "cuda_kern_exec_sum"):
        assert by_name(rows(report + modifiers, training)) == counts


def test_names_past_the_limit_share_a_row_and_the_total_stays_exact(tmp_path):
    trace = Trace()
    for number in range(25_010):
        trace.launch(f"k{number}", number, number + 50, 3)
    result = cutrace_json("report", "cuda_kern_exec_sum", trace.write(tmp_path), "--limit", 1)
    [other] = result["rows"]
    assert (other["name"], other["count"], other["pid"]) == ("(other)", 10, None)
    assert "(other)" in result["warnings"][0]


def test_launch_shapes_are_kept_apart(training):
    shapes = [(row["grid"], row["block"]) for row in rows("cuda_gpu_kern_gb_sum", training)]
    assert shapes == [("64 2 1", "128 1 1"), ("128 2 1", "128 1 1"), (None, None)]


def test_sizes_are_megabytes_in_csv_and_bytes_in_json(training):
    sizes = [float(row["Total (MB)"]) for row in csv_rows("cuda_gpu_mem_size_sum", training)]
    assert sizes == [8, 0.000064]
    assert [row["total_bytes"] for row in rows("cuda_gpu_mem_size_sum", training)] == [8e6, 64]


def test_polls_and_untimed_kernels_count_without_bending_the_statistics(training, tmp_path):
    poll = rows("cuda_api_sum", training)[-1]
    assert (poll["name"], poll["count"], poll["avg_ns"]) == ("cudaEventQuery", 40, None)
    trace = Trace()
    trace.launch("k", 0, 20, 30)
    trace.launch("k", 10, 50, 0, flags=1)
    [row] = rows("cuda_gpu_kern_sum", trace.write(tmp_path / "untimed"))
    assert (row["count"], row["min_ns"], row["avg_ns"]) == (2, 30, 30)


def test_traces_have_a_row_for_each_event_in_order(training):
    work = csv_rows("cuda_gpu_trace:base", training)
    assert [int(row["Start (ns)"]) for row in work] == [35, 100, 500, 1035, 1100, 1500, 2800]
    assert {"GrdX": "64", "Reg/Trd": "32", "Bytes (MB)": "", "Name": "gemm"}.items() <= work[
        1
    ].items()
    assert (work[2]["Device"], float(work[2]["Throughput (MB/s)"])) == ("NVIDIA A100 (0)", 2e7)
    calls = rows("cuda_api_trace", training, "--limit", 2)
    assert [(row["start_ns"], row["pid"], row["thread_name"]) for row in calls] == [
        (10, 7, "main"),
        (30, 7, "main"),
    ]


def test_a_range_filter_projects_only_that_instance(training):
    projected = rows("nvtx_gpu_proj_sum", training, "--range", "step 1", "--keep-counters")
    assert by_name(projected, "total_ns") == {"loop:step 1": 665, "forward": 365}


def check_statistics(row, values, prefix="", tolerance=0):
    assert (row[f"{prefix}min_ns"], row[f"{prefix}max_ns"]) == (min(values), max(values))
    assert row[f"{prefix}avg_ns"] == pytest.approx(statistics.mean(values))
    median = pytest.approx(statistics.median(values), rel=tolerance)
    assert row[f"{prefix}median_ns"] == median
    deviation = statistics.stdev(values) if len(values) > 1 else 0
    assert row[f"{prefix}stddev_ns"] == pytest.approx(deviation)


def random_program(seed):
    """Nested ranges on two threads, of which the second sometimes works for the first."""
    dice, trace, ranges, launches = random.Random(seed), Trace(), [], []

    def fill(thread, start, end, parent):
        while (start := start + dice.randint(1, 60)) < end - 1:
            if dice.random() < 0.4:
                length = dice.randint(1, min(end - start, 900))
                this = {"name": dice.choice("abc"), "thread": thread, "start": start}
                this |= {"length": length, "level": parent["level"] + 1, "children": 0}
                parent["children"] += 1
                ranges.append(this)
                with trace.range(this["name"], start, length, thread):
                    fill(thread, start, start + length, this)
                start += length
                continue
            waiter = 1 if thread == 2 and dice.random() < 0.5 else 0
            launch = {"start": start, "duration": dice.randint(1, 40), "thread": thread}
            launch |= {"kernel": dice.choice("xyz"), "gpu_start": start + dice.randint(1, 300)}
            launch |= {"gpu_duration": dice.randint(0, 90)}
            trace.launch(**launch, site=trace.site(thread=thread, waiter_thread=waiter))
            launches.append(launch | {"threads": {thread, waiter}})
            if dice.random() < 0.1:
                trace.flush()

    for thread in (1, 2):
        fill(thread, 0, 6000, {"level": -1, "children": 0})
    for this in ranges:
        this["work"] = [
            launch
            for launch in launches
            if this["thread"] in launch["threads"]
            and 0 <= launch["start"] - this["start"] < this["length"]
        ]
    return trace, ranges, launches


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def gpu_end(launch):
    return launch["gpu_start"] + launch["gpu_duration"]


@pytest.mark.parametrize("seed", range(12))
def test_projections_agree_with_a_naive_model(seed, tmp_path):
    trace, ranges, _ = random_program(seed)
    groups = grouped((this for this in ranges if this["work"]), lambda this: this["name"])
    found = rows("nvtx_gpu_proj_sum", trace.write(tmp_path))
    assert by_name(found) == {name: len(group) for name, group in groups.items()}
    for row in found:
        group = groups[row["name"]]
        works = [this["work"] for this in group]
        spans = [max(map(gpu_end, work)) - min(one["gpu_start"] for one in work) for work in works]
        check_statistics(row, spans)
        assert row["range_total_ns"] == sum(this["length"] for this in group)
        assert row["gpu_op_count"] == sum(map(len, works))
        for key in ("level", "children"):
            assert row[f"avg_{key}"] == pytest.approx(statistics.mean(this[key] for this in group))


@pytest.mark.parametrize("seed", range(12))
def test_kernels_by_range_agree_with_a_naive_model(seed, tmp_path):
    trace, ranges, _ = random_program(seed)
    pairs = [(this, launch) for this in ranges for launch in this["work"]]
    groups = grouped(pairs, lambda pair: (pair[0]["name"], pair[0]["thread"], pair[1]["kernel"]))
    found = rows("nvtx_kern_sum", trace.write(tmp_path))
    assert len(found) == len(groups)
    for row in found:
        group = groups[row["range"], row["tid"], row["name"]]
        check_statistics(row, [launch["gpu_duration"] for _, launch in group])
        assert row["count"] == len(group)
        assert row["range_count"] == len({id(this) for this, _ in group})


@pytest.mark.parametrize("seed", range(6))
def test_launch_phases_agree_with_a_naive_model(seed, tmp_path):
    trace, _, launches = random_program(seed)
    groups = grouped(launches, lambda launch: (launch["thread"], launch["kernel"]))
    found = rows("cuda_kern_exec_sum", trace.write(tmp_path))
    assert len(found) == len(groups)
    for row in found:
        group = groups[row["tid"], row["name"]]
        waits = [one["gpu_start"] - one["start"] - one["duration"] for one in group]
        waits = [wait for wait in waits if wait > 0]
        totals = [max(one["duration"], gpu_end(one) - one["start"]) for one in group]
        assert (row["count"], row["queued_count"]) == (len(group), len(waits))
        check_statistics(row, waits, "queue_")
        check_statistics(row, totals, "total_")
        check_statistics(row, [one["duration"] for one in group], "call_")
        check_statistics(row, [one["gpu_duration"] for one in group], "kernel_")


@pytest.mark.parametrize(
    ("report", "categories"), [("cuda_gpu_kern_sum:mangled", ["kernel"]), ("cuda_api_sum", CALLS)]
)
def test_real_statistics_agree_with_the_raw_file(report, categories):
    raw = events("resnet-ddp-a100-nccl", *categories)
    groups = grouped(raw, lambda event: event["name"].removesuffix("_v2"))
    whole = sum(event["length"] for group in groups.values() for event in group)
    found = rows(report, sample("resnet-ddp-a100-nccl"))
    assert by_name(found) == {name: len(group) for name, group in groups.items()}
    for row in found:
        lengths = [event["length"] for event in groups[row["name"]]]
        check_statistics(row, lengths, tolerance=0.01 if len(lengths) > 256 else 0)
        assert row["percent"] == pytest.approx(100 * sum(lengths) / whole)


def test_a_real_backward_pass_is_projected_onto_the_range_that_waited_for_it():
    name = "resnet-ddp-a100-nccl"
    launched = {call["args"]["correlation"]: call["start"] for call in events(name, *CALLS)}
    work = events(name, *GPU_WORK)
    spans, count = [], 0
    for backward in events(name, "user_annotation"):
        if backward["name"] == "## backward ##":
            period = range(backward["start"], backward["end"])
            inside = [one for one in work if launched[one["args"]["correlation"]] in period]
            spans.append(max(one["end"] for one in inside) - inside[0]["start"])
            count += len(inside)
    found = {row["name"]: row for row in rows("nvtx_gpu_proj_sum", sample(name))}
    check_statistics(found["## backward ##"], spans)
    assert found["## backward ##"]["gpu_op_count"] == count


def test_real_copies_add_up_to_the_reference():
    found = rows("cuda_gpu_mem_size_sum", sample("recsys-rank0"))
    copied = sum(row["total_bytes"] for row in found if "memcpy" in row["name"])
    assert copied == expected("recsys-rank0")["memcpy_bytes"]


def test_a_real_nsys_export_agrees_with_sql():
    path = sample("nsys-matmul-h200-nvtx")
    database = sqlite3.connect(f"file:{path}?immutable=1", uri=True)
    kernels = database.execute(
        """SELECT value, sum(end - start) FROM CUPTI_ACTIVITY_KIND_KERNEL
           JOIN StringIds ON id = shortName GROUP BY value"""
    ).fetchall()
    projections = database.execute(
        """SELECT text, sum(span) FROM (
             SELECT n.text, max(g.end) - min(g.start) AS span FROM NVTX_EVENTS n
             JOIN CUPTI_ACTIVITY_KIND_RUNTIME r
               ON r.globalTid = n.globalTid AND r.start BETWEEN n.start AND n.end
             JOIN (SELECT start, end, correlationId FROM CUPTI_ACTIVITY_KIND_KERNEL UNION ALL
                   SELECT start, end, correlationId FROM CUPTI_ACTIVITY_KIND_MEMCPY UNION ALL
                   SELECT start, end, correlationId FROM CUPTI_ACTIVITY_KIND_MEMSET) g
               USING (correlationId)
             GROUP BY n.rowid) GROUP BY text"""
    ).fetchall()
    database.close()
    assert by_name(rows("cuda_gpu_kern_sum:base", path), "total_ns") == dict(kernels)
    assert projections
    found = rows("nvtx_gpu_proj_sum", path, "--keep-counters")
    assert by_name(found, "total_ns") == dict(projections)


def test_work_with_no_launch_is_said_to_be_left_out(training):
    warnings = cutrace_json("report", "nvtx_gpu_proj_sum", training)["warnings"]
    assert any("left out: 1 operation" in warning for warning in warnings)


def test_each_of_many_overlapping_ranges_gets_all_that_was_launched_in_it(tmp_path):
    chance, trace = random.Random(1), Trace()
    spans = [(chance.randrange(9000), chance.randrange(3000)) for _ in range(300)]
    launches = [
        (at, at + chance.randrange(2000), chance.randrange(1, 900), f"k{at % 3}")
        for at in range(0, 12000, 20)
    ]
    for start, duration in spans:
        trace.add_range("request", start, duration, style=tf.START_END)
    for at, start, duration, name in launches:
        trace.launch(name, at, start, duration)
    path = trace.write(tmp_path)
    inside = [[k for k in launches if start <= k[0] < start + length] for start, length in spans]

    (projected,) = rows("nvtx_gpu_proj_sum", path)
    extents = [max(k[1] + k[2] for k in ks) - min(k[1] for k in ks) for ks in inside if ks]
    assert (projected["count"], projected["total_ns"]) == (len(extents), sum(extents))
    assert projected["gpu_op_count"] == sum(map(len, inside))
    kernels = {row["name"]: row for row in rows("nvtx_kern_sum", path)}
    assert kernels.keys() == {"k0", "k1", "k2"}
    for name, row in kernels.items():
        times = [k[2] for ks in inside for k in ks if k[3] == name]
        assert (row["count"], row["total_ns"]) == (len(times), sum(times))
        assert row["range_count"] == sum(any(k[3] == name for k in ks) for ks in inside)
        assert row["stddev_ns"] == pytest.approx(statistics.stdev(times), abs=1)
