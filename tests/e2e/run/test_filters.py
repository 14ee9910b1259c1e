"""The filters that every command shares, as the summary shows them."""

import pytest

import tracefile as tf
from harness import by_name, cutrace, cutrace_json
from tracefile import Trace

MS = 1_000_000


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Two ranks, each with its own GPU, and 15 steps of 1 ms whose GPU work runs 2 ms late."""
    directory = tmp_path_factory.mktemp("run")
    for rank in range(2):
        trace = Trace(pid=100 + rank, rank=rank)
        trace.add("device", device=rank, uuid=f"GPU-{rank}abc")
        for step in range(15):
            at = step * MS
            with trace.range(f"step {step}", at, MS - 1):
                with trace.range("forward", at + 1, 100):
                    trace.launch("_ZN2nn4gemmIfEEvPT_", at + 10, at + 2 * MS, 50, device=rank)
                with trace.range("backward", at + 200, 100):
                    site = trace.site(thread=2, waiter=trace.site(), waiter_thread=1)
                    late = at + 2 * MS + 100
                    trace.launch(
                        "wgrad", at + 210, late, 70, 5, 2, site=site, device=rank, stream=9
                    )
                trace.launch("loader", at + 400, late + 100, 1, thread=3, device=rank)
            trace.flush()
        trace.add_range("request", 3 * MS, 2 * MS, thread=4, style=tf.START_END)
        trace.write(directory)
    return directory


def each(count, *kernels):
    names = {"gemm": "void nn::gemm<float>(float*)"}
    return {names.get(name, name): count for name in kernels or ("gemm", "wgrad", "loader")}


@pytest.mark.parametrize(
    ("options", "kernels"),
    [
        (["--rank", "1"], each(15)),
        (["--rank", "0-1,5"], each(30)),
        (["--process", "100"], each(15)),
        (["--device", "1"], each(15)),
        (["--device", "GPU-0a"], each(15)),
        (["--stream", "9"], each(30, "wgrad")),
        (["--from", "4ms", "--to", "0.006s"], each(4)),
        (["--from", "16000049ns"], each(2)),
        (["--from", "16000050ns"], each(2, "wgrad", "loader")),
        (["--kernel", "gemm<float"], each(30, "gemm")),
        (["--kernel", "ge*m", "--kernel", "w?rad"], each(30, "gemm", "wgrad")),
        (["--range", "forward"], each(30, "gemm")),
        (["--range", "back*"], each(30, "wgrad")),
        (["--range", "step"], each(30, "gemm", "wgrad")),
        (["--range", "step 1"], each(2, "gemm", "wgrad")),
        (["--range", "step 1[0-2]", "--rank", "0"], each(3, "gemm", "wgrad")),
        (["--range", "step 12", "--from", "14ms"], each(2, "gemm", "wgrad")),
        (["--range", "request"], each(4)),
    ],
    ids=str,
)
def test_filter_selects_kernels(run, options, kernels):
    summary = cutrace_json("summary", run, *options)
    assert by_name(summary["kernels"]) == kernels
    assert summary["warnings"] == []


def test_range_filter_keeps_the_range_and_what_it_holds(run):
    summary = cutrace_json("summary", run, "--range", "step 12", "--rank", 0, "--keep-counters")
    assert by_name(summary["ranges"]) == {"step 12": 1, "forward": 1, "backward": 1}
    assert by_name(summary["calls"]) == {"cudaLaunchKernel": 2}


def test_kernel_filter_keeps_only_those_launches(run):
    assert cutrace_json("summary", run, "--kernel", "wgrad")["totals"]["cuda_api_total_ns"] == 150


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        (["--range", "nope"], "no range matches"),
        (["--kernel", "nope"], "no kernel matches --kernel 'nope'"),
        (["--stream", "99"], "no GPU work matches --stream"),
        (["--from", "1s"], "select nothing"),
    ],
)
def test_a_filter_that_selects_nothing_says_so(run, options, warning):
    assert warning in cutrace("summary", run, *options).stderr


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--from", "3x"], 2, "--from '3x' is not a time"),
        (["--to", "-1s"], 2, "--to '-1s' is not a time"),
        (["--from", "2s", "--to", "1s"], 2, "--to must be later"),
        (["--rank", "3-1"], 2, "--rank '3-1' is not a list"),
        (["--rank", "9"], 1, "has that rank"),
        (["--device", "9"], 1, "matches --device"),
    ],
)
def test_a_bad_filter_is_named(run, options, status, message):
    assert message in cutrace("summary", run, *options, status=status).stderr
