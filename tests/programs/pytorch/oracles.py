"""Runs a program unchanged, beside PyTorch's own account of it. oracles.py ORACLE PROGRAM [ARG...]

emit_nvtx   puts PyTorch's range around each operator.
traceback   puts a range "stack_N" around each, and lists Python's stacks by N in stacks.PID.json.
triton      does that for each of Inductor's kernels, since `traceback` would turn compiling off.
"""

import importlib
import json
import os
import runpy
import sys
import traceback
from pathlib import Path
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

numbers = {}


def note_stack(frame):
    """Returns a range's name for it."""
    stack = tuple(
        (getattr(each.f_code, "co_qualname", each.f_code.co_name), each.f_code.co_filename, line)
        for each, line in traceback.walk_stack(frame)
    )
    return f"stack_{numbers.setdefault(stack, len(numbers))}"


class Tracebacks(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        with torch.cuda.nvtx.range(note_stack(sys._getframe(1))):
            return func(*args, **(kwargs or {}))


def triton_tracebacks():
    tuner = importlib.import_module("torch._inductor.runtime.triton_heuristics").CachingAutotuner
    run = tuner.run

    def noting(*arguments, **options):
        with torch.cuda.nvtx.range(note_stack(sys._getframe(1))):
            return run(*arguments, **options)

    return mock.patch.object(tuner, "run", noting)


ORACLES = {
    "emit_nvtx": torch.autograd.profiler.emit_nvtx,
    "traceback": Tracebacks,
    "triton": triton_tracebacks,
}


def main():
    oracle = ORACLES[sys.argv[1]]
    sys.argv = [str(Path(__file__).with_name(sys.argv[2])), *sys.argv[3:]]
    with oracle():
        runpy.run_path(sys.argv[0], run_name="__main__")
    Path(f"stacks.{os.getpid()}.json").write_text(json.dumps([stack[::-1] for stack in numbers]))


if __name__ == "__main__":
    main()
