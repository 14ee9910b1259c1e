"""Other tracers, on the same empty call. Each returns nanoseconds a call and bytes a call."""

import os
import subprocess
import time

from measuring import LAUNCH_BENCH, bytes_in, output_of

import environments

CALLS = 101 * 5000
LOOP = LAUNCH_BENCH, "launch", 0, 1


def uftrace(scratch):
    data = scratch / "uftrace.data"
    each = float(
        output_of("uftrace", "record", "--force", "-F", "cudaLaunchKernel", "-d", data, *LOOP)
    )
    return each, bytes_in(data) / CALLS


TRACEPOINTS = """
#undef TRACEPOINT_PROVIDER
#define TRACEPOINT_PROVIDER cuda
#undef TRACEPOINT_INCLUDE
#define TRACEPOINT_INCLUDE "tracepoints.h"
#include <lttng/tracepoint.h>
TRACEPOINT_EVENT(cuda, entry, TP_ARGS(long, kernel), TP_FIELDS(ctf_integer(long, kernel, kernel)))
TRACEPOINT_EVENT(cuda, exit, TP_ARGS(int, result), TP_FIELDS(ctf_integer(int, result, result)))
#include <lttng/tracepoint-event.h>
"""
WRAPPER = """
#define TRACEPOINT_CREATE_PROBES
#define TRACEPOINT_DEFINE
#include "tracepoints.h"
#include <cuda_runtime_api.h>
#include <dlfcn.h>
cudaError_t cudaLaunchKernel(const void *f, dim3 g, dim3 b, void **a, size_t m, cudaStream_t s)
{
    static __typeof__(cudaLaunchKernel) *real;
    real = real ? real : dlsym(RTLD_NEXT, "cudaLaunchKernel");
    tracepoint(cuda, entry, (long)f);
    cudaError_t result = real(f, g, b, a, m, s);
    tracepoint(cuda, exit, result);
    return result;
}
"""


def build_lttng_wrapper(scratch):
    (scratch / "tracepoints.h").write_text(TRACEPOINTS)
    (scratch / "wrapper.c").write_text(WRAPPER)
    headers = environments.cudart_dir(13).parent / "include"
    flags = "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", f"-I{scratch}", f"-I{headers}"
    output_of("cc", *flags, scratch / "wrapper.c", "-o", scratch / "wrapper.so", "-llttng-ust")
    return scratch / "wrapper.so"


def lttng(scratch):
    """A preloaded wrapper with an entry and an exit tracepoint, under a daemon of our own."""
    wrapper, data = build_lttng_wrapper(scratch), scratch / f"lttng-{time.monotonic_ns()}"
    env = os.environ | {"LTTNG_HOME": str(scratch)}

    def control(*words):
        output_of("lttng", "--no-sessiond", *words, env=env)

    with subprocess.Popen(["lttng-sessiond", "--no-kernel", "--quiet"], env=env) as daemon:
        try:
            time.sleep(1)
            if daemon.poll() is not None:
                raise RuntimeError("another LTTng session daemon is running")
            control("create", "bench", "--output", data)
            control("enable-channel", "--userspace", "--subbuf-size=4M", "calls")
            control("enable-event", "--userspace", "--channel=calls", "cuda:*")
            control("start")
            each = float(output_of(*LOOP, env=env | {"LD_PRELOAD": str(wrapper)}))
            control("destroy")
        finally:
            daemon.terminate()
    return each, bytes_in(data) / CALLS
