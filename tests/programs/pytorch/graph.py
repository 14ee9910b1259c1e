"""Captures a whole training step in a CUDA graph, after three eager ones, and replays it."""

import torch
from model import FEATURES, Net

STEPS = 20


def train_step(model, optimizer, x):
    loss = model(x).mean()
    loss.backward()
    optimizer.step()
    return loss


def main():
    with torch.device("cuda"):
        model, x = Net(1024), torch.zeros(8, 256, FEATURES)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            train_step(model, optimizer, x)
            optimizer.zero_grad()
    torch.cuda.current_stream().wait_stream(side)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = train_step(model, optimizer, x)

    batch = torch.zeros(x.shape).pin_memory()
    for _ in range(STEPS):
        x.copy_(batch, non_blocking=True)
        graph.replay()
    print(f"{STEPS} steps, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
