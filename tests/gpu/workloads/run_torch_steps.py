"""Train with no annotations. Usage: run_torch_steps.py host-bound | gpu-bound"""

import sys

from claims import claim
from training import SHAPES, torch, training_step

STEPS = 20

step = training_step(**SHAPES[sys.argv[1]])
for _ in range(STEPS):
    step()
claim(version=f"PyTorch {torch.__version__}", steps=STEPS, verdict=sys.argv[1])
