"""The last line says "trace saved" only when nothing is missing."""

import os
import signal
import subprocess

import pytest

import recording
import simulator
from harness import CUTRACE, PROGRAMS, by_name
from recording import collector_of, compile_c, record, rows, start, summary

LAUNCHES = [PROGRAMS / "launch_storm", 1, 100]


@pytest.fixture(params=["preload", "record"])
def last_line(request, tmp_path):
    """Runs a command into tmp_path/out/run on the simulator."""

    def run(*command, **settings):
        output = tmp_path / "out" / "run"
        if request.param == "preload":
            done = record(output, *command, quiet=0, simulated=settings or True, cwd=tmp_path)
        else:
            shell = ["sh", "-c", f'cd {tmp_path} && exec "$@"', "sh"]
            done = simulator.run([CUTRACE, "record", "-o", output, *shell, *command], **settings)
        assert done.stderr.count("cutrace summary") <= 1
        return done.stderr.splitlines()[-1]

    return run


def test_a_whole_trace_is_called_saved(last_line):
    assert "trace saved" in last_line(*LAUNCHES)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"drop_every": 1}, "GPU records"),
        ({"subscriber_taken": 1}, "another tool"),
        ({"zero_time_every": 2}, "times of some GPU work"),
    ],
    ids=str,
)
def test_missing_gpu_work_is_named(last_line, settings, says):
    line = last_line(*LAUNCHES, **settings)
    assert says in line and "trace saved" not in line


RUNS_A_COMMAND = """#include "scenario.h"
int main(int, char **argv) { launch(1); cudaDeviceSynchronize(); return system(argv[1]); }
"""


@pytest.mark.parametrize(("command", "says"), [("rm -r out", "deleted"), ("mv out old", "old/run")])
def test_a_trace_that_is_no_longer_there_is_not_called_saved(tmp_path, last_line, command, says):
    line = last_line(compile_c(tmp_path / "app", RUNS_A_COMMAND), command)
    assert says in line and "trace saved" not in line


def run_record(*arguments, prefix=()):
    command = list(map(str, [*prefix, CUTRACE, "record", *arguments]))
    return subprocess.run(command, capture_output=True, text=True, check=False).stderr


def test_record_knows_of_a_process_that_left_no_trace(tmp_path):
    script = '"$0" launches 1; CUTRACE_OUTPUT=/proc/self/run "$0" launches 1'
    line = run_record("-o", tmp_path, "sh", "-c", script, PROGRAMS / "processes").splitlines()[-1]
    assert "cannot create /proc/self/run" in line and "trace saved" not in line


def test_record_does_not_call_a_killed_programs_trace_saved(tmp_path):
    errors = run_record("-o", tmp_path, PROGRAMS / "processes", "die", "kill", 5)
    assert "without exit handlers" in errors and "trace saved" not in errors


def test_record_does_not_call_a_full_disk_saved(tmp_path):
    recording.require_namespaces()
    script = f'mount -t tmpfs -o size=4k none {tmp_path}; cat /dev/zero >{tmp_path}/fill; exec "$@"'
    prefix = ["unshare", "-Urm", "sh", "-c", script, "sh"]
    errors = run_record("-o", tmp_path, PROGRAMS / "processes", "launches", 1, prefix=prefix)
    assert "No space left" in errors.splitlines()[-1] and "trace saved" not in errors


def test_range_ends_that_find_the_ring_full_are_counted(tmp_path):
    with start(tmp_path, PROGRAMS / "server", "requests", 60_000) as program:
        assert program.stdout.readline() == "started\n"
        collector = collector_of(tmp_path)
        os.kill(collector, signal.SIGSTOP)
        try:
            print(file=program.stdin, flush=True)
            assert program.stdout.readline() == "ended\n"
        finally:
            os.kill(collector, signal.SIGCONT)
        assert "the trace lacks" in program.communicate("\n")[1]
    result = summary(tmp_path)
    assert len(rows(tmp_path, "range")) + result["totals"]["dropped_count"] == 60_000
    assert not result["complete"]


LEAVES_ABRUPTLY = """#include <signal.h>
#include <unistd.h>
#include "scenario.h"
int main(int, char **argv) {
    launch(40);
    if (vfork() == 0)
        _exit(0);
    launch(60);
    cudaDeviceSynchronize();
    signal(SIGTERM, _Exit);
    if (!strcmp(argv[1], "handler"))
        raise(SIGTERM);
    (strcmp(argv[1], "_exit") ? quick_exit : _exit)(SIGTERM);
}
"""


@pytest.mark.parametrize("how", ["_exit", "quick_exit", "handler"])
def test_an_end_without_exit_handlers_keeps_the_last_gpu_records(tmp_path, how):
    program = compile_c(tmp_path / "app", LEAVES_ABRUPTLY)
    record(tmp_path / "run", program, how, status=signal.SIGTERM, simulated=True)
    result = summary(tmp_path / "run")
    assert result["totals"]["kernel_count"] == by_name(result["calls"])["cudaLaunchKernel"] == 100
