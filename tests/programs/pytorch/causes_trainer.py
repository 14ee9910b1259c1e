"""A trainer with callbacks, which reads its loss only now and then, and has one named problem.

It prints the loop's seconds as JSON. A cause's line ends in a comment that names it.
"""

import gc
import json
import os
import sys
import threading
import time

import torch
import torch.nn.functional as F
from model import FEATURES, Net
from rivals import rivals_for_one_core
from torch.utils.data import DataLoader, IterableDataset

(CAUSE,) = sys.argv[1:]
STEPS, BATCH, LENGTH = 40, 16, 256


def smooth(logits, schedule):
    scale = logits[0, 0, 0].detach()
    for _ in range(100):
        scale = scale * len(schedule)
    return logits * scale


class Shards(IterableDataset):
    def __iter__(self):
        for _ in range(STEPS + 1):
            if CAUSE == "data-loading":
                sorted(str(i) for i in range(700_000))
            yield torch.zeros(BATCH, LENGTH, FEATURES), torch.zeros(BATCH, LENGTH, dtype=torch.long)


class Bookkeeping:
    def __init__(self):
        self.history = [[i] for i in range(3_000_000)] if CAUSE == "gc-pause" else []

    def on_step(self, trainer):
        if CAUSE == "gc-pause" and trainer.step % 8 == 6:
            gc.collect()  # gc-pause


class Checkpoints:
    def on_step(self, trainer):
        if CAUSE == "blocking-io" and trainer.step % 10 == 7:
            self.upload(trainer.model.head.bias.cpu())

    def upload(self, state):
        ours, theirs = os.pipe()
        threading.Timer(0.4, os.write, [theirs, b"done"]).start()
        os.read(ours, 4)  # blocking-io


class Metrics:
    def __init__(self):
        if CAUSE == "gil-contention":
            threading.Thread(target=self.aggregate, daemon=True).start()

    def aggregate(self):
        while True:
            json.dumps([{"step": i} for i in range(100)] * 3000)  # gil-contention
            time.sleep(0.02)

    def on_step(self, trainer):
        self.score({"starvation": 3_000_000, "hidden": 400_000}.get(CAUSE, 150_000))
        if trainer.step % 10 == 0:
            self.loss = trainer.loss.item()

    def score(self, count):
        return max(i % 7 for i in range(count))  # starvation


class Trainer:
    def __init__(self, callbacks):
        with torch.device("cuda"):
            self.model = Net(6144).bfloat16()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=True)
        self.callbacks, self.step = callbacks, 0
        self.smooth = torch.compile(smooth, backend="aot_eager")

    def training_step(self, x, y):
        logits = self.model(x.bfloat16())
        if CAUSE == "compilation":
            logits = self.smooth(logits, str(self.step // 6))  # compilation
        return F.cross_entropy(logits.flatten(0, 1), y.flatten())

    def fit(self, batches):
        for batch in batches:  # data-loading
            self.loss = self.training_step(*(each.cuda(non_blocking=True) for each in batch))
            self.loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            if not self.step:
                torch.cuda.synchronize()
                began = time.monotonic()
            self.step += 1
            for callback in self.callbacks:
                callback.on_step(self)
        torch.cuda.synchronize()
        return time.monotonic() - began


if __name__ == "__main__":
    trainer = Trainer([Bookkeeping(), Checkpoints(), Metrics()])
    batches = iter(DataLoader(Shards(), None, num_workers=1, pin_memory=True))
    with rivals_for_one_core(12 * (CAUSE == "cpu-starved")):
        seconds = trainer.fit(batches)
    print(json.dumps({CAUSE: seconds}))
