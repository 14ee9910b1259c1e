"""Real PyTorch on the simulator (docs/internals/simulator.md). Mark a test that uses it `pytorch`.

A recording costs ten seconds or more, so each is made once in a session and shared by every test
and worker that asks for the same. Treat it as read-only.
"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

import environments
import simulator
from harness import BUILD, CUTRACE, IS_SANITIZED, ROOT

PROGRAMS = ROOT / "tests" / "programs" / "pytorch"
RELEASES = ["2.11", *(pytest.param(name, marks=pytest.mark.heavy) for name in ("2.7", "newest"))]


@dataclass(frozen=True)
class Recording:
    directory: Path  # where the program ran

    @property
    def run(self):
        return self.directory / "run"

    @property
    def output(self):
        return (self.directory / "stdout").read_text()

    @property
    def ledgers(self):
        """Those of the processes that gave a GPU work, by pid."""
        found = simulator.ledgers(self.directory / "ledger")
        return {pid: ledger for pid, ledger in found.items() if ledger["devices"]}

    @property
    def ledger(self):
        (only,) = self.ledgers.values()
        return only


def simulate(*command, cwd, release="2.11", env=None, status=0):
    """Run a command under scripts/simulate, afresh, and check its exit status."""
    if IS_SANITIZED:
        pytest.skip("a sanitizer must be loaded before the stand-ins that are preloaded")
    environments.torch_python(release)
    variables = {"CUTRACE_TEST_BUILD": BUILD, "OMP_NUM_THREADS": 1} | (env or {})
    done = subprocess.run(
        list(map(str, [ROOT / "scripts/simulate", "--torch", release, "--no-build", *command])),
        env=os.environ | {name: str(value) for name, value in variables.items()},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=280,
        check=False,
    )
    assert done.returncode == status, f"exit status {done.returncode}:\n{done.stderr}"
    return done


def record(program, *arguments, ranks=None, flags=(), env=None, release="2.11", take=0):
    """The Recording of `cutrace record FLAGS -- python PROGRAM ARGUMENTS`.

    `program` is a file in tests/programs/pytorch, or a path. With `ranks` it runs under torchrun.
    Another `take` gives another recording of the same.
    """
    launcher = ["torchrun", "--standalone", f"--nproc-per-node={ranks}"] if ranks else ["python"]
    command = [CUTRACE, "record", "-o", "run", *flags, "--", *launcher, PROGRAMS / program]
    command += arguments
    key = json.dumps([command, env or {}, release, take], default=str, sort_keys=True)
    name = f"{Path(program).stem}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"
    recordings = Path(os.environ["CUTRACE_TEST_RECORDINGS"])
    directory = recordings / name

    with (recordings / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "stdout").exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            variables = {
                "CUDA_SIM_LEDGER": directory / "ledger",
                "CUDA_SIM_DEVICES": ranks or 1,
                "TORCHINDUCTOR_CACHE_DIR": directory / "inductor",
                "TORCHINDUCTOR_COMPILE_THREADS": 1,
            }
            done = simulate(*command, cwd=directory, release=release, env=variables | (env or {}))
            (directory / "stdout").write_text(done.stdout)
    return Recording(directory)
