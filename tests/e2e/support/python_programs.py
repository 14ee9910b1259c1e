"""Runs Python programs that call the real libcudart, and finds each call by its tag."""

import json
import os
import textwrap
from collections import defaultdict

import pytest

import tracefile
from environments import PYTHON_VERSIONS, python
from harness import PROGRAMS
from recording import eventually, record

LIBRARY = PROGRAMS / "libpython_calls.so"
NATIVE, PYTHON, CUT = 1, 2, 3

every_python = pytest.mark.parametrize("version", PYTHON_VERSIONS)

# Programs import this. `lib.launch(here())` notes Python's own idea of the stack under a new tag.
MODULE = f"""
import atexit, ctypes, itertools, json, sys, traceback

lib = ctypes.CDLL({str(LIBRARY)!r})
lib_with_gil = ctypes.PyDLL({str(LIBRARY)!r})
callback = ctypes.CFUNCTYPE(None)
tags, noted = itertools.count(100), {{}}

def here():
    tag = next(tags)
    noted[tag] = [
        (getattr(frame.f_code, "co_qualname", frame.f_code.co_name), frame.f_code.co_filename, line)
        for frame, line in traceback.walk_stack(sys._getframe(1))
    ][::-1]
    return tag

atexit.register(lambda: print(json.dumps(noted)))
"""


def frames(site):
    """A site's frames, outermost first."""
    return [link["frame"] for link in tracefile.chain(site and site["stack"], "caller")]


def python_frames(site):
    return [(f["function"], f["file"], f["line"]) for f in frames(site) if f["kind"] == PYTHON]


def modules(site):
    return [os.path.basename(f["module"]["path"]) for f in frames(site) if f["module"]]


def ranges(site):
    return [scope["name"] for scope in tracefile.chain(site["scope"], "outer")]


class Recording:
    def __init__(self, run, output):
        self.run, self.output = run, output
        self.traces = eventually(self.read_finished_traces)
        self.calls = defaultdict(list)
        for call in self.rows("call"):
            self.calls[call["bytes"]].append(call)

    def read_finished_traces(self):
        """A child that skips its exit handlers does not wait for its collector."""
        traces = [tracefile.read(path) for path in sorted(self.run.glob("*.cutrace"))]
        return all(trace["end"] for trace in traces) and traces

    def rows(self, table):
        return [row for trace in self.traces for row in trace[table]]

    def site(self, tag):
        (call,) = self.calls[tag]
        return call["site"]

    @property
    def tracebacks(self):
        noted = json.loads(self.output.splitlines()[-1])
        return {int(tag): list(map(tuple, stack)) for tag, stack in noted.items()}

    def assert_matches_tracebacks(self, count):
        assert len(self.tracebacks) == count
        assert {tag: python_frames(self.site(tag)) for tag in self.tracebacks} == self.tracebacks


def write_program(directory, source):
    (directory / "calls.py").write_text(MODULE)
    path = directory / "program.py"
    path.write_text("from calls import *\n" + textwrap.dedent(source), encoding="utf-8")
    return path


def run_python(directory, interpreter, source, **options):
    """Record a program. `interpreter` is a version or a path."""
    executable = python(interpreter) if isinstance(interpreter, str) else interpreter
    run = directory / "run"
    done = record(run, executable, write_program(directory, source), **options)
    assert "Traceback" not in done.stderr, done.stderr
    return Recording(run, done.stdout)
