"""The benchmarks behind docs/performance.md. Start them with scripts/bench."""

import argparse
import importlib
import os
import re
import tempfile
import time
from pathlib import Path

GROUPS = {
    "pytorch": "Real PyTorch",
    "sustained": "Flat out",
    "recording": "In bursts",
    "instructions": "Instructions a launch",
    "reading": "Reading",
    "hta": "Beside HTA",
    "resources": "Resources",
    "sampling": "Host samples",
    "causes": "Planted causes",
    "scaling": "Scaling",
    "soak": "Left on",
    "whatif": "What-if",
}
SIZES = {"events": (10**8, 10**7), "runs": (5, 1), "rounds": (150, 10)}  # in full, and --quick


def parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("--quick", action="store_true")
    for name in SIZES:
        parser.add_argument(f"--{name}", type=lambda text: int(float(text)))
    parser.add_argument("groups", nargs="*", choices=[[], *GROUPS])
    arguments = parser.parse_args()
    for name, defaults in SIZES.items():
        setattr(arguments, name, getattr(arguments, name) or defaults[arguments.quick])
    return arguments


def main():
    arguments = parse_arguments()
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{processor[1] if processor else 'Unknown processor'}, {os.cpu_count()} cores,", end=" ")
    print(f"load {os.getloadavg()[0]:.1f}" + (", QUICK RUN" if arguments.quick else ""))
    for name in arguments.groups or GROUPS:
        start = time.monotonic()
        print(f"\n| {GROUPS[name]} | Measured | Target | |\n|---|--:|--:|---|")
        with tempfile.TemporaryDirectory(prefix="cutrace-bench-") as scratch:
            importlib.import_module(f"bench_{name}").measure(Path(scratch), arguments)
        print(f"\n({name} took {time.monotonic() - start:.0f} s)")


if __name__ == "__main__":
    main()
