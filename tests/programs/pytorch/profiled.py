"""Trains under torch.profiler, which writes three of the eight steps to profile.json."""

import torch
from model import FEATURES, Net
from torch.profiler import profile, schedule

STEPS = 8


def main():
    with torch.device("cuda"):
        model = Net()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.zeros(32, 256, FEATURES)

    with profile(
        schedule=schedule(wait=2, warmup=1, active=3, repeat=1),
        on_trace_ready=lambda profiler: profiler.export_chrome_trace("profile.json"),
        record_shapes=True,
    ) as profiler:
        for _ in range(STEPS):
            with torch.autocast("cuda", dtype=torch.bfloat16):
                loss = model(batch.cuda()).mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            last_loss = loss.item()
            profiler.step()
    print(f"{STEPS} steps, loss {last_loss:.3f}")


if __name__ == "__main__":
    main()
