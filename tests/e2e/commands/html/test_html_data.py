"""cutrace html: the command, and the figures that it puts in the page."""

import os
import pty
import random
import shlex
import subprocess

import pytest

import tracefile as tf
from harness import CUTRACE, cutrace, cutrace_json
from html_report import data_of, slices_of, write_report
from samples import SAMPLES, sample
from tracefile import Trace

USAGES = ("compute", "communication", "copy")


def check_totals(data, summary):
    """The slices and the bins, however few, add up to the summary."""
    totals, slices = summary["totals"], slices_of(data)
    work = [piece for piece in slices if piece.kind == "stream"]
    calls = [piece for piece in slices if piece.kind == "calls"]
    kinds = ("kernel", "memcpy", "memset")
    assert data["totals"] == totals
    assert sum(piece.count for piece in work) == sum(totals[f"{kind}_count"] for kind in kinds)
    assert sum(piece.total_ns for piece in work) == sum(totals[f"{k}_total_ns"] for k in kinds)
    assert sum(piece.total_ns for piece in calls) == totals["cuda_api_total_ns"]
    assert sum(piece.count for piece in slices) == data["timeline"]["event_count"]
    assert len(slices) == data["timeline"]["slice_count"]

    devices = data["utilisation"]["devices"]
    busy = [sum(sum(device[usage]) for usage in USAGES) for device in devices]
    assert busy == [device["busy_ns"] for device in summary["devices"]]
    for device in devices:
        for parts in zip(*(device[usage] for usage in USAGES), strict=True):
            assert min(parts) >= 0 and sum(parts) <= data["utilisation"]["bin_ns"]


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    """Twelve thousand events on overlapping streams, with one kernel far longer than the rest."""
    trace, jitter = Trace(), random.Random(5)
    for step in range(60):
        with trace.range(f"step {step}", step * 1_000_000, 999_000):
            for i in range(100):
                at = step * 1_000_000 + i * 9000
                name = jitter.choice(["gemm", "relu", "ncclDevKernel_AllReduce"])
                trace.launch(name, at, at + 500, jitter.randrange(20_000), stream=7 + i % 3)
    trace.gpu("slow", 5_000_000, 4_000_000, stream=20)
    return trace.write(tmp_path_factory.mktemp("long run"))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_reduced_sample_keeps_its_totals(name, tmp_path):
    run = tmp_path / "run"
    cutrace("import", sample(name), "-o", run)
    data = data_of(write_report(tmp_path, run, "--max-slices", 2000))
    check_totals(data, cutrace_json("summary", run))
    assert data["timeline"]["slice_count"] <= 2000


def test_a_run_that_fits_has_a_slice_for_each_event(long_run, tmp_path):
    data = data_of(write_report(tmp_path, long_run))
    check_totals(data, cutrace_json("summary", long_run))
    assert data["timeline"]["slice_count"] == data["timeline"]["event_count"] == 12_061


def test_reduction_spares_long_events_and_a_stretch_from_the_middle(long_run, tmp_path):
    data = data_of(write_report(tmp_path, long_run, "--max-slices", 1000))
    check_totals(data, cutrace_json("summary", long_run))
    slices, spared = slices_of(data), data["timeline"]["spared"]
    assert 500 < len(slices) <= 1000
    assert [(s.count, s.total_ns) for s in slices if s.name == "slow"] == [(1, 4_000_000)]
    assert 25_000_000 < spared["from"] < spared["to"] < 35_000_000
    assert [s.count for s in slices if spared["from"] <= s.start <= spared["to"]] == [1] * 250


def test_many_ranks_keep_their_totals_and_share_one_spared_stretch(tmp_path):
    for rank in range(40):
        trace = Trace(rank=rank, pid=rank + 1, host=f"node{rank}")
        trace.add("device", uuid=f"GPU-{rank}")
        for at in range(0, 3_000_000, 10_000):
            trace.launch("gemm", at, at + 900 - rank, 5000)
        trace.write(tmp_path / "run")
    data = data_of(write_report(tmp_path, tmp_path / "run", "--max-slices", 8000))
    check_totals(data, cutrace_json("summary", tmp_path / "run"))
    slices, spared = slices_of(data), data["timeline"]["spared"]
    counts = [s.count for s in slices if spared["from"] <= s.start <= spared["to"]]
    assert len(slices) <= 8000 and len(counts) > 1800 and set(counts) == {1}


def test_thousands_of_threads_and_deep_ranges_stay_within_the_size(tmp_path):
    trace = Trace()
    for thread in range(1, 3000):
        trace.launch("k", thread * 10, thread * 10, 500, duration=70, thread=thread, stream=thread)
    for depth in range(500):
        trace.add_range("nested", depth, 100_000 - 2 * depth)
    run = trace.write(tmp_path)
    data = data_of(write_report(tmp_path, run, "--max-slices", 1000))
    check_totals(data, cutrace_json("summary", run))
    assert data["timeline"]["slice_count"] <= 1000
    assert sum(piece.count for piece in slices_of(data) if piece.kind == "ranges") == 500
    assert data["timeline"]["tracks"][-1]["group"] == "All others"


def test_ranges_nest_and_keep_their_counters(tmp_path):
    trace = Trace()
    with trace.range("step 7", 0, 100):
        with trace.range("forward", 0, 40):
            trace.add_range("layer 3", 10, 5)
        trace.add_range("backward", 40, 60)
    slices = slices_of(data_of(write_report(tmp_path, trace.write(tmp_path))))
    depths = {piece.name: piece.depth for piece in slices}
    assert depths == {"step 7": 0, "forward": 1, "backward": 1, "layer 3": 2}


def test_gpu_use_counts_each_instant_once_and_compute_first(tmp_path):
    trace = Trace()
    trace.gpu("", 0, 1000, kind=tf.COPY, stream=1)
    trace.gpu("ncclDevKernel_AllReduce", 100, 600, stream=2)
    trace.gpu("gemm", 200, 100, stream=3)
    trace.gpu("gemm", 250, 100, stream=4)
    trace.gpu("gemm", 9_000_000, 7, stream=4)
    (device,) = data_of(write_report(tmp_path, trace.write(tmp_path)))["utilisation"]["devices"]
    assert [sum(device[usage]) for usage in USAGES] == [157, 450, 400]


def test_filters_apply_and_are_kept_in_the_command_for_a_slice(long_run, tmp_path):
    filters = ["--stream", "7", "--range", "step 1*"]
    data = data_of(write_report(tmp_path, long_run, *filters, "--from", "1ms"))
    check_totals(data, cutrace_json("summary", long_run, *filters, "--from", "1ms"))
    assert {piece.number for piece in slices_of(data) if piece.kind == "stream"} == {7}
    assert shlex.split(data["command"]) == ["cutrace", "html", str(long_run), *filters]


def test_the_same_run_gives_the_same_file(long_run, tmp_path):
    assert cutrace("html", long_run).stdout == write_report(tmp_path, long_run).read_text()


@pytest.mark.parametrize("value", ["999", "2000001", "many"])
def test_a_bad_size_is_refused(long_run, value):
    assert "from 1000 to" in cutrace("html", long_run, "--max-slices", value, status=2).stderr


def test_a_failure_leaves_the_old_report_alone(long_run, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    assert "absent" in cutrace("html", long_run, "--step", "absent", "-o", path, status=1).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_terminal_is_not_filled_with_html(long_run):
    ours, theirs = pty.openpty()
    done = subprocess.run(
        [CUTRACE, "html", long_run], stdout=theirs, stderr=subprocess.PIPE, text=True, timeout=60
    )
    os.close(ours)
    os.close(theirs)
    assert done.returncode == 2 and "-o report.html" in done.stderr


def test_a_closed_pipe_ends_it_quietly(long_run):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [CUTRACE, "html", long_run], stdout=writer, stderr=subprocess.PIPE, timeout=60
    )
    os.close(writer)
    assert done.stderr == b""
