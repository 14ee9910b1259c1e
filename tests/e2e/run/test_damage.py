"""A trace that is cut, or has a bit flipped, gives what it still holds and says what it lost."""

import json
import subprocess

import pytest

import tracefile as tf
from harness import CUTRACE, IS_SANITIZED, by_name, cutrace
from tracefile import Trace

KERNELS = ["first", "second"]  # one in each segment
STRIDE = 7 if IS_SANITIZED else 1


@pytest.fixture
def path(tmp_path):
    trace = Trace()
    for segment, name in enumerate(KERNELS):
        if segment:
            trace.new_segment()
        trace.gpu(name, 1000 * segment, 100)
    return trace.write(tmp_path)


def summarise(path, content):
    path.write_bytes(content)
    command = [CUTRACE, "summary", "--format=json", path]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def test_a_trace_cut_at_any_byte_reads_up_to_its_last_whole_block(path):
    sound, blocks = path.read_bytes(), tf.blocks(path)
    for size in range(0, len(sound), STRIDE):
        whole = [block for block in blocks if block.offset + block.size <= size]
        done = summarise(path, sound[:size])
        if not whole:
            assert done.returncode == 1 and path.name in done.stderr, size
            continue
        summary = json.loads(done.stdout)
        kept = {KERNELS[block.segment]: 100 for block in whole if block.table == "gpu"}
        assert by_name(summary["kernels"], "total_ns") == kept, size
        assert not summary["complete"] and "cut short" in " ".join(summary["warnings"]), size


def test_a_flipped_bit_costs_at_most_its_segment_and_is_reported(path):
    sound, blocks = path.read_bytes(), tf.blocks(path)
    intact = json.loads(summarise(path, sound).stdout)
    assert intact["complete"]
    for block in blocks:
        for offset in range(block.offset, block.offset + block.size, STRIDE):
            flipped = bytearray(sound)
            flipped[offset] ^= 1 << offset % 8
            summary = json.loads(summarise(path, flipped).stdout)
            if summary == intact:  # zstd's frames have a few bits that mean nothing
                assert offset >= block.offset + block.size - len(block.frame)
                continue
            times = by_name(summary["kernels"], "total_ns")
            assert times[KERNELS[1 - block.segment]] == 100 and sum(times.values()) <= 200, offset
            assert not summary["complete"] and summary["warnings"], offset


@pytest.mark.parametrize("command", ["summary", "flame", "advise"])
@pytest.mark.parametrize("older_first", [False, True])
def test_a_newer_format_version_is_refused_by_name(path, command, older_first):
    older = path.read_bytes() if older_first else b""
    path.write_bytes(older + Trace(version=300).data)
    done = cutrace(command, path, status=1)
    assert f"{path} is in trace format version 300" in done.stderr
    assert "upgrade cutrace" in done.stderr and not done.stdout
