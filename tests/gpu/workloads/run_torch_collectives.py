"""Collectives of known sizes, between two ranks if there are two GPUs. It starts its own ranks."""

import os
import subprocess
import sys
import tempfile

from claims import claim, require_torch, unavailable

torch = require_torch()
distributed = torch.distributed
ROUNDS, ELEMENTS = 20, 1 << 22


def take_part(rank, ranks, store):
    torch.cuda.set_device(rank)
    distributed.init_process_group("nccl", f"file://{store}", rank=rank, world_size=ranks)
    values, gathered = (torch.ones(n * ELEMENTS, device="cuda") for n in (1, ranks))
    for _ in range(ROUNDS):
        # With one rank, a sum would need no kernel.
        distributed.all_reduce(values, distributed.ReduceOp.AVG)
        if ranks > 1:
            distributed.all_gather_into_tensor(gathered, values)
            (distributed.recv if rank else distributed.send)(values, 1 - rank)
    torch.cuda.synchronize()
    distributed.destroy_process_group()


def start_ranks(ranks):
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, __file__, f"{directory}/store"]
        processes = [
            subprocess.Popen(command, env=os.environ | {"RANK": str(r), "WORLD_SIZE": str(ranks)})
            for r in range(ranks)
        ]
        statuses = [process.wait() for process in processes]
        if any(statuses):
            sys.exit("a rank failed")

    size = 4 * ELEMENTS
    sizes = [["AllReduce", size, ranks * ROUNDS]]
    if ranks > 1:
        sizes += [
            ["AllGather", 2 * size, 2 * ROUNDS],
            ["Recv", size, ROUNDS],
            ["Send", size, ROUNDS],
        ]
    claim(ranks=ranks, sizes=sorted(sizes), version=f"PyTorch {torch.__version__}")


if not distributed.is_available() or not distributed.is_nccl_available():
    unavailable(f"PyTorch {torch.__version__} was built without NCCL")
if sys.argv[1:]:
    take_part(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), sys.argv[1])
else:
    start_ranks(min(torch.cuda.device_count(), 2))
