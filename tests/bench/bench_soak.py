"""Whether it can be left on: a server on the simulator, for 20 minutes under --keep-last."""

import os
import subprocess
import time
from contextlib import suppress

from measuring import bytes_in, show, status_megabytes

import recording
from harness import PROGRAMS

# What is sampled, its unit, and how much its peak may grow from the third quarter to the fourth.
MEASURES = [("memory", "MB", 2), ("descriptors", "open", 4), ("disk", "MB", 0.5)]


def sample(collector, run):
    descriptors = len(os.listdir(f"/proc/{collector}/fd"))
    return status_megabytes(collector, "VmRSS"), descriptors, bytes_in(run) / 1e6


def measure(scratch, size):
    duration, run, samples = 20 if size.quick else 1200, scratch / "run", []
    with subprocess.Popen(
        [PROGRAMS / "server", "soak", PROGRAMS / "libjit.so", str(duration)],
        env=recording.environment(run, simulated=True, keep_last="4s" if size.quick else "1m"),
        cwd=scratch,
        stdout=subprocess.PIPE,
    ) as server:
        server.stdout.readline()
        collector = recording.collector_of(run)
        while server.poll() is None:
            with suppress(OSError, StopIteration):  # a file was deleted, or the run has ended
                samples.append(sample(collector, run))
            time.sleep(1)
    assert server.returncode == 0

    quarter = len(samples) // 4
    for (what, unit, growth), values in zip(MEASURES, zip(*samples, strict=True), strict=True):
        third, fourth = max(values[2 * quarter : 3 * quarter]), max(values[3 * quarter :])
        show(f"The collector's {what} over {duration} s, at most", max(values), unit)
        show("… its peak in the last quarter, less the third's", fourth - third, unit, growth)
    show("Events dropped", recording.summary(run)["totals"]["dropped_count"], "events", at_most=0)
