"""At 80 columns, tables give up what matters least."""

import os

import pytest

from harness import cutrace
from tracefile import Trace

STACK = [("DataLoader.fetch_the_next_batch", "/project/loading.py", 1234)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ranks")
    for rank in range(2):
        trace = Trace(pid=100 + rank, rank=rank, world_size=2)
        trace.add("device", name="NVIDIA A100", uuid=f"GPU-{rank}")
        shape = {"grid_x": 50176, "grid_y": 12, "grid_z": 1, "block_x": 128, "block_y": 1}
        for step in range(4):
            now = step * 10_000_000
            trace.add_range(f"step {step}", now, 9_000_000 if step else 9_900_000)
            trace.launch("gemm", now, now + 100, 1_500_000, stack=STACK, shape=shape)
            trace.launch("ncclDevKernel_AllReduce", now + 50, now + 2_000_000, 1_500_000)
            trace.copy(4096, now + 4_000_000, now + 4_000_100, 12_000, stack=STACK)
            trace.call("cudaDeviceSynchronize", now + 5_000_000, result=35, stack=STACK)
        trace.write(directory)
    return directory


@pytest.mark.parametrize(
    ("report", "whole"),
    [
        ("errors", ["cudaDeviceSynchronize", "cudaErrorInsufficientDriver", "loading.py:1234"]),
        ("gaps", ["loading.py:1234"]),
        ("breakdown", ["GPU 0 of rank 1  34.0 ms"]),
        ("steps", ["rank 1", "GPU Busy"]),
        ("cuda_gpu_kern_gb_sum", ["50176 12 1"]),
    ],
)
def test_what_identifies_a_row_is_not_cut(run, report, whole):
    text = cutrace("report", report, run, env=os.environ | {"COLUMNS": "80"}).stdout
    assert [word for word in whole if word not in text] == [], text
    assert max(map(len, text.splitlines())) <= 80, text
