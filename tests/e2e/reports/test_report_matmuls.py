"""Matrix products, from cuBLAS's arguments to `report matmuls`, the summary and the findings."""

import json

import pytest

import environments
import pytorch
from harness import LIBTRACE, PROGRAMS, cutrace, cutrace_json, unsanitized
from recording import compile_c, record, rows, summary
from tracefile import Trace

BF16 = 5
CONTINUED = 1
H100 = "NVIDIA H100 80GB HBM3"


def matmuls(run, *flags):
    return cutrace_json("report", "matmuls", run, *flags)


def shapes(run):
    keys = "m", "n", "k", "batch", "type", "count"
    return sorted(tuple(row[key] for key in keys) for row in matmuls(run)["rows"])


def findings(run):
    return {finding["rule"]: finding for finding in cutrace_json("advise", run)["findings"]}


@pytest.mark.parametrize("major", [12, 13])
def test_each_product_is_recorded_once_with_its_shape_type_and_line(tmp_path, major):
    record(tmp_path, PROGRAMS / f"products{major}", "each_form", simulated=True)
    assert shapes(tmp_path) == [
        (2, 3, 4, 5, "fp64", 1),
        (8, 16, 32, 7, "fp16", 1),
        (64, 128, 256, 1, "bf16", 2),
        (100, 200, 300, 1, "fp32", 1),
        (100, 200, 300, 1, "tf32", 1),
    ]
    report = matmuls(tmp_path)
    (row,) = (row for row in report["rows"] if row["type"] == "bf16")
    assert row["line"].startswith("products.c:") and row["line"].endswith(" in linear")
    assert row["flops"] == 2 * 2 * 64 * 128 * 256
    assert row["tflops_per_second"] == pytest.approx(row["flops"] / row["total_ns"] / 1e3)
    assert row["peak_percent"] is None and row["bound"] is None, "no peaks are known for this GPU"
    assert report["totals"]["total_ns"] < report["totals"]["kernel_total_ns"]
    assert not summary(tmp_path)["ranges"]


def test_products_are_not_recorded_without_calls(tmp_path):
    record(tmp_path, PROGRAMS / "products13", "each_form", simulated=True, trace="gpu")
    assert "No matrix product was recorded" in cutrace("report", "matmuls", tmp_path).stdout


@pytest.mark.parametrize("options", [{}, {"capture_range": "replays"}], ids=["whole", "window"])
def test_a_graph_replays_the_product_that_it_captured(tmp_path, options):
    record(tmp_path, PROGRAMS / "products13", "replayed", simulated=True, **options)
    assert shapes(tmp_path) == [(512, 256, 128, 1, "bf16", 20)]
    assert matmuls(tmp_path)["rows"][0]["line"].endswith(" in linear")


# Stands in for the one function that needs a GPU. Like a split-K product, it takes two kernels.
TWO_KERNELS = """
#include "scenario.h"
int cublasLtMatmul(void) { launch(2); return 0; }
"""
DESCRIBED = [(16, 32, 64, 1, "tf32", 1), (1001, 48, 80, 3, "bf16", 1)]


def record_descriptors(tmp_path, major, *libraries):
    preloads = LIBTRACE, compile_c(tmp_path / "two_kernels.so", TWO_KERNELS, "-shared"), *libraries
    env = {"LD_PRELOAD": " ".join(map(str, preloads))}
    record(tmp_path / "run", PROGRAMS / f"products{major}", "descriptors", simulated=True, env=env)
    return tmp_path / "run"


@unsanitized
def test_a_product_of_several_kernels_counts_once_with_all_their_time(tmp_path):
    run = record_descriptors(tmp_path, 13)
    assert shapes(run) == DESCRIBED
    assert matmuls(run)["totals"]["total_ns"] == summary(run)["totals"]["kernel_total_ns"]


@unsanitized
@pytest.mark.pytorch
@pytest.mark.parametrize(
    "release, major", [("2.11", 13), pytest.param("2.7", 12, marks=pytest.mark.heavy)]
)
def test_descriptors_are_read_from_nvidias_own_cublaslt(tmp_path, release, major):
    packages = environments.torch_python(release).parents[1]
    (library,) = packages.glob(f"lib/*/site-packages/nvidia/*/lib/libcublasLt.so.{major}")
    run = record_descriptors(tmp_path, major, library)
    assert shapes(run) == DESCRIBED
    assert [row["product"]["flags"] for row in rows(run, "gpu")] == [4, 5, 0, 1]


UNKNOWN_LIBRARY = """
#include "scenario.h"
int cublasSgemm_v2(int only_argument) { launch(1); return only_argument + 1; }
"""
ITS_USER = "int cublasSgemm_v2(int); int main(void) { return cublasSgemm_v2(41) - 42; }"


def test_an_unknown_cublas_runs_unharmed_and_the_trace_says_so(tmp_path):
    flags = "-shared", "-Wl,-soname,libcublas.so.99,--default-symver"
    library = compile_c(tmp_path / "libcublas.so.99", UNKNOWN_LIBRARY, *flags)
    program = compile_c(tmp_path / "user", ITS_USER, library, f"-Wl,-rpath,{tmp_path}")
    record(tmp_path / "run", program, simulated=True)
    assert shapes(tmp_path / "run") == []
    assert any("neither version 12 nor 13" in note for note in summary(tmp_path / "run")["notes"])


@pytest.mark.parametrize(
    "arguments, rule, shape, padding",
    [
        (("fp32", 4096, 2048, 1024), "fp32-matmul", "m=4096, n=2048, k=1024", None),
        (("fp32", 4099, 2048, 1024), "fp32-matmul", "m=4099, n=2048", "pad m from 4099 to 4104."),
        (("bf16", 50257, 2047, 768), "unaligned-matmul", "m=50257", "pad m from 50257 to 50264."),
        (("bf16", 50264, 2047, 768), None, None, None),
        (("fp32", 16384, 1, 16384), None, None, None),
    ],
    ids=["fp32", "fp32-unaligned", "unaligned", "odd-but-aligned", "bound-by-memory"],
)
def test_findings_quote_the_shape_and_the_size_to_pad_to(tmp_path, arguments, rule, shape, padding):
    record(tmp_path, PROGRAMS / "products13", "steps", *arguments, simulated=True)
    found = {name: one for name, one in findings(tmp_path).items() if name.endswith("-matmul")}
    assert list(found) == ([rule] if rule else [])
    if rule:
        assert shape in found[rule]["evidence"]
        assert (
            found[rule]["remedy"].endswith(padding)
            if padding
            else "pad" not in found[rule]["remedy"]
        )


def product(m, n, k, kind=BF16, flags=0):
    sizes = {"m": m, "n": n, "k": k, "batch": 1}
    return sizes | {"type": kind, "input_type": kind, "output_type": kind, "flags": flags}


def ten_steps(path, gpu):
    """Steps of 1 ms: 2 x 4096^3 FLOPs in 250 µs, a vector product in 50, and 100 of other work."""
    trace = Trace()
    trace.add("device", device=0, name=gpu)
    for start in range(0, 10_000_000, 1_000_000):
        with trace.range(f"step {start // 1_000_000}", start, 1_000_000):
            for at, duration, what in [
                (100_000, 240_000, product(4096, 4096, 4096)),
                (340_000, 10_000, product(4096, 4096, 4096, flags=CONTINUED)),
                (350_000, 50_000, product(4096, 1, 4096)),
                (400_000, 100_000, 0),
            ]:
                stack = [("forward", "model.py", 7)]
                trace.launch("k", start + at - 50, start + at, duration, stack=stack, product=what)
    return trace.write(path, time=10_000_000)


def test_a_known_gpu_gets_the_share_of_its_peak_and_the_bound(tmp_path):
    square, vector = matmuls(ten_steps(tmp_path, H100))["rows"]
    assert (square["count"], square["total_ns"], square["bound"]) == (10, 2_500_000, "compute")
    assert square["tflops_per_second"] == pytest.approx(549.76, abs=0.01)
    assert square["peak_percent"] == pytest.approx(100 * 549.76 / 989, abs=0.01)
    assert (vector["n"], vector["bound"], vector["line"]) == (1, "memory", "model.py:7 in forward")


@pytest.mark.parametrize("gpu", ["NVIDIA H100 NVL", "NVIDIA A100-SXM4-40GB MIG 1g.5gb", "A1000"])
def test_an_unknown_gpu_gets_rates_and_no_share(tmp_path, gpu):
    run = ten_steps(tmp_path, gpu)
    square, _ = matmuls(run)["rows"]
    assert square["tflops_per_second"] == pytest.approx(549.76, abs=0.01)
    assert square["peak_percent"] is None
    assert "peak" not in summary(run)["matmuls"]["description"]


def test_the_summary_gives_the_rate_over_a_step_and_what_it_covers(tmp_path):
    run = ten_steps(tmp_path, H100)
    figures = summary(run)["matmuls"]
    assert figures["flops_per_step"] == 2 * 4096**3 + 2 * 4096**2
    assert figures["step_tflops_per_second"] == pytest.approx(137.47, abs=0.01)
    assert figures["kernel_time_percent"] == 75
    text = " ".join(cutrace("summary", run).stdout.split())
    assert (
        "whole step, that is 137 TFLOP/s (13.9% of peak)" in text and "75.0% of kernel time" in text
    )


def test_an_imported_trace_with_shapes_feeds_the_report(tmp_path):
    def event(category, name, start, duration, **args):
        place = {"pid": 0, "tid": 7} if category == "kernel" else {"pid": 1, "tid": 1}
        return {
            "ph": "X",
            "cat": category,
            "name": name,
            "ts": start,
            "dur": duration,
            "args": args,
        } | place

    inputs = {"Input Dims": [[32], [8, 16], [16, 32]], "Input type": ["float"] * 3}
    events = [event("cpu_op", "aten::addmm", 0, 100, **inputs)]
    kernels = "void at::native::elementwise_kernel()", "sm80_xmma_gemm_tf32f32", "splitKreduce"
    for i, name in enumerate(kernels, 1):
        events.append(event("cuda_runtime", "cudaLaunchKernel", 10 * i, 5, correlation=i))
        events.append(event("kernel", name, 100 * i, i, correlation=i, device=0, stream=7))
    path = tmp_path / "trace.json"
    path.write_text(json.dumps({"traceEvents": events}))
    assert shapes(path) == [(8, 32, 16, 1, "tf32", 1)]
    assert matmuls(path)["totals"]["total_ns"] == 5000


HEAVY_RELEASES = [pytest.param(release, marks=pytest.mark.heavy) for release in ("2.7", "newest")]


@pytest.mark.pytorch
@pytest.mark.parametrize("release", ["2.11", *HEAVY_RELEASES])
def test_flops_equal_pytorchs_own_count(release):
    recording = pytorch.record("flops.py", release=release)
    report = matmuls(recording.run)
    assert report["totals"]["flops"] == json.loads(recording.output)["flops"]
    assert {row["type"] for row in report["rows"]} == {"fp32", "bf16"}
    assert all(row["line"].startswith("flops.py:") for row in report["rows"])
