"""The checks of what is read from cuBLAS and NCCL."""

from . import verdicts
from .machine import Machine
from .verdicts import Finding, Findings

LEAST_PEAK_PERCENT = 20  # for the best of some large, aligned products


def torch_matmuls(machine: Machine) -> Findings:
    """Matrix products: their FLOPs against PyTorch's count, and their rates against the peaks"""
    trace = machine.trace("torch-matmuls", machine.script("run_torch_matmuls.py"))
    report = machine.report("torch-matmuls", "matmuls")
    yield Finding(True, trace.claims["version"])
    yield verdicts.nothing_missing(trace)
    yield verdicts.equal("FLOPs", report["totals"]["flops"], trace.claims["flops"])
    types = sorted({str(row["type"]) for row in report["rows"]})
    yield verdicts.equal("types of product", types, trace.claims["types"])

    shares = [row["peak_percent"] for row in report["rows"] if row["peak_percent"] is not None]
    if shares:
        # A GPU's top clock can lie a little above the one that it is rated at.
        holds = LEAST_PEAK_PERCENT <= max(shares) <= 110
        yield Finding(holds, f"the best product reached {max(shares):.0f}% of the peak")
    else:
        yield Finding(True, "no peaks are known for this GPU")


def nccl_payloads(machine: Machine) -> Findings:
    """NCCL's payloads: sizes and, with two GPUs, the matching of ranks"""
    trace = machine.trace("nccl-payloads", machine.script("run_torch_collectives.py"))
    report = machine.report("nccl-payloads", "collectives")
    yield Finding(True, f"{trace.claims['version']}, {trace.claims['ranks']} rank(s)")
    yield verdicts.nothing_missing(trace)
    sizes = sorted([row["kind"], row["bytes"] or 0, row["count"]] for row in report["sizes"])
    yield verdicts.equal("kinds, sizes and counts", sizes, trace.claims["sizes"])
    if trace.claims["ranks"] > 1:
        ranks = machine.report("nccl-payloads", "ranks")
        made = sum(count for _, _, count in trace.claims["sizes"]) // 2
        yield verdicts.equal("collectives matched across ranks", ranks["matched_count"], made)
