"""Real traces from real GPUs, which live beside the checkout, and their exact totals."""

import json
import os
from pathlib import Path

import pytest

from harness import ROOT

TRACES = Path(os.environ.get("CUTRACE_TEST_TRACES", ROOT.parent / "shared" / "traces"))
ABSENT = "a real trace is absent"

JSON_SAMPLES = [
    "alexnet-a100-sync.json.gz",
    "cudagraphs-triton-a100.json.gz",
    "ddp-v100-memory.json.gz",
    "llm-b200-eager.json.gz",
    "multistream-a100-event-sync.json.gz",
    "no-kernels-counters-a100.json.gz",
    "recsys-rank0.json.gz",
    "recsys-rank1.json.gz",
    "resnet-ddp-a100-nccl.json.gz",
    "resnet50-v100-2021.json.gz",
    "triton-one-kernel-a100.json.gz",
]
SAMPLES = [*JSON_SAMPLES, "nsys-matmul-h200-nvtx.sqlite"]


def sample(name):
    """The path of a sample, named with or without its suffix.

    If it is absent the test is skipped, or in CI fails.
    """
    path = TRACES / next((known for known in SAMPLES if known.startswith(f"{name}.")), name)
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{ABSENT}: {path}")
    return path


def expected(name):
    """A sample's reference totals."""
    return json.loads(sample("expected.json").read_text())[sample(name).name]
