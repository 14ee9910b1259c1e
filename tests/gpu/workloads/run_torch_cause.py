"""Train, and after each step collect garbage for long enough to starve the GPU."""

import gc
import time

from claims import claim
from training import SHAPES, torch, training_step

STEPS = 20


def collect():
    """Returns how long it took."""
    began = time.monotonic_ns()
    gc.collect()
    return time.monotonic_ns() - began


step = training_step(**SHAPES["gpu-bound"])
history = [[i] for i in range(500_000)]
step()
gc.collect()
collecting_ns = 0
with torch.cuda.nvtx.range("measured"):
    for _ in range(STEPS):
        step()
        collecting_ns += collect()
    step()
claim(version=f"PyTorch {torch.__version__}", collecting_ns=collecting_ns)
