"""The licence notices of the libraries that a package carries, from Debian's records of them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

COMMON_LICENCES = Path("/usr/share/common-licenses")
PREFACE = """\
cutrace is under the MIT licence. It comes with the libraries below, which have their own: see
PACKAGE.copyright, and the full texts that those name, in this folder.

Only the shared libraries' names and link settings were changed; any of them can be replaced by
another build under the same name. GLib is used under the LGPL 2.1 or later, and elfutils under the
LGPL 3 or later. Of libiberty only the C++ demangler is linked, whose licence is the GPL with an
exception that allows linking it into any program.

`apt-get source SOURCE=VERSION` fetches a library's source on {system}.

"""


def output_of(*command: str | Path) -> str:
    environment = os.environ | {"LC_ALL": "C"}
    return subprocess.check_output(command, env=environment, text=True)


def package_of(library: Path) -> str:
    """dpkg knows a file as under /lib or under /usr/lib, though they are one directory."""
    pattern = "*" + str(library.resolve()).removeprefix("/usr")
    try:
        return output_of("dpkg-query", "--search", pattern).partition(": ")[0]
    except (OSError, subprocess.CalledProcessError):
        sys.exit(f"no licence is on record for {library}: package on Debian or Ubuntu")


def copy_notice(package: str, directory: Path) -> None:
    name = package.partition(":")[0]
    notice = Path("/usr/share/doc", name, "copyright").read_text(encoding="utf-8")
    (directory / f"{name}.copyright").write_text(notice, encoding="utf-8")
    named = set(re.findall(rf"{COMMON_LICENCES}/([\w.-]*\w)", notice))
    # The LGPL 3 is written as additions to the GPL 3.
    for text in COMMON_LICENCES.iterdir():
        if text.name in named | {"GPL-3", "LGPL-3"}:
            shutil.copyfile(text, directory / text.name)


def write_notices(directory: Path, origins: dict[str, Path]) -> None:
    """`origins` gives, for each name in the package, the system's file that it came from."""
    directory.mkdir(parents=True, exist_ok=True)
    system = output_of("sh", "-c", '. /etc/os-release && printf %s "$PRETTY_NAME"')
    lines = [f"{'FILE':28}{'PACKAGE':20}SOURCE=VERSION\n"]
    for name, origin in sorted(origins.items()):
        package = package_of(origin)
        copy_notice(package, directory)
        row = "--showformat=${Package;-20}${source:Package}=${source:Version}\n"
        lines.append(f"{name:28}{output_of('dpkg-query', '--show', row, package)}")
    (directory / "README").write_text(PREFACE.format(system=system) + "".join(lines))
