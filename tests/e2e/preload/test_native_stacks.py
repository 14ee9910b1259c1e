"""Native frames: walked in the program, and named by the collector."""

import shutil
import subprocess
from pathlib import Path

import pytest

from harness import PROGRAMS, ROOT
from recording import compile_c, folded, record, rows
from tracefile import chain

STACKS = PROGRAMS / "stacks"
FRAME_CUT = 3


def frames_of(row, site="site"):
    return [link["frame"] for link in chain(row[site]["stack"], "caller")]


def named(run, frames):
    """(function, file name, line) for each frame and what is inlined in it, outermost first."""
    best = {}
    for symbol in sorted(rows(run, "symbol"), key=lambda s: (s["source"], s["depth"])):
        key = symbol["frame"]["module"]["path"], symbol["frame"]["offset"]
        place = symbol["function"], Path(symbol["file"]).name, symbol["line"]
        best[key] = [*best[key], place] if symbol["depth"] else [place]
    return [place for f in frames for place in best.get((f["module"]["path"], f["offset"]), [])]


def line_of(comment):
    lines = (ROOT / "tests/programs/host/stacks.cpp").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))


def test_optimised_code_gives_callers_lines_and_inlined_functions(tmp_path):
    program = shutil.copy(STACKS, tmp_path)
    record(tmp_path / "run", program, "callers")
    (call,) = rows(tmp_path / "run", "call")
    Path(program).unlink()

    *_, main, callers, forward, apply, launch = named(tmp_path / "run", frames_of(call))
    assert main[0] == "main"
    assert callers == ("_ZL7callersPPc", "stacks.cpp", line_of("in callers"))
    assert forward == ("_ZN5model5Layer7forwardEv", "stacks.cpp", line_of("in forward"))
    assert apply == ("_ZN5model5Layer5applyEv", "stacks.cpp", line_of("in apply"))
    assert launch[:2] == ("launch_grid", "scenario.h")
    (stack,) = folded(tmp_path / "run")
    assert any(frame.startswith("model::Layer::apply") for frame in stack)


@pytest.mark.parametrize(("depth", "kept"), [(500, 500), (1000, 1000), (3000, 1024)])
def test_deep_stacks_are_whole_or_marked_as_cut(tmp_path, depth, kept):
    record(tmp_path, STACKS, "deep", depth)
    frames = frames_of(*rows(tmp_path, "call"))
    assert (frames[0]["kind"] == FRAME_CUT) == (kept < depth)
    places = named(tmp_path, [frame for frame in frames if frame["module"]])
    assert sum("recurse" in function for function, _, _ in places) == kept


LAUNCHER = """#include "scenario.h"
static NOINLINE void {name}(void) {{ launch_grid({grid}); KEEP_FRAME(); }}
void run(void) {{ {name}(); KEEP_FRAME(); }}
"""


def build_launcher(directory, name, grid=5):
    return compile_c(directory / f"{name}.so", LAUNCHER.format(name=name, grid=grid), "-shared")


def test_stripped_code_shows_its_module_and_offset(tmp_path):
    library = build_launcher(tmp_path, "secret")
    subprocess.run(["strip", library], check=True)
    record(tmp_path / "run", PROGRAMS / "plugin_host", library)
    (stack,) = folded(tmp_path / "run", "--all-frames")
    assert stack[-2].startswith("secret.so+0x") and stack[-3].startswith("run")


def test_a_separate_debug_file_is_found_by_build_id(tmp_path):
    library = build_launcher(tmp_path, "secret")
    notes = subprocess.run(["readelf", "-n", library], capture_output=True, text=True, check=True)
    build_id = notes.stdout.split("Build ID: ")[1].split()[0]
    debug = tmp_path / "debug/.build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    debug.parent.mkdir(parents=True)
    subprocess.run(["objcopy", "--only-keep-debug", library, debug], check=True)
    subprocess.run(["strip", library], check=True)

    record(tmp_path / "run", PROGRAMS / "plugin_host", library, debug_dirs=tmp_path / "debug")
    assert ("secret", "secret.c", 2) in named(
        tmp_path / "run", frames_of(*rows(tmp_path / "run", "call"))
    )


def test_a_library_opened_by_a_relative_path_is_named(tmp_path):
    build_launcher(tmp_path, "nearby")
    record(tmp_path / "run", PROGRAMS / "plugin_host", "./nearby.so", cwd=tmp_path)
    assert ("nearby", "nearby.c", 2) in named(
        tmp_path / "run", frames_of(*rows(tmp_path / "run", "call"))
    )


def test_libraries_that_take_turns_at_one_address_keep_their_own_names(tmp_path):
    libraries = [build_launcher(tmp_path, "ping", 5), build_launcher(tmp_path, "pong", 6)]
    done = record(tmp_path / "run", PROGRAMS / "threads", "library_storm", 300, *libraries)

    stacks = folded(tmp_path / "run", "--weight", "count", "--all-frames")
    for name in "ping", "pong":
        assert (
            sum(n for stack, n in stacks.items() if any(f.startswith(name) for f in stack)) == 300
        )
    assert sum(stacks.values()) == 600 + int(done.stdout)


UNUSUAL_FRAMES = """#include <signal.h>
#include "scenario.h"
static NOINLINE void handler(int signal) { launch_grid(signal); exit(0); }
#ifdef IN_NO_HANDLER
NOINLINE void leaf(volatile int *nowhere) { handler(1); }
#else
NOINLINE void leaf(volatile int *nowhere) { *nowhere = 1; }
#endif
NOINLINE void huge(int *nowhere) { volatile char room[200000]; leaf(nowhere); room[0] = 1; }
NOINLINE void middle(int *nowhere) { huge(nowhere); KEEP_FRAME(); }
void run(void) { signal(SIGSEGV, handler); middle(NULL); KEEP_FRAME(); }
"""


@pytest.mark.parametrize(
    "flags",
    [
        ["-fomit-frame-pointer"],
        ["-fno-omit-frame-pointer", "-fstack-protector-strong", "-fstack-clash-protection"],
        ["-O0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-DIN_NO_HANDLER"],
    ],
    ids=["no frame pointers", "hardened", "no unwind tables"],
)
def test_a_stack_runs_through_an_interrupted_leaf_and_a_huge_frame(tmp_path, flags):
    library = compile_c(tmp_path / "unusual.so", UNUSUAL_FRAMES, "-shared", *flags)
    record(tmp_path / "run", PROGRAMS / "plugin_host", library)
    frames = frames_of(*rows(tmp_path / "run", "call"))

    assert frames[0]["kind"] != FRAME_CUT
    functions = [function for function, _, _ in named(tmp_path / "run", frames)]
    assert functions[functions.index("main") :][:5] == ["main", "run", "middle", "huge", "leaf"]
    assert "handler" in functions


CALLER = """void call(void (*next)(unsigned long, int), unsigned long path, int left)
{{ volatile char room[{room}]; room[0] = 0; next(path, left); room[1] = room[0]; }}
"""


@pytest.mark.parametrize("seed", [1, 2])
def test_remembered_stacks_always_equal_libunwinds_answer(tmp_path, seed):
    """The two libraries have one return address in common, but frames of different sizes."""
    libraries = [
        compile_c(tmp_path / f"room{n}.so", CALLER.format(room=n), "-shared") for n in (24, 88)
    ]
    done = record(
        tmp_path / "run",
        STACKS,
        "random_walk",
        seed,
        8000,
        PROGRAMS / "libreference.so",
        *libraries,
    )

    calls = rows(tmp_path / "run", "call")
    for call, line in zip(calls, done.stdout.splitlines(), strict=True):
        ours = [(Path(f["module"]["path"]).name, f["offset"] + 1) for f in frames_of(call)[:-1]]
        theirs = [word.rsplit("+", 1) for word in reversed(line.split())]
        assert ours == [(Path(path).name, int(offset)) for path, offset in theirs]
    assert len(calls) == 8000


def test_a_replayed_kernel_has_the_stacks_of_its_replay_and_of_its_capture(tmp_path):
    record(tmp_path, PROGRAMS / "graphs-sim", 3, simulated=True)
    replayed = [row for row in rows(tmp_path, "gpu") if row["graph"]]
    assert len(replayed) == 15
    for row in replayed:
        assert any("replay_model" in place[0] for place in named(tmp_path, frames_of(row)))
        assert any("capture_model" in p[0] for p in named(tmp_path, frames_of(row, "capture_site")))
    assert len({str(row["capture_site"]) for row in replayed}) == 5


def test_stacks_can_be_turned_off(tmp_path):
    record(tmp_path, STACKS, "callers", stacks="none")
    assert [call["site"] for call in rows(tmp_path, "call")] == [None]
