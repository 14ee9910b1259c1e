"""What must hold of a package's files, whichever architecture it is for."""

import re

from packaging_builds import sh

GLIBC_MINORS = {"x86_64": 28, "aarch64": 34}  # as docs/installing.md promises
WHEEL_TAGS = {arch: f"manylinux_2_{minor}_{arch}" for arch, minor in GLIBC_MINORS.items()}


def binaries_in(prefix):
    files = (path for path in prefix.glob("libexec/**/*") if path.is_file())
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def check_stated_glibc(prefix, arch):
    needs = sh("readelf", "--version-info", *binaries_in(prefix)).stdout
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", needs))) <= GLIBC_MINORS[arch]
    assert not re.findall(r"Name: GLIBC_\D+", needs)
    stated = (prefix / "share/doc/cutrace/requirements.txt").read_text()
    assert stated == f"glibc 2.{GLIBC_MINORS[arch]} or later\n"


def check_notices(prefix):
    licences = prefix / "share/doc/cutrace/licences"
    rows = dict(re.findall(r"^(lib\S+) +(\S+) +\S+=\S+$", (licences / "README").read_text(), re.M))
    carried = {path.name for path in prefix.glob("libexec/cutrace/libcutrace-*")}
    assert rows.keys() == carried | {"libiberty.a"}
    for name, package in rows.items():
        notice = (licences / f"{package}.copyright").read_text()
        assert "copyright" in notice.lower() or name == "libcutrace-sqlite3.so"  # it claims none
        for text in re.findall(r"common-licenses/(L?GPL-[\d.]*\d)", notice):
            assert (licences / text).exists()
