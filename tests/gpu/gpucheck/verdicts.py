"""Holds a trace against what its workload says that it did. Runs nothing.

A workload's claims are a JSON object, of which these keys are judged:

    kernels    {part of a name: how many ran}; the empty name is every kernel
    calls      {name: how many were made}
    ranges     {name: how many were closed}
    totals     {key of the summary's totals: value}
    event_ns   {part of a kernel's name: nanoseconds between CUDA events around them all}
    frames     {part of a kernel's name: frames that each one's stack holds}
    devices    {UUID in hexadecimal: how many kernels ran there}
    steps      how many steps the summary should find
    verdict    what the summary should say that the run is bound by
    finished   how many kernels must have their times, in a run that may lose others
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

# Events also time the gaps between kernels, so workloads time only long ones, back to back.
EVENT_TOLERANCE = 0.03
# torch.profiler times another run of the program, at other clock speeds.
PROFILER_TOLERANCE = 0.15
FOREIGN_FRAME = re.compile(r"libcuda|libcupti|libtrace")


@dataclass(frozen=True)
class Finding:
    holds: bool
    text: str


Findings = Iterator[Finding]


@dataclass(frozen=True)
class Trace:
    """One traced run: the workload's claims, cutrace's summary and its folded GPU stacks."""

    claims: Json
    summary: Json
    folded: str = ""
    folding_error: str = ""

    def kernel_sum(self, part: str, field: str) -> int:
        return sum(row[field] for row in self.summary["kernels"] if part in row["name"])

    def count(self, table: str, name: str) -> int:
        return sum(row["count"] for row in self.summary[table] if row["name"] == name)

    def stacks(self) -> list[tuple[list[str], int]]:
        lines = (line.rsplit(" ", 1) for line in self.folded.splitlines())
        return [(stack.split(";"), int(weight)) for stack, weight in lines]


def equal(what: str, traced: object, expected: object) -> Finding:
    if traced == expected:
        return Finding(True, f"{what}: {traced}")
    return Finding(False, f"{what}: {traced}, but should be {expected}")


def close(what: str, traced_ns: float, other: str, other_ns: float, tolerance: float) -> Finding:
    text = f"{what}: {traced_ns / 1e6:.3f} ms, against {other_ns / 1e6:.3f} ms by {other}"
    if other_ns <= 0:
        return Finding(False, text)
    error = traced_ns / other_ns - 1
    return Finding(abs(error) <= tolerance, f"{text} ({error:+.2%}, limit {tolerance:.0%})")


def kernel_label(part: str) -> str:
    return f"*{part}*" if part else "all kernels"


def counts(trace: Trace) -> list[Finding]:
    findings = [
        equal(f"runs of {kernel_label(part)}", trace.kernel_sum(part, "count"), expected)
        for part, expected in trace.claims.get("kernels", {}).items()
    ]
    findings += [
        equal(f"{table}, {name}", trace.count(table, name), expected)
        for table in ("calls", "ranges")
        for name, expected in trace.claims.get(table, {}).items()
    ]
    findings += [
        equal(key, trace.summary["totals"][key], expected)
        for key, expected in trace.claims.get("totals", {}).items()
    ]
    return findings


def times(trace: Trace) -> list[Finding]:
    return [
        close(
            f"time in {kernel_label(part)}",
            trace.kernel_sum(part, "total_ns"),
            "CUDA events",
            event_ns,
            EVENT_TOLERANCE,
        )
        for part, event_ns in trace.claims.get("event_ns", {}).items()
    ]


def attribution(trace: Trace, part: str, wanted: list[str]) -> Finding:
    total = trace.kernel_sum(part, "total_ns")
    found = sum(
        weight
        for frames, weight in trace.stacks()
        if part in frames[-1] and all(any(name in frame for frame in frames) for name in wanted)
    )
    share = min(found / total, 1) if total else 0
    return Finding(
        share == 1, f"time in {kernel_label(part)} under {', '.join(wanted)}: {share:.2%}"
    )


def stacks(trace: Trace) -> list[Finding]:
    if "frames" not in trace.claims:
        return []
    if trace.folding_error:
        return [Finding(False, trace.folding_error)]
    findings = [attribution(trace, *item) for item in trace.claims["frames"].items()]
    foreign = {
        frame for frames, _ in trace.stacks() for frame in frames if FOREIGN_FRAME.search(frame)
    }
    return [
        *findings,
        equal("frames of ours or the driver's", sorted(foreign)[:3] or "none", "none"),
    ]


def devices(trace: Trace) -> list[Finding]:
    if "devices" not in trace.claims:
        return []
    traced = {
        str(device["uuid"]).removeprefix("GPU-").replace("-", ""): device["count"]
        for device in trace.summary["devices"]
    }
    return [equal("kernels by device UUID", traced, trace.claims["devices"])]


def judgement(trace: Trace) -> list[Finding]:
    if "verdict" not in trace.claims:
        return []
    steps, verdict = (trace.summary[key] or {} for key in ("steps", "verdict"))
    bound = equal("verdict", verdict.get("bound"), trace.claims["verdict"])
    return [
        equal("steps", steps.get("count"), trace.claims["steps"]),
        Finding(bound.holds, f"{bound.text}. {verdict.get('evidence', '')}"),
    ]


def claims_hold(trace: Trace) -> list[Finding]:
    findings = counts(trace) + times(trace) + stacks(trace) + devices(trace) + judgement(trace)
    return findings or [Finding(False, "the workload claimed nothing that can be checked")]


def nothing_missing(trace: Trace) -> Finding:
    summary = trace.summary
    problems = list(summary["warnings"])
    if dropped := summary["totals"]["dropped_count"]:
        problems.append(f"{dropped} records were dropped")
    if not summary["complete"]:
        problems.append("the trace is incomplete")
    return Finding(not problems, "; ".join(problems) or "complete, with no warning or drop")


def exact(trace: Trace) -> list[Finding]:
    """For an undisturbed run, of which everything must be there."""
    notes = [Finding(True, f"noted: {note}") for note in trace.summary.get("notes", [])]
    return [*claims_hold(trace), nothing_missing(trace), *notes]


def loss_is_admitted(trace: Trace, launched: int) -> Finding:
    """For a run in which GPU records may be lost, but never silently, and never invented."""
    # A row counts the kernels that lost their times too, but averages over the others.
    rows = [row for row in trace.summary["kernels"] if row["total_ns"]]
    timed = sum(round(row["total_ns"] / row["avg_ns"]) for row in rows)
    warnings = "; ".join(trace.summary["warnings"])
    holds = timed == launched or (
        trace.claims.get("finished", 0) <= timed < launched and bool(warnings)
    )
    return Finding(holds, f"{timed} of {launched} kernels were timed; {warnings or 'no warning'}")


def agrees_with_profiler(trace: Trace, profiled: Json) -> list[Finding]:
    """`profiled` are the claims of the same workload under torch.profiler, and without us."""
    totals = trace.summary["totals"]
    count, total_ns = profiled["profiler_kernel_count"], profiled["profiler_kernel_ns"]
    return [
        equal("kernels, against torch.profiler", totals["kernel_count"], count),
        close(
            "kernel time", totals["kernel_total_ns"], "torch.profiler", total_ns, PROFILER_TOLERANCE
        ),
    ]


def endures(trace: Trace, wanted: int, growth_limit: int) -> list[Finding]:
    """For the long run, in which CUPTI has been reported to leak GPU memory and lose its clock."""
    launched = trace.claims["kernels"]["tick_kernel"]
    growth, wall_ns = trace.claims["gpu_growth_bytes"], trace.claims["wall_ns"]
    total_ns = trace.kernel_sum("tick_kernel", "total_ns")
    return [
        Finding(launched >= wanted, f"{launched} of {wanted} kernels were launched in time"),
        Finding(growth <= growth_limit, f"GPU memory grew by {growth >> 20} MiB"),
        Finding(
            0 < total_ns <= wall_ns,
            f"kernels of one stream took {total_ns / 1e9:.2f} s of {wall_ns / 1e9:.2f} s",
        ),
    ]
