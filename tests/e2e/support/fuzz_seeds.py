"""Seeds for the fuzz targets whose inputs are binary; tests/fuzz/TARGET.c gives each one's form.

usage: fuzz_seeds.py TARGET DIRECTORY
"""

import gzip
import sqlite3
import struct
import sys
from contextlib import closing
from pathlib import Path

import tracefile
from harness import ROOT
from tracefile import Trace, svarint, varint

INPUTS = ROOT / "tests" / "fuzz" / "inputs"
NEW_SEGMENT, NEW_FILE = 1, 2
COMMANDS = 48  # at least as many as tests/fuzz/viewing.c has to choose from


def field(content):
    return varint(len(content)) + content


class DescribedTrace(Trace):
    """Leaves in `data` the description from which tests/fuzz/trace.c packs a file."""

    def block(self, table, rows, first_id=0):
        if table == "string":
            content = b"\0".join(rows) + b"\0"
        else:
            content = b"".join(svarint(cell) for row in rows for cell in row)
        twist = 0 if self.sequence else NEW_SEGMENT if self.segment else NEW_FILE
        self.data += bytes([tracefile.NUMBERS[table], twist]) + field(content)
        self.sequence += 1


class ExtremeTrace(DescribedTrace):
    """Every amount is `extreme`, or, if that is None, every event lasts for decades."""

    KEPT = ("start", "duration", "kind", "style", "flags", "source", "ending", "launch_", "wall_")
    extreme = None

    def cells(self, table, fields):
        columns = tracefile.COLUMNS[table]
        if self.extreme:
            amounts = [
                name for name in columns if not (columns[name] or name.startswith(self.KEPT))
            ]
            fields = fields | dict.fromkeys(amounts, self.extreme)
        elif "duration" in columns:
            fields = fields | {"duration": 2**61 - 10**6}
        return super().cells(table, fields)


def add_step(trace, number):
    at = 1000 * number
    native = {"kind": 1, "module": {"path": "/app", "build_id": "ab"}, "offset": 64}
    stack = [("main", "train.py", 12), native]
    shape = {"grid_x": 2, "block_x": 32}
    collective = {"kind": "allreduce", "element_type": "Float", "elements_in": 8, "group_size": 2}
    trace.add("symbol", frame=native, source=2, function="_Z3runv", file="app.cu", line=3)
    with trace.range(f"step {number}", at, 900):
        with trace.range("aten::mm", at + 5, 40, flags=2, inputs={"dims": "[[2,3]]"}, sequence=2):
            trace.launch("_Z4gemmIfEvPT_", at + 10, at + 50, 200, stack=stack, shape=shape)
        waiter = trace.site(stack)
        site = trace.site(thread=2, waiter=waiter, waiter_thread=1, forward=waiter)
        trace.launch("ncclKernel", at + 60, at + 300, 99, site=site, collective=collective, graph=1)
        trace.copy(64, at + 400, at + 420, 30, tracefile.DTOH, stack=stack)
        trace.call("cudaStreamSynchronize", at + 440, 300, stack=stack, result=number)
        trace.add("memory", start=at, kind=3, address=256, bytes=64 - 128 * number, site=waiter)


def every_table(trace, steps=2):
    """Fills a Trace with a little of everything."""
    trace.add("device", name="GPU", uuid="12", multiprocessors=4, compute_major=8, memory_bytes=999)
    trace.add("thread", thread=1, name="main")
    for number in range(steps):
        add_step(trace, number)
    trace.add("poll", duration=900, thread=1, name="cudaEventQuery", count=3)
    trace.add("window", duration=1000 * steps)
    trace.note(tracefile.WARNING, "a note")
    trace.flush()
    trace.add("open_call", start=900, duration=1100, thread=1, name="cudaFree")
    trace.add("open_range", duration=2000, thread=1, style=1, name="epoch")
    trace.add("checkpoint", start=2000, awaited_launches=1, awaited_kernel="gemm")
    trace.flush()
    return trace


def describe_process(rank, steps, kind=DescribedTrace, **attributes):
    trace = kind(pid=rank + 1, rank=rank, world_size=2)
    vars(trace).update(attributes)
    every_table(trace, steps)
    trace.add("end", time=1000 * steps, ending=tracefile.EXIT)
    trace.flush()
    return bytes(trace.data)


def trace_seeds():
    runs = [describe_process(0, 3), describe_process(0, 2) + describe_process(1, 2)]
    for extreme in (None, 2**63 - 1, -(2**63)):
        runs.append(b"".join(describe_process(i, 5, ExtremeTrace, extreme=extreme) for i in (0, 1)))
    for command in range(COMMANDS):
        for number, run in enumerate(runs):  # the first block needs no NEW_FILE
            yield bytes([command, command + number, 0]) + run[:1] + b"\0" + run[2:]


def pytorch_seeds():
    yield gzip.compress((INPUTS / "pytorch" / "2021.json").read_bytes(), mtime=0)


def nsys_seeds():
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(
            """PRAGMA page_size = 512;
            CREATE TABLE StringIds(id INTEGER PRIMARY KEY, value);
            CREATE TABLE NVTX_EVENTS(start, end, eventType, textId);
            INSERT INTO StringIds VALUES(1, 'step');
            INSERT INTO NVTX_EVENTS VALUES(1, 2, 59, 1);"""
        )
        yield database.serialize()


RECORDS = "padding text native python stack begin name end call push pop start stop mark gpu node "
RECORDS += "device note hold step"
SEND, OPEN_CALL, SCRIBBLE_CHANNEL, SCRIBBLE_LANE, PASS, EXIT, REPEAT, STEPS = 0, *range(2, 9)
START = 1000 * 10**9


def send(kind, layout="", *values, text=b"", slot=0, lane=0):
    head = bytes([SEND + STEPS * lane, RECORDS.split().index(kind)]) + varint(slot) + svarint(0)
    return head + field(struct.pack(f"<{layout}", *values) + text)


def call(effect, correlation, marks=0, waiter=0):
    origin, memory = (1, 1, waiter), (1, 3, 64, 256, 0)
    return "QQHHiIiHHBBBBQQi4x", START, 0, *origin, correlation, 0, 1, 2, effect, marks, *memory


def gpu(correlation, kind, node=0):
    times = (START + 5000, START + 9000)
    return send("gpu", "QQQ5IHH10I", *times, node, 0, correlation, 0, 1, 7, kind, 2, *range(10))


def channel_seeds():
    texts = [b"cudaLaunchKernel", b"gemm", b"step 1", b"aten::mm, seq = 3, sizes = [[2]]"]
    opening = send("begin", "i", 9, text=b"main") + send("begin", "i", 10, text=b"bwd", lane=1)
    opening += b"".join(send("text", text=text, slot=i + 1) for i, text in enumerate(texts))
    opening += send("native", "QB39s", 64, 2, b"ab", text=b"/app", slot=1)
    opening += send("python", "i", 12, text=b"main\0train.py", slot=2)
    opening += send("stack", "4H", 3, 0, 2, 1, slot=1)
    wait = bytes([PASS]) + varint(300_000)
    ranges = [send(kind, "QHH4x", 1, 3, 1) for kind in ("push", "start", "mark", "stop", "pop")]
    stories = [
        [send("push", "QHH4x", 0, 4, 0), send("call", *call(1, 1, 4)), wait, gpu(1, 1)],
        [*ranges, ranges[0], bytes([REPEAT, 9]), send("step", "q", 1), wait, send("step", "q", -1)],
        [send("call", *call(effect, effect, waiter=9), lane=1) for effect in (3, 5, 5, 6, 7)],
        [send("node", "QQHHi", 5, 0, 1, 0, 0), gpu(2, 2, 5), wait, send("call", *call(2, 2))],
        [send("hold", "II", 8, 1), send("call", *call(5, 1, 8)), send("hold", "II", 8, 0), wait],
        [send("device", "Q4I16s", 99, 0, 4, 8, 0, b"", text=b"GPU"), send("note", "I", 1)],
        [send("name", "i", 9, text=b"x"), ranges[0], send("end"), wait, bytes([EXIT])],
        [bytes([OPEN_CALL]) + field(struct.pack(*call(1, 1))), wait, gpu(1, 3), wait],
        [bytes([SCRIBBLE_LANE, 96, 1, 5]), wait],
    ]
    yield from (opening + b"".join(story) for story in stories)
    # The options are beyond what chance would find in a header this large.
    for offset in [*range(8, 56, 8), *range(13_624, 13_720, 8), 13_372, 13_960, 13_968, 13_976]:
        for value in (1, 2**63 - 1, -(2**63)):
            scribble = bytes([SCRIBBLE_CHANNEL]) + varint(offset) + field(struct.pack("<q", value))
            yield scribble + opening + b"".join(stories[0] + stories[1] + stories[-1])


SEEDS = {
    "trace": trace_seeds,
    "channel": channel_seeds,
    "pytorch": pytorch_seeds,
    "nsys": nsys_seeds,
}


def write_seeds(target, directory):
    directory.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        (directory / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    write_seeds(sys.argv[1], Path(sys.argv[2]))
