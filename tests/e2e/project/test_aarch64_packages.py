"""The packages for Arm are made on this machine, and do the main job on an emulated one."""

import json
import re
import shutil
import sys

import pytest

from harness import IS_SANITIZED, ROOT
from package_checks import WHEEL_TAGS, binaries_in, check_notices, check_stated_glibc
from packaging_builds import sh, unpacked_tarball, wheel

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(IS_SANITIZED, reason="these make builds of their own"),
    pytest.mark.timeout(1800),
]


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    return unpacked_tarball(tmp_path_factory, "aarch64")


def test_tarball_states_its_glibc_and_its_libraries_licences(tarball):
    check_stated_glibc(tarball, "aarch64")
    check_notices(tarball)
    headers = sh("readelf", "--file-header", *binaries_in(tarball)).stdout
    assert set(re.findall(r"Machine: +(.*)", headers)) == {"AArch64"}


def test_both_packages_record_on_a_kernel_with_64k_pages(tarball, tmp_path_factory, tmp_path):
    made = wheel(tmp_path_factory, "aarch64")
    assert made.name.endswith(f"-py3-none-{WHEEL_TAGS['aarch64']}.whl")
    install = ["--no-index", "--only-binary=:all:", "--platform", WHEEL_TAGS["aarch64"]]
    sh(sys.executable, "-m", "pip", "install", *install, "--target", tmp_path / "wheel", made)
    shutil.copytree(tarball, tmp_path / "tarball", symlinks=True)
    script = """
        tests=$PWD/tarball/libexec/cutrace/tests
        export LD_LIBRARY_PATH=$tests/simulator CUTRACE_CUPTI=$tests/simulator/libcupti.so.13
        for way in tarball wheel; do
            $way/bin/cutrace record -o $way-run -- $tests/gpu/scenarios launches
            $way/bin/cutrace summary $way-run --format json > $way.json
            $way/bin/cutrace flame $way-run --format folded > $way.folded
        done"""
    sh(ROOT / "scripts/aarch64", "--no-build", "bash", "-ec", script, cwd=tmp_path)
    for way in ("tarball", "wheel"):
        summary = json.loads((tmp_path / f"{way}.json").read_text())
        assert summary["complete"] and summary["totals"]["kernel_count"] > 0
        stacks = (tmp_path / f"{way}.folded").read_text().splitlines()
        assert any(stack.startswith("main (scenarios.cu") for stack in stacks)
        assert all("(scenarios.cu:" in stack for stack in stacks)
