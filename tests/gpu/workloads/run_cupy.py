"""Launch a kernel that CuPy compiles at run time. CuPy links the runtime statically."""

from claims import claim, require

cupy = require("cupy")
LAUNCHES = 100
SPIN_CYCLES = 4_000_000
SOURCE = """
extern "C" __global__ void spin_kernel(long long cycles)
{
    long long start = clock64();
    while (clock64() - start < cycles)
        ;
}
"""


def run_workload():
    kernel = cupy.RawKernel(SOURCE, "spin_kernel")
    before, after = cupy.cuda.Event(), cupy.cuda.Event()
    kernel((1,), (32,), (cupy.int64(0),))  # Compiles the kernel, which the events must not time.
    before.record()
    for _ in range(LAUNCHES):
        kernel((1,), (32,), (cupy.int64(SPIN_CYCLES),))
    after.record()
    after.synchronize()
    return cupy.cuda.get_elapsed_time(before, after) * 1e6


claim(
    version=f"CuPy {cupy.__version__}",
    kernels={"spin_kernel": LAUNCHES + 1},
    event_ns={"spin_kernel": run_workload()},
    frames={"spin_kernel": ["run_workload"]},
)
