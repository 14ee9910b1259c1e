"""Gathers what the check needs into a directory that runs on another machine.

The directory has a checkout's layout. Our binaries find their libraries through a search path of
their own, because LD_LIBRARY_PATH would force those libraries on the frameworks as well.
"""

import re
import shutil
import subprocess
from pathlib import Path

from .machine import ROOT, Failed

PRODUCT = ["cutrace", "cutrace-collector", "libtrace.so"]
PROGRAMS = ["tests/gpu/cublas_gemm", "tests/gpu/scenarios", "tests/gpu/scenarios-static"]
# libtrace.so opens this at run time, so ldd does not list it.
UNWINDER = "libunwind.so.8"
# Every machine has these, and they must match its loader.
SYSTEM_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(binary: Path) -> set[Path]:
    listed = re.findall(r"^\s*(\S+) => (/.*) \(0x", output_of("ldd", binary), re.M)
    return {Path(path) for name, path in listed if not SYSTEM_LIBRARY.match(name)}


def gather(build: Path, bundle: Path) -> int:
    """Fill the directory `bundle` from `build`, and return its size in bytes."""
    if not shutil.which("patchelf"):
        raise Failed("making a bundle takes patchelf: apt-get install patchelf")
    sources = [ROOT / "scripts/gpu-check", *(ROOT / "tests/gpu").rglob("*.py")]
    copies = {bundle / source.relative_to(ROOT): source for source in sources}
    copies |= {bundle / "build" / name: build / name for name in PRODUCT + PROGRAMS}

    unwinder = Path(output_of("cc", f"-print-file-name={UNWINDER}").strip())
    binaries = [unwinder, *(build / name for name in PRODUCT)]
    libraries = {unwinder}.union(*map(libraries_of, binaries))
    copies |= {bundle / "build/lib" / library.name: library for library in libraries}

    for copy, source in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    for name in PRODUCT:
        # Unlike a RUNPATH, an RPATH also serves the libraries' own needs.
        output_of(
            "patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/lib", bundle / "build" / name
        )
    return sum(copy.stat().st_size for copy in copies)
