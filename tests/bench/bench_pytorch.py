"""What recording costs real PyTorch, on the simulator, beside torch.profiler and CUPTI alone.

In a run, each tool has one long-lived process. They take turns, so that noise hits all alike, and a
ratio is the median of those within a round. Where a process's code and data happen to lie moves its
speed by some percent, so the rounds are spread over several runs.
"""

import itertools
import math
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
    """Returns each round's time a launch, by tool and workload."""
    times = [{} for _ in range(rounds)]
    for own in times:
        for tool in random.sample(list(processes), len(processes)):
            print(file=processes[tool].stdin, flush=True)
            line = processes[tool].stdout.readline()
            assert line, f"{tool} died:\n{log_path.read_text()}"
            for workload, each in zip(WORKLOADS, line.split(), strict=True):
                own[tool, workload] = float(each)
    return times


def show_times(times):
    def ratio(tool, other, workload):
        return statistics.median(own[tool, workload] / own[other, workload] for own in times)

    for name in WORKLOADS:
        untraced = statistics.median(own["untraced", name] for own in times) / 1000
        show(f"{name}, CPU time a launch, untraced", untraced, "µs")
        show("… with CUPTI alone", ratio("CUPTI alone", "untraced", name), "×")
        show("… with torch.profiler, no stacks", ratio("torch.profiler", "untraced", name), "×")
        show("… **with cutrace**", ratio("cutrace", "untraced", name), "×", at_most=1.15)
        show("… cutrace against CUPTI alone", ratio("cutrace", "CUPTI alone", name), "×", 1.10)


def time_one_run(run, rounds):
    """Returns the rounds' times, the collector's microseconds a launch, and the events dropped."""
    log_path = run.with_suffix(".log")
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
    return times, 1e6 * collector_seconds / launches, totals["dropped_count"]


def measure_time(scratch, size):
    rounds = math.ceil(size.rounds / size.runs)
    runs = [time_one_run(scratch / f"launches{number}", rounds) for number in range(size.runs)]
    times, collector, dropped = zip(*runs, strict=True)
    show_times(list(itertools.chain(*times)))
    show("The collector's CPU time a launch, idling included", statistics.median(collector), "µs")
    show("Events dropped", sum(dropped), "events", at_most=0)


def measure_size(scratch, steps):
    run = scratch / "train"
    program = "python", pytorch.PROGRAMS / "train.py", "--steps", steps
    pytorch.simulate(CUTRACE, "record", "-o", run, "--", *program, cwd=scratch)

    blocks = [block for path in run.glob("*.cutrace") for block in tracefile.blocks(path)]
    events = event_count(recording.summary(run)["totals"])
    others = sum(block.rows for block in blocks if block.table in ("tensor", "sample"))
    size = bytes_in(run)
    show(f"Bytes a call or GPU operation, {steps} training steps", size / events, "bytes", 5)
    show("… counting tensors and samples as events", size / (events + others), "bytes")


def measure(scratch, size):
    measure_time(scratch, size)
    measure_size(scratch, 30 if size.quick else 100)
