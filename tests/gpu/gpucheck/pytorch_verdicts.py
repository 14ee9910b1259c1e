"""Holds what cutrace says of PyTorch's autograd and allocator against PyTorch's own account."""

import re

from .verdicts import Finding, Findings, Json, Trace, equal

LEAST_BACKWARD_SHARE = 0.95


def is_under_its_node(stack: list[str]) -> bool:
    made = [match[1] for frame in stack if (match := re.fullmatch(r"made at line_(\d+)", frame))]
    if not made or "[inferred: backward of]" not in stack:
        return False
    forward = stack[stack.index("[inferred: backward of]") :]
    return any(frame.endswith(f"(run_torch_backward.py:{made[-1]})") for frame in forward)


def backward_is_under_forward(trace: Trace) -> Findings:
    """For run_torch_backward.py."""
    yield equal("exceptions that reached the program", trace.claims["caught"], 2)
    for case in trace.claims["backward_cases"]:
        stacks = [(stack, weight) for stack, weight in trace.stacks() if case in stack]
        total = sum(weight for _, weight in stacks)
        right = sum(weight for stack, weight in stacks if is_under_its_node(stack))
        share = right / total if total else 0
        text = f"{case}: {share:.1%} of backward GPU time is under anomaly mode's line"
        yield Finding(share >= LEAST_BACKWARD_SHARE, text)


def memory_agrees(trace: Trace, report: Json) -> Findings:
    """For run_torch_memory.py, with its `report memory`."""
    claims = trace.claims
    peaks = [row["peak_bytes"] for row in report["rows"] if row["allocator"] == "framework"]
    yield equal("the peak, against max_memory_allocated()", peaks, [claims["peak_bytes"]])

    leaks = [found for found in trace.summary["findings"] if found["rule"] == "memory-leak"]
    lines = [culprit["source"] or "" for leak in leaks for culprit in leak["culprits"]]
    names_line = len(lines) == 1 and lines[0].startswith(claims["leak"]["line"])
    yield Finding(names_line, f"the leak is blamed on: {', '.join(lines) or 'nothing'}")
    growth = sum(leak["bytes_per_step"] for leak in leaks)
    yield equal("bytes leaked a step", growth, claims["leak"]["bytes_per_step"])

    for key, expected in claims["refusal"].items():
        traced = [error[key] for error in trace.summary["out_of_memory"]]
        yield equal(f"out of memory, {key}", traced, [expected])
