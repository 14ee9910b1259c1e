"""The viewer beside Holistic Trace Analysis, on a real PyTorch trace."""

import shutil

from measuring import median_of, not_measured, output_of, seconds, show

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


def measure(scratch, size):
    runs = size.runs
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
