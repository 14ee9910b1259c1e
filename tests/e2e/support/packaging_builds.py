"""Builds of a copy of the checkout, for the tests of installing it.

Each build starts from nothing, in a copy that is removed before its product is tried. Only ccache
carries anything from one to the next.
"""

import fcntl
import os
import platform
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from environments import CACHE
from harness import ROOT

SOURCES = [
    "CMakeLists.txt", "LICENSE", "README.md", "cmake", "collector", "docs", "fleet", "packaging",
    "preload", "pyproject.toml", "scripts", "tests", "viewer",
]  # fmt: skip
OWN_ARCHITECTURE = platform.machine()
BARE_ENVIRONMENT = {"PATH": "/usr/bin:/bin"}


def sh(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout[-4000:] + done.stderr[-4000:]
    return done


def copy_checkout(source):
    source.mkdir()
    sh("cp", "-r", *SOURCES, source, cwd=ROOT)
    return source


@contextmanager
def fresh_checkout(directory, keep=False):
    """Yields a copy of the checkout, and a function that runs a command in it."""
    source = copy_checkout(directory / "source")
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("CUTRACE")}
    environment = inherited | {
        "CMAKE_GENERATOR": "Ninja",
        "CMAKE_C_COMPILER_LAUNCHER": "ccache",
        "CCACHE_DIR": str(CACHE / "ccache-installing"),
        "CCACHE_MAXSIZE": "200M",
        "CCACHE_BASEDIR": str(directory),
        "CCACHE_NOHASHDIR": "1",
        "SKBUILD_BUILD_DIR": "build",
        "TMPDIR": str(directory),
    }
    # Builds take turns, so that each finds in ccache what the last one compiled.
    with locked(CACHE / ".installing.lock"):
        yield source, lambda *command: sh(*command, cwd=source, env=environment)
    if not keep:
        shutil.rmtree(source)


@contextmanager
def locked(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def made_once(tmp_path_factory, name, make):
    """A directory that make(directory) has filled, once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    directory = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with locked(directory.with_suffix(".lock")):
        if not (directory / "done").exists():
            directory.mkdir()  # fails at once after another worker's failure
            make(directory)
            (directory / "done").touch()
    return directory


def package(tmp_path_factory, arch, *flags):
    """What scripts/package makes, once its sources and build are gone."""
    if arch == "x86_64" and not shutil.which("micromamba"):
        pytest.skip("no micromamba, which scripts/package needs for glibc 2.28")

    def make(directory):
        with fresh_checkout(directory) as (_, run):
            made = run("scripts/package", "--arch", arch, *flags, "-o", directory / "dist").stdout
        assert [made] == [f"{path}\n" for path in directory.glob("dist/*")]

    (path,) = made_once(tmp_path_factory, "".join([arch, *flags]), make).glob("dist/*")
    return path


def wheel(tmp_path_factory, arch=OWN_ARCHITECTURE):
    return package(tmp_path_factory, arch, "--wheel")


def unpacked_tarball(tmp_path_factory, arch=OWN_ARCHITECTURE):
    archive = package(tmp_path_factory, arch)

    def make(directory):
        sh("tar", "-xf", archive, "--strip-components=1", "-C", directory)

    return made_once(tmp_path_factory, f"tarball-{arch}", make)
