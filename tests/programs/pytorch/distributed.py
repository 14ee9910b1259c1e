"""Data-parallel training, for torchrun."""

import argparse
import os
import time

import torch
import torch.distributed as dist
from model import FEATURES, Block, Net
from torch.distributed import fsdp
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.nn.parallel import DistributedDataParallel

STEPS = 15


def parallelize(model, strategy, device):
    if strategy == "ddp":
        return DistributedDataParallel(model, device_ids=[device])
    if strategy == "fsdp":
        return fsdp.FullyShardedDataParallel(model, auto_wrap_policy=ModuleWrapPolicy([Block]))
    for block in model.blocks:
        fsdp.fully_shard(block)
    return fsdp.fully_shard(model)


def train_step(model, optimizer, x):
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = model(x).mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    total = loss.detach()
    dist.all_reduce(total)
    return total.item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("strategy", choices=["ddp", "fsdp", "fsdp2"])
    parser.add_argument("--straggler", type=int, metavar="RANK", help="100 ms late for every step")
    args = parser.parse_args()

    device = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(device)
    dist.init_process_group("nccl")
    with torch.device("cuda"):
        model, x = Net(), torch.zeros(32, 256, FEATURES)
    model = parallelize(model, args.strategy, device)
    optimizer = torch.optim.AdamW(model.parameters())

    for _ in range(STEPS):
        if dist.get_rank() == args.straggler:
            time.sleep(0.1)
        loss = train_step(model, optimizer, x)
    if dist.get_rank() == 0:
        print(f"{STEPS} steps, loss {loss:.3f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
