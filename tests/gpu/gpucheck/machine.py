"""Runs workloads, with and without cutrace, and saves what they leave."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from .verdicts import Json, Trace

ROOT = Path(__file__).resolve().parents[3]
# In the tarball of scripts/package, the installed binaries stand where a checkout has its build.
INSTALLED = ROOT / "libexec/cutrace"
BUILD = INSTALLED if INSTALLED.exists() else ROOT / "build"
WORKLOADS = ROOT / "tests/gpu/workloads"
EXIT_UNAVAILABLE = 77
COMMAND_SECONDS = 100.0
KEPT_TRACE_BYTES = 8 << 20
SIMULATED_PROGRAMS = {"scenarios": "scenarios", "scenarios-static": "scenarios-sim"}
SIMULATED_SLEEP = "spin_kernel=2000000"  # for torch.cuda._sleep
STUBS = "simulator"
# We are to work with no help, so none is inherited.
UNINHERITED = re.compile(r"CUTRACE_|(CUDA|NVTX)_INJECTION")


class Unavailable(Exception):
    """This machine lacks something that a check needs."""


class Failed(Exception):
    """A command ended wrongly, so there is nothing to judge."""


class OutOfTime(Failed):
    """The whole run has reached its limit, which says nothing about the check in progress."""


class WrongStatus(Failed):
    """The command ended by itself, so running it again will not take long."""


@dataclass(frozen=True)
class Workload:
    command: Sequence[str | Path]
    variables: Mapping[str, str] = field(default_factory=dict)
    status: int | None = 0  # None for any
    seconds: float = COMMAND_SECONDS

    def using(self, **variables: str) -> "Workload":
        return replace(self, variables={**self.variables, **variables})


def last_line(path: Path) -> str:
    return path.read_text(errors="replace").strip().rpartition("\n")[2]


def find_cuda_libraries(build: Path) -> list[Path]:
    """Where CUDA 13 may be: the build's own, a toolkit's, or that of PyTorch's wheels."""
    directories: list[Path] = []
    if (cache := build / "CMakeCache.txt").exists():
        found = re.findall(r"^(?:CUDA|CUPTI)_LIBRARY_DIR:\w+=(.+)$", cache.read_text(), re.M)
        directories += map(Path, found)
    nvcc = shutil.which("nvcc")
    beside_nvcc = nvcc and Path(nvcc).resolve().parents[1]
    for root in filter(None, [os.environ.get("CUDA_HOME"), beside_nvcc, "/usr/local/cuda"]):
        directories += [Path(root, part) for part in ("lib64", "lib", "extras/CUPTI/lib64")]
    directories += [Path(entry, "nvidia/cu13/lib") for entry in sys.path]
    return [directory for directory in directories if any(directory.glob("libcu*.so.13"))]


@dataclass
class Machine:
    build: Path
    output: Path
    deadline: float
    simulated: bool
    keep_large: bool
    gpus: list[str] = field(default_factory=list)
    driver_version: int = 0
    baselines: dict[str, Json] = field(default_factory=dict)

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def search_path(self, directories: list[Path]) -> dict[str, str]:
        simulator = [self.build / "tests/simulator"] if self.simulated else []
        entries = [*simulator, *directories, os.environ.get("LD_LIBRARY_PATH")]
        return {"LD_LIBRARY_PATH": ":".join(str(entry) for entry in entries if entry)}

    def cuda_variables(self) -> dict[str, str]:
        return self.search_path(find_cuda_libraries(self.build))

    def find_gpus(self) -> None:
        command = [sys.executable, str(WORKLOADS / "list_gpus.py")]
        # A machine that is refused is left without an output directory.
        with tempfile.TemporaryDirectory() as scratch:
            probe = replace(self, output=Path(scratch))
            answer = probe.run("gpus", Workload(command, self.search_path([])))
        self.gpus, self.driver_version = answer["gpus"], answer["driver_version"]

    def program(self, name: str, *arguments: object) -> Workload:
        """One of the compiled workloads, which are told where CUDA's libraries are."""
        if self.simulated:
            if name not in SIMULATED_PROGRAMS:
                raise Unavailable("it needs NVIDIA's own libraries, and so a GPU")
            name = SIMULATED_PROGRAMS[name]
        if self.driver_version < 13000:
            raise Unavailable("the compiled workloads need a driver for CUDA 13: 580 or later")
        command = [str(self.build / "tests/gpu" / name), *map(str, arguments)]
        return Workload(command, self.cuda_variables())

    def script(self, name: str, *arguments: str | Path) -> Workload:
        """One of the Python workloads, for which we must find libcupti unaided."""
        if not self.simulated:
            return Workload([sys.executable, WORKLOADS / name, *arguments])
        if "torch" not in name:
            raise Unavailable("of the frameworks, only PyTorch runs on the simulator")
        durations = ",".join(filter(None, [os.environ.get("CUDA_SIM_KERNEL_NS"), SIMULATED_SLEEP]))
        command = [*self.simulated_python, WORKLOADS / name, *arguments]
        return Workload(command, {"CUDA_SIM_KERNEL_NS": durations, "GPU_CHECK_NO_CUDNN": "1"})

    def profiled_script(self, name: str, *arguments: str | Path) -> Workload:
        """One that runs torch.profiler, which does not keep the simulator's rules."""
        workload = self.script(name, *arguments)
        return workload.using(CUDA_SIM_LENIENT="1") if self.simulated else workload

    @cached_property
    def simulated_python(self) -> list[str | Path]:
        """The command for a Python with PyTorch: this one, or that of scripts/simulate."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        for prefix in Path(sys.prefix), cache / "cutrace/torch-2.11":
            for library in prefix.glob("lib/*/site-packages/torch/lib/libtorch_cuda.so"):
                scripts, stubs = ROOT / "tests/simulator", self.output / STUBS
                places = [self.build / "tests/simulator", library.parents[2], stubs]
                self.execute(Workload([scripts / "stubs.sh", *places]), stubs / "build.txt")
                return [scripts / "enter.sh", *places, prefix / "bin/python3"]
        raise Unavailable(f"PyTorch with CUDA is not installed for {sys.executable}")

    def execute(self, workload: Workload, stdout: Path) -> None:
        stderr = stdout.with_suffix(".log")
        what = stdout.relative_to(self.output).with_suffix("")
        seconds = min(workload.seconds, self.seconds_left())
        if seconds <= 0:
            raise OutOfTime(f"no time was left for {what}")
        inherited = {key: value for key, value in os.environ.items() if not UNINHERITED.match(key)}
        stdout.parent.mkdir(parents=True, exist_ok=True)
        with stdout.open("wb") as out, stderr.open("wb") as err:
            process = subprocess.Popen(
                workload.command,
                env={**inherited, "PYTHONDONTWRITEBYTECODE": "1", **workload.variables},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            kind = OutOfTime if seconds < workload.seconds else Failed
            raise kind(f"{what} was stopped after {seconds:.0f} s") from None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
        if status == EXIT_UNAVAILABLE:
            raise Unavailable(last_line(stderr))
        if workload.status is not None and status != workload.status:
            raise WrongStatus(f"{what} ended with status {status}: {last_line(stderr)}")

    def run(self, name: str, workload: Workload) -> Json:
        """Run a workload as it is, and return its claims."""
        stdout = self.output / name / "workload.json"
        self.execute(workload, stdout)
        try:
            claims: Json = json.loads(last_line(stdout))
        except ValueError:
            raise Failed(f"{name} printed no claims") from None
        return claims

    def cutrace(self, stdout: Path, *arguments: str | Path) -> str:
        self.execute(Workload([self.build / "cutrace", *arguments]), stdout)
        return stdout.read_text(errors="replace")

    def report(self, name: str, report: str) -> Json:
        """A report on the run that trace() made under this name."""
        directory = self.output / name
        arguments = "report", report, directory / "run", "--format", "json"
        document: Json = json.loads(self.cutrace(directory / f"{report}.json", *arguments))
        return document

    def record(self, name: str, workload: Workload, bare: bool) -> Json:
        run = self.output / name / "run"
        if bare:
            preload = str(self.build / "libtrace.so")
            traced = workload.using(LD_PRELOAD=preload, CUTRACE_OUTPUT=str(run))
        else:
            recorder: list[str | Path] = [self.build / "cutrace", "record", "-o", run, "--"]
            traced = replace(workload, command=[*recorder, *workload.command])
        try:
            return self.run(name, traced)
        except WrongStatus as failure:
            raise Failed(f"{failure}; {self.try_untraced(name, workload)}") from None

    def try_untraced(self, name: str, workload: Workload) -> str:
        """Tell a fault of ours from one of the workload or the machine."""
        try:
            self.run(f"{name}/untraced", workload)
        except OutOfTime:
            raise
        except Failed:
            return "it fails without cutrace too"
        return "it runs without cutrace"

    def trace(self, name: str, workload: Workload, bare: bool = False) -> Trace:
        """Run a workload under `cutrace record`, or under `bare` LD_PRELOAD, and read its trace."""
        directory = self.output / name
        run = directory / "run"
        try:
            claims = self.record(name, workload, bare)
            summary = self.cutrace(directory / "summary.json", "summary", run, "--format", "json")
            trace = Trace(claims, json.loads(summary))
            return self.add_stacks(trace, run) if "frames" in claims else trace
        finally:
            self.remove_if_large(run)

    def add_stacks(self, trace: Trace, run: Path) -> Trace:
        """If they cannot be had, the counts and times are still worth judging."""
        arguments: list[str | Path] = ["flame", run, "--weight", "gpu", "--format", "folded"]
        try:
            return replace(trace, folded=self.cutrace(run.with_name("flame.folded"), *arguments))
        except OutOfTime:
            raise
        except Failed as failure:
            return replace(trace, folding_error=str(failure))

    def remove_if_large(self, run: Path) -> None:
        size = sum(path.stat().st_size for path in run.glob("*.cutrace"))
        if size > KEPT_TRACE_BYTES and not self.keep_large:
            shutil.rmtree(run)
            note = f"This trace took {size} bytes and was removed; --keep-large keeps it.\n"
            run.with_suffix(".removed").write_text(note)
