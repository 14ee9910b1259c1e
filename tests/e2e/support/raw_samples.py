"""A PyTorch sample's events, read without cutrace, and a report's rows."""

import functools
import gzip
import json
from decimal import Decimal

from harness import cutrace_json
from samples import sample

CALLS = ("cuda_runtime", "cuda_driver")
GPU_WORK = ("kernel", "gpu_memcpy", "gpu_memset")


@functools.lru_cache(maxsize=1)
def all_events(name):
    with gzip.open(sample(name)) as file:
        return json.load(file, parse_float=Decimal)["traceEvents"]


def events(name, *categories):
    """In order of time, outer first, each with `start`, `length` and `end` in nanoseconds."""
    found = []
    for event in all_events(name):
        if event.get("cat") in categories:
            start, length = int(event["ts"] * 1000), int(event.get("dur", 0) * 1000)
            found.append(event | {"start": start, "length": length, "end": start + length})
    return sorted(found, key=lambda event: (event["start"], -event["length"]))


def rows(report, *arguments):
    return cutrace_json("report", report, *arguments)["rows"]
