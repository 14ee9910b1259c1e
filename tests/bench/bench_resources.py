"""Sustained rates, memory and file size."""

import time

from measuring import LAUNCH_BENCH, bytes_in, event_count, show, status_megabytes

import recording
from harness import PROGRAMS


def run_flat_out(run, operation, duration, threads=1):
    """Returns the launches made, and megabytes: the program's peak, and the collector's resident
    size a third of the way through, at the end and at its peak."""
    with recording.start(run, LAUNCH_BENCH, operation, 32, threads, f"{duration}s") as program:
        time.sleep(duration / 3)
        collector = recording.collector_of(run)
        early = status_megabytes(collector, "VmRSS")
        launches = float(program.stdout.readline())
        sizes = [status_megabytes(collector, field) for field in ("VmRSS", "VmHWM")]
        peak = status_megabytes(program.pid, "VmHWM")
        program.communicate()
    return launches, peak, early, *sizes


def measure(scratch, size):
    duration = 3 if size.quick else 60
    launches, program, *_ = run_flat_out(scratch / "calls", "launch", duration)
    totals = recording.summary(scratch / "calls")["totals"]
    show(
        f"One thread for {duration} s, with 32 frames",
        launches / duration / 1e6,
        "million/s",
        at_least=3,
    )
    show("… calls not in the trace", launches - totals["cuda_api_count"], "calls", at_most=0)
    show("The whole traced program, one thread", program, "MB", at_most=18)
    _, eight_threads, *_ = run_flat_out(scratch / "threads", "launch", 3, threads=8)
    show("Each further thread", (eight_threads - program) / 7, "MB", at_most=2)

    _, _, early, late, peak = run_flat_out(scratch / "work", "cupti", duration)
    events = event_count(recording.summary(scratch / "work")["totals"])
    show(f"The collector's peak over {events / 1e6:.0f} million events", peak, "MB", at_most=100)
    show("… its growth over the last two thirds of them", late - early, "MB")

    recording.record(
        scratch / "train",
        PROGRAMS / "train",
        300 if size.quick else 3000,
        simulated={"host_costs": True},
    )
    events = event_count(recording.summary(scratch / "train")["totals"])
    show(
        "File size an event, `train` on the simulator",
        bytes_in(scratch / "train") / events,
        "bytes",
        6,
    )
