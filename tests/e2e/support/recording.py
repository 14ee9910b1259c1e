"""Running programs under the real preload."""

import glob
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

import environments
import simulator
import tracefile
from harness import LIBTRACE, ROOT, by_name, cutrace, cutrace_json


def environment(run, *, simulated=False, env=None, **options):
    """The environment for recording into the directory `run`; stacks="none" is CUTRACE_STACKS.

    `simulated` is True, or the simulator's settings.
    """
    variables = {"LD_PRELOAD": LIBTRACE, "CUTRACE_OUTPUT": run, "CUTRACE_QUIET": 1}
    variables |= {f"CUTRACE_{name.upper()}": value for name, value in options.items()}
    if simulated:
        variables |= simulator.variables(**({} if simulated is True else simulated))
    return os.environ | {name: str(value) for name, value in (variables | (env or {})).items()}


def record(run, *command, status=0, cwd=None, timeout=120, **options):
    """Run a command to its end under a bare LD_PRELOAD, and check its exit status."""
    done = subprocess.run(
        list(map(str, command)),
        env=environment(run, **options),
        cwd=cwd,
        input="\n",
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done


def start(run, *command, **options):
    """Start a command under the preload, with pipes to its stdin, stdout and stderr."""
    return subprocess.Popen(
        list(map(str, command)),
        env=environment(run, **options),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def summary(run, *flags):
    return cutrace_json("summary", run, *flags)


def folded(run, *flags):
    """The flame graph's stacks: {(root, ..., leaf): weight}."""
    lines = cutrace("flame", run, "--format", "folded", *flags).stdout.splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines)
    return {tuple(stack.split(";")): int(weight) for stack, weight in pairs}


def collector_of(run):
    """The pid of the collector that is writing into `run`."""
    for link in map(Path, glob.glob("/proc/[0-9]*/fd/*")):  # which skips processes that end
        try:
            is_trace = Path(os.readlink(link)).parent == Path(run)
            if is_trace and (link.parent.parent / "comm").read_text().startswith("cutrace-coll"):
                return int(link.parts[2])
        except OSError:
            continue
    raise AssertionError(f"no collector is writing into {run}")


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    try:
        return [int(child) for children in lists for child in children.read_text().split()]
    except OSError:
        return []


def state_of(pid):
    """The letter that `ps` shows; X once it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0]
    except OSError:
        return "X"


def require_namespaces():
    if subprocess.run(["unshare", "-Urmpf", "true"], check=False).returncode:
        pytest.skip("this machine allows no namespaces")


def eventually(condition, seconds=20):
    """Wait until condition() is true, and return what it returned."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return result


def rows(run, table):
    """A table's rows from every file of a run, as tracefile.read() gives them, by start."""
    summary(run)  # waits for the collectors
    found = [row for path in Path(run).glob("*.cutrace") for row in tracefile.read(path)[table]]
    return sorted(found, key=lambda row: row.get("start", 0))


def launch_count(run):
    return by_name(summary(run)["calls"]).get("cudaLaunchKernel", 0)


def compile_c(output, source, *flags):
    """Build C source text that may include scenario.h, against NVIDIA's runtime."""
    runtime = environments.cudart_dir(13)
    path = Path(output).with_suffix(".c")
    path.write_text(source)
    includes = [f"-I{ROOT}/tests/programs/host", f"-isystem{runtime.parent}/include"]
    linking = ["-Wl,--as-needed", runtime / "libcudart.so.13", f"-Wl,-rpath,{runtime}", "-ldl"]
    options = ["-O2", "-g", "-fPIC", "-pthread", "-D_GNU_SOURCE="]
    command = ["cc", *options, *includes, path, "-o", output, *flags, *linking]
    subprocess.run(list(map(str, command)), check=True)
    return output
