"""cutrace doctor tries CUPTI, and with --self-test traces known work and checks the trace."""

import re
import subprocess

import pytest

import environments
import simulator
from harness import ROOT, cutrace_json


def doctor(tmp_path, *flags, status, **faults):
    environment = simulator.environment(**faults) | {"TMPDIR": str(tmp_path)}
    report = cutrace_json("doctor", *flags, status=status, env=environment)
    return {check["name"]: check for check in report["checks"]}


def test_it_passes_on_a_sound_machine_and_leaves_nothing(tmp_path):
    assert doctor(tmp_path, "--self-test", status=0)["self-test"]["status"] == "ok"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("faults", "says"),
    [
        ({"drop_every": 5}, "timed kernels: 16 in the trace, not 20"),
        ({"steal_after": 22}, "timed kernels of the graph: 0 in the trace, not 20"),
        ({"fail_cupti": "cuptiActivityEnable", "fail_cupti_after": 2}, "bytes copied: 0"),
        ({"fail_cupti": "cuptiGetGraphNodeId"}, "kernels with no stack: 20"),
        ({"kernel_ns": "spin=500000"}, "shortest kernel: 500000"),
    ],
    ids=lambda value: "" if isinstance(value, str) else next(iter(value)),
)
def test_a_wrong_trace_fails_and_is_kept(tmp_path, faults, says):
    check = doctor(tmp_path, "--self-test", status=1, **faults)["self-test"]
    assert says in check["finding"]
    assert cutrace_json("summary", check["path"])["calls"]


@pytest.mark.parametrize(
    ("faults", "says"),
    [
        ({"fail_call": "cuModuleLoadData"}, "cuModuleLoadData returned CUDA error 999"),
        ({"devices": 0}, "It cannot run: the driver has no GPU"),
    ],
)
def test_it_fails_when_the_work_cannot_be_done(tmp_path, faults, says):
    assert says in doctor(tmp_path, "--self-test", status=1, **faults)["self-test"]["finding"]


def test_plain_doctor_names_the_cupti_call_that_fails_and_does_not_fail_itself(tmp_path):
    check = doctor(tmp_path, status=0, fail_cupti="cuptiActivityEnable")["tracing"]
    assert check["status"] == "problem"
    assert re.search(r"cuptiActivityEnable.*ERROR_UNKNOWN.*130001.*CUDA 13\.0", check["finding"])
    assert not list(tmp_path.iterdir())


def test_the_cupti_with_known_faults_gets_a_warning(tmp_path):
    assert doctor(tmp_path, status=0, cupti_version=130000)["cupti-bugs"]["status"] == "warning"


def test_nvidias_assembler_accepts_the_kernel(tmp_path):
    source = (ROOT / "viewer/commands/doctor/trial_workload.c").read_text()
    literals = re.search(r"ptx\[\] =(.*?\");\n", source, re.S)[1].replace("TRIAL_KERNEL", '"spin"')
    ptx = "".join(re.findall(r'"(.*?)"', literals)).replace(r"\n", "\n")
    (tmp_path / "spin.ptx").write_text(ptx)
    ptxas = environments.cudart_dir(13).parent / "bin/ptxas"
    subprocess.run([ptxas, "-arch=sm_90", "spin.ptx"], cwd=tmp_path, check=True)
