"""Instructions a launch under callgrind, which other work on the machine does not change.

Each figure is the difference between a short run and a longer one, so start-up cancels out. The
longer one still fits the ring, so the program never waits for its collector.
"""

import re
import subprocess
from pathlib import Path

from measuring import LAUNCH_BENCH, show

import recording

SHORT, LONG = 1000, 5000
PROGRAMS = {LAUNCH_BENCH.name: "program", "cutrace-collector": "collector"}
CASES = {
    "No stacks": ("launch", 0, {"stacks": "none"}),
    "32 native frames": ("launch", 32, {}),
    "A CUPTI callback pair, 32 frames and the record": ("cupti", 32, {}),
}


def read_counts(directory):
    """By program. A file is empty until its process ends, and a fork has one of its own."""
    counts = {}
    for path in directory.glob("callgrind.*"):
        match = re.search(r"^cmd: +(\S+).*?^totals: (\d+)", path.read_text(), re.M | re.S)
        who = match and PROGRAMS.get(Path(match[1]).name)
        if who:
            counts[who] = max(counts.get(who, 0), int(match[2]))
    return counts


def count(directory, operation, frames, launches, options):
    """`options` is None for an untraced run."""
    directory.mkdir()
    env, preload = None, []
    if options is not None:
        env = recording.environment(directory / "run", sample_rate=0, **options)
        preload = [f"LD_PRELOAD={env.pop('LD_PRELOAD')}"]  # not in valgrind's own launcher
    command = [
        *("valgrind", "-q", "--tool=callgrind", "--trace-children=yes"),
        f"--callgrind-out-file={directory}/callgrind.%p",
        *("--toggle-collect=repeat", "--toggle-collect=merge_lanes"),
        *("--toggle-collect=writer_flush", "env", *preload),
        *(LAUNCH_BENCH, operation, frames, 1, launches),
    ]
    subprocess.run(list(map(str, command)), env=env, input=b"", capture_output=True, check=True)
    if options is not None:
        recording.eventually(lambda: "collector" in read_counts(directory), seconds=120)
        totals = recording.summary(directory / "run")["totals"]
        assert totals["cuda_api_count"] == launches
    return read_counts(directory)


def per_launch(stem, operation, frames, options):
    short, long = (
        count(stem.with_name(f"{stem.name}-{launches}"), operation, frames, launches, options)
        for launches in (SHORT, LONG)
    )
    return {who: (long[who] - short[who]) / (LONG - SHORT) for who in long}


def measure(scratch, _size):
    for number, (name, (operation, frames, options)) in enumerate(CASES.items()):
        untraced = per_launch(scratch / f"untraced{number}", operation, frames, None)
        traced = per_launch(scratch / f"traced{number}", operation, frames, options)
        show(f"{name}: added to the program", traced["program"] - untraced["program"], "")
        show("… in the collector", traced["collector"], "")
