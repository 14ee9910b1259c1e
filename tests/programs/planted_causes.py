"""A loop that starves the GPU in one of several ways, with nothing but ctypes and the runtime.

usage: planted_causes.py LIBCUDART CAUSE STEPS

The line to blame for a cause ends in a comment that names it.
"""

import ctypes
import gc
import os
import socket
import subprocess
import sys
import threading
import time

cuda = ctypes.CDLL(sys.argv[1])
cause, steps = sys.argv[2], int(sys.argv[3])
buffer = ctypes.c_void_p()
collecting = []


def launch():
    assert cuda.cudaMemsetAsync(buffer, 0, ctypes.c_size_t(1024), None) == 0


def compute():
    return sum(i * i for i in range(400_000))  # starvation


def count():
    total = 0
    for i in range(400_000):
        total += i * i


def descend(depth, work):
    return descend(depth - 1, work) if depth else work()


def hold_the_gil():
    while True:
        sorted(range(100_000))  # gil-contention


def step():
    launch()
    if cause in ("starvation", "cpu-starved"):
        descend(50, compute)
    elif cause == "plain-code":
        descend(47, count)
    elif cause == "gc-pause":
        gc.collect()  # gc-pause
        compute()
        compute()
    elif cause == "blocking-io":
        time.sleep(0.04)  # blocking-io
    elif cause == "gil-contention":
        until = time.monotonic() + 0.08
        while time.monotonic() < until:
            launch()
    elif cause == "stuck":
        ours, _theirs = socket.socketpair()
        ours.recv(1)  # stuck


assert cuda.cudaMalloc(ctypes.byref(buffer), ctypes.c_size_t(1024)) == 0
rivals = []
if cause == "gc-pause":
    history = [[i] for i in range(1_000_000)]
elif cause == "gil-contention":
    threading.Thread(target=hold_the_gil, daemon=True).start()
elif cause == "cpu-starved":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent != 1: pass"
    rivals = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(3)]

launch()
gc.callbacks.append(lambda phase, info: collecting.append(time.monotonic_ns()))
began = time.monotonic_ns()
for _ in range(steps):
    step()
launch()
cuda.cudaDeviceSynchronize()
for rival in rivals:
    rival.kill()
print(began, sum(collecting[1::2]) - sum(collecting[::2]))
