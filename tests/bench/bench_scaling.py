"""Every command's memory on a long run, and how its time grows with the run."""

import statistics

from measuring import BENCH, cpu_seconds_and_megabytes, output_of, show

from harness import CUTRACE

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


def measure(scratch, size):
    events = size.events
    small, large = scratch / "small.cutrace", scratch / "large.cutrace"
    output_of(BENCH / "make_trace", small, events // 10)
    output_of(BENCH / "make_trace", large, events)

    def cost(command, run):
        return cpu_seconds_and_megabytes(CUTRACE, *command.format(run=run, scratch=scratch).split())

    ratios = []
    for command in COMMANDS:
        name = command.split(" -o")[0].replace(" {run}", "")
        seconds, peak = cost(command, large)
        ratios.append(seconds / cost(command, small)[0])
        show(
            f"`{name}`: {seconds:.1f} s of CPU, {ratios[-1]:.1f} × a tenth's",
            peak,
            "MB",
            at_most=256,
        )
    show("CPU time for ten times the events, median", statistics.median(ratios), "×", at_most=11)
    show("… worst", max(ratios), "×", at_most=11)
