"""The checks that run PyTorch, Triton, CuPy and JAX."""

from . import pytorch_verdicts, verdicts
from .machine import Machine
from .verdicts import Finding, Findings, Json, Trace


def framework(trace: Trace) -> Findings:
    yield Finding(True, trace.claims["version"])
    yield from verdicts.exact(trace)


def profile_torch(machine: Machine) -> Json:
    """What torch.profiler sees of the PyTorch workload when we are not there. Runs it once."""
    name = "torch-profiler"
    if name not in machine.baselines:
        workload = machine.profiled_script("run_torch.py", machine.output / name / "trace.json")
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
        workload = machine.profiled_script("run_torch.py", machine.output / name / "trace.json")
        return machine.trace(name, workload.using(**variables))

    contested = trace_both("beside-profiler/contested")
    yield verdicts.loss_is_admitted(contested, launched)
    seen = contested.claims["profiler_kernel_count"]
    is_told = any("--cupti off" in warning for warning in contested.summary["warnings"])
    yield Finding(
        0 < seen == launched or is_told,
        f"torch.profiler saw {seen} of them; the remedy was {'' if is_told else 'not '}named",
    )
    ceded = trace_both("beside-profiler/no-cupti", CUTRACE_CUPTI="off")
    seen = ceded.claims["profiler_kernel_count"]
    yield verdicts.equal("kernels that torch.profiler saw with CUTRACE_CUPTI=off", seen, launched)


def torch_steps(machine: Machine) -> Findings:
    """Training with no annotations: the steps and verdict of a tiny and of a wide model"""
    for bound in "host-bound", "gpu-bound":
        workload = machine.script("run_torch_steps.py", bound)
        yield from framework(machine.trace(f"torch-steps/{bound}", workload))


def torch_backward(machine: Machine) -> Findings:
    """Backward kernels, under the forward lines that anomaly mode gives"""
    trace = machine.trace("torch-backward", machine.script("run_torch_backward.py"))
    yield from framework(trace)
    yield from pytorch_verdicts.backward_is_under_forward(trace)


def torch_memory(machine: Machine) -> Findings:
    """Tensors: the peak, a leak and an out-of-memory error, against PyTorch's own figures"""
    trace = machine.trace("torch-memory", machine.script("run_torch_memory.py"))
    yield from framework(trace)
    yield from pytorch_verdicts.memory_agrees(trace, machine.report("torch-memory", "memory"))


def torch_cause(machine: Machine) -> Findings:
    """A planted cause of starvation: garbage collection, found by sampling the host"""
    workload = machine.script("run_torch_cause.py").using(CUTRACE_CAPTURE_RANGE="measured")
    trace = machine.trace("torch-cause", workload)
    yield verdicts.nothing_missing(trace)
    first = next(iter(trace.summary["findings"]), None)
    yield verdicts.equal("the first finding", first and first["rule"], "gc-pause")
    if first:
        source = first["culprits"][0]["source"] or ""
        yield verdicts.equal("its function", source.rpartition(" in ")[2], "collect")
        expected = trace.claims["collecting_ns"]
        yield verdicts.close("at stake", first["at_stake_ns"], "the program", expected, 0.15)


def trace_feature(machine: Machine, name: str, feature: str) -> Trace:
    """Only the range `measured` is recorded, so warming up and tuning may launch what they like."""
    workload = machine.script("run_torch_feature.py", feature)
    return machine.trace(name, workload.using(CUTRACE_CAPTURE_RANGE="measured"))


def torch_graphs(machine: Machine) -> Findings:
    """PyTorch's CUDA graphs, captured before the window in which they are replayed"""
    yield from framework(trace_feature(machine, "torch-graphs", "graphs"))


def torch_compile(machine: Machine) -> Findings:
    """torch.compile: a fused kernel, under the Python line that called it"""
    yield from framework(trace_feature(machine, "torch-compile", "compiled"))


def nccl(machine: Machine) -> Findings:
    """NCCL on one GPU: its kernels and copies, against torch.profiler"""
    path = machine.output / "nccl/profiler/trace.json"
    profiled = machine.run(
        "nccl/profiler", machine.profiled_script("run_torch_feature.py", "nccl", path)
    )
    trace = trace_feature(machine, "nccl", "nccl")
    yield from framework(trace)
    counts = {kind: profiled[f"profiler_{kind}_count"] for kind in ("kernel", "memcpy")}
    yield Finding(any(counts.values()), f"torch.profiler saw {sum(counts.values())} operations")
    for kind, count in counts.items():
        traced = trace.summary["totals"][f"{kind}_count"]
        yield verdicts.equal(f"{kind}_count, against torch.profiler", traced, count)


def triton(machine: Machine) -> Findings:
    """Triton: launches through the driver's API"""
    yield from framework(machine.trace("triton", machine.script("run_triton.py")))


def cupy(machine: Machine) -> Findings:
    """CuPy: a kernel compiled at run time, against CUDA events"""
    yield from framework(machine.trace("cupy", machine.script("run_cupy.py")))


def jax(machine: Machine) -> Findings:
    """JAX: a jitted function"""
    yield from framework(machine.trace("jax", machine.script("run_jax.py")))
