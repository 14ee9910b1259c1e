"""For each line of input, prints the CPU nanoseconds that a launch takes in three workloads.

The argument is `plain`, or `profiler` to do them under torch.profiler.
"""

import contextlib
import sys
import time

import torch
from torch import nn

LAYERS, PASSES, ADDITIONS = 50, 5, 1000

with torch.device("cuda"):
    batch = torch.ones(8, 64)
    model = nn.Sequential(
        *(nn.Sequential(nn.Linear(64, 64, bias=False), nn.Tanh()) for _ in range(LAYERS))
    )
outputs = []


def add():
    for _ in range(ADDITIONS):
        batch.add_(1)
    return ADDITIONS


def forward():
    outputs.extend(model(batch) for _ in range(PASSES))
    return PASSES * 2 * LAYERS


def backward():
    for output in outputs:
        output.backward(batch)
        model.zero_grad()
    return PASSES * (3 * LAYERS - 1)  # the input needs no gradient


def time_per_launch(workload):
    start = time.process_time_ns()
    launches = workload()
    elapsed = time.process_time_ns() - start
    torch.cuda.synchronize()
    return elapsed / launches


tool = torch.profiler.profile if sys.argv[1] == "profiler" else contextlib.nullcontext
for _ in sys.stdin:
    with tool():
        times = [time_per_launch(workload) for workload in (add, forward, backward)]
    outputs.clear()
    print(*times, flush=True)
