"""Writes small traces in the formats of Nsight Systems and of PyTorch's profiler."""

import json
import sqlite3
from contextlib import closing

RUNTIME, KERNEL = "CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_KERNEL"
STRING_COLUMNS = {"nameId", "textId", "demangledName", "shortName", "symbol", "module"}


def global_id(pid, thread=0):
    return 1 << 48 | pid << 24 | thread


def call(start, name, correlation, pid=10, **columns):
    row = {"start": start, "end": start + 5, "globalTid": global_id(pid, pid), "nameId": name}
    return row | {"correlationId": correlation} | columns


def work(start, correlation, pid=10, **columns):
    row = {"start": start, "end": start + 50, "globalPid": global_id(pid), "deviceId": 0}
    return row | {"streamId": 7, "correlationId": correlation} | columns


def nvtx(kind, start, end, **columns):
    return {"eventType": kind, "start": start, "end": end, "globalTid": global_id(10, 10)} | columns


def write_export(path, tables):
    """Each table gets just the columns that its rows use, and none gets an index."""
    strings = {}
    with closing(sqlite3.connect(path)) as database, database:
        for table, rows in tables.items():
            columns = sorted({column for row in rows for column in row})
            database.execute(f"CREATE TABLE {table}({', '.join(columns)})")
            for row in rows:
                for column in STRING_COLUMNS & row.keys():
                    row = row | {column: strings.setdefault(row[column], len(strings))}
                marks = ", ".join("?" * len(columns))
                database.execute(f"INSERT INTO {table} VALUES({marks})", [*map(row.get, columns)])
        database.execute("CREATE TABLE StringIds(value, id)")
        database.executemany("INSERT INTO StringIds VALUES(?, ?)", strings.items())
    return path


def event(category, name, start, duration, pid=500, tid=500, **args):
    """Times are in microseconds."""
    times = {"ts": start, "dur": duration}
    return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, **times, "args": args}


def launched(kernel, start, duration, correlation, pid=500, gpu_pid=0, call="cudaLaunchKernel"):
    """A call of 5 us, and its kernel 10 us after it began."""
    link = {"correlation": correlation}
    return [
        event("cuda_runtime", call, start, 5, pid, **link),
        event("kernel", kernel, start + 10, duration, gpu_pid, 7, device=0, **link),
    ]


def write_json(path, events, **root):
    path.write_text(json.dumps({"traceEvents": events, **root}))
    return path
