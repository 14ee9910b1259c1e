"""JAX, merged ranks, servers, other libraries' collectives, and GPU work that we cannot read."""

import pytest

import foreign_traces as nsys
from export_readers import export
from foreign_traces import event, launched, write_export, write_json
from harness import by_name, cutrace, cutrace_json


def stacks(path, *flags):
    lines = cutrace("flame", path, "--format", "folded", *flags).stdout.splitlines()
    return sorted(line.rsplit(" ", 1)[0] for line in lines)


def named(what, name, pid, tid=0):
    return {"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}}


@pytest.mark.parametrize("order", [1, -1])
def test_jax_gives_launches_copies_stacks_and_steps(tmp_path, order):
    def xla(name, start, duration, pid=701, tid=9, **args):
        return {**event("", name, start, duration, pid, tid, **args), "cat": None}

    copy = "kind_src:pinned kind_dst:device size:4096 dest:0 async:1"
    shape = "regs:16 static_shared:0 dynamic_shared:64 grid:64,2,1 block:128,1,1 occ_pct:50"
    events = [
        named("process_name", "/host:CPU", 701),
        named("process_name", "/device:GPU:1", 2),
        named("thread_name", "Stream #13(Compute,MemcpyH2D)", 2, 13),
        named("thread_name", "XLA Ops", 2, 99),
        xla("train", 1, 300, step_num="7"),
        xla("$train.py:12 update", 2, 90),
        xla("fusion", 10, 5, correlation_id="1"),
        xla("MemcpyH2D", 20, 5, correlation_id="2", memcpy_details=copy),
        xla("fusion", 50, 100, 2, 13, correlation_id="1", kernel_details=shape),
        xla("MemcpyH2D", 150, 10, 2, 13, correlation_id="2", memcpy_details=copy),
        xla("fusion.1", 50, 100, 2, 99),
    ]
    path = write_json(tmp_path / "host.trace.json", events[::order])
    assert stacks(path, "--device", 1, "--stream", 13) == [
        "step {n};update (train.py:12);cuLaunchKernel;fusion",
        "step {n};update (train.py:12);cuMemcpyAsync;[CUDA memcpy Host-to-Device]",
    ]
    summary = cutrace_json("summary", path)
    assert summary["complete"] and summary["totals"]["memcpy_bytes"] == 4096
    assert [row["step"] for row in cutrace_json("report", "steps", path)["rows"]] == [7]


def rank_events(rank, pid, gpu_pid=0, first_id=1):
    events = []
    for i in range(3):
        events.append(event("cpu_op", f"op{rank}", 1000 * (i + 1), 20, pid))
        events += launched(f"k{rank}", 1000 * (i + 1) + 1, 50, first_id + i, pid, gpu_pid)
    return events


APART = ["op0;cudaLaunchKernel;k0", "op1;cudaLaunchKernel;k1"]


@pytest.mark.parametrize(
    ("pid", "gpu_pid"),
    [("[TP00-DP0{}] 9", "[TP00-DP0{}] 0"), ("{}_9", "{}_0"), ("rank{}", "rank{}")],
)
def test_labels_give_the_ranks(tmp_path, pid, gpu_pid):
    events = [e for r in (1, 0) for e in rank_events(r, pid.format(r), gpu_pid.format(r))]
    path = write_json(tmp_path / "merged.json", sorted(events, key=lambda e: e["ts"]))
    assert [stacks(path, "--rank", rank) for rank in (0, 1)] == [[stack] for stack in APART]


def test_names_for_pids_do_not_split_one_process(tmp_path):
    assert stacks(write_json(tmp_path / "a.json", rank_events(0, "python 9", "GPU 0"))) == APART[:1]


@pytest.mark.parametrize(
    ("by_time", "second_ids", "complete"), [(False, 1, True), (True, 100, True), (True, 1, False)]
)
def test_unlabelled_merges_come_apart_or_say_that_they_may_not(
    tmp_path, by_time, second_ids, complete
):
    events = rank_events(0, 500) + rank_events(1, 501, first_id=second_ids)
    path = write_json(tmp_path / "a.json", sorted(events, key=lambda e: by_time * e["ts"]))
    summary = cutrace_json("summary", path)
    assert (summary["complete"], bool(summary["warnings"])) == (complete, not complete)
    assert not complete or stacks(path) == APART


@pytest.mark.parametrize(
    ("prefill", "decode"),
    [
        ("execute_context_2(700)_generation_{}(9)", "execute_context_0(0)_generation_{}(9)"),
        ("execute_new_1_cached_{}", "execute_new_0_cached_{}"),
        ("step[EXTEND bs={} toks=700]", "step[DECODE bs={}]"),
    ],
)
def test_prefill_and_decode_are_kept_apart(tmp_path, prefill, decode):
    events, now = [], 100
    for i, phase in enumerate("pddpdddd"):
        name, duration = (prefill, 5000) if phase == "p" else (decode, 200)
        events.append(event("user_annotation", name.format(30 - i), now, duration))
        events += launched("forward", now + 1, duration - 50, i + 1)
        now += duration + 10
    steps = cutrace_json("report", "steps", write_json(tmp_path / "a.json", events))
    assert "".join(row["phase"][0] for row in steps["rows"]) == "pddpdddd"
    assert [(row["step"], row["note"]) for row in steps["rows"]] == [(i, None) for i in range(8)]
    (own,) = steps["processes"]
    assert (own["median_ns"], own["prefill_median_ns"], own["prefill_count"]) == (2e5, 5e6, 2)


COLLECTIVES = [
    "void dpsk::ep::internode::dispatch_ll<true, 3, 10, 7168>(void*)",
    "void deep_ep::internode_ll::combine<3, 10, 7168, 9>(void*)",
    "void a_fork::intranode::cached_notify_combine<8>(void**)",
    "void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)",
    "void rcclGenericKernel<1, false>(ncclDevKernelArgsStorage<4096ul>)",
    "mscclKernel_Sum_float_Simple_false(ncclDevComm*)",
    "void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(c10::BFloat16*)",
    "c10d::symmetric_memory::barrier_kernel(unsigned int**, int)",
    "void sglang::cross_device_reduce_2stage<__nv_bfloat16, 8>(sglang::RankData*)",
    "void flashinfer::trtllm_mnnvl_allreduce::oneshotAllreduceFusionKernel<8, __nv_bfloat16>(int)",
    "void tensorrt_llm::kernels::moe_comm::moeA2ADispatchKernel<8>(int const*)",
]
COMPUTE = [
    "void dpsk::ep::cuda::get_dispatch_layout<256, 32, 8>(long const*)",
    "tensorrt_llm::kernels::moe_comm::moeA2APrepareDispatchKernel(int*)",
    "triton_poi_fused_add_all_reduce_wait_tensor_3",
    "void flash::flash_fwd_splitkv_combine_kernel<Traits, 4>(Params)",
    "void my::exchange_halo<float>(float*)",
]


def test_communication_is_known_by_name_or_by_the_users_pattern(tmp_path):
    events = []
    for bit, name in enumerate(COLLECTIVES + COMPUTE):
        events += launched(name, 2 << bit, 1 << bit, bit + 1)
    path = write_json(tmp_path / "a.json", events)

    def exposed_bits(*flags):
        return cutrace_json("advise", path, *flags)["verdict"]["exposed_collective_ns"] // 1000

    known = (1 << len(COLLECTIVES)) - 1
    assert exposed_bits() == known
    assert exposed_bits("--collective", "exchange_*") == known | 1 << bit


def test_rocms_older_names_for_copies_have_their_direction(tmp_path):
    events = [event("gpu_memcpy", "CopyDeviceToHost", 10, 5, 2, 0, device=2, bytes=8)]
    report = cutrace_json(
        "report", "cuda_gpu_mem_time_sum", write_json(tmp_path / "a.json", events)
    )
    assert by_name(report["rows"]) == {"[CUDA memcpy Device-to-Host]": 1}


def json_with(directory, category):
    events = [*launched("k", 10, 5, 1), event(category, "x", 100, 900, 0, 7, device=0, stream=7)]
    return write_json(directory / "a.json", events)


def export_with(directory, table):
    tables = {nsys.KERNEL: [nsys.work(10, 1, shortName="k")], table: [nsys.work(100, 2)]}
    return write_export(directory / "a.sqlite", tables)


@pytest.mark.parametrize(
    ("write", "kind", "withheld"),
    [
        (json_with, "mtia_ccp_events", True),
        (json_with, "gpu_something_new", True),
        (json_with, "cuda_sync", False),
        (json_with, "gpu_user_annotation", False),
        (export_with, "CUPTI_ACTIVITY_KIND_SOMETHING_NEW", True),
        (export_with, "VULKAN_WORKLOAD", True),
        (export_with, "CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS", False),
        (export_with, "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", False),
    ],
)
def test_gpu_work_that_is_not_read_is_named_and_withholds_the_verdict(
    tmp_path, write, kind, withheld
):
    original = write(tmp_path, kind)
    for path in (original, export(original, tmp_path / "again.json")):
        advice = cutrace_json("advise", path)
        assert (advice["verdict"]["bound"] == "unknown") == withheld
        assert any(kind in warning for warning in advice["warnings"]) == withheld


@pytest.mark.parametrize(
    ("cause", "rules"), [("Lazy Function Loading", ["slow-calls"]), ("Activity Buffer Request", [])]
)
def test_a_slow_launch_is_a_finding_unless_the_profiler_made_it_slow(tmp_path, cause, rules):
    slow, kernel = launched("second", 1100, 1000, 2)
    events = [*launched("first", 100, 1000, 1), slow | {"dur": 9000}, kernel | {"ts": 10100}]
    events.append(event("overhead", cause, 1105, 8990, pid=-1))
    findings = cutrace_json("advise", write_json(tmp_path / "a.json", events))["findings"]
    assert [finding["rule"] for finding in findings] == rules
