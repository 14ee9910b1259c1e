"""Recordings of tests/programs/planted_causes.py on the simulator."""

import sys

from harness import ROOT, SIMULATOR
from recording import record, rows

PROGRAM = ROOT / "tests/programs/planted_causes.py"
CAUSES = [
    "data-loading",
    "gc-pause",
    "gil-contention",
    "compilation",
    "blocking-io",
    "starvation",
    "cpu-starved",
]


def command(cause, steps, interpreter=sys.executable):
    return [interpreter, PROGRAM, SIMULATOR / "libcudart.so.13", cause, steps]


def record_cause(run, cause, steps=10, interpreter=sys.executable, **options):
    """Returns when the loop began, and how long gc.callbacks says that it collected for."""
    done = record(run, *command(cause, steps, interpreter), simulated=True, **options)
    began, collecting = map(int, done.stdout.split())
    return began, collecting


def line_of(cause, program=PROGRAM):
    """The number of the line that ends in a comment with the cause's name."""
    lines = program.read_text().splitlines()
    (number,) = (i for i, line in enumerate(lines, 1) if line.endswith(f"# {cause}"))
    return number


def sampled_collecting_ns(run, began):
    collecting = [row for row in rows(run, "sample") if row["is_collecting"]]
    ends = [(max(row["start"], began), row["start"] + row["duration"]) for row in collecting]
    return sum(max(end - start, 0) for start, end in ends)
