"""Each way to install does the main job from elsewhere, with its sources and build gone."""

import json
import os
import re
import sys

import pytest

import simulator
from harness import IS_SANITIZED, LIBTRACE, PROGRAMS, ROOT, SIMULATOR, cutrace
from package_checks import WHEEL_TAGS, binaries_in, check_notices, check_stated_glibc
from packaging_builds import (
    BARE_ENVIRONMENT,
    OWN_ARCHITECTURE,
    fresh_checkout,
    made_once,
    sh,
    unpacked_tarball,
    wheel,
)
from tracefile import Trace

pytestmark = [
    pytest.mark.skipif(IS_SANITIZED, reason="these make builds of their own"),
    pytest.mark.timeout(900),
]
TRAIN = [PROGRAMS / "train", "2"]
GLIBC = re.compile(r"(linux-vdso|ld-linux.*|lib(c|m|dl|rt|pthread))\.so")


def on_simulator(directory, *library_path):
    variables = simulator.variables(directory / "ledger") | {"CUTRACE_CUPTI": str(simulator.CUPTI)}
    variables["LD_LIBRARY_PATH"] = ":".join([*map(str, library_path), str(SIMULATOR)])
    return BARE_ENVIRONMENT | variables


def check_main_job(bin_dir, directory, start=("cutrace", "record", "--"), library_path=()):
    """Record, summarise and fold, with nothing but `bin_dir` added to the PATH."""
    directory.mkdir()
    environment = on_simulator(directory, *library_path) | {"PATH": f"{bin_dir}:/usr/bin:/bin"}

    def run(*command):
        return sh(*command, cwd=directory, env=environment).stdout

    run(*start, *TRAIN)
    summary = json.loads(run("cutrace", "summary", "--format", "json"))
    launched = sum(row["count"] for row in simulator.ledger(directory / "ledger")["kernels"])
    assert summary["complete"] and summary["totals"]["kernel_count"] == launched > 0
    stacks = run("cutrace", "flame", "--format", "folded").splitlines()
    assert stacks and all(re.search(r"(^|;)main\b", stack) for stack in stacks)


def new_venv(directory):
    sh(sys.executable, "-m", "venv", "--without-pip", directory)
    return [sys.executable, "-m", "pip", "--python", directory / "bin/python"]


def check_needs_only_glibc(private):
    for binary in ("cutrace", "cutrace-collector", "libtrace.so", "libcutrace-unwind.so"):
        listing = sh("ldd", private / binary, env=BARE_ENVIRONMENT).stdout
        for name, path in re.findall(r"(\S+) => (\S+)", listing):
            assert GLIBC.match(name) or path == str(private / name), listing


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    return unpacked_tarball(tmp_path_factory)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed by CMake, and then moved."""

    def make(directory):
        with fresh_checkout(directory) as (_, run):
            run("scripts/setup", "-DCUTRACE_TESTS=OFF")
            run("cmake", "--install", "build", "--prefix", directory / "first-prefix")
        (directory / "first-prefix").rename(directory / "prefix")

    return made_once(tmp_path_factory, "installed", make) / "prefix"


@pytest.fixture(params=["prefix", "tarball"])
def installation(request):
    return request.getfixturevalue(request.param)


def test_installation_works_after_a_move_and_through_a_link(installation, tmp_path):
    (tmp_path / "cutrace").symlink_to(installation / "bin/cutrace")
    check_main_job(tmp_path, tmp_path / "job")
    library = sh(tmp_path / "cutrace", "--library-path").stdout
    assert library == f"{(installation / 'lib/libtrace.so').resolve()}\n"


def test_preload_works_by_bare_name_from_the_loaders_path(installation, tmp_path):
    start = ("env", "LD_PRELOAD=libtrace.so")
    check_main_job(installation / "bin", tmp_path / "job", start, [installation / "lib"])


def test_manual_and_completion_are_installed(prefix):
    share = prefix / "share"
    for path in (ROOT / "fleet").rglob("*.*"):
        installed = share / "cutrace" / path.relative_to(ROOT / "fleet")
        assert installed.read_text() == path.read_text()
    assert (share / "man/man1/cutrace.1").read_text() == cutrace("help", "--manual", "man").stdout
    completion = share / "bash-completion/completions/cutrace"
    assert completion.read_text() == cutrace("completion").stdout


def test_tarball_needs_only_the_glibc_that_it_states(tarball):
    check_needs_only_glibc(tarball / "libexec/cutrace")
    check_stated_glibc(tarball, OWN_ARCHITECTURE)


def test_every_carried_library_has_its_notice_and_source(tarball):
    check_notices(tarball)


def test_tarball_searches_no_folder_of_the_machine_that_made_it(tarball):
    listing = sh("readelf", "--dynamic", *binaries_in(tarball)).stdout
    folders = ":".join(re.findall(r"PATH\).*\[(.*)\]", listing)).split(":")
    assert {folder.partition("/")[0] for folder in folders} == {"$ORIGIN"}


def test_only_the_demangler_is_taken_from_libiberty(prefix):
    """Its other files have no exception for linking."""
    members = sh("nm", "--defined-only", "-g", sh("cc", "-print-file-name=libiberty.a").stdout[:-1])
    linked = set(sh("nm", "-j", prefix / "bin/cutrace").stdout.split())
    parts = re.findall(r"^(\S+\.o):\n((?:.+\n)*)", members.stdout, re.M)
    used = {name for name, listing in parts if linked & set(re.findall(r" T (\S+)", listing))}
    assert used == {"cp-demangle.o"}


def test_programs_library_path_does_not_replace_our_libraries(tarball, tmp_path):
    names = ["libunwind.so.8", "liblzma.so.5", "libdw.so.1", "libyajl.so.2", "libzstd.so.1"]
    names += [path.name for path in tarball.glob("libexec/cutrace/libcutrace-*")]
    for name in names:
        (tmp_path / name).write_text("not a library")
    check_main_job(tarball / "bin", tmp_path / "job", library_path=[tmp_path])


def test_our_unwinder_keeps_to_itself_beside_the_programs_own(tarball, tmp_path):
    start = ("env", "LD_PRELOAD=libunwind.so.8", "LD_DEBUG=bindings", "LD_DEBUG_OUTPUT=../log")
    check_main_job(tarball / "bin", tmp_path / "job", (*start, "cutrace", "record", "--"))
    log = "".join(path.read_text() for path in tmp_path.glob("log.*"))
    targets = set(re.findall(r"libcutrace-unwind.so \[0\] to \S*/(\S+)", log))
    assert "libcutrace-unwind.so" in targets and "libunwind.so.8" not in targets


def test_program_does_not_pick_up_our_libraries(tarball, tmp_path):
    script = f"""
import ctypes
ctypes.CDLL("{PROGRAMS}/libpython_calls.so").launch_many(0, 1)
for name in ("liblzma.so.5", "libunwind.so.8"):
    ctypes.CDLL(name)
print(open("/proc/self/maps").read())
"""
    command = [tarball / "bin/cutrace", "record", "--", sys.executable, "-c", script]
    maps = sh(*command, cwd=tmp_path, env=on_simulator(tmp_path)).stdout
    ours = set(re.findall(rf"{tarball}/.*/(\S+)", maps))
    assert ours == {"libtrace.so", "libcutrace-unwind.so"}
    assert "/liblzma.so.5" in maps and "/libunwind.so.8" in maps


def test_gpu_check_runs_from_the_tarball(tarball, tmp_path):
    checks = ["self-test", "static", "shared", "callbacks", "cost"]
    command = [sys.executable, tarball / "scripts/gpu-check", "--simulate", *checks]
    assert "PASSED (SIMULATED): 5 passed" in sh(*command, cwd=tmp_path).stdout


def test_wheel_installs_works_and_uninstalls(tmp_path_factory, tmp_path):
    made = wheel(tmp_path_factory)
    assert made.name.endswith(f"-py3-none-{WHEEL_TAGS[OWN_ARCHITECTURE]}.whl")
    pip = new_venv(tmp_path / "venv")
    sh(*pip, "install", "--no-index", made)
    check_needs_only_glibc(tmp_path / "venv/libexec/cutrace")
    check_main_job(tmp_path / "venv/bin", tmp_path / "job")

    sh(*pip, "uninstall", "--yes", "cutrace")
    assert not [path for path in tmp_path.glob("venv/**/*cutrace*") if path.is_file()]


def test_git_url_installs_with_nvidias_wheels_for_a_toolkit(tmp_path):
    pip = new_venv(tmp_path / "venv")
    with fresh_checkout(tmp_path) as (source, run):
        run("git", "init")
        run("git", "add", ".")
        run("git", "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m", "All")
        done = run(*pip, "install", "--verbose", f"git+file://{source}")
    assert re.search(r"CUDA: .*/nvidia/cu13$", done.stdout + done.stderr, re.M)
    check_main_job(tmp_path / "venv/bin", tmp_path / "job")

    exported = {"BASH_FUNC_module%%": "() { :; }"}  # which a launcher in sh would drop
    command = [tmp_path / "venv/bin/cutrace", "record", "--", "/usr/bin/env"]
    assert "BASH_FUNC_module%%=" in sh(*command, cwd=tmp_path, env=exported).stdout


def test_viewer_builds_and_reads_without_cuda(tmp_path):
    prefix = tmp_path / "prefix"
    with fresh_checkout(tmp_path) as (source, run):
        run("cmake", "-B", "build", f"-DCUDA_ROOT={tmp_path}/none", "-DCUTRACE_TESTS=OFF")
        run("cmake", "--build", "build")
        run("cmake", "--install", "build", "--prefix", prefix)
        includes = re.findall(r"(?:-I|-isystem )(\S+)", (source / "build/build.ninja").read_text())
    assert includes and not [path for path in includes if os.path.exists(f"{path}/cuda.h")]

    trace = Trace()
    trace.launch("gemm", 0, 10, 5)
    assert "gemm" in sh(prefix / "bin/cutrace", "summary", trace.write(tmp_path / "run")).stdout
    for arguments in (["--library-path"], ["record", "true"]):
        refusal = sh(prefix / "bin/cutrace", *arguments, status=1, cwd=tmp_path).stderr
        assert "only reads traces" in refusal


def test_library_path_names_the_library_of_a_build():
    assert cutrace("--library-path").stdout == f"{LIBTRACE}\n"
