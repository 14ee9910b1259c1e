"""What tracing adds to a call. The calls go to stand-ins that do nothing."""

import itertools
import shutil
import statistics

import peers
from measuring import BENCH, LAUNCH_BENCH, median_of, not_measured, output_of, seconds, show

import environments
import recording
from harness import LIBTRACE

FROM_PYTHON = """
import ctypes, sys
sys.path.insert(0, sys.argv[2])
import levels
loop = ctypes.CDLL(sys.argv[1])
loop.register_kernel()
loop.time_bursts.restype = ctypes.c_double
print(levels.level28(loop))
"""


def write_levels(directory):
    """29 functions of ten lines that call each other. They are timed as loaded from a .pyc file,
    like a framework's, which costs more before Python 3.12 than freshly compiled code does."""
    body = "".join(f"    size = len(str(loop)) + {line} * abs(-1)\n" for line in range(8))
    calls = ["loop.time_bursts(loop.launch_through_runtime, 0)"]
    calls += [f"level{depth}(loop)" for depth in range(28)]
    functions = (f"def level{n}(loop):\n{body}    return {call}\n" for n, call in enumerate(calls))
    (directory / "levels.py").write_text("".join(functions))
    return directory / "levels.py"


def measure(scratch, size):
    runs, numbers = size.runs, itertools.count()

    def untraced(*command):
        return median_of(runs, lambda: float(output_of(*command)))

    def traced(*command, has_frame="", **options):
        def once():
            run = scratch / f"run{next(numbers)}"
            each = float(output_of(*command, env=recording.environment(run, **options)))
            totals = recording.summary(run)["totals"]
            assert totals["dropped_count"] == 0
            assert totals["kernel_count"] in (0, totals["cuda_api_count"])
            assert not has_frame or has_frame in str(recording.folded(run, "--all-frames"))
            return each

        return median_of(runs, once)

    def added(operation, frames, threads=1, **options):
        command = LAUNCH_BENCH, operation, frames, threads
        return traced(*command, **options) - untraced(*command)

    def peer(name, tracer):
        times, sizes = zip(*(tracer(scratch) for _ in range(runs)), strict=True)
        each = statistics.median(times) - untraced(*peers.LOOP)
        show(f"{name}, added per call", each, "ns")
        show(f"{name}, size per call", statistics.median(sizes), "bytes")
        return each

    uftrace = peer("uftrace", peers.uftrace)
    if not shutil.which("lttng-sessiond"):
        not_measured("LTTng-UST", "it is not installed")
    elif not size.quick:
        peer("LTTng-UST", peers.lttng)
    clocks = untraced(LAUNCH_BENCH, "clocks", 0, 1) - untraced(*peers.LOOP)
    unwind = untraced(LAUNCH_BENCH, "unwind", 32, 1) - untraced(LAUNCH_BENCH, "launch", 32, 1)
    show("Two reads of the monotonic clock", clocks, "ns")
    show("A warm `unw_backtrace` of 32 frames", unwind, "ns")

    alone, with_stack = added("launch", 0, stacks="none"), added("launch", 32)
    show("Added per launch, no stacks", alone, "ns")
    show("… against uftrace", alone / uftrace, "×", at_most=0.5)
    show("Added per launch, 32 native frames, 100 call sites", with_stack, "ns")
    show("… against `unw_backtrace` and two clock reads", with_stack / (unwind + clocks), "×", 1.3)
    show("… against uftrace, which takes no stack", with_stack / uftrace, "×", at_most=1)

    for version, interpreter in ({} if size.quick else environments.pythons()).items():
        output_of(interpreter, "-m", "py_compile", write_levels(scratch))
        command = interpreter, "-c", FROM_PYTHON, BENCH / "liblaunch_loop.so", scratch
        more = traced(*command, has_frame="level28") - traced(*command, stacks="native")
        show(f"30 frames of Python {version} on top", more, "ns", at_most=unwind)

    through_cupti = added("cupti", 32)
    show("A CUPTI callback pair, 32 frames and the activity record", through_cupti, "ns")
    show("… against uftrace", through_cupti / uftrace, "×", at_most=1)
    show("Two threads at once, against one", added("launch", 32, 2) / with_stack, "×", at_most=1.2)
    show("A launch outside a window", added("launch", 0, paused=1), "ns", at_most=10)

    preloaded = {"LD_PRELOAD": str(LIBTRACE)}
    start_up = median_of(
        100 * runs, lambda: seconds("/bin/true", env=preloaded) - seconds("/bin/true", env={})
    )
    show("Start-up of a process that never uses CUDA", 1000 * start_up, "ms", at_most=0.5)
