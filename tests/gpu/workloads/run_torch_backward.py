"""Backward passes of several kinds, beside anomaly mode's account of where each node was made.

Before a node runs, a range such as "made at line_42" opens on its thread, and stays until the next.
Each pass is inside a range with the name of its case.
"""

import contextlib
import re
import threading

from claims import claim, require, require_torch

torch = require_torch()
checkpoint = require("torch.utils.checkpoint").checkpoint
nn, nvtx = torch.nn, torch.cuda.nvtx
WIDTH = 1024
running = threading.local()


def close_node():
    if getattr(running, "is_open", False):
        nvtx.range_pop()
    running.is_open = False


def open_node(line):
    close_node()
    nvtx.range_push(f"made at line_{line}")
    running.is_open = True


def announce_nodes(loss):
    nodes, seen = [loss.grad_fn], set()
    while nodes:
        node = nodes.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        nodes += [following for following, _ in node.next_functions]
        traceback = "".join(node.metadata["traceback_"])
        line = re.findall(r'run_torch_backward\.py", line (\d+)', traceback)[-1]
        node.register_prehook(lambda _, line=line: open_node(line))


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x * 2

    @staticmethod
    def backward(_, gradient):
        return gradient * 2  # a custom backward


class Failing(Doubled):
    @staticmethod
    def backward(_, gradient):
        raise ValueError(f"no gradient of {gradient.dtype}")


def block(x):
    x = first(x)  # the block's first layer
    x = x.tanh()
    return second(x)


def plain(x):
    hidden = block(x)
    hidden = hidden + hidden[:, :1].expand_as(hidden)
    return hidden.square().mean()


def custom(x):
    hidden = block(x)
    hidden = Doubled.apply(hidden)
    return hidden.mean()


def checkpointed(x, reentrant):
    x = x.clone().requires_grad_()
    hidden = checkpoint(block, x, use_reentrant=reentrant)
    return hidden.mean()


def train(case, forward):
    with torch.autograd.set_detect_anomaly(True, check_nan=False):
        loss = forward(batch)
    announce_nodes(loss)
    with nvtx.range(case):
        loss.backward()
        close_node()


def fail_in_backward():
    try:
        Failing.apply(batch.clone().requires_grad_()).mean().backward()
    except ValueError:
        batch.neg()  # after an exception
        return True
    return False


def capture_and_replay():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        train("captured", plain)
    graph.replay()


with torch.device("cuda"):
    first, second, batch = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH), torch.ones(512, WIDTH)

caught = 0
for case, context in (
    ("plain", contextlib.nullcontext),
    ("one thread", lambda: torch.autograd.set_multithreading_enabled(False)),
):
    with context():
        caught += fail_in_backward()
        train(case, plain)
train("custom", custom)
train("checkpointed", lambda x: checkpointed(x, False))
train("reentrant", lambda x: checkpointed(x, True))
other = threading.Thread(target=train, args=("other thread", plain))
other.start()
other.join()
capture_and_replay()
torch.cuda.synchronize()

cases = ["plain", "one thread", "custom", "checkpointed", "reentrant", "other thread", "captured"]
claim(version=f"PyTorch {torch.__version__}", frames={}, backward_cases=cases, caught=caught)
