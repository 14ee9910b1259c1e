"""Training steps whose bound is known."""

from claims import require_torch

torch = require_torch()
SHAPES = {
    "host-bound": {"width": 64, "depth": 32, "batch": 8},
    "gpu-bound": {"width": 4096, "depth": 4, "batch": 4096},
}


def training_step(width, depth, batch):
    nn = torch.nn
    layers = [layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.GELU())]
    model = nn.Sequential(*layers).to("cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    inputs = torch.randn(batch, width, device="cuda")

    def step():
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
        torch.cuda.synchronize()

    return step
