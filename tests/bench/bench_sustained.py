"""Two million launches with no pause, so that a tool's other process has to keep up."""

import statistics
import subprocess
from typing import NamedTuple

from measuring import LAUNCH_BENCH, cpu_seconds_of, show

import recording

LAUNCHES = 2_000_000


class Cost(NamedTuple):
    """Nanoseconds a launch."""

    elapsed: float
    program_cpu: float
    helper_cpu: float


def cost_of(command, find_helper, env=None):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), env=env, text=True, **pipes) as process:
        elapsed, program_cpu = map(float, process.stdout.readline().split())
        helper_seconds = cpu_seconds_of(find_helper(process)) if find_helper else 0
        process.communicate()
    return Cost(elapsed, program_cpu, 1e9 * helper_seconds / LAUNCHES)


def loop(frames):
    return LAUNCH_BENCH, "launch", frames, 1, LAUNCHES


def under_uftrace(data):
    tool = "uftrace", "record", "--force", "-F", "cudaLaunchKernel", "-d", data
    return cost_of([*tool, *loop(0)], lambda recorder: recorder.pid)


def under_cutrace(run, frames, **options):
    env = recording.environment(run, **options)
    cost = cost_of(loop(frames), lambda _: recording.collector_of(run), env)
    assert recording.summary(run)["totals"]["cuda_api_count"] == LAUNCHES
    return cost


def added(traced, untraced):
    return Cost(*(a - b for a, b in zip(traced, untraced, strict=True)))


def show_cost(what, costs):
    median = Cost(*map(statistics.median, zip(*costs, strict=True)))
    show(f"{what}, added a launch", median.elapsed, "ns")
    show("… CPU time in the program", median.program_cpu, "ns")
    show("… CPU time in the tool's own process", median.helper_cpu, "ns")
    return median.elapsed


def measure(scratch, size):
    peer, bare, deep = [], [], []
    for number in range(size.runs):
        untraced = {frames: cost_of(loop(frames), None) for frames in (0, 32)}
        peer.append(added(under_uftrace(scratch / "uftrace.data"), untraced[0]))
        bare.append(added(under_cutrace(scratch / f"bare{number}", 0, stacks="none"), untraced[0]))
        deep.append(added(under_cutrace(scratch / f"deep{number}", 32), untraced[32]))

    uftrace = show_cost("uftrace, no stacks", peer)
    show("… against uftrace", show_cost("**cutrace, no stacks**", bare) / uftrace, "×", at_most=0.5)
    show("… against uftrace", show_cost("**cutrace, 32 frames**", deep) / uftrace, "×", at_most=1)
