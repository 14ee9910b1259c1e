"""Linear layers, forward and backward, in each precision, and a batched product."""

from claims import claim, require_torch

torch = require_torch()
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

WIDTH = 4096


def multiply(dtype):
    layer = torch.nn.Linear(WIDTH, WIDTH, device="cuda", dtype=dtype)
    inputs = torch.ones(WIDTH, WIDTH, device="cuda", dtype=dtype, requires_grad=True)
    heads = layer(inputs).view(32, WIDTH, -1)[:, :512]
    (heads @ heads.mT).sum().backward()


types = ["fp32", "fp16"]
with FlopCounterMode(display=False) as counter:
    multiply(torch.float32)
    multiply(torch.float16)
    if torch.cuda.get_device_capability() >= (8, 0):
        torch.set_float32_matmul_precision("high")
        multiply(torch.float32)
        multiply(torch.bfloat16)
        types += ["tf32", "bf16"]
# Autograd's thread needs the GIL to let go of the counter, and aborts if Python is exiting by then.
torch.ones(1, device="cuda", requires_grad=True).sum().backward()
torch.cuda.synchronize()
claim(flops=counter.get_total_flops(), types=sorted(types), version=f"PyTorch {torch.__version__}")
