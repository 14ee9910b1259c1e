"""The packages in a root that scripts/package builds against: conda-forge's, and Debian's."""

import json
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Package:
    name: str
    origin: str  # a key of notices.SOURCES
    source: str  # what to ask there for its source
    libraries: dict[str, Path]
    notices: list[Path]
    licence: str = ""  # the SPDX expression, where the notices may not give it


def libraries_among(files: list[Path]) -> dict[str, Path]:
    return {path.name: path for path in files if re.fullmatch(r"lib.*\.(a|so[\d.]*)", path.name)}


def conda_package(record: Path) -> Package:
    """As it was published: the installed copy has this machine's paths written into it."""
    facts = json.loads(record.read_text(encoding="utf-8"))
    directory = Path(facts["extracted_package_dir"])
    files = [directory / name for name in facts["files"]]
    # PCRE2's notice only points to the one among its documents.
    notices = [path for path in files if path.match("share/doc/*/LICEN[CS]E*")]
    notices += sorted(path for path in directory.glob("info/licenses/**/*") if path.is_file())
    return Package(
        facts["name"],
        "conda-forge",
        "{name}={version}={build}".format(**facts),
        libraries_among([path for path in files if path.parent == directory / "lib"]),
        notices,
        facts.get("license", ""),
    )


def debian_package(record: Path) -> Package:
    """unpack_debian in scripts/common.sh writes the record: SOURCE=VERSION, then the files."""
    root = record.parents[1]
    source, *names = record.read_text(encoding="utf-8").splitlines()
    notice = root / "usr/share/doc" / record.name / "copyright"
    libraries = libraries_among([root / name for name in names])
    return Package(record.name, "Debian", source, libraries, [notice])


def packages_by_library(root: Path) -> dict[str, Package]:
    packages = [
        *map(conda_package, root.glob("conda-meta/*.json")),
        *map(debian_package, root.glob("debian-meta/*")),
    ]
    return {name: package for package in packages for name in package.libraries}
