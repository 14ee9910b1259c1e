"""The checks, in the order they run. Each yields its findings as it makes them."""

import os
import signal
from collections.abc import Callable, Iterator
from dataclasses import replace

from . import overhead, verdicts
from .machine import Machine, Unavailable
from .verdicts import Finding, Json, Trace

Findings = Iterator[Finding]

# CUPTI's pool of device buffers holds 25 million records.
SOAK_KERNELS = 27_000_000
SIMULATED_SOAK_KERNELS = 100_000
SOAK_GROWTH_LIMIT = 256 << 20
SOAK_SECONDS = 200.0
SOAK_READING_SECONDS = 40.0


def static(machine: Machine) -> Findings:
    """Static cudart under bare LD_PRELOAD: our constructor's setenv, callbacks, unwinding"""
    workload = machine.program("scenarios-static", "launches")
    yield from verdicts.exact(machine.trace("static", workload, bare=True))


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


def framework(trace: Trace) -> Findings:
    yield Finding(True, trace.claims["version"])
    yield from verdicts.exact(trace)


def profile_torch(machine: Machine) -> Json:
    """What torch.profiler sees of the PyTorch workload when we are not there. Runs it once."""
    name = "torch-profiler"
    if name not in machine.baselines:
        workload = machine.script("run_torch.py", machine.output / name / "trace.json")
        machine.baselines[name] = machine.run(name, workload)
    return machine.baselines[name]


def torch(machine: Machine) -> Findings:
    """PyTorch training, against CUDA events and torch.profiler"""
    profiled = profile_torch(machine)
    trace = machine.trace("torch", machine.script("run_torch.py"))
    yield from framework(trace)
    yield from verdicts.agrees_with_profiler(trace, profiled)


def beside_profiler(machine: Machine) -> Findings:
    """PyTorch under torch.profiler and cutrace at once, then with CUPTI left to torch.profiler"""
    launched = profile_torch(machine)["profiler_kernel_count"]

    def trace_both(name: str, **variables: str) -> Trace:
        workload = machine.script("run_torch.py", machine.output / name / "trace.json")
        return machine.trace(name, workload.using(**variables))

    contested = trace_both("beside-profiler/contested")
    yield verdicts.loss_is_admitted(contested, launched)
    yield Finding(True, f"torch.profiler saw {contested.claims['profiler_kernel_count']} of them")
    ceded = trace_both("beside-profiler/no-cupti", CUTRACE_CUPTI="off")
    seen = ceded.claims["profiler_kernel_count"]
    yield verdicts.equal("kernels that torch.profiler saw with CUTRACE_CUPTI=off", seen, launched)


def triton(machine: Machine) -> Findings:
    """Triton: launches through the driver's API"""
    yield from framework(machine.trace("triton", machine.script("run_triton.py")))


def cupy(machine: Machine) -> Findings:
    """CuPy: a kernel compiled at run time, against CUDA events"""
    yield from framework(machine.trace("cupy", machine.script("run_cupy.py")))


def jax(machine: Machine) -> Findings:
    """JAX: a jitted function"""
    yield from framework(machine.trace("jax", machine.script("run_jax.py")))


def soak(machine: Machine) -> Findings:
    """More graph kernels than CUPTI's pool of device buffers holds"""
    wanted = SIMULATED_SOAK_KERNELS if machine.simulated else SOAK_KERNELS
    seconds = min(SOAK_SECONDS, machine.seconds_left() - SOAK_READING_SECONDS)
    workload = machine.program("scenarios", "soak", wanted, seconds)
    trace = machine.trace("soak", replace(workload, seconds=seconds + SOAK_READING_SECONDS))
    yield from verdicts.exact(trace)
    yield from verdicts.endures(trace, wanted, SOAK_GROWTH_LIMIT)


Check = Callable[[Machine], Findings]
CHECKS: dict[str, Check] = {
    check.__name__.replace("_", "-"): check
    for check in (
        static,
        shared,
        cublas,
        graphs,
        exit_in_flight,
        kill_in_flight,
        devices,
        renumbered,
        overhead.cost,
        torch,
        beside_profiler,
        triton,
        cupy,
        jax,
        overhead.torch_cost,
        soak,
    )
}
