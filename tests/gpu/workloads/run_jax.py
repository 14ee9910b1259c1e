"""Call a jitted function that XLA fuses into one kernel."""

import os
import pkgutil

from claims import claim, require, unavailable

# Autotuning would launch the kernel an unknown number of times.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["JAX_PLATFORMS"] = "cuda"
jax = require("jax")
numpy = require("numpy")
CALLS = 200

if not any(module.name.startswith("jax_cuda") for module in pkgutil.iter_modules()):
    unavailable(f"JAX {jax.__version__} has no CUDA plugin")


@jax.jit
def advance(values):
    return jax.numpy.sin(values) * 2 + 1


def run_workload():
    values = jax.device_put(numpy.zeros(1 << 20, numpy.float32))
    for _ in range(CALLS):
        values = advance(values)
    values.block_until_ready()


run_workload()
claim(version=f"JAX {jax.__version__}", kernels={"fusion": CALLS})
