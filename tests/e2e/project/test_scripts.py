"""The scripts ask before sudo, and tests that lack their real traces do not pass unseen."""

import os
import subprocess
import sys

import pytest

from harness import ROOT


def install(tmp_path, answer):
    """Have a user who is not root install a package. With an answer, on a terminal."""
    for name, body in {"sudo": f"touch {tmp_path}/used", "apt-get": "exit 1"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    command = ["bash", "-c", f"source '{ROOT}/scripts/common.sh'; install_packages no-such-package"]
    variables = os.environ | {"EUID": "1000", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    if answer is None:
        return subprocess.check_output(
            command, env=variables, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, text=True
        )

    keyboard, terminal = os.openpty()
    os.write(keyboard, answer.encode())
    subprocess.run(command, env=variables, stdin=terminal, stderr=terminal, check=True)
    os.write(terminal, b"THE END")
    shown = b""
    while not shown.endswith(b"THE END"):
        shown += os.read(keyboard, 4096)
    os.close(keyboard)
    os.close(terminal)
    return shown.decode()


@pytest.mark.parametrize(
    ("answer", "used"), [("y\n", True), ("n\n", False), ("\n", False), (None, True)]
)
def test_sudo_is_used_on_a_terminal_only_after_a_yes(tmp_path, answer, used):
    shown = install(tmp_path, answer)
    assert "installing with apt-get: no-such-package" in shown
    assert ("use sudo" in shown) == (answer is not None)
    assert (tmp_path / "used").exists() == used
    assert ("apt-get install no-such-package" in shown) != used


@pytest.mark.parametrize("in_ci", [False, True])
def test_absent_real_traces_are_counted_at_the_end_and_fail_in_ci(tmp_path, in_ci):
    (tmp_path / "conftest.py").symlink_to(ROOT / "tests/e2e/conftest.py")
    (tmp_path / "test_it.py").write_text(
        "import samples\ndef test_one(): samples.sample('a')\ndef test_two(): samples.sample('b')\n"
    )
    variables = {"CUTRACE_TEST_TRACES": str(tmp_path / "traces"), "CI": "true" if in_ci else ""}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-c", ROOT / "pytest.ini", tmp_path / "test_it.py"],
        env=os.environ | variables,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == in_ci
    counted = f"2 skipped for want of real GPU traces in {tmp_path}/traces"
    assert ("2 failed" if in_ci else counted) in done.stdout
