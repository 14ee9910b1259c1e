"""How fast the viewer reads, on a synthetic trace and beside HTA on a real one."""

import shutil

from measuring import (
    BENCH,
    median_of,
    not_measured,
    output_of,
    seconds,
    show,
)

import environments
from harness import CUTRACE, ROOT, cutrace

SAMPLES = ROOT.parent / "shared" / "traces"
HTA = """
import sys, time
from hta.trace_analysis import TraceAnalysis
start = time.perf_counter()
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
print(time.perf_counter() - start)
"""


def measure_synthetic(scratch, events, runs):
    large = scratch / "large.cutrace"
    output_of(BENCH / "make_trace", large, events)
    for command in "summary", "flame":
        elapsed = median_of(runs, lambda command=command: seconds(CUTRACE, command, large))
        show(f"`{command}`", events / elapsed / 1e6, "million/s", at_least=20)
    one_second = median_of(
        runs, lambda: seconds(CUTRACE, "summary", large, "--from=20s", "--to=21s")
    )
    show(f"One second out of {events // 10**6} million events", one_second, "s", at_most=0.2)


def measure_real(scratch, runs):
    sample = SAMPLES / "ddp-v100-memory.json.gz"
    if not sample.exists():
        not_measured("Against HTA", f"there is no {sample.name} in {SAMPLES}")
        return
    (scratch / "hta").mkdir()
    shutil.copy(sample, scratch / "hta")
    cutrace("import", sample, "-o", scratch / "imported")

    hta = median_of(
        runs,
        lambda: float(
            output_of(environments.heavy_python(), "-c", HTA, scratch / "hta").split()[-1]
        ),
    )
    show("HTA's breakdowns of a real 216,092-event trace", hta, "s")
    for what, run, target in ("directly", sample, 10), ("once imported", scratch / "imported", 200):
        ours = median_of(3 * runs, lambda run=run: seconds(CUTRACE, "report", "breakdown", run))
        show(f"`report breakdown` on it {what}", 1000 * ours, "ms")
        show("… faster than HTA by", hta / ours, "×", at_least=target)


def measure(scratch, quick):
    runs = 1 if quick else 3
    measure_synthetic(scratch, 10**7 if quick else 10**8, runs)
    measure_real(scratch, runs)
