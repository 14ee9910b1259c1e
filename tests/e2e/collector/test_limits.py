"""Small files that claim, or unpack to, a great deal: none takes a gigabyte or more than moments.

Past a stated limit, a file is refused or the excess is left out and reported.
"""

import gzip
import json
import resource
import sqlite3
import struct
import zlib
from contextlib import closing

import pytest
import zstandard

import tracefile as tf
from fuzz_seeds import every_table
from harness import cutrace, unsanitized
from tracefile import Trace, svarint, varint

pytestmark = unsanitized

COMMANDS = [
    ["flame", "--format=svg"],
    ["advise"],
    ["html", "-o", "-"],
    ["export", "--format=chrome", "-o", "/dev/null"],
    ["report", "steps"],
    ["report", "memory"],
]


def confine():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def refusal(path):
    message = cutrace("summary", path, status=1, preexec_fn=confine).stderr
    assert path.name in message and message.count("\n") == 1
    return message


def summary_of(path, commands=()):
    for command in commands:
        cutrace(*command, path, preexec_fn=confine)
    return json.loads(cutrace("summary", "--format=json", path, preexec_fn=confine).stdout)


def warnings_of(path, commands=()):
    return " ".join(summary_of(path, commands)["warnings"])


def sealed(table, frame=b"", rows=1, last=0, segment=0, sequence=0, first_id=0, size=0):
    place = (segment, sequence, first_id, size, len(frame))
    header = tf.HEADER.pack(tf.SYNC, 1, tf.NUMBERS[table], rows, 0, last, *place)
    return header + struct.pack("<I", zlib.crc32(header)) + frame


def add_raw(trace, table, content, **fields):
    trace.flush()
    fields = {"size": len(content), "segment": trace.segment, "sequence": trace.sequence} | fields
    trace.data += sealed(table, zstandard.compress(content), **fields)
    trace.sequence += 1


def add_progressions(trace, table, blocks, **columns):
    """Full blocks of a few dozen bytes each. A column is given as (first value, step)."""
    trace.flush()
    for done in range(0, blocks * tf.MAX_ROWS, tf.MAX_ROWS):
        content = b""
        for name, (first, step) in columns.items():
            body = varint(1) + varint(0) + svarint(first + done * step) + svarint(step) + varint(1)
            content += varint(list(tf.COLUMNS[table]).index(name)) + varint(len(body)) + body
        first_id = trace.written[table] + done + 1 if table in tf.DEFINITIONS else 0
        last = 1 << 40 if tf.NUMBERS[table] >= 32 else 0
        add_raw(trace, table, content, rows=tf.MAX_ROWS, first_id=first_id, last=last)


@pytest.fixture
def trace():
    one_kernel = Trace()
    one_kernel.launch("kept", 0, 20, 100)
    return one_kernel


@pytest.mark.parametrize(
    ("table", "fields"),
    [
        ("gpu", {"rows": 2**32 - 1}),
        ("gpu", {"size": 2**32 - 1}),
        ("gpu", {"last": 2**63 - 1}),
        ("string", {"first_id": 2**32 - 1}),
        ("stack", {"first_id": 2**24}),
    ],
)
def test_a_block_that_claims_too_much_is_damage(tmp_path, trace, table, fields):
    add_raw(trace, table, b"", **fields)
    summary = summary_of(trace.write(tmp_path))
    assert summary["totals"]["kernel_count"] == 1 and "damaged" in summary["warnings"][0]


def test_a_frame_is_not_unpacked_past_the_size_that_it_gave(tmp_path, trace):
    trace.flush()
    packer = zstandard.ZstdCompressor().compressobj()
    frame = b"".join(packer.compress(bytes(1 << 24)) for _ in range(80)) + packer.flush()
    trace.data += sealed("gpu", frame, size=8 << 20, sequence=trace.sequence)
    trace.sequence += 1
    assert "damaged" in warnings_of(trace.write(tmp_path))


def test_huge_ids_and_numbers_are_only_values(tmp_path):
    trace = every_table(Trace())
    for huge in (2**31, 2**32, 2**63 - 1, -(2**63)):
        trace.add("gpu", kind=1, duration=1, name=huge, site=huge, device=huge, stream=huge)
        trace.add("range", style=1, duration=1, outer=huge, thread=huge, sequence=huge)
        trace.add("symbol", frame=1, depth=huge, source=huge)
        trace.add("memory", bytes=huge, address=huge, device=huge)
    assert summary_of(trace.write(tmp_path), COMMANDS)["totals"]["kernel_count"] == 8


@pytest.mark.parametrize(
    ("unit", "count", "cause"),
    [
        (sealed("note"), 2_000_000, "more than 65,536 segments"),
        (b"".join(sealed("note", sequence=i) for i in range(128)), 33_000, "4,194,304 blocks"),
        (sealed("stack", rows=tf.MAX_ROWS), 10_000, "more than 67,108,864 definitions"),
    ],
    ids=["segments", "blocks", "definitions"],
)
def test_a_file_of_too_many_parts_is_refused_with_a_way_to_read_it(tmp_path, unit, count, cause):
    path = tmp_path / "parts.cutrace"
    path.write_bytes(unit * count)
    message = refusal(path)
    path.unlink()
    assert cause in message and "head -c" in message


def test_as_many_damaged_segments_as_may_be_are_read(tmp_path, trace):
    path = trace.write(tmp_path)
    path.write_bytes(path.read_bytes() + sealed("process") * 65_000)
    assert "damaged" in warnings_of(path)


@pytest.mark.parametrize(
    ("table", "link", "other"),
    [("stack", "caller", "frame"), ("scope", "outer", "name"), ("site", "waiter", "waiter_thread")],
)
def test_a_chain_a_million_deep_is_cut_and_reported(tmp_path, trace, table, link, other):
    trace.define("frame", {"kind": 4, "function": "f"})
    add_progressions(trace, table, 128, **{link: (0, 1), other: (1, 0)})
    trace.written[table] = deepest = 128 * tf.MAX_ROWS
    if table != "site":
        add_progressions(trace, "site", 1, **{table: (deepest, 0)})
    site = 4000 if table == "site" else 1
    trace.gpu("deep", 200, 50, site=site, launch_call="cudaLaunchKernel")
    summary = summary_of(trace.write(tmp_path), COMMANDS)
    assert summary["totals"]["kernel_total_ns"] == 150 and summary["warnings"]


@pytest.mark.parametrize(
    ("table", "blocks", "columns", "cause"),
    [
        ("thread", 4000, {"thread": (1, 1), "name": (1, 0)}, "thread names"),
        ("window", 10_000, {"start": (0, 2), "duration": (1, 0)}, "windows"),
        ("symbol", 40, {"frame": (1, 1), "source": (2, 0), "depth": (255, 0)}, "symbols"),
    ],
)
def test_facts_past_their_limit_are_left_out(tmp_path, trace, table, blocks, columns, cause):
    add_progressions(trace, "frame", 40, kind=(1, 0), offset=(1, 1))
    add_progressions(trace, table, blocks, **columns)
    assert f"too many {cause}" in warnings_of(trace.write(tmp_path))


def test_a_gigabyte_of_distinct_names_is_merged(tmp_path, trace):
    for block in range(140):
        text = b"".join(b"%d %d" % (block, row) + b"x" * 130_000 + b"\0" for row in range(60))
        content = varint(0) + varint(len(text)) + text
        trace.flush()
        add_raw(
            trace, "string", content, rows=60, first_id=trace.written["string"] + 60 * block + 1
        )
    assert "(other)" in warnings_of(trace.write(tmp_path))


def gzipped(path, head, unit, count, tail=b""):
    """Members of a gzip file read as one stream, so a repeated one costs nothing to make."""
    path.write_bytes(gzip.compress(head) + gzip.compress(unit) * count + gzip.compress(tail))
    return path


@pytest.mark.parametrize(
    ("head", "filler", "cause"),
    [
        (b"", b"[", "nested more than 64 deep"),
        (b'[{"args": {"Input Dims": ', b"[", "nested more than 64 deep"),
        (b'[{"name": "', b"x", "longer than 4 MiB"),
        (b'[{"ts": ', b"9", "longer than 4 MiB"),
        (b"[", b" ", "longer than 4 MiB"),
        (b"[", b"\0", "broken JSON"),
    ],
)
def test_json_that_unpacks_to_sixteen_gigabytes_is_refused(tmp_path, head, filler, cause):
    assert cause in refusal(gzipped(tmp_path / "bomb.json.gz", head, filler * (1 << 22), 4096))


def test_an_endless_list_of_shapes_is_left_out(tmp_path):
    head = b'[{"ph":"X","cat":"user_annotation","name":"mm","ts":1,"dur":1,"args":{"Input Dims":['
    path = gzipped(tmp_path / "shapes.json.gz", head, b"123456," * 100_000, 100, b"1]}}]")
    assert summary_of(path)["totals"]["range_count"] == 1


@pytest.mark.parametrize("category", ["cpu_op", "python_function"])
@pytest.mark.parametrize("thread", ["1", "{0}"], ids=["nested", "a thread each"])
def test_json_of_deep_ranges_or_many_threads_is_read(tmp_path, category, thread):
    event = f'{{{{"ph":"X","cat":"{category}","name":"f","tid":{thread},"ts":{{0}},"dur":{{1}}}}}},'
    events = "".join(event.format(i, 10**6 - 2 * i) for i in range(200_000))
    launch = '{"ph":"X","cat":"cuda_runtime","name":"cudaFree","tid":1,"ts":300000,"dur":1}'
    path = tmp_path / "deep.json"
    path.write_text(f"[{events}{launch}]")
    assert summary_of(path)["totals"]["cuda_api_count"] == 1


def export(path, table, columns, count):
    """An Nsight Systems export with one table, whose columns are expressions in i."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            f"""CREATE TABLE StringIds(id INTEGER PRIMARY KEY, value);
            INSERT INTO StringIds VALUES(1, 'name');
            CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME AS
                SELECT 300000 start, 300001 end, 1 globalTid, 1 nameId, 1 callchainId;
            CREATE TABLE {table} AS
                WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {count})
                SELECT {columns} FROM n"""
        )
    return path


@pytest.mark.parametrize(
    ("columns", "count", "cause"),
    [
        ("i << 24 globalTid, 'a' text", 200_000, "more than 4096 processes"),
        ("1 globalTid, zeroblob(17 << 20) text", 1, "too big"),
    ],
)
def test_an_export_past_a_limit_is_refused(tmp_path, columns, count, cause):
    columns = f"i start, i end, 59 eventType, {columns}"
    assert cause in refusal(export(tmp_path / "big.sqlite", "NVTX_EVENTS", columns, count))


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ("CUDA_CALLCHAINS", "1 id, i stackDepth, 1 symbol"),
        ("CUDA_CALLCHAINS", "i << 32 id, 0 stackDepth, 1 symbol"),
        ("NVTX_EVENTS", "i start, 1000000 - i end, 59 eventType, 1 globalTid, 1 textId"),
        ("NVTX_EVENTS", "i start, NULL end, 60 eventType, 1 globalTid, 1 textId"),
        ("NVTX_EVENTS", "i start, 75 eventType, i << 8 domainId, 1 globalTid, 1 textId"),
    ],
    ids=["deep stack", "huge stack ids", "deep ranges", "unfinished ranges", "huge domain ids"],
)
def test_an_export_of_great_depth_or_huge_ids_is_read(tmp_path, table, columns):
    path = export(tmp_path / "deep.sqlite", table, columns, 200_000)
    assert summary_of(path)["totals"]["cuda_api_count"] == 1
