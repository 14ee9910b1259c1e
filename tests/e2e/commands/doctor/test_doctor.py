"""cutrace doctor foretells what a recording will hold, without running the program."""

import json
import os
import re
import resource
import shutil
import subprocess
import sys

import pytest

import environments
import recording
import simulator
import tracefile
from harness import BUILD, CUTRACE, PROGRAMS, cutrace

EVERYTHING = {"calls", "gpu_times", "ranges", "native_stacks", "python_stacks"}


class Diagnosis:
    def __init__(self, *program, flags=(), env=None, simulated=True, command=CUTRACE, **options):
        variables = simulator.variables(**({} if simulated is True else simulated or {}))
        variables = (variables if simulated else {}) | (env or {})
        done = subprocess.run(
            [command, "doctor", "--format=json", *flags, "--", *program],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            capture_output=True,
            check=True,
            timeout=120,
            **options,
        )
        report = json.loads(done.stdout)
        self.ok = report["ok"]
        self.checks = {check["name"]: check for check in report["checks"]}
        self.captures = {kind: about["captured"] for kind, about in report["captures"].items()}
        self.problems = {c["name"] for c in report["checks"] if c["status"] == "problem"}
        self.missing = {kind for kind, captured in self.captures.items() if captured == "no"}
        assert self.ok == (not self.problems)

    def says(self, name):
        return f"{self.checks[name]['finding']}. {self.checks[name]['remedy']}"


def compile_program(path, *flags, source="int main(void) { return 0; }"):
    subprocess.run(["cc", "-xc", "-", *flags, "-o", path], input=source, text=True, check=True)
    return path


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def recorded_cupti_version(run, *command, **options):
    recording.record(run, *command, **options)
    (path,) = run.glob("*.cutrace")
    recording.summary(run)
    return tracefile.read(path)["process"][-1]["cupti_version"]


def test_a_sound_machine_has_no_problem_and_is_told_about_other_profilers(tmp_path):
    found = Diagnosis(env={"TMPDIR": tmp_path}, cwd=tmp_path)
    assert found.ok and found.captures == dict.fromkeys(EVERYTHING, "yes")
    assert found.checks["driver"]["version"] == "13.0"
    assert found.checks["cupti"]["path"] == str(simulator.CUPTI)
    assert found.checks["libunwind"]["version"].startswith("8")
    assert all(word in found.says("profilers") for word in ("torch.profiler", "JAX", "--cupti off"))
    assert not list(tmp_path.iterdir())


def test_with_no_driver_a_static_runtime_gives_no_calls_and_a_shared_one_some(tmp_path):
    shared = Diagnosis(PROGRAMS / "launch_storm", simulated=False)
    if "driver" not in shared.problems:
        pytest.skip("this machine has a GPU")
    assert (shared.captures["calls"], shared.captures["gpu_times"]) == ("partly", "no")
    assert (shared.checks["runtime"]["version"], shared.problems) == ("13", {"driver"})

    static = Diagnosis(PROGRAMS / "launch_storm-static", simulated=False)
    assert static.captures["calls"] == "no" and "-cudart shared" in static.says("runtime")
    assert static.checks["runtime"]["version"] == "13"


def test_with_cupti_a_static_runtime_is_no_problem():
    found = Diagnosis(PROGRAMS / "launch_storm-sim")
    assert "statically" in found.says("runtime")
    assert found.ok and found.missing == {"python_stacks"}


@pytest.mark.parametrize(
    ("settings", "cupti"),
    [
        ({"cupti_version": 14}, ""),
        ({"cupti_version": 140000}, ""),
        ({"driver_version": 11080}, ""),
        ({"driver_version": 12080}, simulator.CUPTI),
        ({"devices": 1}, "/nowhere/libcupti.so"),
        ({"devices": 1}, "libm.so.6"),
    ],
)
def test_an_unusable_cupti_gets_the_words_that_the_recording_does(tmp_path, settings, cupti):
    options = {"simulated": settings, "env": {"CUTRACE_CUPTI": cupti}}
    found = Diagnosis(PROGRAMS / "launch_storm", **options)
    recording.record(tmp_path, PROGRAMS / "launch_storm", 1, 5, **options)
    (warning,) = recording.summary(tmp_path)["warnings"]
    assert found.problems == {"cupti"} and "gpu_times" in found.missing
    assert found.says("cupti") in warning


@pytest.mark.parametrize("driver", [12080, 13000])
@pytest.mark.parametrize("name", ["launch_storm", "launch_storm-sim", "driver_api"])
def test_it_finds_the_cupti_that_the_recorder_does(tmp_path, name, driver):
    settings = {"driver_version": driver}
    found = Diagnosis(PROGRAMS / name, simulated=settings)
    arguments = [5] if name == "driver_api" else [1, 5]
    used = recorded_cupti_version(tmp_path, PROGRAMS / name, *arguments, simulated=settings)
    assert found.checks["cupti"]["version"] == str(used) != "0"


@pytest.mark.parametrize("through_env", [False, True])
def test_a_script_gets_the_cupti_of_its_interpreters_environment(tmp_path, through_env):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    wheel = next(venv.glob("lib/*/site-packages")) / "nvidia" / "cuda_cupti" / "lib"
    wheel.mkdir(parents=True)
    shutil.copy(simulator.CUPTI12, wheel)
    first_line = "#!/usr/bin/env -S python -u" if through_env else f"#!{venv}/bin/python"
    body = "import ctypes\nctypes.CDLL('libcuda.so.1').cuInit(0)\n"
    train = script(tmp_path / "train.py", f"{first_line}\n{body}")
    options = {"simulated": True, "env": {"PATH": f"{venv}/bin:{os.environ['PATH']}"}}

    found = Diagnosis(train, **options)
    assert found.checks["script"]["path"] == str(train)
    assert found.checks["python"]["version"] == "{}.{}".format(*sys.version_info)
    assert found.checks["cupti"]["path"] == str(wheel / "libcupti.so.12")
    assert recorded_cupti_version(tmp_path / "run", train, **options) == 26


@pytest.mark.parametrize("version", environments.PYTHON_VERSIONS)
def test_every_python_that_we_trace_is_supported(version):
    found = Diagnosis(environments.python(version))
    assert found.ok and not found.missing and found.checks["python"]["version"] == version


def test_other_pythons_get_no_python_stacks(tmp_path):
    source = "void Py_GetVersion(void) {} int main(void) { return 0; }"
    for name in ("python3.9", "python3.99", "python3.14t"):
        found = Diagnosis(compile_program(tmp_path / name, "-rdynamic", source=source))
        assert found.problems == {"python"} and found.missing == {"python_stacks"}
        first, *_, last = environments.PYTHON_VERSIONS
        assert f"CPython {first} to {last}" in found.says("python")


@pytest.mark.parametrize(
    ("variable", "lost"),
    [("CUDA_INJECTION64_PATH", "gpu_times"), ("NVTX_INJECTION64_PATH", "ranges")],
)
def test_another_tools_injection_is_a_problem(variable, lost):
    found = Diagnosis(env={variable: "/opt/libOther.so"})
    assert found.missing == {lost} and f"unset {variable}" in found.says("injection")
    assert Diagnosis(env={variable: BUILD / "libtrace.so"}).ok


def test_leaving_cupti_to_another_tool_is_no_problem():
    found = Diagnosis(flags=["--cupti=off"], env={"CUDA_INJECTION64_PATH": "/opt/libOther.so"})
    assert found.ok and found.missing == {"gpu_times"} and "profilers" not in found.checks


def test_other_preloads_and_chosen_options_are_taken_into_account():
    found = Diagnosis(env={"LD_PRELOAD": "libm.so.6", "CUTRACE_STACKS": "python"})
    assert found.ok and "libm.so.6" in found.says("preloads")
    assert found.missing == {"native_stacks"}


def make_static(path):
    compile_program(path, "-static")


def make_foreign(path):
    image = bytearray(compile_program(path).read_bytes())
    image[18:20] = (21).to_bytes(2, "little")  # e_machine: PowerPC
    path.write_bytes(image)


def make_setuid(path):
    if os.geteuid() or os.statvfs(path.parent).f_flag & os.ST_NOSUID:
        pytest.skip("needs root, and a file system that allows setuid")
    os.chown(compile_program(path), 12345, -1)
    path.chmod(0o4755)


@pytest.mark.parametrize(
    ("make", "cause"),
    [(make_static, "statically"), (make_foreign, "architecture"), (make_setuid, "setuid")],
)
def test_a_program_that_will_not_load_the_recorder_gives_nothing(tmp_path, make, cause):
    make(tmp_path / "app")
    found = Diagnosis(tmp_path / "app")
    assert found.problems == {"program"} and found.missing == EVERYTHING
    assert cause in found.says("program")


def test_neither_the_program_nor_its_libraries_are_run(tmp_path):
    source = f'#include <stdio.h>\n__attribute__((constructor)) void f(void) {{ fopen("{tmp_path}/ran", "w"); }}'  # noqa: E501
    library = compile_program(tmp_path / "libplugin.so", "-shared", "-fPIC", source=source)
    linked = compile_program(tmp_path / "linked", "-xnone", "-Wl,--no-as-needed", library)
    audited = compile_program(tmp_path / "audited", f"-Wl,--audit={library}")
    for program in (linked, audited, script(tmp_path / "run.sh", "#!/bin/sh\ntouch ran\n")):
        assert Diagnosis(program, "--help", cwd=tmp_path).ok
    assert not (tmp_path / "ran").exists()
    subprocess.run(linked, check=True)
    assert (tmp_path / "ran").exists()


def test_an_old_runtime_is_a_warning_and_a_missing_one_a_problem(tmp_path):
    name = "libcudart.so.11.0"
    library = compile_program(tmp_path / name, "-shared", f"-Wl,-soname,{name}", source="")
    flags = ("-xnone", "-Wl,--no-as-needed,-rpath,$ORIGIN", library)
    app = compile_program(tmp_path / "app", *flags)
    found = Diagnosis(app)
    assert (found.checks["runtime"]["version"], found.captures["calls"]) == ("11", "partly")
    library.unlink()
    assert name in Diagnosis(app).says("libraries")


@pytest.mark.parametrize(
    ("files", "cause"),
    [([], "libtrace.so is missing"), (["libtrace.so"], "cutrace-collector: it is missing")],
)
def test_a_missing_part_of_the_recorder_is_named(tmp_path, files, cause):
    for name in ["cutrace", *files]:
        shutil.copy(BUILD / name, tmp_path)
    found = Diagnosis(command=tmp_path / "cutrace")
    assert found.missing == EVERYTHING and cause in found.says("recorder")


@pytest.mark.parametrize(("size", "problems"), [(1 << 30, set()), (1 << 16, {"recorder"})])
def test_a_limit_is_a_warning_until_it_stops_the_recorder(size, problems):
    found = Diagnosis(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
    assert found.problems == problems and "ulimit -f" in found.says("limits")


def test_what_cannot_be_run_is_an_error_with_its_cause(tmp_path):
    (tmp_path / "data").write_text("text")
    causes = {
        "./absent": "No such file",
        "data": "put ./ before",
        "./data": "chmod +x",
        script(tmp_path / "plain", "echo"): "neither an ELF program nor a script",
        script(tmp_path / "orphan", "#!/nowhere/python\n"): "cannot run /nowhere/python",
        script(tmp_path / "loop", f"#!{tmp_path}/loop\n"): "cannot examine",
    }
    for name, cause in causes.items():
        assert cause in cutrace("doctor", name, status=1, cwd=tmp_path).stderr


def test_the_table_gives_each_problem_with_its_remedy():
    env = simulator.environment(cupti_version=14) | {"COLUMNS": "500"}
    shown = cutrace("doctor", env=env).stdout
    assert re.search(r"^problem +cupti .* is too old.*\n +Name another with --cupti$", shown, re.M)
    assert re.search(r"^no +Kernel and copy times +there is no usable libcupti$", shown, re.M)
