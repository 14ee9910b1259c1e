"""Logs what CUPTI tells a plain client, and reduces a log to facts that every run should share."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from .machine import Machine
from .verdicts import Json

LOG = "callbacks/callbacks.jsonl"
RECORDS = ("kernel", "copy", "peer", "memset")
# The runtime makes many other calls as it starts, which differ with every version.
TELLING_CALL = re.compile("Launch|Memcpy|Memset|Capture$|Instantiate|Synchronize")

Answers = Iterator[tuple[str, object]]

# What cutrace cannot work without, for the workload `scenarios tour`.
RELIED_ON = {
    "a driver call has the id of the runtime call around it": "True",
    "a call ends on its own thread, with the id that it began with": "True",
    "kernel records": "8",
    "a kernel record has the id of": "cudaGraphLaunch, cudaLaunchKernel",
    "a kernel's node leads back to": "cudaLaunchKernel",
    "a kernel record has its times": "True",
}


def record(machine: Machine) -> Path:
    path = machine.output / LOG
    workload = machine.program("scenarios", "tour").using(
        CUDA_INJECTION64_PATH=str(machine.build / "tests/programs/libcupti_client.so"),
        CLIENT_LOG=str(path),
        CLIENT_CUPTI="libcupti.so.13",
        CLIENT_WALKER="libcupti.so.13",
    )
    machine.run("callbacks", workload)
    return path


def plain_name(call: Json) -> str:
    return str(call["name"]).lstrip("_").partition("_")[0]


def with_open_calls(log: list[Json]) -> Iterator[tuple[Json, list[Json]]]:
    """Each entry, with the calls in progress on its thread, outermost first."""
    stacks: dict[int, list[Json]] = defaultdict(list)
    for entry in log:
        stack = stacks[entry["thread"]]
        yield entry, stack
        if entry["event"] == "enter":
            stack.append(entry)
        elif entry["event"] == "call" and stack:
            stack.pop()


def about_calls(log: list[Json]) -> Answers:
    for entry, stack in with_open_calls(log):
        if entry["event"] not in ("enter", "call") or not TELLING_CALL.search(plain_name(entry)):
            continue
        if entry["event"] == "call":
            pairs = bool(stack) and all(stack[-1][key] == entry[key] for key in ("name", "id"))
            yield "a call ends on its own thread, with the id that it began with", pairs
        elif stack:
            yield f"{plain_name(stack[0])} calls", plain_name(entry)
            shares = entry["id"] == stack[-1]["id"]
            yield "a driver call has the id of the runtime call around it", shares


def about_nodes(log: list[Json]) -> Answers:
    makers: dict[int, str] = {}
    originals: dict[int, int] = {}
    for entry, stack in with_open_calls(log):
        call = plain_name(stack[0]) if stack else "no call"
        if entry["event"] == "created":
            makers.setdefault(entry["node"], call)
            yield "nodes are created in", call
        elif entry["event"] == "cloned":
            originals[entry["node"]] = entry["original"]
            yield "nodes are cloned in", call
            yield "a clone is announced as created first", entry["node"] in makers
        elif entry["event"] in RECORDS and (node := entry["node"]):
            while node in originals and originals[node] < node:
                node = originals[node]
            yield f"a {entry['event']}'s node leads back to", makers.get(node, "no call")


def about_records(log: list[Json]) -> Answers:
    launches: dict[int, str] = {}
    callers = {entry["thread"] for entry in log if entry["event"] == "enter"}
    is_flushed = False
    for entry, stack in with_open_calls(log):
        kind = entry["event"]
        is_flushed |= kind == "flush"
        if kind == "enter":
            launches[entry["id"]] = plain_name(stack[0] if stack else entry)
        elif kind in RECORDS:
            yield f"a {kind} record has the id of", launches.get(entry["id"], "no call")
            yield f"a {kind} record has its times", 0 < entry["start"] <= entry["end"]
            yield "records come on a thread of the program's", entry["thread"] in callers
            yield "records come before the first flush returns", not is_flushed
    for kind in (*RECORDS, "warning", "fatal"):
        yield f"{kind} records", sum(entry["event"] == kind for entry in log)


def facts(path: Path) -> dict[str, str]:
    """Each question, with all the answers that the log gives to it."""
    log = [json.loads(line) for line in path.read_text(errors="replace").splitlines()]
    answers = defaultdict(set)
    for about in about_calls, about_nodes, about_records:
        for question, answer in about(log):
            answers[question].add(str(answer))
    return {question: ", ".join(sorted(found)) for question, found in answers.items()}
