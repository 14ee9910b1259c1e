"""Trains under torch.compile. compiled.py [recompile] [reduce-overhead]"""

import sys

import torch
import torch.nn.functional as F
from torch import nn

STEPS = 20


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(2048, 8192), nn.Linear(8192, 2048)

    def forward(self, x):
        return (self.down(F.gelu(self.up(x))) * 2).tanh()


def main():
    with torch.device("cuda"):
        model = Mlp()
        batch, longer_batch = torch.randn(1024, 2048), torch.randn(1536, 2048)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    mode = "reduce-overhead" if "reduce-overhead" in sys.argv else None
    compiled = torch.compile(model, dynamic=False, mode=mode)

    for step in range(STEPS):
        x = longer_batch if step == 12 and "recompile" in sys.argv else batch
        compiled(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.cuda.synchronize()
    print(f"{STEPS} steps")


if __name__ == "__main__":
    main()
