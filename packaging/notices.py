"""The licence notices of the libraries that a package carries."""

import re
import shutil
import textwrap
from pathlib import Path

from roots import Package

COMMON_LICENCES = Path("/usr/share/common-licenses")
PREFACE = """\
cutrace is under the MIT licence. It comes with the libraries below, which have their own: see
PACKAGE.copyright, and the full texts that those name, in this folder.

Only the shared libraries' names and link settings were changed; any of them can be replaced by
another build under the same name. GLib and any libiconv are used under the LGPL 2.1, and elfutils
under the LGPL 3. Of libiberty only the C++ demangler is linked, whose licence is the GPL with an
exception that allows linking it into any program.
"""
SOURCES = {
    "conda-forge": "From conda-forge. In the package that SOURCE names, info/recipe/ has the "
    "address of the source archive, the patches and the build script.",
    "Debian": "From {system}, where `apt-get source SOURCE` fetches the source.",
}


def copy_notice(package: Package, directory: Path) -> None:
    parts = [f"SPDX-License-Identifier: {package.licence}\n"] if package.licence else []
    notice = "\n".join(parts + [path.read_text(encoding="utf-8") for path in package.notices])
    (directory / f"{package.name}.copyright").write_text(notice, encoding="utf-8")
    named = set(re.findall(rf"{COMMON_LICENCES}/([\w.-]*\w)", notice))
    # The LGPL 3 is written as additions to the GPL 3.
    for text in COMMON_LICENCES.iterdir():
        if text.name in named | {"GPL-3", "LGPL-3"}:
            shutil.copyfile(text, directory / text.name)


def write_notices(directory: Path, packages: dict[str, Package]) -> None:
    """`packages` gives, for each file that we carry or link in, the package that it came from."""
    directory.mkdir(parents=True, exist_ok=True)
    system = re.findall(r'^PRETTY_NAME="(.*)"', Path("/etc/os-release").read_text(), re.M)[0]
    sections = [PREFACE]
    for origin, advice in SOURCES.items():
        rows = [
            f"{name:28}{package.name:20}{package.source}\n"
            for name, package in sorted(packages.items())
            if package.origin == origin
        ]
        if rows:
            sections.append(textwrap.fill(advice.format(system=system), 100) + "\n")
            sections.append(f"{'FILE':28}{'PACKAGE':20}SOURCE\n" + "".join(rows))
    (directory / "README").write_text("\n".join(sections))
    for package in packages.values():
        copy_notice(package, directory)
