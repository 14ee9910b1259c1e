"""Train a small network. Given a path, do it under torch.profiler and save that trace there."""

import os
import sys

from claims import claim, require_torch, run_profiled

torch = require_torch()
HAS_CUDNN = "GPU_CHECK_NO_CUDNN" not in os.environ
STEPS = 30
SLEEPS = 50
SLEEP_CYCLES = 4_000_000


def train():
    nn = torch.nn
    model = nn.Sequential(
        nn.Conv2d(16, 16, 3, padding=1) if HAS_CUDNN else nn.Identity(),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(16 * 16 * 16, 4096),
        nn.GELU(),
        nn.Linear(4096, 10),
    ).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    images = torch.randn(4096, 16, 16, 16, device="cuda")
    labels = torch.randint(10, (4096,), device="cuda")
    for _ in range(STEPS):
        with torch.cuda.nvtx.range("training step"):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()


def time_sleeps():
    before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(0)  # Loads the kernel, which the events must not time.
    before.record()
    for _ in range(SLEEPS):
        torch.cuda._sleep(SLEEP_CYCLES)
    after.record()
    after.synchronize()
    return before.elapsed_time(after) * 1e6


def run_workload():
    train()
    event_ns = time_sleeps()
    return {
        "version": f"PyTorch {torch.__version__}",
        "kernels": {"spin_kernel": SLEEPS + 1},
        "event_ns": {"spin_kernel": event_ns},
        "ranges": {"training step": STEPS},
        # The empty name is every kernel, those of the autograd thread included.
        "frames": {"spin_kernel": ["run_workload", "time_sleeps"], "": ["run_workload"]},
    }


claim(**(run_profiled(torch, run_workload, sys.argv[1]) if sys.argv[1:] else run_workload()))
