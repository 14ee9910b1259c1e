"""A plain training loop: a DataLoader with workers, autocast, AdamW and loss.item()."""

import argparse
import contextlib
import gc
import time

import torch
import torch.nn.functional as F
from model import FEATURES, Net
from torch.utils.data import DataLoader, Dataset

BATCH, LENGTH = 32, 256
VARIANTS = {
    "bf16": "bfloat16 and no loss scaling, in place of float16",
    "sgd": "SGD with momentum, in place of AdamW",
    "accumulation": "four micro-batches to a step",
    "checkpointing": "recompute each block's activations",
    "evaluate": "every ten steps, evaluate on three batches and save the head",
    "nvtx": "run under emit_nvtx",
    "loader": "problem: slow decoding in the workers",
    "prep": "problem: slow Python preprocessing on the main thread",
    "unpinned": "problem: batches in pageable memory",
    "item": "problem: read back every parameter's norm",
    "leak": "problem: keep every step's output",
    "gc": "problem: a long garbage collection every ten steps",
}


class Sequences(Dataset):
    def __init__(self, batches, decode_seconds):
        self.batches, self.decode_seconds = batches, decode_seconds

    def __len__(self):
        return BATCH * self.batches

    def __getitem__(self, index):
        if self.decode_seconds:
            time.sleep(self.decode_seconds)
        return torch.zeros(LENGTH, FEATURES), torch.zeros(LENGTH, dtype=torch.long)


def augment(x):
    sum(i * i for i in range(600_000))
    return x


@torch.no_grad()
def evaluate(model, dtype):
    model.eval()
    for _ in range(3):
        with torch.autocast("cuda", dtype=dtype):
            model(torch.zeros(BATCH, LENGTH, FEATURES).cuda()).mean().item()
    model.train()


def train(variants, steps, width):
    with torch.device("cuda"):
        model = Net(width, checkpointing="checkpointing" in variants)
    if "sgd" in variants:
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    else:
        optimizer = torch.optim.AdamW(model.parameters())
    dtype = torch.bfloat16 if "bf16" in variants else torch.float16
    scaler = torch.amp.GradScaler(enabled=dtype == torch.float16)
    micro_batches = 4 if "accumulation" in variants else 1
    data = Sequences(steps * micro_batches, 0.006 if "loader" in variants else 0)
    loader = DataLoader(data, BATCH, num_workers=2, pin_memory="unpinned" not in variants)
    history = [[i] for i in range(2_000_000)] if "gc" in variants else []

    step = 0
    for index, (x, y) in enumerate(loader, 1):
        if "prep" in variants:
            x = augment(x)
        x, y = x.cuda(non_blocking=True), y.cuda(non_blocking=True)
        with torch.autocast("cuda", dtype=dtype):
            logits = model(x)
            loss = F.cross_entropy(logits.flatten(0, 1), y.flatten()) / micro_batches
        scaler.scale(loss).backward()
        if index % micro_batches:
            continue
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        step += 1

        if "item" in variants:
            history = [parameter.norm().item() for parameter in model.parameters()]
        if "leak" in variants:
            history.append(logits)
        if "gc" in variants and step % 10 == 0:
            gc.collect()
        last_loss = loss.item()
        if "evaluate" in variants and step % 10 == 0:
            evaluate(model, dtype)
            torch.save(model.head.state_dict(), "head.pt")
    print(f"{step} steps, loss {last_loss:.3f}, peak {torch.cuda.max_memory_allocated()} bytes")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:15}{meaning}" for name, meaning in VARIANTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("variants", nargs="*", metavar="VARIANT")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--width", type=int, default=2048, help="8192 keeps the GPU busy")
    args = parser.parse_args()
    if unknown := set(args.variants) - set(VARIANTS):
        parser.error(f"no such variant: {', '.join(unknown)}")

    annotate = torch.autograd.profiler.emit_nvtx(record_shapes=True)
    with annotate if "nvtx" in args.variants else contextlib.nullcontext():
        train(args.variants, args.steps, args.width)


if __name__ == "__main__":
    main()
