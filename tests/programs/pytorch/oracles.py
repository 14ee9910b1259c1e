"""Runs a program unchanged, beside PyTorch's own account of it. oracles.py ORACLE PROGRAM [ARG...]

emit_nvtx   puts PyTorch's range around each operator.
traceback   puts a range "stack_N" around each, and lists Python's stacks by N in stacks.PID.json.
"""

import json
import os
import runpy
import sys
import traceback
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Tracebacks(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.numbers = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        stack = tuple(
            (
                getattr(frame.f_code, "co_qualname", frame.f_code.co_name),
                frame.f_code.co_filename,
                line,
            )
            for frame, line in traceback.walk_stack(sys._getframe(1))
        )
        number = self.numbers.setdefault(stack, len(self.numbers))
        torch.cuda.nvtx.range_push(f"stack_{number}")
        try:
            return func(*args, **(kwargs or {}))
        finally:
            torch.cuda.nvtx.range_pop()

    def __exit__(self, *exception):
        stacks = [stack[::-1] for stack in self.numbers]
        Path(f"stacks.{os.getpid()}.json").write_text(json.dumps(stacks))
        return super().__exit__(*exception)


def main():
    oracle = {"emit_nvtx": torch.autograd.profiler.emit_nvtx, "traceback": Tracebacks}[sys.argv[1]]
    sys.argv = [str(Path(__file__).with_name(sys.argv[2])), *sys.argv[3:]]
    with oracle():
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
