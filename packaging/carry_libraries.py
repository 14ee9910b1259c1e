"""Make an installation need only glibc, and print which. Usage: carry_libraries.py TREE ROOT

The installation is somewhere in TREE, and ROOT has the libraries that it was built against. Each is
copied beside our binaries under a name of our own, libcutrace-NAME.so. The loader matches by name,
so the traced program never gets our copy and we never get the program's. Nothing is run, so the
files may be for another architecture.
"""

import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

from notices import write_notices
from roots import packages_by_library

# Those of the machine that runs it. Only the workloads of scripts/gpu-check need more than glibc.
NOT_CARRIED = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|cu[bd]\w+))\.so")
UNWINDER = "libunwind.so.8"
STATIC_LIBRARIES = ["libiberty.a"]
OLDEST_TESTED_GLIBC = ("2", "28")
DT_SYMBOLIC = 16


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, env=os.environ | {"LC_ALL": "C"}, text=True)


def private_name(soname: str) -> str:
    return f"libcutrace-{soname.removeprefix('lib').partition('.so')[0]}.so"


def binaries_under(directory: Path) -> list[Path]:
    files = (path for path in directory.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def link_privately(binary: Path, directory: Path) -> list[str]:
    """Have a binary take its libraries from `directory` alone, and return their former names.

    One change a call: older versions of patchelf corrupt a file when given several kinds.
    """
    needed = output_of("patchelf", "--print-needed", binary).split()
    carried = [soname for soname in needed if not NOT_CARRIED.match(soname)]
    for soname in carried:
        output_of("patchelf", "--replace-needed", soname, private_name(soname), binary)
    if carried:
        # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH.
        path = Path("$ORIGIN", os.path.relpath(directory, binary.parent))
        output_of("patchelf", "--force-rpath", "--set-rpath", path, binary)
    else:
        output_of("patchelf", "--remove-rpath", binary)
    return carried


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
    return ".".join(
        max(OLDEST_TESTED_GLIBC, *versions, key=lambda version: tuple(map(int, version)))
    )


def carry_libraries(tree: Path, root: Path) -> str:
    (directory,) = tree.rglob("libexec/cutrace")
    packages = packages_by_library(root)
    carried = {name: packages[name] for name in STATIC_LIBRARIES}
    wanted = [name for path in binaries_under(tree) for name in link_privately(path, directory)]
    # Where libtrace.so uses libunwind, it opens it at run time.
    if private_name(UNWINDER).encode() in (directory / "libtrace.so").read_bytes():
        wanted.append(UNWINDER)

    while wanted:
        soname = wanted.pop()
        copy = directory / private_name(soname)
        if copy.name in carried:
            continue
        carried[copy.name] = packages[soname]
        shutil.copyfile(packages[soname].libraries[soname], copy)
        output_of("patchelf", "--set-soname", copy.name, copy)
        wanted += link_privately(copy, directory)
        if soname == UNWINDER:
            bind_to_itself(copy)

    documents = directory.parents[1] / "share/doc/cutrace"
    write_notices(documents / "licences", carried)
    glibc = oldest_glibc(binaries_under(tree))
    (documents / "requirements.txt").write_text(f"glibc {glibc} or later\n")
    return glibc


if __name__ == "__main__":
    try:
        print(carry_libraries(Path(sys.argv[1]), Path(sys.argv[2])))
    except (OSError, KeyError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot gather the libraries: {error}. Remove {sys.argv[2]}, and package again")
