"""A Debian root as debootstrap leaves it, in which commands run as root.

It shares this machine's way of reaching packages, and nothing else. Its mounts are private to each
command, so a root is an ordinary folder at all other times.
"""

import os
import shutil
import ssl
from dataclasses import dataclass
from pathlib import Path

import pytest

from environments import CACHE
from packaging_builds import sh

PRISTINE = CACHE / "debian-bookworm"
CERTIFICATES = "/run/certificates.pem"


@dataclass(frozen=True)
class Root:
    directory: Path

    def copy(self, directory):
        sh("cp", "--archive", "--reflink=auto", self.directory, directory)
        return Root(directory)

    def run(self, script, cwd="/root", visible=()):
        """Run shell commands, up to the first that fails. `visible` folders are read-only."""
        layout = ["--bind", self.directory, "/", "--dev", "/dev", "--proc", "/proc"]
        layout += ["--ro-bind", ssl.get_default_verify_paths().cafile, CERTIFICATES]
        for path in ("/sys", "/etc/resolv.conf", "/etc/hosts", *visible):
            layout += ["--ro-bind", path, path]
        variables = {key: value for key, value in os.environ.items() if "_proxy" in key.lower()}
        variables |= {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root", "PIP_CERT": CERTIFICATES}
        options = ["--unshare-pid", "--die-with-parent", "--cap-add", "ALL", "--chdir", cwd]
        return sh("bwrap", *options, *layout, "bash", "-ec", script, env=variables)


def require():
    if os.geteuid() or not (shutil.which("bwrap") and (PRISTINE / "installed.txt").exists()):
        pytest.skip("no Debian root: scripts/test --all installs it, when it runs as root")
