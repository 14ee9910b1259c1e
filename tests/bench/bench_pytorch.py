"""What recording costs real PyTorch, on the simulator, beside torch.profiler and CUPTI alone.

Each tool has one long-lived process. They take turns, so that noise hits all alike, and a ratio is
the median of those within a round.
"""

import os
import random
import statistics
import subprocess
from pathlib import Path

from measuring import BENCH, bytes_in, cpu_seconds_of, event_count, show

import pytorch
import recording
import tracefile
from harness import CUTRACE, ROOT

WORKLOADS = "`add_`", "Forward", "Backward"
WARM_UP_ROUNDS = 3
SIMULATE = ROOT / "scripts/simulate", "--no-build"


def commands(run):
    program = "python", Path(__file__).with_name("torch_launches.py")
    injection = f"CUDA_INJECTION64_PATH={BENCH}/libcupti_only.so"
    return {
        "untraced": [*program, "plain"],
        "CUPTI alone": ["env", injection, *program, "plain"],
        "torch.profiler": ["env", "CUDA_SIM_LENIENT=1", *program, "profiler"],
        "cutrace": [CUTRACE, "record", "--quiet", "-o", run, "--", *program, "plain"],
    }


def start(command, log):
    return subprocess.Popen(
        [*SIMULATE, *command],
        env=os.environ | {"CUDA_SIM_HOST_COSTS": "0", "OMP_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        text=True,
    )


def play(processes, rounds, log_path):
    """Returns, by tool and then by workload, each round's time a launch."""
    times = {tool: [] for tool in processes}
    for _ in range(rounds):
        for tool in random.sample(list(processes), len(processes)):
            print(file=processes[tool].stdin, flush=True)
            line = processes[tool].stdout.readline()
            assert line, f"{tool} died:\n{log_path.read_text()}"
            times[tool].append(map(float, line.split()))
    return {
        tool: dict(zip(WORKLOADS, zip(*own, strict=True), strict=True))
        for tool, own in times.items()
    }


def show_times(times):
    def ratio(tool, other, workload):
        pairs = zip(times[tool][workload], times[other][workload], strict=True)
        return statistics.median(a / b for a, b in pairs)

    for name in WORKLOADS:
        untraced = statistics.median(times["untraced"][name]) / 1000
        show(f"{name}, CPU time a launch, untraced", untraced, "µs")
        show("… with CUPTI alone", ratio("CUPTI alone", "untraced", name), "×")
        show("… with torch.profiler, no stacks", ratio("torch.profiler", "untraced", name), "×")
        show("… **with cutrace**", ratio("cutrace", "untraced", name), "×", at_most=1.15)
        show("… cutrace against CUPTI alone", ratio("cutrace", "CUPTI alone", name), "×", 1.10)


def measure_time(scratch, rounds):
    run, log_path = scratch / "launches", scratch / "stderr"
    with log_path.open("w") as log:
        processes = {tool: start(command, log) for tool, command in commands(run).items()}
    try:
        play(processes, WARM_UP_ROUNDS, log_path)
        collector = recording.collector_of(run)
        before = cpu_seconds_of(collector)
        times = play(processes, rounds, log_path)
        collector_seconds = cpu_seconds_of(collector) - before
    finally:
        for process in processes.values():
            process.communicate()

    totals = recording.summary(run)["totals"]
    launches = totals["kernel_count"] * rounds / (rounds + WARM_UP_ROUNDS)
    show_times(times)
    show(
        "The collector's CPU time a launch, idling included",
        1e6 * collector_seconds / launches,
        "µs",
    )
    show("Events dropped", totals["dropped_count"], "events", at_most=0)


def measure_size(scratch, steps):
    run = scratch / "train"
    program = "python", pytorch.PROGRAMS / "train.py", "--steps", steps
    pytorch.simulate(CUTRACE, "record", "-o", run, "--", *program, cwd=scratch)

    blocks = [block for path in run.glob("*.cutrace") for block in tracefile.blocks(path)]
    events = event_count(recording.summary(run)["totals"])
    others = sum(block.rows for block in blocks if block.table in ("tensor", "sample"))
    show(f"Bytes a call or GPU operation, {steps} training steps", bytes_in(run) / events, "bytes")
    show("… counting tensors and samples as events", bytes_in(run) / (events + others), "bytes", 5)


def measure(scratch, size):
    measure_time(scratch, size.rounds)
    measure_size(scratch, 30 if size.quick else 100)
