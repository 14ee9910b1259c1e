"""A trace from a later release: what is known stays right, and what is not is said."""

import json

import pytest

import tracefile as tf
from harness import cutrace, cutrace_json
from tracefile import Trace

COMMANDS = [
    "summary", "advise", "top", "report breakdown", "report gaps", "report memory",
    "report cuda_api_trace", "report cuda_gpu_trace", "report nvtx_sum",
]  # fmt: skip


def known_trace():
    trace = Trace()
    with trace.range("step", 0, 1000):
        trace.launch("first", 0, 20, 100)
        trace.launch("second", 800, 900, 100)
    trace.add("memory", start=5, thread=1, address=4096, bytes=64)
    return trace


def test_rows_of_unknown_kinds_and_flags_change_no_figure(tmp_path):
    later = known_trace()
    later.call("cublasGemmEx", 200, 50, flags=1 << 2)
    later.gpu("migration", 300, 200, kind=4)
    later.gpu("first", 500, 200, flags=1 << 1)
    later.add_range("sample", 100, 50, style=9)
    later.add_range("step", 100, 50, flags=1 << 3)
    later.add("memory", start=6, thread=1, address=8192, bytes=1 << 20, flags=1 << 4)

    def outputs(trace):
        trace.write(tmp_path)
        return [cutrace_json(*command.split(), tmp_path) for command in COMMANDS]

    for expected, found in zip(outputs(known_trace()), outputs(later), strict=True):
        assert expected.pop("complete") and not found.pop("complete")
        (warning,) = set(found.pop("warnings")) - set(expected.pop("warnings"))
        assert "does not know" in warning and "upgrade" in warning
        for document in expected, found:
            document.get("verdict", {}).pop("doubts", None)
        assert found == expected
    events = json.loads(cutrace("export", tmp_path, "--format", "chrome").stdout)["traceEvents"]
    assert not {"cublasGemmEx", "migration", "sample"} & {event["name"] for event in events}


@pytest.mark.parametrize("command", ["summary", "top"])
def test_an_unknown_table_is_mentioned_and_takes_nothing_away(tmp_path, monkeypatch, command):
    trace = known_trace()
    trace.flush()
    monkeypatch.setitem(tf.NUMBERS, "window", 999)
    trace.add("window", start=0, duration=10)
    found = cutrace_json(command, trace.write(tmp_path))
    assert found["complete"] and "cannot show" in found["warnings"][0]


def test_an_unknown_note_is_shown(tmp_path):
    trace = known_trace()
    trace.note(99, "host samples were dropped")
    found = cutrace_json("summary", trace.write(tmp_path))
    assert not found["complete"] and "host samples were dropped" in found["warnings"][0]


def test_an_unknown_ending_is_not_taken_for_a_missing_file(tmp_path):
    found = cutrace_json("summary", known_trace().write(tmp_path, ending=9))
    assert not found["complete"] and "does not know" in found["warnings"][0]
