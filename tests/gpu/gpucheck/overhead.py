"""What tracing costs. Figures are reported, not judged, and only for a tool that worked."""

import re

from . import verdicts
from .machine import Machine, Workload
from .verdicts import Finding, Findings, Json

FIGURES = {
    "launch_ns": "a launch",
    "launch_bound_step_ns": "a launch-bound step",
    "gpu_bound_step_ns": "a GPU-bound step",
}


def compare(claims: Json, untraced: Json) -> str:
    return ", ".join(
        f"{what} {claims[key]:.0f} ns ({claims[key] - untraced[key]:+.0f} ns, "
        f"{claims[key] / untraced[key] - 1:+.1%})"
        for key, what in FIGURES.items()
        if key in untraced
    )


def slowdown(tool: str, claims: Json, untraced: Json) -> Finding:
    """A tool that saw too few kernels was not doing its job, so its times say nothing."""
    seen, least = claims["kernels_seen"], claims["least_kernels"]
    if seen < least:
        return Finding(False, f"{tool}: no figures, as it saw {seen} of {least} or more kernels")
    return Finding(True, f"{tool}: {compare(claims, untraced)}")


def under_cupti_alone(machine: Machine, name: str, workload: Workload) -> Json:
    injection = machine.build / "tests/gpu/libcupti_alone.so"
    claims = machine.run(name, workload.using(CUDA_INJECTION64_PATH=str(injection)))
    log = (machine.output / name / "workload.log").read_text(errors="replace")
    counts = re.findall(r"CUPTI alone saw (\d+) kernels, (\d+) untimed", log)
    seen, untimed = (sum(int(count[i]) for count in counts) for i in range(2))
    return claims | {"kernels_seen": seen, "kernels_untimed": untimed}


def under_cutrace(machine: Machine, name: str, workload: Workload) -> Json:
    trace = machine.trace(name, workload)
    return trace.claims | {"kernels_seen": trace.summary["totals"]["kernel_count"]}


def cost(machine: Machine) -> Findings:
    """The host's time for one launch from C++"""
    workload = machine.program("scenarios", "cost")
    untraced = machine.run("cost/untraced", workload)
    yield Finding(True, f"untraced: {compare(untraced, untraced)}")
    alone = under_cupti_alone(machine, "cost/cupti-alone", workload)
    yield slowdown("CUPTI alone", alone, untraced)
    for name, variables in {
        "default": {},
        "no-stacks": {"CUTRACE_STACKS": "none"},
        "no-cupti": {"CUTRACE_CUPTI": "off"},
    }.items():
        trace = machine.trace(f"cost/{name}", workload.using(**variables))
        figure = f"cutrace, {name}: {compare(trace.claims, untraced)}"
        for finding in verdicts.claims_hold(trace):
            yield Finding(finding.holds, f"{figure}; {finding.text}")


def torch_cost(machine: Machine) -> Findings:
    """The slowdown of PyTorch under CUPTI alone, cutrace and torch.profiler"""
    workload = machine.script("time_torch.py")
    untraced = machine.run("torch-cost/untraced", workload)
    yield Finding(True, f"{untraced['version']}, untraced: {compare(untraced, untraced)}")
    alone = under_cupti_alone(machine, "torch-cost/cupti-alone", workload)
    yield slowdown("CUPTI alone", alone, untraced)
    yield slowdown("cutrace", under_cutrace(machine, "torch-cost/cutrace", workload), untraced)
    for mode in ("profiler", "profiler-stacks"):
        profiled = machine.run(f"torch-cost/{mode}", machine.profiled_script("time_torch.py", mode))
        yield slowdown(f"torch.{mode.replace('-', ' with ')}", profiled, untraced)
    again = machine.run("torch-cost/untraced-again", workload)
    yield Finding(True, f"untraced again, which shows the noise: {compare(again, untraced)}")
