"""Trains, keeping every step's output, and then asks for more memory than the GPU has."""

import sys

from claims import claim, require_torch

torch = require_torch()
STEPS, ROWS, WIDTH = 12, 128, 1024


def this_line():
    return f"run_torch_memory.py:{sys._getframe(1).f_lineno} in "


with torch.device("cuda"):
    model, batch = torch.nn.Linear(WIDTH, WIDTH), torch.ones(ROWS, WIDTH)
optimizer = torch.optim.AdamW(model.parameters())
kept = []

for _ in range(STEPS):
    output, leaking_line = model(batch), this_line()
    output.square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    kept.append(output)

request = 2 * torch.cuda.get_device_properties(0).total_memory // (2 << 20) * (2 << 20)
try:
    torch.empty(request, dtype=torch.uint8, device="cuda")
except torch.OutOfMemoryError:
    claim(
        version=f"PyTorch {torch.__version__}",
        frames={},
        peak_bytes=torch.cuda.max_memory_allocated(),
        leak={"line": leaking_line, "bytes_per_step": output.nbytes},
        refusal={
            "requested_bytes": request,
            "allocated_bytes": torch.cuda.memory_allocated(),
            "unused_bytes": torch.cuda.memory_reserved() - torch.cuda.memory_allocated(),
        },
    )
