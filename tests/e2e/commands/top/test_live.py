"""cutrace top, start and stop, and the other commands on a run that is still being written."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
from contextlib import contextmanager

import pytest

import lockstep
import tracefile
from harness import CUTRACE, by_name, cutrace, cutrace_json
from recording import eventually, summary
from tracefile import Trace

MS = 1_000_000
SECOND = 1000 * MS
ENTER, LEAVE = b"\x1b[?1049h", b"\x1b[?1049l"


class Terminal:
    """`cutrace top` on a terminal of 24 lines."""

    def __init__(self, *arguments):
        self.master, self.slave = pty.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
        self.modes = termios.tcgetattr(self.slave)
        self.output = b""
        self.process = subprocess.Popen(
            [CUTRACE, "top", *arguments, "--interval", "20ms"],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env=os.environ | {"TERM": "xterm"},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def shows(self, text):
        while select.select([self.master], [], [], 0)[0]:
            self.output += os.read(self.master, 1 << 16)
        return text in self.output

    def is_restored(self):
        return self.shows(LEAVE) and termios.tcgetattr(self.slave) == self.modes


@contextmanager
def top_on_terminal(*arguments):
    terminal = Terminal(*arguments)
    try:
        eventually(lambda: terminal.shows(b"Processes"))
        yield terminal
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.master)
        os.close(terminal.slave)


def long_trace():
    """Each segment is ten seconds, in which the GPU is busy for half of the time."""
    trace = Trace()
    for segment, kernel in enumerate(["old", "older", "recent"]):
        for start in range(segment * 10 * SECOND, (segment + 1) * 10 * SECOND, 100 * MS):
            trace.launch(kernel, start, start + 50 * MS, 50 * MS)
        trace.new_segment()
    return trace


def test_top_gives_the_rates_of_the_last_period(tmp_path):
    top = cutrace_json("top", long_trace().write(tmp_path), "--period", "2s")
    (process,) = top["processes"]
    assert (process["calls_per_second"], process["kernels_per_second"]) == (10, 10)
    assert top["devices"][0]["busy_percent"] == 50
    assert by_name(top["kernels"]) == {"recent": 20}
    assert (top["live"], top["warnings"]) == (False, [])


def test_top_does_not_read_older_segments(tmp_path):
    path = long_trace().write(tmp_path)
    data = bytearray(path.read_bytes())
    for block in tracefile.blocks(path):
        if block.segment < 2:
            data[block.offset + block.size - 1] ^= 0xFF
    path.write_bytes(data)
    assert not summary(path)["complete"]
    assert cutrace_json("top", path)["complete"]


def test_top_shows_the_call_that_a_live_thread_is_in(tmp_path):
    def waiting():
        threads = cutrace_json("top", tmp_path)["threads"]
        return [row for row in threads if row["line"] == lockstep.line_with("the others wait")]

    with lockstep.job(tmp_path, 3, 1) as processes:
        lockstep.take_steps(processes, wait=False)
        (thread,) = eventually(lambda: [row for row in waiting() if row["for_ns"] > 300 * MS])
        assert (thread["where"], thread["call"]) == ("in", "cudaDeviceSynchronize")
        assert thread["range"] == "step 3"
        assert "\x1b" not in cutrace("top", tmp_path).stdout


def test_top_follows_a_job_and_leaves_its_last_frame_when_it_ends(tmp_path):
    with lockstep.job(tmp_path, 10) as processes, top_on_terminal(tmp_path) as terminal:
        assert terminal.shows(ENTER) and not terminal.shows(b"forward_spin_ns")
        lockstep.take_steps(processes)
        eventually(lambda: terminal.shows(b"forward_spin_ns"))
        lockstep.finish(processes)
        eventually(lambda: terminal.shows(b"ended after"))
        assert terminal.process.wait(timeout=20) == 0 and terminal.is_restored()
        assert b"damaged" not in terminal.output and b"cut short" not in terminal.output


@pytest.mark.parametrize("ending", [0, signal.SIGINT, signal.SIGTERM])
def test_top_restores_the_terminal(tmp_path, ending):
    with lockstep.job(tmp_path, 1), top_on_terminal(tmp_path) as terminal:
        assert not terminal.is_restored()
        if ending:
            terminal.process.send_signal(ending)
        else:
            os.write(terminal.master, b"q")
        eventually(terminal.is_restored)
        assert terminal.process.wait(timeout=20) == -ending


def test_start_and_stop_record_exactly_what_lies_between(tmp_path):
    with lockstep.job(tmp_path, 10, ranks=2, paused=1) as processes:
        for command in ("stop", "start", "start", "stop", "stop", "start", "stop"):
            assert "2 processes" in cutrace(command, tmp_path).stderr
            lockstep.take_steps(processes)
        lockstep.finish(processes)
    assert by_name(summary(tmp_path)["kernels"])["forward_spin_ns"] == 2 * 30
    steps = cutrace_json("report", "steps", tmp_path, "--rank", 0)["rows"]
    assert [row["step"] for row in steps] == [*range(10, 30), *range(50, 60)]


def test_stop_pauses_a_run_that_was_not_started_paused(tmp_path):
    with lockstep.job(tmp_path / "run", 10) as processes:
        cutrace("start", cwd=tmp_path)
        lockstep.take_steps(processes)
        cutrace("stop", cwd=tmp_path)
        lockstep.take_steps(processes)
        lockstep.finish(processes)
    assert by_name(summary(tmp_path / "run")["calls"])["cudaDeviceSynchronize"] == 10


def test_a_run_that_has_ended_or_never_began_cannot_be_started(tmp_path):
    assert "no traces" in cutrace("start", tmp_path, "--timeout", "50ms", status=1).stderr
    Trace().write(tmp_path)
    assert "has ended" in cutrace("start", tmp_path, status=1).stderr
    assert not list(tmp_path.glob(".control*"))


def test_a_collector_that_does_not_answer_is_an_error(tmp_path):
    path = Trace().write(tmp_path, ending=None)
    with path.open("ab") as file:
        fcntl.lockf(file, fcntl.LOCK_EX, 2)
        done = cutrace("stop", tmp_path, "--timeout", "200ms", status=1)
    assert "have not answered" in done.stderr
    assert (tmp_path / ".control-run").read_text() == "stop\n"


@pytest.fixture(scope="module")
def live_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("live")
    with lockstep.job(run, 10, ranks=2) as processes:
        lockstep.take_steps(processes)
        eventually(lambda: summary(run)["totals"]["kernel_count"] == 40)
        yield run


@pytest.mark.parametrize(
    "command",
    [
        "summary",
        "advise",
        "flame",
        "hang",
        "top",
        "diff {run}",
        "report steps",
        "report ranks",
        "report collectives",
        "report cuda_gpu_trace",
        "html -o {out}",
        "export --format chrome -o {out}",
    ],
)
def test_a_command_reads_a_live_run_and_says_that_it_is_still_running(live_run, tmp_path, command):
    out = tmp_path / "out"
    done = cutrace(*command.format(run=live_run, out=out).split(), live_run)
    assert "still running" in done.stderr
    assert out.stat().st_size if "{out}" in command else done.stdout
