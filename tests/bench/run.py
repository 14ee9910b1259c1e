"""The benchmarks behind docs/performance.md. Start them with scripts/bench."""

import argparse
import os
import re
import tempfile
from pathlib import Path

import bench_reading
import bench_recording
import bench_resources
import bench_sampling
import bench_scaling
import bench_soak

GROUPS = {
    "recording": bench_recording,
    "resources": bench_resources,
    "sampling": bench_sampling,
    "reading": bench_reading,
    "scaling": bench_scaling,
    "soak": bench_soak,
}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("groups", nargs="*", choices=[[], *GROUPS])
    arguments = parser.parse_args()

    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{processor[1] if processor else 'Unknown processor'}, {os.cpu_count()} cores,", end=" ")
    print(f"load {os.getloadavg()[0]:.1f}" + (", QUICK RUN" if arguments.quick else ""))
    for name in arguments.groups or GROUPS:
        print(f"\n| {name.capitalize()} | Measured | Target | |\n|---|--:|--:|---|")
        with tempfile.TemporaryDirectory(prefix="cutrace-bench-") as scratch:
            GROUPS[name].measure(Path(scratch), arguments.quick)


if __name__ == "__main__":
    main()
