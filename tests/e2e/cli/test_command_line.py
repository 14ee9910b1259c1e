"""What every command has in common: help, usage errors, and how output is written."""

import os
import pty
import re
import resource
import signal
import subprocess

import pytest

from harness import CUTRACE, cutrace
from tracefile import Trace


@pytest.fixture
def run(tmp_path):
    trace = Trace()
    trace.launch("gemm_é", 0, 10, 5)
    return trace.write(tmp_path / "run")


def test_every_command_has_help_with_examples():
    commands = re.findall(r"^  (\w+)   ", cutrace("--help").stdout, re.MULTILINE)
    assert "summary" in commands
    for command in commands:
        page = cutrace(command, "--help").stdout
        assert page == cutrace("help", command).stdout
        assert page.startswith(f"Usage: cutrace {command}") and "\nExamples\n" in page
        assert f"cutrace {command}" in page.partition("\nExamples\n")[2]


def test_version_is_one_line():
    assert re.fullmatch(r"cutrace \d+\.\d+\.\d+\n", cutrace("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sumary"], "did you mean 'summary'"),
        (["summary", "--bogus"], "--bogus"),
        (["summary", "--format", "jsno"], "did you mean 'json'"),
        (["summary", "--sort", "colour"], "choose from total_ns"),
        (["summary", "--limit", "-1"], "--limit"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(arguments, message):
    (line,) = cutrace(*arguments, status=2).stderr.splitlines()
    assert line.startswith("cutrace: ") and message in line


def test_options_take_any_text_in_the_c_locale(run):
    assert "gemm_é" in cutrace("summary", "--kernel", "é", "--", run, env={"LC_ALL": "C"}).stdout


def test_a_closed_pipe_ends_quietly(run):
    reader, writer = os.pipe()
    os.close(reader)
    command = [CUTRACE, "summary", run]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, restore_signals=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


def test_a_failed_write_is_an_error(run):
    with open("/dev/full", "w") as full:
        done = subprocess.run([CUTRACE, "summary", run], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert done.stderr == b"cutrace: cannot write to standard output: No space left on device\n"


def test_an_output_file_appears_whole_or_not_at_all(run, tmp_path):
    out = tmp_path / "out.txt"
    cutrace("summary", run, "-o", out)
    whole = cutrace("summary", run, "-o", "/dev/stdout").stdout
    assert out.read_text() == whole == cutrace("summary", run, "-o", "-").stdout

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))

    done = cutrace("summary", run, "-o", out, status=1, preexec_fn=limit_file_size)
    assert f"cannot write {out}: File too large" in done.stderr
    assert out.read_text() == whole
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.txt", "run"]


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_no_color_is_set(run, variables, coloured):
    terminal, device = pty.openpty()
    subprocess.run([CUTRACE, "summary", run], stdout=device, env=variables, check=True)
    assert (b"\x1b[" in os.read(terminal, 1 << 16)) == coloured
    os.close(terminal)
    os.close(device)
