"""Each way to install does the main job from elsewhere, with its sources and build gone."""

import json
import os
import re
import sys

import pytest

import simulator
from harness import IS_SANITIZED, LIBTRACE, PROGRAMS, ROOT, SIMULATOR, cutrace
from packaging_builds import BARE_ENVIRONMENT, fresh_checkout, made_once, sh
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
def release(tmp_path_factory):
    """One build, both packed by scripts/package and installed by CMake. Both are then moved."""

    def make(directory):
        with fresh_checkout(directory) as (_, run):
            archive = run("scripts/package", "-o", directory).stdout.strip()
            run("cmake", "--install", "build-package", "--prefix", directory / "first-prefix")
        (directory / "first-prefix").rename(directory / "prefix")
        (directory / "tarball").mkdir()
        sh("tar", "-xf", archive, "--strip-components=1", "-C", directory / "tarball")

    return made_once(tmp_path_factory, "release", make)


@pytest.mark.parametrize("way", ["prefix", "tarball"])
def test_installation_works_after_a_move_and_through_a_link(release, way, tmp_path):
    (tmp_path / "cutrace").symlink_to(release / way / "bin/cutrace")
    check_main_job(tmp_path, tmp_path / "job")
    library = sh(tmp_path / "cutrace", "--library-path").stdout
    assert library == f"{(release / way / 'lib/libtrace.so').resolve()}\n"


@pytest.mark.parametrize("way", ["prefix", "tarball"])
def test_preload_works_by_bare_name_from_the_loaders_path(release, way, tmp_path):
    prefix = release / way
    start = ("env", "LD_PRELOAD=libtrace.so")
    check_main_job(prefix / "bin", tmp_path / "job", start, [prefix / "lib"])


def test_manual_and_completion_are_installed(release):
    share = release / "prefix/share"
    for path in (ROOT / "fleet").rglob("*.*"):
        installed = share / "cutrace" / path.relative_to(ROOT / "fleet")
        assert installed.read_text() == path.read_text()
    assert (share / "man/man1/cutrace.1").read_text() == cutrace("help", "--manual", "man").stdout
    completion = share / "bash-completion/completions/cutrace"
    assert completion.read_text() == cutrace("completion").stdout


def test_tarball_needs_only_the_glibc_that_it_states(release):
    private = release / "tarball/libexec/cutrace"
    check_needs_only_glibc(private)
    symbols = sh("objdump", "-T", *filter(os.path.isfile, private.iterdir())).stdout
    newest = max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols)))
    stated = (release / "tarball/share/doc/cutrace/requirements.txt").read_text()
    assert stated == f"glibc 2.{newest} or later\n"


def test_every_carried_library_has_its_notice_and_source(release):
    licences = release / "tarball/share/doc/cutrace/licences"
    rows = dict(re.findall(r"^(lib\S+) +(\S+) +\S+=\S+$", (licences / "README").read_text(), re.M))
    carried = {path.name for path in release.glob("tarball/libexec/cutrace/libcutrace-*")}
    assert rows.keys() == carried | {"libiberty.a"}
    for package in rows.values():
        notice = (licences / f"{package}.copyright").read_text()
        for text in re.findall(r"common-licenses/(L?GPL-[\d.]*\d)", notice):
            assert (licences / text).exists()


def test_only_the_demangler_is_taken_from_libiberty(release):
    """Its other files have no exception for linking."""
    members = sh("nm", "--defined-only", "-g", sh("cc", "-print-file-name=libiberty.a").stdout[:-1])
    linked = set(sh("nm", "-j", release / "prefix/bin/cutrace").stdout.split())
    parts = re.findall(r"^(\S+\.o):\n((?:.+\n)*)", members.stdout, re.M)
    used = {name for name, listing in parts if linked & set(re.findall(r" T (\S+)", listing))}
    assert used == {"cp-demangle.o"}


def test_programs_library_path_does_not_replace_our_libraries(release, tmp_path):
    names = ["libunwind.so.8", "liblzma.so.5", "libdw.so.1", "libyajl.so.2", "libzstd.so.1"]
    names += [path.name for path in release.glob("tarball/libexec/cutrace/libcutrace-*")]
    for name in names:
        (tmp_path / name).write_text("not a library")
    check_main_job(release / "tarball/bin", tmp_path / "job", library_path=[tmp_path])


def test_our_unwinder_keeps_to_itself_beside_the_programs_own(release, tmp_path):
    start = ("env", "LD_PRELOAD=libunwind.so.8", "LD_DEBUG=bindings", "LD_DEBUG_OUTPUT=../log")
    check_main_job(release / "tarball/bin", tmp_path / "job", (*start, "cutrace", "record", "--"))
    log = "".join(path.read_text() for path in tmp_path.glob("log.*"))
    targets = set(re.findall(r"libcutrace-unwind.so \[0\] to \S*/(\S+)", log))
    assert "libcutrace-unwind.so" in targets and "libunwind.so.8" not in targets


def test_program_does_not_pick_up_our_libraries(release, tmp_path):
    script = f"""
import ctypes
ctypes.CDLL("{PROGRAMS}/libpython_calls.so").launch_many(0, 1)
for name in ("liblzma.so.5", "libunwind.so.8"):
    ctypes.CDLL(name)
print(open("/proc/self/maps").read())
"""
    command = [release / "tarball/bin/cutrace", "record", "--", sys.executable, "-c", script]
    maps = sh(*command, cwd=tmp_path, env=on_simulator(tmp_path)).stdout
    ours = set(re.findall(rf"{release}/.*/(\S+)", maps))
    assert ours == {"libtrace.so", "libcutrace-unwind.so", "libcutrace-lzma.so"}
    assert "/liblzma.so.5" in maps and "/libunwind.so.8" in maps


def test_gpu_check_runs_from_the_tarball(release, tmp_path):
    checks = ["self-test", "static", "shared", "callbacks", "cost"]
    command = [sys.executable, release / "tarball/scripts/gpu-check", "--simulate", *checks]
    assert "PASSED (SIMULATED): 5 passed" in sh(*command, cwd=tmp_path).stdout


def test_wheel_installs_works_and_uninstalls(tmp_path):
    with fresh_checkout(tmp_path) as (_, run):
        wheel = run("scripts/package", "--wheel", "-o", tmp_path).stdout.strip()
    pip = new_venv(tmp_path / "venv")
    sh(*pip, "install", "--no-index", wheel)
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
