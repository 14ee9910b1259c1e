"""Make the installation under a prefix need only glibc. Usage: carry_libraries.py PREFIX

Each library is copied beside our binaries under a name of our own, libcutrace-NAME.so. The loader
matches by name, so the traced program never gets our copy and we never get the program's.
"""

import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

from notices import output_of, write_notices

GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread))\.so")
UNWINDER = "libunwind.so.8"  # libtrace.so opens it at run time, so ldd does not list it
STATIC_LIBRARIES = ["libiberty.a"]
DT_SYMBOLIC = 16


def private_name(soname: str) -> str:
    return f"libcutrace-{soname.removeprefix('lib').partition('.so')[0]}.so"


def system_library(name: str) -> Path:
    return Path(output_of("cc", f"-print-file-name={name}").strip())


def libraries_of(binary: Path) -> dict[str, Path]:
    listed = re.findall(r"^\s*(\S+) => (/.*) \(0x", output_of("ldd", binary), re.M)
    return {soname: Path(path) for soname, path in listed if not GLIBC.match(soname)}


def link_privately(binary: Path) -> None:
    """One change a call: older versions of patchelf corrupt a file when given several kinds."""
    for soname in output_of("patchelf", "--print-needed", binary).split():
        if not GLIBC.match(soname):
            output_of("patchelf", "--replace-needed", soname, private_name(soname), binary)
    # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH.
    output_of("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", binary)


def bind_to_itself(library: Path) -> None:
    """Keep a library from calling into the program's own copy, which exports the same symbols.

    patchelf cannot add DT_SYMBOLIC, but it can add a first entry for us to overwrite.
    """
    output_of("patchelf", "--add-needed", "placeholder", library)
    listing = output_of("readelf", "--dynamic", library)
    found = re.search(r"offset (0x\w+) .*\n.*\n.*\[placeholder\]", listing)
    if not found:
        sys.exit(f"this version of patchelf did not put the new entry first in {library}")
    with library.open("r+b") as file:
        file.seek(int(found[1], 16))
        file.write(struct.pack("qQ", DT_SYMBOLIC, 0))


def oldest_glibc(binaries: list[Path]) -> str:
    needs = output_of("readelf", "--version-info", *binaries)
    versions = re.findall(r"Name: GLIBC_(\d+)\.(\d+)", needs.replace("ABI_DT_RELR", "2.36"))
    return ".".join(max(versions, key=lambda version: tuple(map(int, version))))


def carry_libraries(prefix: Path) -> None:
    directory = prefix / "libexec/cutrace"
    ours = [directory / name for name in ("cutrace", "cutrace-collector", "libtrace.so")]
    unwinder = system_library(UNWINDER)
    in_program = {UNWINDER: unwinder} | libraries_of(unwinder)
    libraries = in_program | {
        name: path for own in ours for name, path in libraries_of(own).items()
    }

    for soname, source in libraries.items():
        copy = Path(shutil.copyfile(source, directory / private_name(soname)))
        output_of("patchelf", "--set-soname", copy.name, copy)
        link_privately(copy)
        if soname in in_program:
            bind_to_itself(copy)
    for binary in ours:
        link_privately(binary)

    documents = prefix / "share/doc/cutrace"
    origins = {private_name(soname): source for soname, source in libraries.items()}
    write_notices(
        documents / "licences", origins | {name: system_library(name) for name in STATIC_LIBRARIES}
    )
    glibc = oldest_glibc([*ours, *directory.glob("libcutrace-*.so")])
    (documents / "requirements.txt").write_text(f"glibc {glibc} or later\n")


if __name__ == "__main__":
    try:
        carry_libraries(Path(sys.argv[1]))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot gather the libraries: {error}")
