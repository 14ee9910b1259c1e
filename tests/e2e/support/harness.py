"""Where the build is, and how tests run the cutrace command."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("CUTRACE_TEST_BUILD", ROOT / "build")).resolve()
CUTRACE = BUILD / "cutrace"
LIBTRACE = BUILD / "libtrace.so"
PROGRAMS = BUILD / "tests" / "programs"
SIMULATOR = BUILD / "tests" / "simulator"

IS_SANITIZED = "CUTRACE_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text()
IS_EMULATED = BUILD.name == "build-aarch64"
unsanitized = pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer needs far more memory")


def cutrace(*args, status=0, **options):
    """Run cutrace, check its exit status, and return the finished process."""
    done = subprocess.run(
        [CUTRACE, *map(str, args)], capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == status, done.stderr
    return done


def cutrace_json(*args, **options):
    return json.loads(cutrace(*args, "--format", "json", **options).stdout)


def by_name(rows, field="count"):
    return {row["name"]: row[field] for row in rows}
