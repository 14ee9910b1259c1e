"""How a Python workload talks to scripts/gpu-check."""

import importlib
import json
import sys

EXIT_UNAVAILABLE = 77


def unavailable(reason):
    print(reason, file=sys.stderr)
    sys.exit(EXIT_UNAVAILABLE)


def require(name):
    """Import a framework. One that is absent is skipped; one that breaks on import is a failure."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        unavailable(f"{name} is not installed for {sys.executable}")


def require_torch():
    torch = require("torch")
    if torch.version.cuda is None:
        unavailable(f"PyTorch {torch.__version__} was built without CUDA")
    return torch


def run_profiled(torch, work, path):
    """The claims of work(), with what torch.profiler saw of it. Its trace is saved at `path`."""
    activity = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[activity.CPU, activity.CUDA]) as profile:
        claims = work()
    profile.export_chrome_trace(path)
    with open(path, encoding="utf-8", errors="replace") as file:
        events = json.load(file)["traceEvents"]
    kernels = [event for event in events if event.get("cat") == "kernel"]
    return claims | {
        "profiler_kernel_count": len(kernels),
        "profiler_kernel_ns": sum(event["dur"] for event in kernels) * 1000,
        "profiler_memcpy_count": sum(event.get("cat") == "gpu_memcpy" for event in events),
    }


def claim(**claims):
    print(json.dumps(claims), flush=True)
