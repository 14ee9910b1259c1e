"""cutrace report collectives and cutrace report ranks."""

import pytest

from harness import cutrace, cutrace_json
from samples import sample
from tracefile import Trace

MS = 1_000_000
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"


def collectives(*paths):
    return cutrace_json("report", "collectives", *paths)


def ranks(*arguments):
    return cutrace_json("report", "ranks", *arguments)


def write_job(directory, compute_ms, kernel=ALL_REDUCE, skews=None, steps=6, **process):
    """Four ranks that compute for compute_ms(rank, step) and then meet in a collective."""
    for rank in range(4):
        trace = Trace(pid=10 + rank, rank=rank, **{"world_size": 4, **process})
        start = (skews or {}).get(rank, 0)
        for step in range(steps):
            own = compute_ms(rank, step) * MS
            length = (max(compute_ms(other, step) for other in range(4)) + 1) * MS
            with trace.range(f"step {step}", start, length):
                trace.launch("gemm", start, start, own)
                trace.launch(kernel, start + 20, start + own, length - own)
            start += length
        trace.write(directory)
    return directory


def rank_2_is_slow(rank, _step):
    return 15 if rank == 2 else 10


def test_exposed_time_leaves_out_compute_and_counts_overlaps_once(tmp_path):
    trace = Trace()
    trace.gpu(ALL_REDUCE, 0, 1000, stream=1)
    trace.gpu("gemm", 200, 300)
    trace.gpu("ncclDevKernel_AllGather_RING_LL", 800, 700, stream=2)
    trace.gpu("void vllm::cross_device_reduce_1stage<float, 2>(float*)", 2000, 50)
    rows = collectives(trace.write(tmp_path))["rows"]
    assert [(row["kind"], row["library"], row["exposed_ns"], row["per_step"]) for row in rows] == [
        ("AllReduce", "NCCL", 700, None),
        ("AllGather", "NCCL", 500, None),
        ("AllReduce", "custom", 50, None),
    ]


def test_metadata_and_nccls_ranges_name_a_generic_kernel(tmp_path):
    trace = Trace()
    about = {"kind": "_reduce_scatter_base", "element_type": "BFloat16", "elements_in": 500}
    trace.launch("ncclDevKernel_Generic", 0, 10, 1000, collective=about)
    with trace.range("ncclAllGather", 2000, 100, domain="NCCL"):
        trace.launch("ncclDevKernel_Generic", 2000, 2010, 50)
    sizes = collectives(trace.write(tmp_path))["sizes"]
    assert [(row["kind"], row["bytes"], row["bytes_per_second"]) for row in sizes] == [
        ("ReduceScatter", 1000, 1e9),
        ("AllGather", None, None),
    ]


def test_counts_per_step_are_those_of_one_rank(tmp_path):
    (row,) = collectives(write_job(tmp_path, rank_2_is_slow))["rows"]
    assert (row["count"], row["per_step"]) == (24, 1)


@pytest.mark.parametrize(
    ("name", "exposed_ms", "per_step"),
    [("ddp-v100-memory", 357.3, 404), ("resnet-ddp-a100-nccl", 39.6, 7), ("recsys-rank0", 337, 5)],
)
def test_real_collectives_agree_with_the_reference(name, exposed_ms, per_step):
    report = collectives(sample(name))
    assert round(report["totals"]["exposed_ns"] / MS, 1) == exposed_ms
    assert sum(row["per_step"] for row in report["rows"]) == per_step


def test_real_custom_all_reduces_are_found():
    top = collectives(sample("llm-b200-eager"))["rows"][0]
    assert (top["kind"], top["library"], top["count"]) == ("AllReduce", "custom", 73)


def test_the_rank_that_the_others_wait_for_is_named(tmp_path):
    report = ranks(write_job(tmp_path, rank_2_is_slow, skews={1: 300_000}))
    assert (report["straggler"], report["matched_count"]) == (2, 6)
    assert [row["wait_ns"] for row in report["rows"]] == [30 * MS, 30 * MS, 0, 30 * MS]
    assert [row["late_ns"] for row in report["rows"]] == [0, 0, 30 * MS, 0]
    assert [row["median_step_ns"] for row in report["rows"]] == [16 * MS] * 4
    (kernel,) = report["uneven_kernels"]
    assert (kernel["name"], kernel["max_process"]) == ("gemm", "rank 2")
    assert "The straggler is rank 2" in cutrace("report", "ranks", tmp_path).stdout


def test_a_rank_whose_trace_begins_a_step_later_is_still_matched(tmp_path):
    report = ranks(write_job(tmp_path, rank_2_is_slow, skews={0: 16 * MS}, steps=10))
    assert (report["straggler"], report["matched_count"]) == (2, 9)


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ({"compute_ms": lambda rank, step: 10}, "arrive together"),
        ({"compute_ms": lambda rank, step: 10 + 5 * (rank == step % 4)}, "consistently"),
        ({"compute_ms": lambda rank, step: 10 + 50 * (rank == step == 1)}, "consistently"),
        ({"world_size": 8}, "only 4 of the job's 8"),
        ({"world_size": 0}, "how many ranks"),
        ({"skews": {3: 5 * MS}}, "clocks"),
        ({"kernel": "ncclDevKernel_SendRecv"}, "no timed collective"),
    ],
)
def test_no_straggler_is_named_without_the_evidence(tmp_path, job, reason):
    report = ranks(write_job(tmp_path, **{"compute_ms": rank_2_is_slow, **job}))
    assert report["straggler"] is None
    assert reason in report["verdict"]


def test_collectives_that_never_overlap_on_one_host_are_not_the_same_one(tmp_path):
    for rank in range(2):
        trace = Trace(pid=10 + rank, rank=rank, world_size=2)
        for step in range(9):
            trace.gpu(ALL_REDUCE, step * 2 * MS + rank * 700_000, 100_000 + rank * 200_000)
        trace.write(tmp_path)
    assert ranks(tmp_path)["matched_count"] == 0


def test_the_time_between_recording_windows_is_not_idle(tmp_path):
    trace = Trace()
    for start in (0, 9000):
        trace.add("window", start=start, duration=1000)
        trace.gpu("gemm", start + 100, 400)
        trace.gpu("gemm", start + 530, 400)
    run = trace.write(tmp_path)
    assert ranks(run)["rows"][0]["idle_ns"] == 60
    assert cutrace_json("report", "breakdown", run)["rows"][0]["idle_ns"] == 60


def test_a_gpu_that_ran_work_which_is_filtered_out_was_not_idle(tmp_path):
    trace = Trace()
    for start, kernel in ((100, "gemm"), (530, "gemm"), (1000, "relu"), (1500, "gemm")):
        trace.gpu(kernel, start, 400)
    run = (trace.write(tmp_path), "--kernel", "gemm")
    for report in ("ranks", "breakdown"):
        row = cutrace_json("report", report, *run)["rows"][0]
        assert (row["idle_ns"], row["span_ns"]) == (30, 1230)


def test_a_filter_that_leaves_out_a_rank_names_no_straggler(tmp_path):
    report = ranks(write_job(tmp_path, rank_2_is_slow), "--rank", "1-3")
    assert (report["straggler"], report["rows"][0]["wait_ns"]) == (None, None)


def test_two_real_ranks_of_128_are_compared_but_neither_is_blamed():
    report = ranks(sample("recsys-rank0"), sample("recsys-rank1"))
    assert report["straggler"] is None and "2 of the job's 128" in report["verdict"]
    assert [round(row["exposed_ns"] / MS, 1) for row in report["rows"]] == [337.0, 303.5]
    assert "split_embedding" in report["uneven_kernels"][0]["name"]
