"""The packages work, and leave programs alone, on the glibc of RHEL 8 and of Ubuntu 20.04."""

import functools
import json
import re
import shutil

import pytest

import old_system
import simulator
from environments import torch_python
from harness import IS_SANITIZED, ROOT
from package_checks import binaries_in
from packaging_builds import fresh_checkout, made_once, sh, unpacked_tarball, wheel

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(IS_SANITIZED, reason="these make builds of their own"),
    pytest.mark.timeout(1800),
]
TESTS = ["preload", "collector", "commands/record", "commands/hang"]
LEFT_OUT = [
    "test_the_library_needs_only_libc",  # here that is three files
    "test_a_tiny_address_space",  # each of which takes 2 MB of it
    "test_the_bare_preload_says",  # it copies the collector away from its libraries
]


@pytest.fixture(params=old_system.GLIBCS)
def glibc(request):
    old_system.require(request.param)
    return request.param


@pytest.fixture
def tarball(tmp_path_factory):
    return unpacked_tarball(tmp_path_factory)


@pytest.fixture
def run(glibc, tarball, tmp_path):
    return functools.partial(old_system.run, glibc, directory=tmp_path, visible=[tarball])


def test_the_root_has_that_glibc_and_no_compiler_or_new_system_call(glibc, run):
    script = """
import ctypes, os, shutil
print(os.confstr("CS_GNU_LIBC_VERSION"), shutil.which("cc"), shutil.which("gcc"))
print(ctypes.CDLL(None, use_errno=True).syscall(436, 100, 100, 0), ctypes.get_errno())
"""
    assert run("python3", "-c", script).stdout == f"glibc {glibc} None None\n-1 38\n"


@pytest.mark.parametrize("way", ["tarball", "wheel"])
def test_pytorch_is_recorded_with_both_stacks_and_host_samples(
    run, tarball, way, tmp_path_factory, tmp_path
):
    program = tarball / "bin/cutrace"
    if way == "wheel":
        run("python3", "-m", "venv", "venv")
        run("venv/bin/pip", "install", "--no-index", shutil.copy(wheel(tmp_path_factory), tmp_path))
        program = tmp_path / "venv/bin/cutrace"
    (packages,) = torch_python().parents[1].glob("lib/python*/site-packages")
    places = [tarball / "libexec/cutrace/tests/simulator", packages, tmp_path / "stubs"]
    sh(tarball / "tests/simulator/stubs.sh", *places)
    shutil.copy(ROOT / "examples/train.py", tmp_path)

    command = [program, "record", "--", "python3", "train.py", "--steps", 5]
    variables = {"PYTHONPATH": packages, "USER": "user", "CUDA_SIM_LEDGER": tmp_path / "ledger"}
    run(
        tarball / "tests/simulator/enter.sh", *places, *command,
        visible=[tarball, packages], env=variables,
    )  # fmt: skip

    summary = json.loads(run(program, "summary", "--format", "json").stdout)
    launched = sum(row["count"] for row in simulator.ledger(tmp_path / "ledger")["kernels"])
    assert summary["complete"] and summary["totals"]["kernel_count"] == launched > 0
    stacks = run(program, "flame", "--format", "folded", "--all-frames").stdout
    assert re.search(r"main \(train\.py.*;at::native::", stacks)
    samples = run(program, "flame", "--format", "folded", "--weight", "idle").stdout
    assert re.search(r"main \(train\.py.*;Documents\.__getitem__ \(train\.py", samples)


def test_gpu_check_runs_from_the_tarball(run, tarball):
    needs = sh("readelf", "--version-info", *binaries_in(tarball)).stdout
    assert max(map(int, re.findall(r"GLIBCXX_3\.4\.(\d+)", needs))) <= 25  # RHEL 8's libstdc++
    checks = ["self-test", "static", "shared", "callbacks"]
    done = run("python3", tarball / "scripts/gpu-check", "--simulate", *checks)
    assert "PASSED (SIMULATED): 4 passed" in done.stdout


@pytest.fixture
def packed_build(tarball, tmp_path_factory):
    """The tests' programs, built for that glibc, around the very files of the tarball."""

    def make(directory):
        with fresh_checkout(directory, keep=True) as (source, run):
            run("scripts/package", "-o", directory)
            run("cmake", "--build", "build-package-x86_64")
        for path in tarball.glob("libexec/cutrace/*"):
            if path.is_file():
                shutil.copy(path, source / "build-package-x86_64")

    return made_once(tmp_path_factory, "packed-build", make) / "source/build-package-x86_64"


def test_the_tests_of_recording_pass_there(glibc, packed_build, tmp_path):
    selection = [f"tests/e2e/{folder}" for folder in TESTS] + ["-m", "not heavy and not pytorch"]
    selection += ["-k", f"not ({' or '.join(LEFT_OUT)})"]
    done = old_system.run_tests(glibc, packed_build, *selection, directory=tmp_path)
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 300
