"""Time a launch and two training steps. Usage: time_torch.py [profiler | profiler-stacks]"""

import statistics
import sys
import time

from claims import claim, require_torch
from training import SHAPES, training_step

torch = require_torch()
WARM_UP_ROUNDS = 10
LAUNCHES = 250  # fewer than the launch queue holds, so the host never waits for the GPU


def launches():
    counter = torch.zeros(1, device="cuda")

    def launch():
        for _ in range(LAUNCHES):
            counter.add_(1)

    return launch


def median_ns(work, rounds):
    times = []
    for _ in range(WARM_UP_ROUNDS + rounds):
        start = time.perf_counter_ns()
        work()
        times.append(time.perf_counter_ns() - start)
        torch.cuda.synchronize()
    return statistics.median(times[WARM_UP_ROUNDS:])


def measure():
    return {
        "launch_ns": median_ns(launches(), 50) / LAUNCHES,
        "launch_bound_step_ns": median_ns(training_step(**SHAPES["host-bound"]), 100),
        "gpu_bound_step_ns": median_ns(training_step(**SHAPES["gpu-bound"]), 40),
    }


def measure_profiled(with_stack):
    activity = torch.profiler.ProfilerActivity
    activities = [activity.CPU, activity.CUDA]
    with torch.profiler.profile(activities=activities, with_stack=with_stack) as profile:
        figures = measure()
    # profile.events() would take minutes to build its tree of these.
    events = profile.profiler.kineto_results.events()
    on_gpu = sum(event.device_type() == torch.autograd.DeviceType.CUDA for event in events)
    return figures | {"kernels_seen": on_gpu}


figures = measure_profiled(sys.argv[1] == "profiler-stacks") if sys.argv[1:] else measure()
claim(version=f"PyTorch {torch.__version__}", least_kernels=50 * LAUNCHES, **figures)
