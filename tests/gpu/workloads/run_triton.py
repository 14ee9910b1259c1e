"""Launch a Triton kernel, which reaches the driver through dlsym."""

from claims import claim, require, require_torch

torch = require_torch()
triton = require("triton")
tl = require("triton.language")
LAUNCHES = 200
SIZE = 1 << 20
BLOCK_SIZE = 1024


@triton.jit
def add_one_kernel(values, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(values + offsets, tl.load(values + offsets) + 1)


def run_workload():
    values = torch.zeros(SIZE, device="cuda")
    for _ in range(LAUNCHES):
        add_one_kernel[(SIZE // BLOCK_SIZE,)](values, BLOCK=BLOCK_SIZE)
    return int(values[-1].item())


# Each launch adds one, so the count is the GPU's own.
claim(
    version=f"Triton {triton.__version__}",
    kernels={"add_one_kernel": run_workload()},
    frames={"add_one_kernel": ["run_workload"]},
)
