"""whatif's predictions against reruns, its fit to real traces, and its cost on large runs."""

import os
import statistics

from measuring import BENCH, cpu_seconds_and_megabytes, not_measured, output_of, show

import pytorch
import samples
import schedules
from harness import CUTRACE, cutrace_json

# Steps of about half a second, so that a late wake-up counts for little.
SIZE = "scale=6", "steps=7"

# With products this slow, the GPU sets the pace in some parts of the step and the host in others.
TORCH = "train.py", "--steps", "12"
TORCH_CHANGES = [
    ("--speed-up=*gemm*=2", "gemm=4000000", "gemm=2000000"),
    ("--remove=flash", "gemm=4000000,flash=5000000", "gemm=4000000,flash=1"),
]


def error_percent(what, before, change, after):
    predicted = cutrace_json("whatif", before, change)["predicted_ns"]
    if predicted is None:
        not_measured(what, "declined")
        return None
    error = 100 * abs(predicted / schedules.step_ns(after) - 1)
    show(what, error, "%", at_most=5)
    return error


def measure_reruns(scratch, quick):
    errors = []
    for number, (schedule, change, setting) in enumerate(schedules.CHANGES):
        before = scratch / schedule
        if not before.exists():
            schedules.record(before, schedule, *SIZE)
        after = schedules.record(scratch / f"rerun-{number}", schedule, setting, *SIZE)
        errors.append(error_percent(f"{schedule}: `{change}`", before, change, after))

    os.environ.setdefault("CUTRACE_TEST_RECORDINGS", str(scratch))
    for change, *durations in [] if quick else TORCH_CHANGES:
        before, after = (
            pytorch.record(*TORCH, env={"CUDA_SIM_KERNEL_NS": each}).run for each in durations
        )
        errors.append(error_percent(f"PyTorch: `{change}`", before, change, after))

    if known := [error for error in errors if error is not None]:
        show(f"Median of {len(known)} errors", statistics.median(known), "%", at_most=2)
        show("Worst", max(known), "%", at_most=5)


def measure_fit():
    errors = []
    for name in samples.SAMPLES:
        if not (samples.TRACES / name).exists():
            not_measured(name, "it is absent")
        elif not name.startswith("no-kernels"):
            errors.append(cutrace_json("whatif", samples.TRACES / name)["replay_error_percent"])
            show(f"Replay of {name}", errors[-1], "%")
    if errors:
        show("Median replay error", statistics.median(errors), "%", at_most=3)


def measure_cost(scratch, events):
    def cost(what, run, count):
        for command in ["report", "critical-path"], ["whatif", "--speed-up=kernel1=2"]:
            seconds, megabytes = cpu_seconds_and_megabytes(CUTRACE, *command, run)
            show(f"`{command[0]}` on {what}", 1e9 * seconds / count, "CPU ns an event")
            show("… its memory", megabytes, "MB", at_most=256)

    for count in events // 10, events:
        output_of(BENCH / "make_trace", scratch / "large.cutrace", count)
        cost(f"{count // 10**6} million events", scratch / "large.cutrace", count)

    (scratch / "job").mkdir()
    for rank in range(512):
        output_of(
            BENCH / "make_trace", scratch / "job" / f"{rank}.cutrace", events // 512, "marked", rank
        )
    cost(f"512 ranks, {events // 10**6} million events", scratch / "job", events)


def measure(scratch, arguments):
    measure_reruns(scratch, arguments.quick)
    measure_fit()
    measure_cost(scratch, arguments.events)
