"""Ask the driver which GPUs there are, in a process that can be given a time limit."""

import ctypes

from claims import claim, unavailable

try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError as error:
    unavailable(f"NVIDIA's driver cannot be loaded ({error})")


def call(name, *arguments):
    if status := getattr(driver, name)(*arguments):
        unavailable(f"the driver's {name} failed with status {status}")


def ask_integer(name, *arguments):
    answer = ctypes.c_int()
    call(name, ctypes.byref(answer), *arguments)
    return answer.value


def describe(ordinal):
    device = ask_integer("cuDeviceGet", ordinal)
    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), device)
    return name.value.decode()


call("cuInit", 0)
gpus = [describe(ordinal) for ordinal in range(ask_integer("cuDeviceGetCount"))]
if not gpus:
    unavailable("the driver lists no device")
claim(gpus=gpus, driver_version=ask_integer("cuDriverGetVersion"))
