"""How fast the viewer reads, and in how much memory."""

import shutil

from measuring import (
    BENCH,
    median_of,
    not_measured,
    output_of,
    seconds,
    seconds_and_megabytes,
    show,
)

import environments
from harness import CUTRACE, ROOT, cutrace

SAMPLES = ROOT.parent / "shared" / "traces"
REPORTS = [
    "cuda_api_sum",
    "cuda_gpu_kern_sum",
    "cuda_gpu_kern_gb_sum",
    "cuda_gpu_mem_time_sum",
    "cuda_gpu_mem_size_sum",
    "cuda_gpu_sum",
    "cuda_kern_exec_sum",
    "nvtx_sum",
    "nvtx_gpu_proj_sum",
    "nvtx_kern_sum",
    "breakdown",
    "gaps",
    "memory",
    "steps",
    "collectives",
    "ranks",
    "errors",
    "ops",
]
COMMANDS = [
    "summary {run}",
    "flame {run} --format svg",
    "advise {run}",
    "diff {run} {run}",
    "hang {run}",
    "html {run} -o {scratch}/report.html",
    *(f"report {name} {{run}}" for name in REPORTS),
    *(f"report {name} {{run}} --format csv" for name in ("cuda_api_trace", "cuda_gpu_trace")),
    *(f"export {{run}} --format {name} -o /dev/null" for name in ("perfetto", "chrome", "pprof")),
    "export {run} --format sqlite -o {scratch}/export.sqlite",
]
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
    small, large = scratch / "small.cutrace", scratch / "large.cutrace"
    output_of(BENCH / "make_trace", small, events // 10)
    output_of(BENCH / "make_trace", large, events)
    for command in "summary", "flame":
        elapsed = median_of(runs, lambda command=command: seconds(CUTRACE, command, large))
        show(f"`{command}`", events / elapsed / 1e6, "million/s", at_least=20)
    one_second = median_of(
        runs, lambda: seconds(CUTRACE, "summary", large, "--from=20s", "--to=21s")
    )
    show(f"One second out of {events // 10**6} million events", one_second, "s", at_most=0.2)

    def cost(command, run):
        return seconds_and_megabytes(CUTRACE, *command.format(run=run, scratch=scratch).split())

    peaks, ratios = {}, {}
    for command in COMMANDS:
        name = command.split(" -o")[0].replace(" {run}", "")
        elapsed, peaks[name] = cost(command, large)
        ratios[name] = elapsed / median_of(runs, lambda command=command: cost(command, small)[0])
    hungriest, steepest = max(peaks, key=peaks.get), max(ratios, key=ratios.get)
    show(f"Most memory of any command: `{hungriest}`", peaks[hungriest], "MB", at_most=256)
    show(
        "Time for ten times the events, median command",
        sorted(ratios.values())[len(ratios) // 2],
        "×",
        11,
    )
    show(f"… worst command: `{steepest}`", ratios[steepest], "×", at_most=11)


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
