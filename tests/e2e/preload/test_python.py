"""Python frames, from real interpreters that call the real libcudart."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tracefile
from environments import free_threaded_python, python
from harness import PROGRAMS, ROOT
from python_programs import (
    CUT,
    LIBRARY,
    PYTHON,
    Recording,
    every_python,
    frames,
    modules,
    python_frames,
    run_python,
    write_program,
)
from recording import record

LIMIT = 1024
ONE_CALL = "lib.launch(here())"


def setting(version, name):
    code = f"import sysconfig; print(sysconfig.get_config_var({name!r}))"
    return subprocess.check_output([python(version), "-c", code], text=True).strip()


def interpreter_frames(site):
    return [name for name in modules(site) if name.startswith(("python3", "libpython3"))]


def warnings(recording):
    return [note["text"] for note in recording.rows("note") if note["kind"] == tracefile.WARNING]


@every_python
def test_committed_layout_is_what_the_headers_say(version):
    command = [sys.executable, ROOT / "scripts/python-layouts", setting(version, "INCLUDEPY")]
    layout = subprocess.check_output(command, text=True).split("\n", 1)[1]
    assert f".minor = {version[2:]}," in layout
    assert layout in (ROOT / "preload/stack/python/layouts.inc").read_text()


EVERY_KIND_OF_CALLER = """
import asyncio, contextlib, functools, threading

class Model:
    def __init__(self):
        lib.launch(here())
    def __call__(self, size):
        def inner():
            return lib_with_gil.launch(here()) + size
        return inner()
    @property
    def weight(self):
        return lib.launch(here())
    def __getitem__(self, index):
        return [lib.launch(here()) for _ in range(1)]
    def __del__(self):
        lib.launch(here())

def numbers():
    yield lib.launch(here())
    try:
        yield
    except KeyError:
        yield lib.launch(here())

def delegate():
    yield from numbers()

@contextlib.contextmanager
def scope():
    yield
    lib.launch(here())

async def leaf():
    await asyncio.sleep(0)
    lib.launch(here())

async def tasks():
    await asyncio.gather(leaf(), leaf())
    await leaf()

def everything():
    model = Model()
    model(
        3,
    ) + model.weight
    model[0]
    del model
    generator = delegate()
    next(generator), next(generator), generator.throw(KeyError())
    with scope():
        sorted([1], key=functools.partial(lambda _: lib.launch(here())))
    asyncio.run(tasks())

for _ in range(30):  # enough for the interpreter to specialise and inline the calls
    everything()
threads = [threading.Thread(target=everything) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
"""


@every_python
def test_stacks_match_traceback_in_threads_generators_and_coroutines(tmp_path, version):
    recording = run_python(tmp_path, version, EVERY_KIND_OF_CALLER)
    recording.assert_matches_tracebacks(34 * 12)
    assert recording.rows("process")[-1]["python_version"].startswith(version + ".")
    assert not warnings(recording)


def test_interpreter_linked_into_a_fixed_address_executable_is_read(tmp_path):
    system = Path("/usr/bin/python3")
    if not system.exists() or "libpython" in subprocess.getoutput(f"ldd {system}"):
        pytest.skip("the system's Python is not statically linked")
    run_python(tmp_path, system, EVERY_KIND_OF_CALLER).assert_matches_tracebacks(34 * 12)


@every_python
def test_stacks_match_traceback_under_a_debuggers_trace_function(tmp_path, version):
    tracer = "def tracer(*_): return tracer\nsys.settrace(tracer)\n"
    source = tracer + EVERY_KIND_OF_CALLER.replace("range(30)", "range(2)")
    run_python(tmp_path, version, source).assert_matches_tracebacks(6 * 12)


@every_python
def test_python_and_native_frames_interleave_in_call_order(tmp_path, version):
    source = """
        def inner(): lib.launch(here())
        def middle(): sorted([1], key=lambda _: lib_with_gil.call_back(callback(inner)))
        def outer(): lib.call_back(callback(middle))
        outer()
    """
    recording = run_python(tmp_path, version, source)
    recording.assert_matches_tracebacks(1)
    site = recording.site(100)
    order = [
        frame["function"].split(".")[-1] if frame["kind"] == PYTHON else "C"
        for frame in frames(site)
        if frame["kind"] == PYTHON or frame["module"]["path"] == str(LIBRARY)
    ]
    assert order == ["<module>", "outer", "C", "middle", "<lambda>", "C", "inner", "C"]
    inside = itertools.dropwhile(lambda frame: frame["kind"] != PYTHON, frames(site))
    assert not [f for f in inside if f["module"] and "python3" in Path(f["module"]["path"]).name]


@every_python
@pytest.mark.parametrize("load", ["code", "marshal.loads(marshal.dumps(code))"])
def test_code_at_a_reused_address_gets_its_own_lines(tmp_path, version, load):
    source = f"""
        import marshal
        addresses = set()
        for n in range(300):
            name, above, inside = "fg"[n % 2], "\\n" * (n // 2 % 3), "\\n" * (n // 6 % 25 + 3)
            text = above + f"def {{name}}():" + inside + "    lib.launch(here())"
            code = compile(text, "ab"[n // 150], "exec")
            exec({load})
            function = globals().pop(name)
            function()
            addresses.add(id(function.__code__))
            del code, function
        assert len(addresses) < 150
    """
    run_python(tmp_path, version, source).assert_matches_tracebacks(300)


@pytest.mark.parametrize("version", ["3.10", "3.11"])
def test_long_functions_that_differ_in_one_line_break_are_told_apart(tmp_path, version):
    source = """
        import marshal
        for gap in range(200):
            lines = ["x = 1"] * 200 + ["x = 2"]
            lines[gap] += "\\n"
            lines.insert(100, "lib.launch(here())")
            exec(marshal.loads(marshal.dumps(compile("\\n".join(lines), "same.py", "exec"))))
    """
    run_python(tmp_path, version, source).assert_matches_tracebacks(200)


@pytest.mark.parametrize("version", ["3.10", "3.11"])
def test_hashing_names_and_line_tables_runs_no_python_code_and_changes_no_hash(tmp_path, version):
    source = """
        import marshal
        def refuse(self): sys.exit("hashed")
        Text, Bytes = (type("Sub", (base,), {"__hash__": refuse}) for base in (str, bytes))
        def function(): lib.launch(here())
        plain = function.__code__.replace(co_filename="/größe/訓練.py")
        function.__code__ = loaded = marshal.loads(marshal.dumps(plain))
        function()
        assert hash(loaded.co_filename) == hash(plain.co_filename.encode().decode())
        assert hash(loaded.co_linetable) == hash(bytes(bytearray(plain.co_linetable)))
        for file in "ab":
            table = Bytes(plain.co_linetable)
            function.__code__ = plain.replace(co_filename=Text(file), co_linetable=table)
            function()
    """
    run_python(tmp_path, version, source).assert_matches_tracebacks(3)


def test_more_lines_than_there_are_slots_stay_right(tmp_path):
    source = 'exec("lib.launch(here())\\n" * 100)\n' * 90
    run_python(tmp_path, "3.12", source, stacks="python").assert_matches_tracebacks(9000)


@every_python
def test_names_of_every_string_kind_arrive_as_utf8(tmp_path, version):
    source = """
        class Text(str): pass
        def rename(name, file):
            def function(): lib.launch(here())
            names = {"co_qualname": name} if sys.version_info >= (3, 11) else {}
            function.__code__ = function.__code__.replace(co_name=name, co_filename=file, **names)
            function()
        for name in ["größe", "訓練", "step🚀", Text("süb"), "a;b\\n<script>", "é" * 1000]:
            rename(name, f"/{name}.py")
        rename("x" * 65536, "nul\\0and\\ud800")
    """
    recording = run_python(tmp_path, version, source)
    *ordinary, odd = recording.tracebacks.items()
    assert len(ordinary) == 6
    assert [(tag, python_frames(recording.site(tag))) for tag, _ in ordinary] == ordinary
    name, file, _ = python_frames(recording.site(odd[0]))[-1]
    assert name.endswith("x" * 4000 + "...")
    assert file == "nul\ufffdand\ufffd"


@every_python
def test_500_frames_are_kept_whole_and_2000_are_marked_as_cut(tmp_path, version):
    source = """
        sys.setrecursionlimit(5000)
        def dive(depth):
            return dive(depth - 1) if depth else lib.launch(here())
        dive(498), dive(1998)
    """
    recording = run_python(tmp_path, version, source)
    shallow, deep = recording.site(100), recording.site(101)
    assert len(recording.tracebacks[100]) == 500
    assert python_frames(shallow) == recording.tracebacks[100]
    assert python_frames(deep) == recording.tracebacks[101][-LIMIT:]
    assert [frame["kind"] for frame in frames(deep)[:2]] == [CUT, PYTHON]
    # In 3.10 each Python call takes several native frames, which have a limit of their own.
    assert version == "3.10" or CUT not in [frame["kind"] for frame in frames(shallow)]


@every_python
def test_threads_with_64_kb_of_stack_are_read(tmp_path, version):
    source = """
        import threading
        threading.stack_size(64 << 10)
        thread = threading.Thread(target=lambda: lib.launch(here()))
        thread.start(), thread.join()
    """
    run_python(tmp_path, version, source).assert_matches_tracebacks(1)


@pytest.mark.parametrize(
    ("stacks", "has_python", "has_native"),
    [("all", True, True), ("python", True, False), ("native", False, True), ("none", False, False)],
)
def test_stacks_option_chooses_the_kinds_of_frame(tmp_path, stacks, has_python, has_native):
    site = run_python(tmp_path, "3.12", ONE_CALL, stacks=stacks).site(100)
    assert bool(python_frames(site)) == has_python
    assert (LIBRARY.name in modules(site)) == has_native
    assert (len(interpreter_frames(site)) > 3) == (stacks == "native")


def test_free_threaded_build_keeps_native_frames_and_says_so(tmp_path):
    recording = run_python(tmp_path, free_threaded_python(), ONE_CALL)
    assert not python_frames(recording.site(100))
    assert len(interpreter_frames(recording.site(100))) > 3
    (warning,) = warnings(recording)
    assert "no Python frames" in warning
    assert "free-threaded" in warning


@every_python
def test_forked_child_has_its_own_frames_and_version(tmp_path, version):
    source = """
        import os
        lib.launch(here())
        tag, child = here(), os.fork(); child or (lib.launch(tag), os._exit(0))
        os.waitpid(child, 0)
    """
    recording = run_python(tmp_path, version, source)
    recording.assert_matches_tracebacks(2)
    assert all(trace["process"][-1]["python_version"] for trace in recording.traces)


@every_python
def test_signal_handler_may_interrupt_the_interpreter_anywhere(tmp_path, version):
    source = """
        def dive(depth):
            if depth % 9 == 1:
                return sum(dive(depth - 1) for _ in "x")
            return depth and dive(depth - 1)
        lib.launch(1)
        lib.signals_handled()  # or ctypes would look it up, in Python, under the signals
        lib.launch_from_signals(1000)
        while lib.signals_handled() < 400:
            eval("dive(40)")
        lib.launch_from_signals(0)
    """
    calls = run_python(tmp_path, version, source).calls[signal.SIGALRM]
    names = {name.split(".")[-1] for call in calls for name, _, _ in python_frames(call["site"])}
    assert len(calls) >= 400
    assert {"<module>", "dive"} <= names
    assert names <= {"<module>", "dive", "<genexpr>"}


@every_python
def test_calls_may_go_on_while_the_interpreter_finalises(tmp_path, version):
    source = """
        import threading
        class Tensor:
            def __del__(self, launch=lib.launch): launch(2)
        kept = Tensor()
        def backward(): lib.launch_for_ever(None)
        lib.launch_for_ever_on_new_thread(0)
        threading.Thread(target=backward, daemon=True).start()
    """
    done = record(tmp_path / "run", python(version), write_program(tmp_path, source))
    assert done.stdout == "{}\n"


@every_python
def test_subinterpreter_calls_show_the_frames_of_one_interpreter(tmp_path, version):
    source = """
        try:
            from _testcapi import run_in_subinterp
        except ImportError:
            sys.exit(print("unavailable"))
        inner = f"import ctypes\\nctypes.CDLL({lib._name!r}).launch(7)"
        assert run_in_subinterp(inner) == 0
        lib.launch(here())
    """
    recording = run_python(tmp_path, version, source)
    if recording.output.startswith("unavailable"):
        pytest.skip("this Python was built without _testcapi")
    recording.assert_matches_tracebacks(1)
    outer = ("<module>", str(tmp_path / "program.py"), 8)
    inner = ("<module>", "<string>", 2)
    assert python_frames(recording.site(7)) == [outer if version in ("3.10", "3.11") else inner]


@every_python
def test_interpreter_that_is_loaded_late_is_read_while_it_lives(tmp_path, version):
    library = Path(setting(version, "LIBDIR"), f"libpython{version}.so.1.0")
    if not library.exists():
        pytest.skip("this Python has no shared library")
    script = f"import ctypes\nctypes.CDLL({str(LIBRARY)!r}).launch(7)"
    home = {"PYTHONHOME": os.path.dirname(library.parent)}
    record(tmp_path, PROGRAMS / "python_host", library, script, env=home)
    recording = Recording(tmp_path, "")
    assert python_frames(recording.site(7)) == [("<module>", "<string>", 2)]
    for tag in range(1001, 1006):
        assert not python_frames(recording.site(tag))
        assert "python_host" in modules(recording.site(tag))
