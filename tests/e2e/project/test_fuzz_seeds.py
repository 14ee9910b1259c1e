"""The fuzz targets accept their seeds, and the inputs that once broke something."""

import subprocess

import pytest

from fuzz_seeds import INPUTS, SEEDS, write_seeds
from harness import BUILD


@pytest.mark.parametrize("target", SEEDS)
def test_no_seed_breaks_a_promise(tmp_path, target):
    write_seeds(target, tmp_path)
    inputs = [*tmp_path.iterdir(), *INPUTS.glob(f"{target}/*")]
    command = [BUILD / "tests" / "fuzz" / f"fuzz_{target}", *inputs]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    assert done.stderr.count("Running: ") == len(inputs)
