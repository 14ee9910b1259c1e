"""One feature of PyTorch. Usage: run_torch_feature.py FEATURE [TRACE]

Each feature warms up, and returns the work to do in the range `measured`, which returns the claims.
Given TRACE, that work runs under torch.profiler, whose trace is saved there.
"""

import sys

from claims import claim, require_torch, run_profiled, unavailable

torch = require_torch()
ROUNDS = 20


def graphs():
    def capture_sleeps():
        for _ in range(3):
            torch.cuda._sleep(100_000)

    def replay_sleeps():
        for _ in range(ROUNDS):
            graph.replay()
        return {
            "kernels": {"spin_kernel": 3 * ROUNDS},
            "calls": {"cudaGraphLaunch": ROUNDS},
            "frames": {"spin_kernel": ["replay_sleeps", "capture_sleeps"]},
        }

    capture_sleeps()  # Loads the kernel.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        capture_sleeps()
    return replay_sleeps


def compiled():
    def call_compiled():
        for _ in range(ROUNDS):
            fused(values)
        return {
            "kernels": {"triton_poi_fused": ROUNDS, "": ROUNDS},
            "frames": {"": ["call_compiled"]},
        }

    fused = torch.compile(lambda x: (x * 2 + 1).sin(), options={"compile_threads": 1})
    values = torch.ones(1 << 20, device="cuda")
    fused(values)
    return call_compiled


def nccl():
    """With one rank, NCCL has no sum to make. An average needs a kernel, and a gather a copy."""
    distributed = torch.distributed
    if not distributed.is_available() or not distributed.is_nccl_available():
        unavailable(f"PyTorch {torch.__version__} was built without NCCL")

    def run_collectives():
        for _ in range(ROUNDS):
            distributed.all_reduce(values, distributed.ReduceOp.AVG)
            distributed.all_gather_into_tensor(gathered, values)
        return {"frames": {}}

    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    values, gathered = (torch.ones(1 << 20, device="cuda") for _ in range(2))
    run_collectives()
    return run_collectives


def measure():
    with torch.cuda.nvtx.range("measured"):
        claims = work()
        torch.cuda.synchronize()
    return claims | {"version": f"PyTorch {torch.__version__}"}


work = {"graphs": graphs, "compiled": compiled, "nccl": nccl}[sys.argv[1]]()
torch.cuda.synchronize()
claim(**(run_profiled(torch, measure, sys.argv[2]) if sys.argv[2:] else measure()))
if torch.distributed.is_available() and torch.distributed.is_initialized():
    torch.distributed.destroy_process_group()
