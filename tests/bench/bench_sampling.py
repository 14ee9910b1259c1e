"""What the sampler of host threads costs, on the simulator."""

import sys
import time
from pathlib import Path

from measuring import bytes_in, show

import planted
import recording

DAY = 24 * 3600


def sampler_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    found = [task for task in tasks if (task / "comm").read_text() == "cutrace-sample\n"]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in found) / 1e9


def watch(run, cause, duration, **options):
    """The sampler's share of a core, and the bytes a second by which the trace grows."""
    command = planted.command(cause, sys.maxsize)
    with recording.start(run, *command, simulated=True, **options) as program:
        time.sleep(3)
        cpu, size = sampler_seconds(program.pid), bytes_in(run)
        time.sleep(duration)
        cpu, size = sampler_seconds(program.pid) - cpu, bytes_in(run) - size
        program.kill()
    return cpu / duration, size / duration


def measure(scratch, size):
    duration = 10 if size.quick else 60
    for cause, what in ("starvation", "running 55 frames deep"), ("stuck", "blocked"):
        share, growth = watch(scratch / cause, cause, duration)
        _, unsampled = watch(scratch / f"{cause}-off", cause, duration, sample_rate=0)
        show(f"The sampler's share of a core, Python {what}", 100 * share, "%", at_most=0.5)
        show("… and what it adds to the trace", (growth - unsampled) * DAY / 1e6, "MB a day", 100)
