"""Where scripts/test put the interpreters, libraries and browser that tests use.

A function that cannot find its thing skips the calling test and says what to run, so call it
inside a test or fixture. Only pythons() and PYTHON_VERSIONS are for use at import time.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cutrace"

_LISTED = re.findall(r"^3\.\d+t?$", (ROOT / "scripts/packages/pythons.txt").read_text(), re.M)
PYTHON_VERSIONS = [version for version in _LISTED if not version.endswith("t")]


def _existing(path, what, remedy="scripts/test installs it"):
    if not path.exists():
        pytest.skip(f"no {what}: {remedy}")
    return path


def _interpreter(version):
    return (CACHE / f"python-{version}" / "bin" / f"python{version}").resolve()


def pythons():
    """The ordinary CPython builds that are installed, with headers: {"3.12": path}."""
    paths = {version: _interpreter(version) for version in PYTHON_VERSIONS}
    return {version: path for version, path in paths.items() if path.exists()}


def python(version):
    """One interpreter. Parametrise over PYTHON_VERSIONS, and a missing one shows as a skip."""
    remedy = "scripts/test takes it from pyenv or micromamba"
    return _existing(_interpreter(version), f"Python {version}", remedy)


def free_threaded_python():
    return python(next(version for version in _LISTED if version.endswith("t")))


def torch_python(release="2.11"):
    """An interpreter with scripts/packages/torch-RELEASE.txt, for tests marked `pytorch`."""
    directory = CACHE / f"torch-{release}"
    remedy = f"scripts/simulate --torch {release} true installs it"
    _existing(directory / "installed.txt", f"PyTorch {release}", remedy)
    return directory / "bin" / "python"


def heavy_python():
    """torch_python() with tests/requirements-heavy.txt too, for tests marked `heavy`."""
    interpreter = torch_python()
    stamp = interpreter.parents[1] / "installed-heavy.txt"
    _existing(stamp, "readers of PyTorch traces", "scripts/test --all installs them")
    return interpreter


def spark_python():
    """An interpreter with PySpark, for tests marked `heavy`."""
    _existing(CACHE / "spark" / "installed.txt", "Spark", "scripts/test --all installs it")
    return CACHE / "spark" / "bin" / "python"


def _library_dir(library, major, cmake_variable, wheel):
    if major == 12:
        directory = CACHE / "cuda-12" / "nvidia" / wheel / "lib"
    else:
        cache = (BUILD / "CMakeCache.txt").read_text()
        directory = Path(re.search(rf"^{cmake_variable}:\w+=(.*)$", cache, re.M)[1])
    soname = f"{library}.so.{major}"
    return _existing(directory / soname, soname).parent


def cudart_dir(major):
    """The directory of NVIDIA's own libcudart.so.MAJOR. Its headers are in ../include."""
    return _library_dir("libcudart", major, "CUDA_LIBRARY_DIR", "cuda_runtime")


def cupti_dir(major):
    """The directory of NVIDIA's own libcupti.so.MAJOR. Its headers are in ../include."""
    return _library_dir("libcupti", major, "CUPTI_LIBRARY_DIR", "cuda_cupti")


def chromium():
    """Playwright's own Chromium where scripts/test had to fetch it, or else the system's."""
    fetched = max(CACHE.glob("playwright/chromium-*/chrome-linux*/chrome"), default=None)
    found = fetched or shutil.which("chromium")
    if not found:
        pytest.skip("no Chromium: scripts/test installs it")
    return Path(found)


def prometheus_program(name):
    """promtool or prometheus-node-exporter."""
    return _existing(CACHE / "prometheus/usr/bin" / name, name)


def sqlite3():
    """SQLite's own shell."""
    return shutil.which("sqlite3") or pytest.skip("no sqlite3: scripts/test installs it")


def pprof():
    """Google's pprof, built at first use from the source that Debian and Ubuntu ship."""
    program, sources = CACHE / "pprof", Path("/usr/share/gocode")
    if not program.exists():
        _existing(sources / "src/github.com/google/pprof", "pprof source")
        go = shutil.which("go") or pytest.skip("no Go: scripts/test installs it")
        unfinished = CACHE / f"pprof.{os.getpid()}"
        subprocess.run(
            [go, "build", "-o", unfinished, "github.com/google/pprof"],
            env=os.environ | {"GOPATH": str(sources), "GO111MODULE": "off"},
            check=True,
        )
        unfinished.replace(program)
    return program
