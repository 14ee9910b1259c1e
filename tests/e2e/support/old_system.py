"""A root with an old distribution's glibc, and none of the system calls that Linux 4.18 lacks.

It has a shell, Python and libstdc++. Of this machine it sees only the folders that it is given.
"""

import errno
import os
import shutil
import struct
import subprocess
import sys
import sysconfig

import pytest

from environments import CACHE, PYTHON_VERSIONS, cudart_dir, cupti_dir
from harness import ROOT as CHECKOUT

ROOT = CACHE / "old-root"
# The first is RHEL 8's own, with much ported back to it. Ubuntu 20.04 has the second.
GLIBCS = {
    "2.28": ROOT / "x86_64-conda-linux-gnu/sysroot/lib64",
    "2.31": CACHE / "debian-bullseye/lib/x86_64-linux-gnu",
}
AS_A_DISTRIBUTION_LINKS = "-Wl,--build-id,--enable-new-dtags,--allow-shlib-undefined"
LAST_SYSTEM_CALL = 334  # rseq


def seccomp_filter():
    load, jump_if_above, answer = 0x20, 0x25, 0x06
    allow, fail = 0x7FFF0000, 0x00050000
    program = [
        (load, 0, 0, 0),
        (jump_if_above, 0, 1, LAST_SYSTEM_CALL),
        (answer, 0, 0, fail | errno.ENOSYS),
        (answer, 0, 0, allow),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def require(glibc):
    if not (shutil.which("bwrap") and (ROOT / "installed.txt").exists() and GLIBCS[glibc].exists()):
        pytest.skip(f"no root with glibc {glibc}: scripts/test --all installs it")


def run(glibc, *command, directory, visible=(), env=None):
    """Run a command in `directory`, which is all that it can write to besides its own /tmp."""
    require(glibc)
    layout = ["--ro-bind", GLIBCS[glibc], "/lib64", "--symlink", "lib64", "/lib"]
    layout += ["--symlink", "lib64", "/usr/lib"]
    layout += ["--tmpfs", "/tmp", "--dev", "/dev", "--proc", "/proc", "--ro-bind", "/sys", "/sys"]
    for link, target in {
        "/usr/bin": "bin",
        "/bin": "bin",
        "/usr/lib64/libgcc_s.so.1": "lib/libgcc_s.so.1",
        "/usr/lib64/libstdc++.so.6": "lib/libstdc++.so.6",
    }.items():
        layout += ["--symlink", ROOT / target, link]
    for path in (ROOT, *visible):
        layout += ["--ro-bind", path, path]
    layout += ["--bind", directory, directory, "--chdir", directory]

    with open(os.memfd_create("filter"), "r+b", buffering=0) as rules:
        rules.write(seccomp_filter())
        rules.seek(0)
        options = ["--unshare-pid", "--die-with-parent", "--seccomp", rules.fileno()]
        variables = {"PATH": "/usr/bin:/bin", "HOME": directory, "LANG": "C.UTF-8"} | (env or {})
        done = subprocess.run(
            list(map(str, [shutil.which("bwrap"), *options, *layout, *command])),
            env={name: str(value) for name, value in variables.items()},
            pass_fds=[rules.fileno()],
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-4000:]
    return done


def run_tests(glibc, build, *arguments, directory):
    """Run pytest there, on a build for that glibc, with the compiler that made it."""
    tools, cache, compiler = directory / "bin", directory / "cache/cutrace", CACHE / "x86_64-root"
    tools.mkdir()
    for name in ("cc", "c++", "nm", "objcopy", "readelf", "strip"):
        program = compiler / f"bin/x86_64-conda-linux-gnu-{name}"
        flags = AS_A_DISTRIBUTION_LINKS if name in ("cc", "c++") else ""
        (tools / name).write_text(f'#!/bin/sh\nexec {program} "$@" {flags}\n')
        (tools / name).chmod(0o755)
    shared = [CACHE / "cuda-12"]
    shared += [CACHE / f"python-{version}" for version in PYTHON_VERSIONS]
    shared = [path for path in shared if path.exists() and not path.is_symlink()]  # not pyenv's
    own_python = "python-{}.{}".format(*sys.version_info)
    cache.mkdir(parents=True)
    for name, target in ({path.name: path for path in shared} | {own_python: ROOT}).items():
        (cache / name).symlink_to(target)

    packages = sysconfig.get_path("purelib")
    toolkit = os.path.commonpath([cudart_dir(13).parent, cupti_dir(13).parent])
    variables = {
        "PATH": f"{tools}:/usr/bin:/bin",
        "PYTHONPATH": packages,
        "XDG_CACHE_HOME": cache.parent,
        "CUTRACE_TEST_BUILD": build,
    }
    command = ["env", "-C", CHECKOUT, "python3", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    visible = [CHECKOUT, build, compiler, packages, toolkit, *shared]
    return run(glibc, *command, *arguments, directory=directory, visible=visible, env=variables)
