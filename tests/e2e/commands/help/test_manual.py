"""The man page, the reference and bash's completion follow the tables of commands and options."""

import os
import re
import subprocess

import pytest

from harness import CUTRACE, ROOT, cutrace, cutrace_json


def commands():
    return re.findall(r"^  (\w+)   ", cutrace("--help").stdout, re.M)


def options_of(command):
    return set(re.findall(r"^  (?:-\w, |    )(--[\w-]+)", cutrace("help", command).stdout, re.M))


def completions(line):
    script = """source <("$0" completion); COMP_LINE=$1 COMP_POINT=${#1}; _cutrace
                echo "${COMPREPLY[@]}" """
    done = subprocess.run(["bash", "-c", script, CUTRACE, line], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return set(done.stdout.split())


def test_reference_is_current():
    current = cutrace("help", "--manual", "markdown").stdout
    is_current = (ROOT / "docs/reference.md").read_text(encoding="utf-8") == current
    assert is_current, "run: build/cutrace help --manual markdown > docs/reference.md"


def test_man_page_renders_cleanly_and_has_everything():
    done = subprocess.run(
        ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n"],
        input=cutrace("help", "--manual", "man").stdout,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stderr == ""
    expected = {"--library-path", "CUTRACE_KEEP_LAST", "NO_COLOR"}
    expected |= {report["name"] for report in cutrace_json("report")["reports"]}
    for command in commands():
        expected |= options_of(command)
        assert f"\n   cutrace {command}\n" in done.stdout
    assert expected <= set(re.findall(r"[\w-]+", done.stdout))


def test_every_command_and_option_is_completed():
    assert completions("cutrace ") == completions("cutrace help ") == set(commands())
    for command in commands():
        assert completions(f"cutrace {command} --") == options_of(command) | {"--help"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("cutrace sum", "summary"),
        ("cutrace --lib", "--library-path"),
        ("cutrace report cuda_gpu_kern_s", "cuda_gpu_kern_sum"),
        ("cutrace report --limit 3 cuda_gpu_kern_s", "cuda_gpu_kern_sum"),
        ("cutrace help --manual ma", "man markdown"),
        ("cutrace help --manual=mar", "markdown"),
        ("cutrace record -o run -- sha256su", "sha256sum"),
        # With nothing from us, bash offers files.
        ("cutrace report gaps ", ""),
        ("cutrace report -o ", ""),
        ("cutrace record python --ou", ""),
        ("cutrace nonsense --", ""),
    ],
)
def test_completion_follows_the_place_in_the_line(line, expected):
    assert completions(line) == set(expected.split())


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_help_is_coloured_unless_no_color_is_set(no_color, coloured):
    terminal, device = os.openpty()
    subprocess.run([CUTRACE, "help", "help"], stdout=device, env={"NO_COLOR": no_color}, check=True)
    assert (b"\x1b[" in os.read(terminal, 1 << 16)) == coloured
    os.close(terminal)
    os.close(device)
