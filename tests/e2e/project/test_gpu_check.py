"""scripts/gpu-check is the judge on hardware, so here it is shown to be able to say no."""

import copy
import os
import re
import subprocess
import sys
import tarfile
import time

import pytest

import environments
from gpucheck import overhead, report, verdicts
from gpucheck.checks import CHECKS, ROWS
from gpucheck.machine import Failed, Machine, Unavailable, Workload
from gpucheck.verdicts import Finding, Trace
from harness import BUILD, ROOT, unsanitized

UUID = "00112233-4455-6677-8899-aabbccddeeff"
FAITHFUL = Trace(
    claims={
        "kernels": {"tick": 30, "": 32},
        "calls": {"cudaLaunchKernel": 32, "cuLaunchKernel": 0},
        "ranges": {"step": 3},
        "totals": {"memcpy_bytes": 4096},
        "event_ns": {"spin": 2_020_000},
        "frames": {"tick": ["main", "launch_ticks"]},
        "devices": {UUID.replace("-", ""): 32},
    },
    summary={
        "complete": True,
        "warnings": [],
        "totals": {
            "kernel_count": 32,
            "kernel_total_ns": 2_030_000,
            "memcpy_bytes": 4096,
            "dropped_count": 0,
        },
        "kernels": [
            {"name": "spin_kernel(long)", "count": 2, "total_ns": 2_000_000, "avg_ns": 1e6},
            {"name": "tick_kernel()", "count": 30, "total_ns": 30_000, "avg_ns": 1e3},
        ],
        "calls": [{"name": "cudaLaunchKernel", "count": 32}],
        "ranges": [{"name": "step", "count": 3}],
        "devices": [{"uuid": f"GPU-{UUID}", "count": 32}],
    },
    folded="main;launch_ticks(int, int);cudaLaunchKernel;tick_kernel 30000\n"
    "main;cudaLaunchKernel;spin_kernel 2000000\n",
)


def altered(path, value):
    """The faithful trace, with the summary's entry at a path such as `calls.0.count` changed."""
    summary = place = copy.deepcopy(FAITHFUL.summary)
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    for key in parents:
        place = place[key]
    place[last] = value
    return Trace(FAITHFUL.claims, summary, FAITHFUL.folded)


def complaints(findings):
    return "\n".join(finding.text for finding in findings if not finding.holds)


def gpu_check(*args, status, **variables):
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/gpu-check", "--build", BUILD, *args],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture
def machine(tmp_path):
    return Machine(BUILD, tmp_path, time.monotonic() + 100, simulated=False, keep_large=False)


def test_faithful_trace_passes():
    assert complaints(verdicts.exact(FAITHFUL)) == ""


@pytest.mark.parametrize(
    "path, value, complaint",
    [
        ("kernels.1.count", 29, "runs of *tick*: 29, but should be 30"),
        ("kernels.0.count", 3, "runs of all kernels: 33, but should be 32"),
        ("kernels", [], "runs of *tick*: 0"),
        ("kernels.0.total_ns", 1_900_000, "by CUDA events (-5.94%"),
        ("kernels.0.total_ns", 2_100_000, "by CUDA events (+3.96%"),
        ("calls.0.count", 64, "cudaLaunchKernel: 64"),
        ("calls.0.name", "cuLaunchKernel", "cuLaunchKernel: 32, but should be 0"),
        ("ranges.0.count", 2, "step: 2"),
        ("totals.memcpy_bytes", 4095, "memcpy_bytes: 4095"),
        ("totals.dropped_count", 1, "1 records were dropped"),
        ("devices.0.uuid", "GPU-ffff", "kernels by device UUID"),
        ("devices", [], "kernels by device UUID"),
        ("complete", False, "incomplete"),
        ("warnings", ["no GPU times"], "no GPU times"),
    ],
)
def test_each_wrong_figure_is_caught(path, value, complaint):
    assert complaint in complaints(verdicts.exact(altered(path, value)))


@pytest.mark.parametrize(
    "folded, complaint",
    [
        ("", "under main, launch_ticks: 0.00%"),
        ("main;launch_ticks;tick_kernel 15000\nlaunch_ticks;tick_kernel 15000\n", ": 50.00%"),
        ("main;launch_ticks;spin_kernel 30000\n", ": 0.00%"),
        ("main;launch_ticks;libcuda.so.1+0x10;tick_kernel 30000\n", "libcuda.so.1+0x10"),
    ],
)
def test_each_wrong_stack_is_caught(folded, complaint):
    assert complaint in complaints(verdicts.exact(Trace(FAITHFUL.claims, FAITHFUL.summary, folded)))


def test_workload_that_claims_nothing_fails():
    assert "claimed nothing" in complaints(verdicts.exact(Trace({}, FAITHFUL.summary)))


@pytest.mark.parametrize(
    "launched, warnings, holds",
    [(32, [], True), (40, ["8 untimed"], True), (40, [], False), (31, ["anything"], False)],
)
def test_kernels_may_be_lost_only_with_a_warning(launched, warnings, holds):
    assert verdicts.loss_is_admitted(altered("warnings", warnings), launched).holds == holds


def test_kernels_without_times_count_as_lost():
    half_timed = altered("kernels.1.avg_ns", 2000)
    assert "17 of 32" in complaints([verdicts.loss_is_admitted(half_timed, 32)])


def test_finished_kernels_may_not_be_lost():
    trace = Trace({"finished": 33}, altered("warnings", ["8 untimed"]).summary)
    assert not verdicts.loss_is_admitted(trace, 40).holds


@pytest.mark.parametrize(
    "count, total_ns, holds",
    [(32, 2_100_000, True), (33, 2_100_000, False), (32, 2_600_000, False), (32, 0, False)],
)
def test_torch_profiler_must_agree(count, total_ns, holds):
    profiled = {"profiler_kernel_count": count, "profiler_kernel_ns": total_ns}
    assert (complaints(verdicts.agrees_with_profiler(FAITHFUL, profiled)) == "") == holds


@pytest.mark.parametrize(
    "change, complaint",
    [
        ({}, ""),
        ({"kernels": {"tick_kernel": 20}}, "20 of 30 kernels were launched in time"),
        ({"gpu_growth_bytes": 1 << 30}, "GPU memory grew by 1024 MiB"),
        ({"wall_ns": 20_000}, "kernels of one stream took 0.00 s of 0.00 s"),
    ],
)
def test_long_run_must_be_long_and_sound(change, complaint):
    claims = {"kernels": {"tick_kernel": 30}, "gpu_growth_bytes": 0, "wall_ns": 1e6} | change
    assert complaints(verdicts.endures(Trace(claims, FAITHFUL.summary), 30, 1 << 20)) == complaint


@pytest.mark.parametrize(
    "steps, status",
    [
        ([True, True], "PASS"),
        ([True, False], "FAIL"),
        ([], "FAIL"),
        ([Unavailable("no JAX")], "SKIP"),
        ([False, Unavailable("no JAX")], "FAIL"),
        ([True, Failed("crashed")], "FAIL"),
        ([True, KeyError("totals")], "FAIL"),
    ],
)
def test_check_passes_only_when_all_its_findings_hold(machine, steps, status):
    def check(_):
        for step in steps:
            if isinstance(step, Exception):
                raise step
            yield Finding(step, "a finding")

    assert report.run_check("name", check, machine).status == status


@pytest.mark.parametrize(
    "statuses, passed", [("PASS SKIP", True), ("PASS FAIL", False), ("SKIP SKIP", False)]
)
def test_run_passes_only_with_a_pass_and_no_failure(statuses, passed):
    assert report.succeeded([report.Outcome(status, "") for status in statuses.split()]) == passed


@pytest.mark.parametrize(
    "script, error, message",
    [
        ("echo {}; echo broken >&2; exit 3", Failed, "status 3: broken"),
        ("echo hello", Failed, "printed no claims"),
        ("echo no JAX >&2; exit 77", Unavailable, "no JAX"),
    ],
)
def test_workload_that_ends_badly_is_explained(machine, script, error, message):
    with pytest.raises(error, match=message):
        machine.run("name", Workload(["sh", "-c", script]))


def test_slowdown_is_given_only_for_a_tool_that_saw_the_kernels():
    untraced = {"launch_ns": 2000, "gpu_bound_step_ns": 1e6}
    traced = {"launch_ns": 2500, "gpu_bound_step_ns": 1.01e6, "least_kernels": 10}
    assert overhead.slowdown("tool", traced | {"kernels_seen": 10}, untraced) == Finding(
        True,
        "tool: a launch 2500 ns (+500 ns, +25.0%), a GPU-bound step 1010000 ns (+10000 ns, +1.0%)",
    )
    idle = overhead.slowdown("tool", traced | {"kernels_seen": 9}, untraced)
    assert not idle.holds and " ns" not in idle.text


def test_nothing_runs_past_the_deadline(machine):
    machine.deadline = time.monotonic() + 0.2
    for _ in range(2):
        with pytest.raises(Failed, match="was stopped|no time was left"):
            machine.run("name", Workload(["sleep", "50"]))


def test_without_a_gpu_it_says_so_and_fails(tmp_path):
    done = gpu_check("-o", tmp_path / "out", status=1, CUDA_VISIBLE_DEVICES="")
    assert done.stderr.startswith("gpu-check: no GPU: ")
    assert done.stdout == ""
    assert not (tmp_path / "out").exists()


def test_earlier_results_are_never_overwritten(tmp_path):
    (tmp_path / "report.txt").write_text("earlier")
    assert "is not empty" in gpu_check("-o", tmp_path, status=1).stderr
    assert (tmp_path / "report.txt").read_text() == "earlier"


FAULTS = {name: fault for name, (_, fault) in zip(CHECKS, ROWS, strict=True) if fault}
TORCH = [name for name in FAULTS if re.search("torch|profiler|nccl", name)]


def test_rehearsal_passes_and_says_that_it_is_simulated(tmp_path):
    checks = [name for name in CHECKS if name not in TORCH]
    done = gpu_check("--simulate", "-o", tmp_path, *checks, status=0, CUDA_SIM_DEVICES="2")
    lines = done.stdout.splitlines()
    assert "SIMULATED" in lines[0]
    passed = [line.split()[1] for line in lines if line.startswith("PASS ")]
    assert passed == [name for name in checks if name in FAULTS]
    assert lines[-1].startswith("PASSED (SIMULATED)")
    assert (tmp_path / "report.txt").read_text() == done.stdout
    assert list(tmp_path.glob("devices/run/*.cutrace"))
    assert re.search(r"only kernels enabled lost the times of [1-9]", done.stdout)


def test_harmless_clock_skew_is_reported_and_passes(tmp_path):
    done = gpu_check("--simulate", "-o", tmp_path, "graphs", status=0, CUDA_SIM_EARLY_NS="200000")
    assert "noted: The GPU's clock ran up to" in done.stdout


def with_torch(name):
    return pytest.param(name, marks=[pytest.mark.pytorch, pytest.mark.heavy, unsanitized])


@pytest.mark.parametrize("name", [with_torch(name) for name in TORCH])
def test_rehearsal_passes_with_real_pytorch(tmp_path, name):
    environments.torch_python("2.11")
    gpu_check("--simulate", "-o", tmp_path, name, status=0)


@pytest.mark.parametrize("name", [with_torch(name) if name in TORCH else name for name in FAULTS])
def test_each_check_fails_under_its_fault(tmp_path, name):
    if name in TORCH:
        environments.torch_python("2.11")
    setting, _, value = FAULTS[name].partition("=")
    done = gpu_check("--simulate", "-o", tmp_path, name, status=1, **{f"CUDA_SIM_{setting}": value})
    assert f"FAIL  {name}" in done.stdout and "the check itself broke" not in done.stdout


def test_a_second_run_resumes_where_the_time_limit_stopped_the_first(tmp_path):
    command = ["--simulate", "-o", tmp_path, "graphs"]
    gpu_check(*command, status=0)
    cut = gpu_check(*command, "quick-exit", "devices", "--time-limit", "0.5", status=1)
    assert "1 passed, 0 failed, 0 skipped; no time was left for quick-exit, devices" in cut.stdout

    resumed = gpu_check(*command, "quick-exit", "devices", status=0).stdout
    assert re.findall(r"^PASS +(\S+)", resumed, re.M) == ["quick-exit", "devices"]
    assert "PASSED (SIMULATED): 3 passed" in resumed
    assert "has these results already" in gpu_check(*command, status=1).stderr
    other = gpu_check(*command, "fork", status=1, CUDA_SIM_DRIVER_VERSION="13010")
    assert "has the results of libtrace.so" in other.stderr


def test_the_archive_holds_small_traces_and_the_log_and_names_what_it_lacks(tmp_path):
    gpu_check("--simulate", "-o", tmp_path, "callbacks", status=0)
    (tmp_path / "large").write_bytes(bytes(3 << 20))
    gpu_check("--simulate", "-o", tmp_path, "graphs", status=0)
    with tarfile.open(tmp_path / "gpu-check.tar.gz") as archive:
        names = " ".join(archive.getnames())
        assert archive.extractfile("gpu-check/left-out.txt").read() == b"large: 3145728 bytes\n"
    assert all(part in names for part in ("report.txt", "callbacks.jsonl", ".cutrace"))


@pytest.mark.parametrize(
    ("quirk", "says"),
    [({}, "0 of"), ({"CUDA_SIM_MEMSET_KERNELS": "1"}, "memset records\n  logged:    1\n")],
)
def test_a_log_of_callbacks_is_compared_with_the_simulators(tmp_path, quirk, says):
    gpu_check("--simulate", "-o", tmp_path, "callbacks", status=len(quirk), **quirk)
    log = tmp_path / "callbacks/callbacks.jsonl"
    command = [sys.executable, ROOT / "scripts/compare-callbacks", "--build", BUILD, log]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == len(quirk) and says in done.stdout


@pytest.mark.parametrize(
    "fault, complaint",
    [
        ({"CUDA_SIM_DROP_EVERY": "100"}, "BAD runs of *tick_kernel*"),
        ({"CUDA_SIM_ZERO_TIME_EVERY": "10"}, "BAD time in *spin_ns*"),
        ({"CUDA_SIM_SUBSCRIBER_TAKEN": "1"}, "BAD runs of *spin_ns*: 0"),
        ({"CUDA_SIM_FAIL_CALL": "cudaMalloc"}, "it fails without cutrace too"),
    ],
)
def test_rehearsal_fails_on_a_faulty_machine(tmp_path, fault, complaint):
    assert complaint in gpu_check("--simulate", "-o", tmp_path, "shared", status=1, **fault).stdout
