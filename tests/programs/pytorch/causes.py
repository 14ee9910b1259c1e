"""One training loop, run once for each cause of starvation that is named, in a range of that name.

It prints each loop's seconds as JSON. A cause's line ends in a comment that names it.
"""

import contextlib
import gc
import json
import os
import sys
import threading
import time

import torch
from rivals import rivals_for_one_core
from torch import nn
from torch.utils.data import DataLoader, Dataset

STEPS, BATCH, WIDTH = int(os.environ.get("STEPS", "20")), 4, 8192


class Rows(Dataset):
    def __init__(self, seconds):
        self.seconds = seconds

    def __len__(self):
        return BATCH * (STEPS + 1)

    def __getitem__(self, index):
        if self.seconds:
            time.sleep(self.seconds)
        return torch.zeros(16)


def tokenise(count):
    return sum(i * i for i in range(count))  # starvation


def serve(done):
    while not done.is_set():
        sum(i * i for i in range(200_000))  # gil-contention


def clamp(x, limit):
    for _ in range(limit % 5 + 10):
        x = x.clamp(max=limit)
    return x


@contextlib.contextmanager
def surroundings(cause):
    done, interval = threading.Event(), sys.getswitchinterval()
    history = [[i] for i in range(500_000)] if cause == "gc-pause" else []
    if cause == "gil-contention":
        sys.setswitchinterval(float(os.environ.get("SWITCH_INTERVAL", interval)))
        threading.Thread(target=serve, args=[done]).start()
    with rivals_for_one_core(8 * (cause == "cpu-starved")):
        yield history
    done.set()
    sys.setswitchinterval(interval)


def train(cause, model, optimizer, inputs):
    seconds = {"data-loading": 0.06, "no-workers": 0.03}.get(cause, 0)
    loader = DataLoader(Rows(seconds), BATCH, num_workers=1 if cause == "data-loading" else 0)
    for step, batch in enumerate(loader):  # data-loading
        if step == 1:
            torch.cuda.nvtx.range_push(cause)
            began = time.monotonic()
        batch = batch.cuda()
        if cause == "compilation":
            torch.compiler.reset()
            batch = torch.compile(clamp, backend="aot_eager")(batch, step)  # compilation
        loss = model(inputs).sum()
        loss.backward()
        optimizer.step()
        if cause == "hidden":
            time.sleep(0.01)
        if cause in ("hidden", "cpu-starved"):
            tokenise(300_000)
        loss.item()
        if cause == "starvation":
            tokenise(1_000_000)
        elif cause == "gc-pause":
            gc.collect()  # gc-pause
        elif cause == "blocking-io":
            time.sleep(0.1)  # blocking-io
    inputs.sum().item()
    torch.cuda.nvtx.range_pop()
    return time.monotonic() - began


def main():
    with torch.device("cuda"):
        model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(3))).bfloat16()
        inputs = torch.zeros(4 * WIDTH, WIDTH, dtype=torch.bfloat16)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    seconds = {}
    for cause in sys.argv[1:]:
        with surroundings(cause):
            seconds[cause] = train(cause, model, optimizer, inputs)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
