"""cutrace summary: its figures, its screen and its formats."""

import csv
import io
import json
import os
import random
import unicodedata

import pytest

import tracefile as tf
from harness import ROOT, by_name, cutrace, cutrace_json
from tracefile import Trace

SAMPLES = ROOT.parent / "shared" / "traces"
HOSTILE = [
    "\x1b[2J\x1b]0;owned\x07",
    "two\nlines\r",
    "\u202egnp.exe\u009b",
    '=HYPERLINK("x"),1',
    " @SUM(A1)",
    "</script><script>alert(1)</script>",
    "漢字" * 100,
    "x" * 65536,
    "f<((((" * 50,
]


@pytest.fixture
def training(tmp_path):
    trace = Trace(pid=7, command="train")
    trace.add("device", device=0, name="NVIDIA A100", uuid="GPU-a")
    for step in range(3):
        at = step * 1000
        with trace.range(f"step {step}", at, 900, domain="loop"):
            trace.launch("_Z4gemmIfEvPT_i", at + 10, at + 100, 300)
            trace.launch("relu", at + 30, at + 350, 100, stream=8)
            trace.copy(4000, at + 50, at + 500, 200)
    trace.gpu("", 2800, 50, kind=tf.MEMSET, bytes=64)
    trace.call("cudaMalloc", 2900, 5, result=2)
    trace.call("cuMemAlloc", 2910, 4, result=2, flags=1)
    trace.call("cudaStreamQuery", 2920, 3, result=600)
    trace.add("poll", start=0, duration=2000, name="cudaEventQuery", count=40)
    trace.add_range("checkpoint", 2950, style=tf.MARK)
    trace.add_range("aten::mm", 5, 20, style=tf.OPERATOR)
    return trace.write(tmp_path)


def test_totals_are_exact(training):
    summary = cutrace_json("summary", training)
    assert (summary["complete"], summary["warnings"]) == (True, [])
    assert summary["totals"] == {
        "kernel_count": 6,
        "kernel_total_ns": 1200,
        "memcpy_count": 3,
        "memcpy_total_ns": 600,
        "memcpy_bytes": 12000,
        "memset_count": 1,
        "memset_total_ns": 50,
        "cuda_api_count": 52,
        "cuda_api_total_ns": 102,
        "failed_count": 2,
        "range_count": 3,
        "mark_count": 1,
        "dropped_count": 0,
        "gpu_span_ns": 2750,
        "gpu_busy_ns": 1700,
    }
    (process,) = summary["processes"]
    assert (process["pid"], process["command"], process["rank"]) == (7, "train", None)


def test_lists_are_by_name_and_largest_first(training):
    summary = cutrace_json("summary", training)
    assert [(row["name"], row["count"], row["total_ns"]) for row in summary["kernels"]] == [
        ("void gemm<float>(float*, int)", 3, 900),
        ("relu", 3, 300),
    ]
    assert by_name(summary["calls"])["cudaEventQuery"] == 40
    assert by_name(summary["calls"], "total_ns")["cudaEventQuery"] == 0
    assert by_name(summary["ranges"], "domain") == {"step {n}": "loop"}
    assert by_name(summary["marks"]) == {"checkpoint": 1}
    assert by_name(summary["copies"], "bytes_per_second")["[CUDA memcpy Host-to-Device]"] == 2e10
    assert by_name(summary["failures"], "error") == {
        "cudaMalloc": "cudaErrorMemoryAllocation",
        "cuMemAlloc": "CUDA_ERROR_OUT_OF_MEMORY",
    }


def test_keep_counters_tells_steps_apart(training):
    ranges = cutrace_json("summary", training, "--keep-counters")["ranges"]
    assert by_name(ranges) == {"step 0": 1, "step 1": 1, "step 2": 1}


def test_sort_and_limit_apply_to_every_list(training):
    summary = cutrace_json("summary", training, "--sort", "total:asc", "--limit", 1)
    assert by_name(summary["kernels"]) == {"relu": 3}
    assert by_name(summary["calls"]) == {"cudaEventQuery": 40}
    assert summary["totals"]["kernel_count"] == 6


def test_screen_says_what_matters_in_human_units(training):
    screen = " ".join(cutrace("summary", training).stdout.split())
    for expected in ("train (pid 7)", "61.8% busy", "NVIDIA A100", "20.0 GB/s", "(2 failed)"):
        assert expected in screen


def test_mangled_and_demangled_names_share_a_row(tmp_path):
    trace = Trace()
    trace.gpu("_Z3addPf", 0, 5)
    trace.gpu("add(float*)", 10, 5)
    assert by_name(cutrace_json("summary", trace.write(tmp_path))["kernels"]) == {"add(float*)": 2}


def test_busy_time_is_the_union_over_overlapping_blocks_and_devices(tmp_path):
    generator, trace, busy = random.Random(1), Trace(), [set(), set()]
    for block in range(120):
        for _ in range(200):
            start = block * 2000 + generator.randrange(20000)
            duration, device = generator.randrange(12), generator.randrange(2)
            trace.gpu("k", start, duration, device=device)
            busy[device].update(range(start, start + duration))
        trace.flush()
    summary = cutrace_json("summary", trace.write(tmp_path))
    assert summary["totals"]["gpu_busy_ns"] == len(busy[0] | busy[1])
    assert [device["busy_ns"] for device in summary["devices"]] == [len(times) for times in busy]


def test_launches_without_gpu_times_are_listed_with_the_reason(tmp_path):
    trace = Trace()
    trace.note(tf.NO_GPU_TIMES, "libcupti was not found; set CUTRACE_CUPTI")
    trace.call("cudaLaunchKernel", 0, kernel="_Z5saxpyPf", result=35)
    done = cutrace("summary", trace.write(tmp_path))
    assert "saxpy(float*)" in done.stdout and "cudaErrorInsufficientDriver" in done.stdout
    assert "no GPU times: libcupti was not found; set CUTRACE_CUPTI" in done.stderr
    assert cutrace_json("summary", tmp_path)["complete"]


def test_missing_gpu_times_are_explained_even_without_a_note(tmp_path):
    trace = Trace()
    trace.call("cudaLaunchKernel", 0, kernel="k")
    assert "cutrace doctor" in cutrace("summary", trace.write(tmp_path)).stderr


def test_names_past_the_cap_go_into_an_exact_other_row(tmp_path):
    trace = Trace()
    for step in range(100_500):
        trace.add("range", start=step, duration=1, style=1, name="s {n}", counter0=int(f"1{step}"))
    summary = cutrace_json("summary", trace.write(tmp_path), "--keep-counters", "--limit", 2)
    assert (summary["ranges"][0]["name"], summary["ranges"][0]["total_ns"]) == ("(other)", 500)
    assert summary["totals"]["range_count"] == 100_500
    assert "(other)" in summary["warnings"][0]


@pytest.fixture
def hostile(tmp_path):
    trace = Trace(command=HOSTILE[0], host=HOSTILE[1])
    trace.add("device", device=0, name=HOSTILE[2])
    trace.note(tf.WARNING, HOSTILE[0])
    trace.note(tf.INFO, HOSTILE[1])
    for start, name in enumerate(HOSTILE):
        trace.launch(name, start, start, 1)
        trace.add("range", start=start, duration=1, style=1, name=name, domain=name)
    trace.gpu(b"bad \xff\xfe", 20, 1)
    return trace.write(tmp_path / "t.cutrace")


def test_hostile_names_come_back_whole_in_json(hostile):
    text = cutrace("summary", hostile, "--format", "json").stdout
    assert set(by_name(json.loads(text)["kernels"])) == {*HOSTILE, "bad \ufffd\ufffd"}
    assert not set(text) & set("\x1b\u202e\u009b")


@pytest.mark.parametrize("columns", [60, 80, 200])
def test_hostile_names_neither_steer_nor_overflow_the_terminal(hostile, columns):
    environment = {**os.environ, "COLUMNS": str(columns)}
    done = cutrace("summary", hostile.name, "--limit", 0, env=environment, cwd=hostile.parent)
    assert {c for c in done.stdout + done.stderr if unicodedata.category(c)[0] == "C"} == {"\n"}
    for line in done.stdout.splitlines():
        assert sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) <= columns


def test_csv_cells_cannot_become_formulas(hostile):
    rows = csv.reader(io.StringIO(cutrace("summary", hostile, "--format", "csv").stdout))
    cells = {cell for row in rows for cell in row}
    assert {'\'=HYPERLINK("x"),1', "' @SUM(A1)", "Time (ns)"} <= cells
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_real_traces_match_their_expected_totals():
    if not SAMPLES.exists():
        pytest.skip(f"no sample traces in {SAMPLES}")
    for name, expected in json.loads((SAMPLES / "expected.json").read_text()).items():
        summary = cutrace_json("summary", SAMPLES / name)
        for key in expected.keys() - {
            "top_kernels",
            "layout_conversion_count",
            "layout_conversion_ns",
        }:
            assert summary["totals"][key] == expected[key], (name, key)
        for row, top in zip(summary["kernels"], expected["top_kernels"], strict=False):
            assert top.items() <= row.items(), name


def test_a_busy_run_fits_one_screen_and_says_what_it_left_out(tmp_path):
    trace = Trace()
    for i in range(20):
        with trace.range(f"range_{chr(97 + i)}", i * 100, 90):
            trace.launch(f"kernel{i}", i * 100, i * 100, 5, call=f"call{i}")
            trace.copy(8, i * 100 + 20, i * 100 + 20, 5, direction=i % 5)
    screen = cutrace("summary", trace.write(tmp_path / "t.cutrace").name, cwd=tmp_path).stdout
    assert len(screen.splitlines()) <= 36 and "Kernel (6 of 20)" in screen
    assert screen.startswith("Verdict") and "\n1. " in screen.split("Findings")[1]


def test_time_between_recording_windows_does_not_make_the_gpu_look_idle(tmp_path):
    trace = Trace()
    for window in (0, 1_000_000, 2_000_000):
        trace.add("window", start=window, duration=1000)
    for start in (100, 500, 2_000_100, 2_000_950):
        trace.launch("work", start, start, 100)
    run = trace.write(tmp_path)
    summary = cutrace_json("summary", run)
    assert summary["totals"]["gpu_span_ns"] == summary["devices"][0]["span_ns"] == 1450
    assert cutrace_json("report", "breakdown", run)["rows"][0]["span_ns"] == 1450
