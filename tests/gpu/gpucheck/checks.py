"""The checks, in the order they run. Each yields its findings as it makes them."""

import json
import os
import signal
from collections.abc import Callable
from dataclasses import replace

from . import callback_log, frameworks, libraries, overhead, verdicts
from .machine import Machine, Unavailable, Workload
from .verdicts import Finding, Findings, Json, Trace

# The buffers in the pool, and the kernels to launch. With 8 buffers the times went wrong after
# about 900,000: https://github.com/parca-dev/parcagpu/issues/23
SOAK = 8, 3_000_000
SIMULATED_SOAK = 1, 150_000
SOAK_GROWTH_LIMIT = 256 << 20
SOAK_SECONDS = 60


def self_test(machine: Machine) -> Findings:
    """cutrace doctor --self-test: the driver's API, and every result of CUPTI's"""
    command = [str(machine.build / "cutrace"), "doctor", "--self-test", "--format", "json"]
    report = machine.output / "self-test/doctor.json"
    variables = machine.cuda_variables() | {"TMPDIR": str(report.parent)}
    machine.execute(Workload(command, variables, status=None), report)
    for check in json.loads(report.read_text())["checks"]:
        if check["name"] in ("cupti", "self-test") or check["status"] in ("warning", "problem"):
            yield Finding(check["status"] != "problem", check["finding"])


def callbacks(machine: Machine) -> Findings:
    """A log of CUPTI's own callbacks and records, with their order, threads and ids"""
    facts = callback_log.facts(callback_log.record(machine))
    for question, answer in callback_log.RELIED_ON.items():
        yield verdicts.equal(question, facts.get(question), answer)


def static(machine: Machine) -> Findings:
    """Static cudart under bare LD_PRELOAD: our constructor's setenv, callbacks, unwinding"""
    workload = machine.program("scenarios-static", "launches")
    yield from verdicts.exact(machine.trace("static", workload, bare=True))


def whatif(machine: Machine) -> Findings:
    """Predict a step with one of two streams four times as fast, then make it so"""

    def replay(scenario: str, factor: int) -> Json:
        directory = machine.output / "whatif" / scenario
        machine.trace(f"whatif/{scenario}", machine.program("scenarios", scenario))
        change = ["whatif", f"--speed-up=trunk={factor}", "--format=json"]
        answer: Json = json.loads(
            machine.cutrace(directory / "whatif.json", *change, directory / "run")
        )
        return answer

    before, after = replay("branches", 4), replay("faster-branches", 1)
    yield verdicts.equal("the edges", before["edges"], "recorded")
    yield Finding(
        not before["declined"], f"the replay is off by {before['replay_error_percent']:.1f}%"
    )
    predicted, actual = before["predicted_ns"] or 0, after["recorded_ns"]
    yield Finding(
        abs(predicted - actual) <= 0.05 * actual,
        f"predicted {predicted / 1e6:.1f} ms a step, and the rerun took {actual / 1e6:.1f}",
    )


def shared(machine: Machine) -> Findings:
    """Shared cudart: interposition and CUPTI together count each call once"""
    workload = machine.program("scenarios", "launches")
    yield from verdicts.exact(machine.trace("shared", workload, bare=True))


def cublas(machine: Machine) -> Findings:
    """cuBLAS: kernels that no symbol shows, and stacks that cross the library"""
    yield from verdicts.exact(machine.trace("cublas", machine.program("cublas_gemm")))


def graphs(machine: Machine) -> Findings:
    """A captured graph: each node of each replay, under both of its stacks"""
    yield from verdicts.exact(machine.trace("graphs", machine.program("scenarios", "graph")))


def graph_copies(machine: Machine) -> Findings:
    """A graph's copies and memsets count once each, as what they are"""
    workload = machine.program("scenarios", "graph-copies")
    yield from verdicts.exact(machine.trace("graph-copies", workload))


def windows(machine: Machine) -> Findings:
    """Three recording windows: with CUPTI paused between them, then with an earlier graph"""
    for name in "windows", "graph-windows":
        workload = machine.program("scenarios", name).using(CUTRACE_CAPTURE_RANGE="window")
        for finding in verdicts.exact(machine.trace(f"windows/{name}", workload)):
            yield replace(finding, text=f"{name}: {finding.text}")


def reset(machine: Machine) -> Findings:
    """cudaDeviceReset loses no kernel, and tracing goes on in the next context"""
    yield from verdicts.exact(machine.trace("reset", machine.program("scenarios", "resets")))


def fork(machine: Machine) -> Findings:
    """Forked children leave by exit and _exit, and the parent's trace is whole"""
    yield from verdicts.exact(machine.trace("fork", machine.program("scenarios", "forks")))


def quick_exit(machine: Machine) -> Findings:
    """_exit loses no finished kernel, though it runs no exit handler"""
    workload = machine.program("scenarios", "quick-exit")
    yield from verdicts.claims_hold(machine.trace("quick-exit", workload))


def unfinished(trace: Trace) -> Findings:
    yield from verdicts.claims_hold(trace)
    yield verdicts.loss_is_admitted(trace, trace.claims["calls"]["cudaLaunchKernel"])


def exit_in_flight(machine: Machine) -> Findings:
    """Return from main with kernels in flight"""
    workload = machine.program("scenarios", "exit")
    yield from unfinished(machine.trace("exit-in-flight", workload))


def kill_in_flight(machine: Machine) -> Findings:
    """SIGKILL with kernels in flight"""
    workload = replace(machine.program("scenarios", "kill"), status=-signal.SIGKILL)
    yield from unfinished(machine.trace("kill-in-flight", workload, bare=True))


def devices(machine: Machine) -> Findings:
    """Kernels are put down to the GPU that ran them"""
    yield from verdicts.exact(machine.trace("devices", machine.program("scenarios", "devices")))


def renumbered(machine: Machine) -> Findings:
    """The same, with the GPUs reversed by CUDA_VISIBLE_DEVICES"""
    if machine.simulated:
        raise Unavailable("the simulator does not read CUDA_VISIBLE_DEVICES")
    if len(machine.gpus) < 2:
        raise Unavailable("there is only one GPU")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    order = visible.split(",") if visible else [str(i) for i in range(len(machine.gpus))]
    workload = machine.program("scenarios", "devices")
    reversed_workload = workload.using(CUDA_VISIBLE_DEVICES=",".join(reversed(order)))
    yield from verdicts.exact(machine.trace("renumbered", reversed_workload))


def soak(machine: Machine) -> Findings:
    """A graph that gives more records than a small pool of CUPTI's device buffers holds"""
    pool, wanted = SIMULATED_SOAK if machine.simulated else SOAK
    workload = machine.program("scenarios", "soak", wanted, SOAK_SECONDS, pool)
    trace = machine.trace("soak", workload)
    yield from verdicts.exact(trace)
    yield from verdicts.endures(trace, wanted, SOAK_GROWTH_LIMIT)

    only_kernels = workload.using(CUPTI_ALONE_ONLY_KERNELS="1")
    control = overhead.under_cupti_alone(machine, "soak/control", only_kernels)
    lost = control["kernels"]["tick_kernel"] - control["kernels_seen"] + control["kernels_untimed"]
    lesson = (
        "so it has the fault" if lost else "so it lacks the fault, and this shows only endurance"
    )
    yield Finding(
        control["kernels_seen"] > 0,
        f"control: CUPTI alone with only kernels enabled lost the times of {lost}, {lesson}",
    )


Check = Callable[[Machine], Findings]

# In order of what they teach. Beside each is a fault of the simulator that must make it fail, if it
# runs there: a setting of docs/internals/simulator.md without its CUDA_SIM_.
ROWS: list[tuple[Check, str | None]] = [
    (self_test, "DROP_EVERY=5"),
    (callbacks, "STEAL_AFTER=3"),
    (static, "DROP_EVERY=100"),
    (frameworks.torch, "DROP_EVERY=100"),
    (frameworks.torch_steps, "KERNEL_NS=elementwise=3000000"),
    (frameworks.torch_cause, "DROP_EVERY=100"),
    (frameworks.torch_backward, "FAIL_CUPTI=cuptiGetGraphNodeId"),
    (frameworks.torch_memory, "DROP_EVERY=7"),
    (graphs, "FAIL_CUPTI=cuptiGetGraphNodeId"),
    (windows, "COPY_KERNELS=1"),
    (frameworks.torch_graphs, "FAIL_CUPTI=cuptiGetGraphNodeId"),
    (frameworks.beside_profiler, "SUBSCRIBER_TAKEN=1"),
    (overhead.cost, "FAIL_CUPTI=cuptiActivityEnable"),
    (exit_in_flight, "ZERO_TIME_EVERY=2"),
    (shared, "ZERO_TIME_EVERY=10"),
    (whatif, "ZERO_TIME_EVERY=2"),
    (cublas, None),
    (graph_copies, "COPY_KERNELS=1"),
    (reset, "FAIL_CUPTI=cuptiActivityFlushAll"),
    (fork, "STEAL_AFTER=100"),
    (quick_exit, "FLUSH_HANGS_AFTER=0"),
    (kill_in_flight, "FAIL_CALL=cudaLaunchKernel"),
    (devices, "STEAL_AFTER=1"),
    (renumbered, None),
    (frameworks.nccl, "DROP_EVERY=7"),
    (libraries.nccl_payloads, "DROP_EVERY=7"),
    (libraries.torch_matmuls, "DROP_EVERY=3"),
    (frameworks.torch_compile, "UNNAMED_EVERY=2"),
    (soak, "POOL_LEAKS=1"),
    (frameworks.triton, None),
    (frameworks.cupy, None),
    (frameworks.jax, None),
    (overhead.torch_cost, "FAIL_CUPTI=cuptiActivityEnable"),
]
CHECKS = {check.__name__.replace("_", "-"): check for check, _ in ROWS}
