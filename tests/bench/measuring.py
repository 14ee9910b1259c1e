"""Timing commands, and printing figures as rows of a Markdown table."""

import os
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BUILD

BENCH = BUILD / "tests" / "bench"
LAUNCH_BENCH = BENCH / "launch_bench"


def show(what, value, unit, at_most=None, at_least=None):
    def text(number):
        places = 0 if number >= 100 or not number else 1 if number >= 10 else 2
        return f"{number:,.{places}f} {unit}".rstrip()

    if at_most is None and at_least is None:
        print(f"| {what} | {text(value)} | | |", flush=True)
        return
    target = f"≤ {text(at_most)}" if at_least is None else f"≥ {text(at_least)}"
    met = value <= at_most if at_least is None else value >= at_least
    print(f"| {what} | {text(value)} | {target} | {'met' if met else '**missed**'} |", flush=True)


def not_measured(what, why):
    print(f"| {what} | not measured: {why} | | |", flush=True)


def output_of(*command, env=None):
    words = list(map(str, command))
    return subprocess.run(
        words, env=env, input="", stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def median_of(runs, measure):
    return statistics.median(measure() for _ in range(runs))


def seconds(*command, env=None):
    start = time.perf_counter()
    subprocess.run(
        list(map(str, command)),
        env=env,
        check=True,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    return time.perf_counter() - start


def cpu_seconds_of_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def cpu_seconds_of(pid):
    """Of a living process. The number is what clock_getcpuclockid() gives on Linux."""
    return time.clock_gettime(~pid << 3 | 2)


def cpu_seconds_and_megabytes(*command):
    """GNU time finds the peak, since a child's starts at its parent's size."""
    with tempfile.NamedTemporaryFile("r") as peak:
        before = cpu_seconds_of_children()
        seconds("time", "-f", "%M", "-o", peak.name, *command)
        return cpu_seconds_of_children() - before, int(peak.read()) * 1024 / 1e6


def status_megabytes(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def bytes_in(directory):
    return sum(os.path.getsize(path) for path in Path(directory).rglob("*") if path.is_file())


def event_count(totals):
    kinds = "kernel", "memcpy", "memset", "cuda_api", "range"
    return sum(totals[f"{kind}_count"] for kind in kinds)
