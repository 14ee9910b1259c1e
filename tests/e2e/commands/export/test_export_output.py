"""How exports reach their files: the choice of format, failures, signals, pipes and progress."""

import os
import pty
import resource
import signal
import subprocess
import time

import pytest

import simulator
from export_readers import NAMES, export, query, read_chrome, read_perfetto
from harness import CUTRACE, PROGRAMS, cutrace
from terminals import read_terminal
from tracefile import Trace

FILES = [*NAMES.values(), "out.json.gz", "log/"]
STREAMS = ["chrome", "perfetto", "pprof"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Two ranks, with enough in them to fill any buffer, even gzipped."""
    directory = tmp_path_factory.mktemp("run")
    for rank, count in (0, 1), (1, 20_000):
        trace = Trace(pid=100 + rank, rank=rank)
        for number in range(count):
            trace.gpu(f"kernel_{os.urandom(32).hex()}", 10 * number, 5)
        trace.write(directory)
    return directory


def files_in(directory):
    return {path.name: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def start(run, *flags, **options):
    return subprocess.Popen([CUTRACE, "export", run, *flags], **options)


@pytest.mark.parametrize(
    ("name", "magic"),
    [
        ("a.json", b"{"),
        ("a.JSON.GZ", b"\x1f\x8b"),
        ("a.perfetto-trace", b"\n"),
        ("a.pftrace.gz", b"\x1f\x8b"),
        ("a.pprof", b"\x1f\x8b"),
        ("a.sqlite", b"SQLite format 3"),
    ],
)
def test_the_name_tells_the_format(run, tmp_path, name, magic):
    assert export(run, tmp_path / name, "--rank", "0").read_bytes().startswith(magic)


def test_format_wins_over_the_name(run, tmp_path):
    path = export(run, tmp_path / "a.json", "--rank", "0", "--format", "sqlite")
    assert query(path, "SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL") == [(1,)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "give --format"),
        (["-o", "a.pb"], "give --format"),
        (["--format", "perfeto"], "'perfetto'"),
        (["--format", "sqlite"], "cannot go into a pipe"),
        (["-o", "a.db.gz"], "leave .gz off"),
        (["--format", "pprof", "-o", "log/"], "not a directory"),
        (["-o", "a.db", "--step", "x"], "no use for --step"),
    ],
)
def test_an_output_that_cannot_work_is_refused(run, tmp_path, flags, message):
    assert message in cutrace("export", run, *flags, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_an_export_never_replaces_its_input(run, tmp_path):
    path = export(run, tmp_path / "a.json", "--rank", "0")
    before = files_in(tmp_path)
    assert "its own input" in cutrace("export", path, "-o", path, status=2).stderr
    assert files_in(tmp_path) == before


def test_standard_output_gets_what_a_file_would(run, tmp_path):
    with (tmp_path / "piped").open("wb") as piped:
        assert start(run, "--format", "perfetto", "--rank", "0", stdout=piped).wait() == 0
    assert len(read_perfetto(tmp_path / "piped").slices["kernel"]) == 1


@pytest.mark.parametrize("file", FILES)
def test_running_out_of_room_leaves_the_old_output_alone(run, tmp_path, file):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    output = f"{tmp_path}/{file}"
    export(run, output, "--rank", "0", "--kernel", "none")
    before = files_in(tmp_path)
    done = cutrace("export", run, "-o", output, status=1, preexec_fn=limit_file_size)
    assert f"cannot write {output}" in done.stderr and "File too large" in done.stderr
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("kind", STREAMS)
def test_a_full_disk_is_named(run, kind):
    done = cutrace("export", run, "--format", kind, "-o", "/dev/full", status=1)
    assert done.stderr == "cutrace: cannot write /dev/full: No space left on device\n"


def stop_while_writing(process, directory):
    """Runs it in short turns until a file has something in it."""
    while True:
        process.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]), "it ended too soon"
        if any(path.stat().st_size for path in directory.rglob(".cutrace-*")):
            return
        process.send_signal(signal.SIGCONT)
        time.sleep(0.0005)


@pytest.mark.parametrize("file", FILES)
def test_an_interrupted_export_leaves_no_file(run, tmp_path, file):
    def become_interruptible():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.nice(19)

    process = start(run, "-o", f"{tmp_path}/{file}", preexec_fn=become_interruptible)
    stop_while_writing(process, tmp_path)
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGCONT)
    assert process.wait() == -signal.SIGINT
    assert files_in(tmp_path) == {}


@pytest.mark.parametrize("kind", STREAMS)
def test_a_closed_pipe_ends_it_quietly(run, kind):
    with start(run, "--format", kind, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(1)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGPIPE)


@pytest.mark.parametrize("on_terminal", [True, False])
def test_a_long_export_shows_progress_on_a_terminal_alone(run, on_terminal):
    ours, theirs = pty.openpty() if on_terminal else os.pipe()
    environment = os.environ | {"TERM": "xterm"}
    options = {"stdout": subprocess.PIPE, "stderr": theirs, "env": environment}
    with start(run, "--format", "chrome", **options) as process:
        os.close(theirs)
        process.stdout.read(1)
        time.sleep(1.1)  # the full pipe holds it up
        process.stdout.read()
    shown = read_terminal(ours)
    if on_terminal:
        assert "\rReading [" in shown and shown.endswith("%\x1b[K\r\x1b[K")
    else:
        assert shown == ""


def test_binary_formats_are_kept_off_a_terminal(run):
    ours, theirs = pty.openpty()
    assert start(run, "--format", "pprof", stdout=theirs, stderr=theirs).wait() == 2
    os.close(theirs)
    assert "not for a terminal" in read_terminal(ours)


def test_record_exports_when_the_program_ends(tmp_path):
    flags = ["-o", tmp_path / "run", "--export", tmp_path / "run.json"]
    cutrace("record", *flags, "--", PROGRAMS / "train-sim", 2, env=simulator.environment())
    assert read_chrome(tmp_path / "run.json")["by_category"]["kernel"]


@pytest.mark.parametrize("count", [1, 2])
def test_a_warning_says_that_time_between_windows_will_look_idle(tmp_path, count):
    trace = Trace()
    for start in range(0, count * 9000, 9000):
        trace.add("window", start=start, duration=1000)
        trace.launch("gemm", start, start + 100, 500)
    done = cutrace("export", trace.write(tmp_path), "-o", tmp_path / "out.json")
    assert ("between windows" in done.stderr) == (count > 1)
