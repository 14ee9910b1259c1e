"""A second implementation of docs/internals/trace-format.md, to make and inspect traces in tests.

    trace = Trace(pid=7, rank=0)
    with trace.range("step 1", start=0, duration=900):
        trace.launch("gemm", start=100, gpu_start=200, gpu_duration=500,
                     stack=[("main", "train.py", 12)])
    path = trace.write(tmp_path)

    read(path)["gpu"][0]["name"] == "gemm"

Trace.add() writes a row of any table. Give text for a string column, and for any other reference
an id or a dict of the definition's columns. Blocks are written in the order of their first rows;
flush() starts new ones.
"""

import re
import struct
import zlib
from collections import defaultdict, namedtuple
from contextlib import contextmanager
from pathlib import Path

import zstandard

SYNC = b"\x89CUTRACE"
HEADER = struct.Struct("<8sHHIqqIIIII")
MAX_ROWS = 8192
MASK = (1 << 64) - 1

KERNEL, COPY, MEMSET = 1, 2, 3
HTOD, DTOH, DTOD = 1, 2, 8
PUSH_POP, START_END, MARK, ANNOTATION, OPERATOR, PYTHON, STEP, OVERHEAD = range(1, 9)
INFO, WARNING, LOSS, NO_GPU_TIMES, DROPPED_EVENTS, DROPPED_GPU, UNRECORDED = range(1, 8)
EXIT, ABRUPT, CONTINUED = 1, 2, 3

# "$name" is a string, and "name>table" an id in another table.
CALL = "start duration thread $name site>site result correlation flags stream $kernel shape>shape "
CALL += "bytes event stream_number stream_kind"
RANGE = "start duration thread style $name $domain outer>scope flags end_thread inputs>inputs "
RANGE += "sequence $pattern " + " ".join(f"counter{i}" for i in range(8))
RANGE += " collective>collective collective_number site>site"
MEMORY = "start duration thread device kind flags address bytes site>site total_allocated "
MEMORY += "total_reserved refused_bytes"
TABLES = {
    "string": (1, ""),
    "module": (2, "$path $build_id"),
    "frame": (3, "kind module>module offset $function $file line"),
    "stack": (4, "caller>stack frame>frame"),
    "scope": (5, "outer>scope $name $domain style"),
    "site": (6, "scope>scope stack>stack waiter>site waiter_thread forward>site"),
    "shape": (
        7,
        "grid_x grid_y grid_z block_x block_y block_z dynamic_shared static_shared registers "
        "local_per_thread copy_kind source_kind target_kind source_device target_device fill_value "
        "migration_cause",
    ),
    "inputs": (8, "$dims $types $values"),
    "collective": (
        9,
        "$kind $element_type elements_in elements_out $group group_size $group_ranks bytes "
        "group_order peer",
    ),
    "product": (10, "m n k batch type input_type output_type flags"),
    "process": (
        16,
        "$id $run $command $host $clock pid rank world_size start wall_offset source $writer "
        "driver_version cupti_version $python_version",
    ),
    "device": (17, "device $name $uuid multiprocessors compute_major compute_minor memory_bytes"),
    "thread": (18, "thread $name"),
    "symbol": (19, "frame>frame source depth $function $file line"),
    "note": (20, "kind count $text"),
    "end": (21, "time ending"),
    "call": (32, CALL),
    "gpu": (
        33,
        "start duration device stream context kind $name shape>shape bytes flags correlation "
        "$launch_call launch_start launch_duration launch_thread site>site graph graph_node "
        "capture_site>site collective>collective collective_number product>product",
    ),
    "range": (34, RANGE),
    "memory": (35, MEMORY),
    "poll": (36, "start duration thread $name count site>site stream event"),
    "window": (37, "start duration"),
    "open_call": (38, CALL),
    "open_range": (39, RANGE),
    "sample": (
        42,
        "start duration thread state site>site count runnable is_collecting holder_thread "
        "holder_site>site",
    ),
    "load": (
        43,
        "start duration cores quota throttled major_faults workers worker_time worker_cpu "
        "torn_samples",
    ),
    "checkpoint": (
        40,
        "start duration awaited_launches awaited_start awaited_thread $awaited_call "
        "$awaited_kernel awaited_site>site",
    ),
    "tensor": (41, MEMORY),
}
NUMBERS = {table: number for table, (number, _) in TABLES.items()}
NAMES = {number: table for table, number in NUMBERS.items()}
DEFINITIONS = [table for table, number in NUMBERS.items() if number < 16]


def parse_columns(text):
    """Each column's name, and the table that it refers to or ""."""
    words = re.sub(r"\$(\w+)", r"\1>string", text).split()
    return dict(word.partition(">")[::2] for word in words)


COLUMNS = {table: parse_columns(columns) for table, (_, columns) in TABLES.items()}
Block = namedtuple(
    "Block", "offset size version table rows first last segment sequence first_id frame"
)


def signed(value):
    return ((value + (1 << 63)) & MASK) - (1 << 63)


def varint(value):
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def svarint(value):
    return varint((value << 1 ^ value >> 63) & MASK)


def encode_column(number, values):
    base = min(values[1:], default=0)
    rest = struct.pack(f"<{len(values) - 1}Q", *(value - base for value in values[1:]))
    planes = ((max(values[1:], default=0) - base).bit_length() + 7) // 8
    body = varint(0) + varint(planes) + svarint(values[0]) + svarint(base) + varint(1)
    body += b"".join(rest[plane::8] for plane in range(planes))
    return varint(number) + varint(len(body)) + body


def extent(table, rows):
    if NUMBERS[table] < 32:
        return 0, 0
    spans = [row[:2] for row in rows] + [row[12:14] for row in rows if table == "gpu" and row[11]]
    return min(start for start, _ in spans), max(start + length for start, length in spans)


def fold(name):
    """The name and counter columns of a range, for numbers that follow a space or a #."""
    counter = re.compile(r"(?<=[ #])\d+(?![\w.])")
    numbers = counter.findall(name)[:8]
    counters = {f"counter{i}": int("1" + digits) for i, digits in enumerate(numbers)}
    return {"name": counter.sub("{n}", name, count=8), **counters}


class Trace:
    """One file of one process. Keyword arguments are columns of its process row."""

    def __init__(self, segment=0, version=1, **process):
        self.process = {"run": "run", "command": "app", "host": "host", "pid": 100, "rank": -1}
        self.process |= {"source": 1, **process}
        self.process.setdefault("id", "{run}/{host}/{pid}".format(**self.process))
        self.version = version
        self.data = bytearray()
        self.pending = {}
        self.segment = segment - 1
        self.correlation = 0
        self.new_segment()

    def new_segment(self):
        """Ids from before, and the ranges that range() has open, don't carry over."""
        self.flush()
        self.segment += 1
        self.sequence = 0
        self.ids = {table: {} for table in DEFINITIONS}
        self.written = dict.fromkeys(DEFINITIONS, 0)
        self.scopes = defaultdict(int)
        self.add("process", **self.process)
        self.flush()

    def define(self, table, value):
        """The id of a text or of a dict of columns. An id is returned as it is."""
        if isinstance(value, int):
            return value
        if table == "string":
            key = value.encode() if isinstance(value, str) else value
        else:
            key = self.cells(table, value)
        ids = self.ids[table]
        return ids.setdefault(key, len(ids) + 1) if any(key) else 0

    def cells(self, table, fields):
        columns = COLUMNS[table]
        assert fields.keys() <= columns.keys(), f"{table} lacks {fields.keys() - columns.keys()}"
        return tuple(
            self.define(target, fields.get(name, 0)) if target else fields.get(name, 0)
            for name, target in columns.items()
        )

    def add(self, table, **fields):
        self.pending.setdefault(table, []).append(self.cells(table, fields))

    def stack(self, frames):
        """Outermost first: each a Python (function, file, line), a native name, or a dict."""
        stack = 0
        for frame in frames:
            if isinstance(frame, str):
                frame = {"kind": 4, "function": frame}
            elif isinstance(frame, tuple):
                frame = {"kind": 2, "function": frame[0], "file": frame[1], "line": frame[2]}
            stack = self.define("stack", {"caller": stack, "frame": frame})
        return stack

    def site(self, stack=(), thread=1, **fields):
        """A site within the ranges now open on `thread`."""
        fields = {"scope": self.scopes[thread], "stack": self.stack(stack), **fields}
        return self.define("site", fields)

    def add_range(self, name, start, duration=0, thread=1, style=PUSH_POP, **fields):
        """A range or mark with nothing inside it."""
        fields = {"outer": self.scopes[thread], **fold(name), **fields}
        self.add("range", start=start, duration=duration, thread=thread, style=style, **fields)

    @contextmanager
    def range(self, name, start, duration, thread=1, style=PUSH_POP, domain="", **fields):
        """A range that is the scope of what its thread does in the body."""
        outer = self.scopes[thread]
        scope = {"outer": outer, "name": fold(name)["name"], "domain": domain, "style": style}
        self.scopes[thread] = self.define("scope", scope)
        yield
        self.scopes[thread] = outer
        self.add_range(name, start, duration, thread, style, domain=domain, **fields)

    def call(self, name, start, duration=10, thread=1, stack=(), **fields):
        fields.setdefault("site", self.site(stack, thread))
        self.add("call", name=name, start=start, duration=duration, thread=thread, **fields)

    def gpu(self, name, start, duration, kind=KERNEL, stream=7, **fields):
        """GPU work alone; its launch is unknown unless those columns are given."""
        self.add(
            "gpu", name=name, start=start, duration=duration, kind=kind, stream=stream, **fields
        )

    def launch(
        self,
        kernel,
        start,
        gpu_start,
        gpu_duration,
        duration=10,
        thread=1,
        stack=(),
        call="cudaLaunchKernel",
        **fields,
    ):
        """A call and the GPU work that it launched. `fields` are columns of the gpu row."""
        self.correlation += 1
        fields = {"site": self.site(stack, thread), "correlation": self.correlation, **fields}
        shared = {key: fields.get(key, 0) for key in ("site", "correlation", "shape", "bytes")}
        self.call(call, start, duration, thread, kernel=kernel, **shared)
        fields |= {"launch_call": call, "launch_start": start, "launch_duration": duration}
        self.gpu(kernel, gpu_start, gpu_duration, launch_thread=thread, **fields)

    def copy(self, size, start, gpu_start, gpu_duration, direction=HTOD, **fields):
        fields = {"call": "cudaMemcpyAsync", "shape": {"copy_kind": direction}, **fields}
        self.launch("", start, gpu_start, gpu_duration, kind=COPY, bytes=size, **fields)

    def note(self, kind, text="", count=0):
        self.add("note", kind=kind, text=text, count=count)

    def block(self, table, rows, first_id=0):
        if table == "string":
            text = b"\0".join(rows) + b"\0"
            content = varint(0) + varint(len(text)) + text
        else:
            columns = enumerate(zip(*rows, strict=True))
            content = b"".join(encode_column(i, values) for i, values in columns if any(values))
        frame = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(content)
        place = (self.segment, self.sequence, first_id, len(content), len(frame))
        header = HEADER.pack(
            SYNC, self.version, NUMBERS[table], len(rows), *extent(table, rows), *place
        )
        self.data += header + struct.pack("<I", zlib.crc32(header)) + frame
        self.sequence += 1

    def flush(self):
        if not self.pending:
            return
        for table in DEFINITIONS:
            rows = list(self.ids[table])
            for first in range(self.written[table], len(rows), MAX_ROWS):
                self.block(table, rows[first : first + MAX_ROWS], first + 1)
            self.written[table] = len(rows)
        for table, rows in self.pending.items():
            for first in range(0, len(rows), MAX_ROWS):
                self.block(table, rows[first : first + MAX_ROWS])
        self.pending = {}

    def write(self, path, ending=EXIT, time=0):
        """Writes a file, or one in a directory, and returns its path. No ending cuts it short."""
        self.flush()
        if ending:
            self.add("end", time=time, ending=ending)
            self.flush()
        path = Path(path)
        if path.suffix != ".cutrace":
            path.mkdir(parents=True, exist_ok=True)
            path /= "app.{run}.{pid}.{0}.cutrace".format(self.segment, **self.process)
        path.write_bytes(self.data)
        return path


def blocks(path):
    """The whole blocks of an undamaged file."""
    data, offset, found = Path(path).read_bytes(), 0, []
    while offset + HEADER.size + 4 <= len(data):
        header = data[offset : offset + HEADER.size]
        sync, version, table, *fields, _, frame_size = HEADER.unpack(header)
        start = offset + HEADER.size + 4
        assert sync == SYNC and data[start - 4 : start] == struct.pack("<I", zlib.crc32(header))
        if start + frame_size > len(data):
            break
        frame, size = data[start : start + frame_size], start + frame_size - offset
        found.append(Block(offset, size, version, NAMES.get(table), *fields, frame))
        offset += size
    return found


def take_varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def split_columns(content):
    at, columns = 0, {}
    while at < len(content):
        number, at = take_varint(content, at)
        size, at = take_varint(content, at)
        columns[number], at = content[at : at + size], at + size
    return columns


def decode_column(body, rows, following):
    fields, at = [], 0
    for _ in range(5):
        field, at = take_varint(body, at)
        fields.append(field)
    predictor, _, first, base, scale = fields
    values, base = [first >> 1 ^ -(first & 1)], base >> 1 ^ -(base & 1)
    for row in range(rows - 1):
        prediction = (0, values[row], values[row] + following[row])[predictor]
        residual = int.from_bytes(body[at + row :: rows - 1], "little")
        values.append(signed(prediction + base + scale * residual))
    return values


def decode(block):
    columns = split_columns(zstandard.ZstdDecompressor().decompressobj().decompress(block.frame))
    if block.table == "string":
        return [text.decode() for text in columns[0].split(b"\0")[:-1]]
    names, zeros, values = list(COLUMNS[block.table]), [0] * block.rows, {}
    for number in sorted(columns, reverse=True):
        values[number] = decode_column(columns[number], block.rows, values.get(number + 1, zeros))
    rows = zip(*(values.get(number, zeros) for number in range(len(names))), strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows]


def resolved_rows(path, row_type=dict):
    """(table, row) for all that a file holds. A string column has its text, and any other
    reference the definition's row, or None for id 0."""
    defined = None
    for block in blocks(path):
        if block.sequence == 0:
            defined = {table: {0: "" if table == "string" else None} for table in DEFINITIONS}
        for number, cells in enumerate(decode(block) if block.table else [], block.first_id):
            for name, target in COLUMNS[block.table].items():
                if target:
                    cells[name] = defined[target][cells[name]]
            row = cells if block.table == "string" else row_type(**cells)
            if block.table in defined:
                defined[block.table][number] = row
            yield block.table, row


def read(path):
    """The facts and events of a file, as lists of dicts by table."""
    tables = defaultdict(list)
    for table, row in resolved_rows(path):
        if table not in DEFINITIONS:
            tables[table].append(row)
    return tables


def chain(row, link):
    """A stack ("caller") or scope ("outer") from read(), as a list with the outermost first."""
    links = []
    while row:
        links.insert(0, row)
        row = row[link]
    return links
