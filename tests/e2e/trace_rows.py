"""Reads the rows of a .cutrace file by docs/trace-format.md, with no help from cutrace."""

import struct
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import zstandard

HEADER = struct.Struct("<8sHHIqqIIIIII")

# A column is NAME, or NAME:TABLE if it holds an id.
TABLES = {
    1: "string",
    2: "module path:string build_id:string",
    3: "frame kind module:module offset function:string file:string line",
    4: "stack caller:stack frame:frame",
    5: "scope outer:scope name:string domain:string style",
    6: "site scope:scope stack:stack waiter:site waiter_thread forward:site",
    7: "shape grid_x grid_y grid_z block_x block_y block_z dynamic_shared static_shared registers "
    "local_per_thread copy_kind source_kind target_kind source_device target_device fill_value",
    8: "inputs dims:string types:string values:string",
    9: "collective kind:string element_type:string elements_in elements_out group:string "
    "group_size group_ranks:string",
    16: "process id:string run:string command:string host:string clock:string pid rank "
    "world_size start wall_offset source",
    17: "device device name:string uuid:string multiprocessors compute_major compute_minor memory",
    18: "thread thread name:string",
    20: "note kind count text:string",
    32: "call start duration thread name:string site:site result correlation flags",
    33: "gpu start duration device stream context kind name:string shape:shape bytes flags "
    "correlation launch_call:string launch_start launch_duration launch_thread site:site graph "
    "graph_node capture_site:site collective:collective",
    34: "range start duration thread style name:string domain:string outer:scope flags end_thread "
    "inputs:inputs sequence pattern:string counter",
    35: "memory start duration thread device kind flags address bytes site:site total_allocated "
    "total_reserved",
}


def varints(data, count):
    """The first `count` varints of `data`, and then the rest of it."""
    values, at = [], 0
    for _ in range(count):
        value = shift = 0
        while data[at] & 0x80:
            value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
        values.append(value | data[at] << shift)
        at += 1
    return *values, data[at:]


def split_columns(data):
    columns = {}
    while data:
        number, size, data = varints(data, 2)
        columns[number], data = data[:size], data[size:]
    return columns


def decode_column(data, rows, next_column):
    predictor, planes, first, base, scale, data = varints(data, 5)
    values, base = [first >> 1 ^ -(first & 1)], base >> 1 ^ -(base & 1)
    for row in range(rows - 1):
        residue = int.from_bytes(data[row :: rows - 1][:planes], "little")
        prediction = (0, values[-1], values[-1] + next_column[row])[predictor]
        values.append((prediction + base + scale * residue + 2**63) % 2**64 - 2**63)
    return values


def decode_rows(columns, rows, width):
    values = defaultdict(lambda: [0] * rows)
    for number in sorted(columns, reverse=True):
        values[number] = decode_column(columns[number], rows, values[number + 1])
    return zip(*(values[number] for number in range(width)), strict=True)


def blocks(path):
    data, at = Path(path).read_bytes(), 0
    while at < len(data):
        _, _, table, rows, _, _, _, sequence, _, raw, packed, _ = HEADER.unpack_from(data, at)
        at += HEADER.size + packed
        yield (
            table,
            rows,
            sequence,
            split_columns(zstandard.decompress(data[at - packed : at], raw)),
        )


def read_rows(path):
    """Rows by table, such as `.call`, with each id replaced by its text or row, or None."""
    found = {description.split()[0]: [] for description in TABLES.values()}
    for table, rows, sequence, columns in blocks(path):
        if sequence == 0:
            defined = defaultdict(lambda: [None], string=[""])
        if table == 1:
            strings = columns[0].decode().split("\0")[:-1]
            defined["string"] += strings
            found["string"] += strings
        elif table in TABLES:
            name, *fields = TABLES[table].split()
            fields = [field.partition(":")[::2] for field in fields]
            for values in decode_rows(columns, rows, len(fields)):
                row = SimpleNamespace()
                for (field, target), value in zip(fields, values, strict=True):
                    setattr(row, field, defined[target][value] if target else value)
                defined[name].append(row)
                found[name].append(row)
    for name in "call", "gpu", "range", "memory":
        found[name].sort(key=lambda row: (row.start, -row.duration))
    return SimpleNamespace(**found)


def scope_names(scope):
    return [*scope_names(scope.outer), scope.name] if scope else []


def function_names(stack):
    return [*function_names(stack.caller), stack.frame.function] if stack else []
