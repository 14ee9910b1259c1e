"""An asyncio program that scores batches under inference mode, and has one named problem.

It prints the loop's seconds as JSON. A cause's line ends in a comment that names it.
"""

import asyncio
import gc
import json
import re
import socket
import sys
import threading
import time

import torch
from rivals import rivals_for_one_core
from torch.utils.data import DataLoader

(CAUSE,) = sys.argv[1:]
REQUESTS, WIDTH = 100, 8192
SESSIONS = []
TEXT = "the quick brown fox " * 30_000


def collate(requests):
    if CAUSE == "data-loading":
        re.findall(r"\w+", TEXT)
    return torch.tensor(requests)


def audit(stream):
    while request := stream.recv(1):
        time.sleep(0.02)
        stream.send(request)


def refresh_cache():
    while True:
        {i: str(i) for i in range(100_000)}  # gil-contention


def adapt(batch, name):
    return batch * len(name)


def detokenise(count):
    return " ".join([hex(i) for i in range(count)])  # starvation


def remember(count):
    """Nothing here asks for a collection: the allocations set them off."""
    SESSIONS.append([[] for _ in range(count)])  # gc-pause


@torch.inference_mode()
def score(batch, x, weights, number):
    batch = batch.cuda()
    for _ in range(4):
        x = (x @ weights).relu()
    if CAUSE == "compilation":
        COMPILED(batch, f"adapter{number // 15}")  # compilation
    remember(40_000)
    if CAUSE == "hidden":
        detokenise(20_000)
    return x[0, :8].tolist()


async def serve(stream):
    x = torch.zeros(4 * WIDTH, WIDTH, dtype=torch.float16, device="cuda")
    weights = torch.zeros(WIDTH, WIDTH, dtype=torch.float16, device="cuda")
    requests = DataLoader(range(REQUESTS + 1), collate_fn=collate)
    for number, batch in enumerate(requests):  # data-loading
        score(batch, x, weights, number)
        if not number:
            began = time.monotonic()
        if CAUSE == "starvation":
            detokenise(200_000)
        elif CAUSE == "blocking-io":
            stream.send(b"?")
            stream.recv(1)  # blocking-io
        await asyncio.sleep(0)
    return time.monotonic() - began


COMPILED = torch.compile(adapt, backend="aot_eager") if CAUSE == "compilation" else None
if CAUSE != "gc-pause":
    gc.disable()
ours, theirs = socket.socketpair()
threading.Thread(target=audit, args=[theirs], daemon=True).start()
if CAUSE == "gil-contention":
    threading.Thread(target=refresh_cache, daemon=True).start()
with rivals_for_one_core(8 * (CAUSE == "cpu-starved")):
    print(json.dumps({CAUSE: asyncio.run(serve(ours))}))
