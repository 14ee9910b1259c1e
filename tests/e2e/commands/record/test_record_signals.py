"""However a signal is sent, the program under `record` sees what it would have seen alone."""

import os
import random
import resource
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from harness import CUTRACE, IS_SANITIZED, PROGRAMS
from recording import children_of, collector_of, eventually, state_of

MARKER = signal.SIGRTMAX
SIGNALS = [
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGABRT, signal.SIGUSR1, signal.SIGPIPE,
    signal.SIGALRM, signal.SIGTERM, signal.SIGCHLD, signal.SIGXCPU, signal.SIGWINCH, signal.SIGPWR,
    signal.SIGRTMIN,
]  # fmt: skip


def to_every_process(pid, number):
    """Children first, so that a busy machine cannot come between `record` and the rest."""
    for child in children_of(pid):
        to_every_process(child, number)
    with suppress(ProcessLookupError):
        os.kill(pid, number)


SENDERS = {"alone": os.kill, "group": os.killpg, "all": to_every_process}


@contextmanager
def job(prefix, *unhandled, limits=()):
    """Yields the job's first process, and the program's pid."""

    def prepare():
        os.setpgid(0, 0)
        for which, value in [(resource.RLIMIT_CORE, 0), *limits]:
            resource.setrlimit(which, (value, value))

    command = [*prefix, PROGRAMS / "signals", *(str(int(number)) for number in unhandled)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=prepare
    ) as first:
        watchdog = threading.Timer(60, first.kill)  # a lost signal fails, and does not hang
        watchdog.start()
        try:
            yield first, int(first.stdout.readline())
        finally:
            watchdog.cancel()
            first.kill()


def recorder(run, *flags):
    return [CUTRACE, "record", "--stacks=none", "-o", run, *flags, "--"]


def seen_after(first, how, number):
    """What the program gets from one signal. The marker follows any copy that is passed on."""
    SENDERS[how](first.pid, number)
    seen = [int(first.stdout.readline())]
    first.send_signal(MARKER)
    while (line := int(first.stdout.readline())) != MARKER:
        seen.append(line)
    return seen


@pytest.mark.parametrize("how", SENDERS)
def test_every_signal_arrives_once(tmp_path, how):
    with job(recorder(tmp_path)) as (first, _):
        assert [seen_after(first, how, number) for number in SIGNALS] == [[n] for n in SIGNALS]


def test_a_signal_to_the_group_hides_no_later_one_to_record(tmp_path):
    with job(recorder(tmp_path)) as (first, _):
        for how in ["group", "alone"] * 5:
            assert seen_after(first, how, signal.SIGTERM) == [signal.SIGTERM]


@pytest.mark.parametrize("how", SENDERS)
def test_the_closing_line_and_the_reports_follow_a_signal(tmp_path, how):
    with job(recorder(tmp_path / "run", "--stats", "--export", tmp_path / "a.json")) as (first, _):
        SENDERS[how](first.pid, signal.SIGUSR2)
        output, errors = first.communicate()
    assert (first.returncode, output) == (3, f"{int(signal.SIGUSR2)}\n")
    assert errors.count("trace saved") == 1 and "cudaLaunchKernel" in errors
    assert (tmp_path / "a.json").exists()


def test_the_program_does_not_outlive_a_killed_record(tmp_path):
    with job(recorder(tmp_path)) as (first, program):
        first.kill()
        eventually(lambda: state_of(program) in "ZX")


@pytest.mark.parametrize("how", ["alone", "group"])
def test_the_job_stops_and_continues_as_one(tmp_path, how):
    with job(recorder(tmp_path), signal.SIGTSTP) as (first, program):
        SENDERS[how](first.pid, signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(first.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        assert state_of(program) == "T"
        assert seen_after(first, how, signal.SIGCONT) == [signal.SIGCONT]


def test_the_program_is_the_older_child_and_a_signal_to_the_witness_is_forgotten(tmp_path):
    with job(recorder(tmp_path)) as (first, program):
        older, witness = children_of(first.pid)[:2]
        assert older == program
        status = Path(f"/proc/{witness}/status")

        for number in signal.SIGTERM, signal.SIGUSR2:  # one is forgotten as the next is taken
            os.kill(witness, number)
            eventually(lambda: "ShdPnd:\t0000000000000000" in status.read_text())
        assert seen_after(first, "alone", signal.SIGTERM) == [signal.SIGTERM]


def test_a_search_for_cutrace_finds_only_record(tmp_path):
    with job(recorder(tmp_path)) as (first, program):
        (witness,) = set(children_of(first.pid)) - {program, collector_of(tmp_path)}
        eventually(lambda: "cutrace" not in Path(f"/proc/{witness}/comm").read_text())
        line = Path(f"/proc/{witness}/cmdline")
        eventually(lambda: line.read_text().strip("\0") == str(PROGRAMS / "signals"))


LIMITS = {
    resource.RLIMIT_FSIZE: [0, 4096, 2 << 20],
    resource.RLIMIT_NOFILE: [12, 64],
    resource.RLIMIT_STACK: [512 << 10, resource.getrlimit(resource.RLIMIT_STACK)[1]],
} | ({} if IS_SANITIZED else {resource.RLIMIT_AS: [200 << 20, 1 << 30]})


def story(seed, run):
    """Plays one seed's events against the program, which is traced if there is a `run`."""
    dice = random.Random(seed)
    limits = [(which, dice.choice(LIMITS[which])) for which in LIMITS if dice.random() < 0.3]
    fatal = dice.choice([signal.SIGUSR2, signal.SIGKILL, signal.SIGSEGV, signal.SIGVTALRM])
    flags = dice.choice([[], ["--stacks=all"], ["--keep-last=1s"], ["--stats"]])
    unhandled = [] if fatal == signal.SIGUSR2 else [fatal]
    with job(recorder(run, *flags) if run else [], *unhandled, limits=limits) as (first, _):
        seen = []
        for _ in range(6):
            number, how = dice.choice(SIGNALS), dice.choice(list(SENDERS))
            to_collector = dice.choice([0, 0, 0, number, number, signal.SIGKILL])
            if run and to_collector:
                with suppress(AssertionError, ProcessLookupError):  # there may be none by now
                    os.kill(collector_of(run), to_collector)
            seen += seen_after(first, how, number)
        SENDERS[dice.choice(list(SENDERS))](first.pid, fatal)
        return seen, first.communicate()[0], first.returncode


@pytest.mark.parametrize("seed", range(int(os.environ.get("CUTRACE_TEST_SEEDS", "10"))))
def test_random_signals_kills_and_limits_leave_output_and_status_unchanged(tmp_path, seed):
    assert story(seed, tmp_path) == story(seed, None)
