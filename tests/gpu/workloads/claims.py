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


def claim(**claims):
    print(json.dumps(claims), flush=True)
