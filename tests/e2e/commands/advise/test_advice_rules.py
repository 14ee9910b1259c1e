"""Each rule of advice on a program that has its fault, and on near misses that do not."""

import pytest

from advice_programs import MS, PAGEABLE, US, Program
from harness import cutrace_json
from tracefile import DTOH

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
CUTLASS = "void cutlass::Kernel<cutlass_80_tensorop_{}>(Params)"


def kernels(name, count=50, **fields):
    def body(program):
        for _ in range(count):
            program.kernel()
            program.kernel(name, line=9, **fields)

    return body


def loop(step, count=50):
    def body(program):
        for _ in range(count):
            step(program)

    return body


def each_step(*actions, count=50):
    """A long kernel, and then the actions."""

    def step(program):
        program.kernel()
        for action in actions:
            action(program)

    return loop(step, count)


def in_order(*bodies):
    def body(program):
        for part in bodies:
            part(program)

    return body


def think(duration):
    return lambda program: program.think(duration)


def copy(size, duration, **fields):
    return lambda program: program.copy(size, duration, line=9, **fields)


def call(name, duration=10 * US, **fields):
    return lambda program: program.call(name, duration, line=9, **fields)


def wait(name="cudaDeviceSynchronize"):
    return lambda program: program.wait(name, line=9)


def kernel(name, duration, **fields):
    return lambda program: program.kernel(name, duration, line=9, **fields)


def read_back(**fields):
    return copy(4, 2 * US, direction=DTOH, **fields)


def beside_compute(name):
    def step(program):
        program.kernel()
        program.trace.launch(name, program.host, program.gpu - MS, 900 * US, stream=8)

    return loop(step)


TINY = kernel("tiny", 3 * US)
FIRES = {
    "layout-conversion": ("layout-conversion", 50, kernels("void nchwToNhwcKernel<float>(int)")),
    "sgemm": ("fp32-matmul", 50, kernels("ampere_sgemm_128x64_nn")),
    "align1": ("unaligned-matmul", 50, kernels(CUTLASS.format("s1688gemm_64x64_nn_align1"))),
    "eight blocks": ("small-grid", 50, kernels("reduce", blocks=8)),
    "short all-reduces": ("small-collectives", 50, kernels(ALL_REDUCE, duration=50 * US)),
    "custom all-reduces": (
        "small-collectives",
        50,
        kernels("void vllm::cross_device_reduce_1stage<half, 8>(int)", duration=50 * US),
    ),
    "compute queued behind": ("exposed-communication", 50, kernels(ALL_REDUCE)),
    "the host waits for it": (
        "exposed-communication",
        50,
        each_step(kernel(ALL_REDUCE, 5 * MS), wait()),
    ),
    "malloc and free": (
        "allocation-loop",
        98,
        each_step(wait("cudaFree"), call("cudaMalloc", 200 * US)),
    ),
    "pageable upload": ("pageable-copy", 50, each_step(copy(10**7, 2 * MS, memory=PAGEABLE))),
    "element by element": ("tiny-copies", 500, loop(copy(4, 2 * US, call="cudaMemcpy"), 500)),
    "cudaMemcpy": ("blocking-copy", 49, each_step(read_back(call="cudaMemcpy"), think(100 * US))),
    "tiny pageable read": ("blocking-copy", 49, each_step(read_back(memory=PAGEABLE), think(MS))),
    "synchronise": ("sync-loop", 49, each_step(wait(), think(100 * US))),
    "slow dispatch": ("launch-bound", 199, loop(in_order(TINY, think(20 * US)), 200)),
    "launches back to back": ("launch-bound", 198, loop(TINY, 200)),  # one is warm-up
    "slow host": ("starvation", 49, loop(in_order(kernel("work", MS), think(5 * MS)))),
    "out of memory": ("failed-calls", 50, each_step(call("cudaMalloc", result=2))),
}
DOES_NOT_FIRE = {
    "nhwc in a name": ("layout-conversion", kernels("sm80_xmma_fprop_nhwckrsc_nchw_kernel")),
    "tensor cores": ("fp32-matmul", kernels("ampere_s16816gemm_fp16_128x128_ldg8_nn")),
    "align4": ("unaligned-matmul", kernels(CUTLASS.format("s1688gemm_64x64_nn_align4"))),
    "a block for each": ("small-grid", kernels("reduce", blocks=100)),
    "a short kernel": ("small-grid", kernels("reduce", blocks=1, duration=20 * US)),
    "a collective's grid": ("small-grid", kernels(ALL_REDUCE, blocks=2)),
    "beside another": ("small-grid", beside_compute("reduce")),
    "few": ("small-collectives", kernels(ALL_REDUCE, count=5, duration=50 * US)),
    "large and quick": (
        "small-collectives",
        kernels(ALL_REDUCE, duration=100 * US, collective={"elements_in": 10**7}),
    ),
    "hidden": ("exposed-communication", beside_compute(ALL_REDUCE)),
    "host late anyway": ("exposed-communication", each_step(kernel(ALL_REDUCE, MS), think(5 * MS))),
    "pooled": ("allocation-loop", each_step(wait(), call("cudaMallocAsync", 200 * US))),
    "warm-up": (
        "allocation-loop",
        in_order(each_step(wait(), call("cudaMalloc", MS), count=10), each_step()),
    ),
    "pinned": ("pageable-copy", each_step(copy(10**7, 2 * MS))),
    "tiny pageable": ("pageable-copy", each_step(read_back(memory=PAGEABLE), think(MS))),
    "weights at start-up": (
        "pageable-copy",
        in_order(loop(copy(10**7, 2 * MS, memory=PAGEABLE)), each_step()),
    ),
    "large copies": ("tiny-copies", loop(copy(10**6, 50 * US))),
    "graph nodes": ("tiny-copies", loop(copy(4, 2 * US, call="cudaGraphLaunch"), 500)),
    "final read-back": (
        "blocking-copy",
        in_order(each_step(), loop(in_order(read_back(call="cudaMemcpy"), think(MS)), 10)),
    ),
    "closing": ("sync-loop", in_order(each_step(), wait())),
    "the GPU stays fed": (
        "sync-loop",
        in_order(loop(kernel("ahead", MS), 3), each_step(call("cudaEventSynchronize", 990 * US))),
    ),
    "deep queue": ("launch-bound", in_order(kernel("long", 10 * MS), loop(TINY, 200))),
    "replays": (
        "launch-bound",
        loop(in_order(kernel("tiny", US, call="cudaGraphLaunch"), think(20 * US)), 200),
    ),
    "already submitted": ("starvation", each_step()),
    "not ready": ("failed-calls", each_step(call("cudaEventQuery", result=600))),
    "a probe": ("failed-calls", each_step(call("cuPointerGetAttribute", result=1))),
}


def advise(body, directory, *flags, **options):
    program = Program(**options)
    body(program)
    return cutrace_json("advise", program.write(directory), *flags)


@pytest.mark.parametrize("case", FIRES)
def test_a_fault_is_the_first_finding_with_its_count_and_line(case, tmp_path):
    rule, count, body = FIRES[case]
    first = advise(body, tmp_path)["findings"][0]
    assert (first["rule"], first["count"]) == (rule, count)
    assert first["culprits"][0]["source"] == "app.py:9 in main"
    assert first["evidence"]
    assert first["remedy"]


@pytest.mark.parametrize("case", DOES_NOT_FIRE)
def test_a_near_miss_does_not_fire_even_as_a_minor_finding(case, tmp_path):
    rule, body = DOES_NOT_FIRE[case]
    assert rule not in {finding["rule"] for finding in advise(body, tmp_path, "--all")["findings"]}


def test_every_rule_is_tried_both_ways():
    assert {case[0] for case in FIRES.values()} == {case[0] for case in DOES_NOT_FIRE.values()}


def test_a_gpu_without_tensor_cores_is_not_told_to_use_them(tmp_path):
    assert not advise(kernels("maxwell_sgemm_128x64_nn"), tmp_path, major=6)["findings"]


def test_a_synchronisation_costs_the_starvation_after_it_and_not_its_wait(tmp_path):
    (finding,) = advise(each_step(wait(), think(98 * US)), tmp_path)["findings"]
    assert finding["at_stake_ns"] == 49 * 100 * US
    assert finding["total_ns"] > 49 * MS


def test_a_synchronisation_costs_no_more_than_the_lead_that_it_took_from_the_host(tmp_path):
    body = each_step(wait(), lambda program: program.range("load data", 10 * MS))
    loading, waiting = advise(body, tmp_path)["findings"][:2]
    assert (loading["rule"], loading["culprits"][0]["range"]) == ("starvation", "load data")
    assert (waiting["rule"], waiting["at_stake_ns"]) == ("sync-loop", waiting["total_ns"])


def test_a_kernel_with_two_faults_is_charged_once(tmp_path):
    findings = advise(kernels("ampere_sgemm_128x64_nn", blocks=1), tmp_path)["findings"]
    assert [finding["rule"] for finding in findings] == ["fp32-matmul", "small-grid"]
    assert sum(finding["at_stake_ns"] for finding in findings) <= 50 * MS


def test_a_one_off_leaves_its_time_to_plain_starvation(tmp_path):
    advice = advise(each_step(wait(), think(500 * US), count=2), tmp_path)
    (finding,) = advice["findings"]
    assert (finding["rule"], finding["at_stake_ns"]) == ("starvation", 502 * US)
    assert advice["verdict"]["starved_ns"] == 502 * US
