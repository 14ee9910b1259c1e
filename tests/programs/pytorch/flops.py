"""Prints what FlopCounterMode counts for the operators that go through cuBLAS, over one step."""

import json

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

model = nn.Sequential(nn.Linear(96, 256), nn.GELU(), nn.Linear(256, 50, bias=False)).cuda()
inputs = torch.randn(4, 24, 96, device="cuda")

with FlopCounterMode(display=False) as counter:
    for in_bf16 in False, True:
        with torch.autocast("cuda", torch.bfloat16, enabled=in_bf16):
            outputs = model(inputs)
            scores = outputs @ outputs.mT
            scores = torch.baddbmm(scores, outputs, outputs.mT)
        scores.sum().backward()
# Autograd's thread needs the GIL to let go of the counter, and aborts if Python is exiting by then.
torch.ones(1, device="cuda", requires_grad=True).sum().backward()
torch.cuda.synchronize()
print(json.dumps({"flops": counter.get_total_flops()}))
