"""What the sampler of host threads costs, on the simulator."""

import sys
import time
from pathlib import Path

from measuring import bytes_in, output_of, show

import planted
import recording

DAY = 24 * 3600
WORK = {
    "plain-code": "running 50 frames deep",
    "starvation": "running 55 deep, in a generator",
    "stuck": "blocked",
}
WAKING = """
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    clock_t before = clock();

    for (int i = 0; i < 100 * atoi(arguments[1]); i++)
        usleep(10000);
    printf("%f", (double)(clock() - before) / CLOCKS_PER_SEC);
}
"""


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


def rate(run):
    samples = recording.rows(run, "sample")
    return 1e9 * sum(row["count"] for row in samples) / sum(row["duration"] for row in samples)


def waking_share(scratch, duration):
    """The least that any sampler can cost on this machine."""
    recording.compile_c(scratch / "waking", WAKING)
    return float(output_of(scratch / "waking", duration)) / duration


def measure(scratch, size):
    duration = 10 if size.quick else 60
    show("A thread that only wakes 100 times a second", 100 * waking_share(scratch, duration), "%")
    for cause, what in WORK.items():
        share, growth = watch(scratch / cause, cause, duration)
        _, unsampled = watch(scratch / f"{cause}-off", cause, duration, sample_rate=0)
        show(f"The sampler's share of a core, Python {what}", 100 * share, "%", at_most=0.5)
        show("… its rate", rate(scratch / cause), "Hz")
        show("… and what it adds to the trace", (growth - unsampled) * DAY / 1e6, "MB a day", 100)
