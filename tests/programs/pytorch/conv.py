"""Trains a small residual network on images, with PyTorch's own convolutions."""

import torch
import torch.nn.functional as F
from torch import nn

STEPS = 12


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, x):
        return F.relu(x + self.norm(self.conv(x)))


def main():
    torch.backends.cudnn.enabled = False
    model = nn.Sequential(
        nn.Conv2d(3, 128, 7, stride=2, padding=3),
        nn.MaxPool2d(2),
        Residual(128),
        Residual(128),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(128, 10),
    ).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    images, labels = torch.zeros(8, 3, 224, 224), torch.zeros(8, dtype=torch.long)

    for _ in range(STEPS):
        loss = F.cross_entropy(model(images.cuda()), labels.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"{STEPS} steps, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
