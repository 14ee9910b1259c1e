"""The tutorial's commands print what its page shows, and the README shows the same summary."""

import json
import re
import shutil

import pytest

import pytorch
from harness import ROOT

pytestmark = pytest.mark.pytorch

# Figures vary from run to run. Source lines, a finding's place and numbers in names do not.
FIGURE = re.compile(r"(?<![^\s(])(?!\d\. )[-<]?\d[\d,]*(\.\d+)?( [nµm]?s\b|[%×])?")
# The verdict has this clause only if the machine was slow enough for it to reach 1%.
SLOW_LAUNCHES = ", waited for launches on their way for ()"


def commands_in(page):
    """Each `$` line of the page's console blocks, with the output that is shown for it."""
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / page).read_text(), re.S)
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.M)


def wording(output):
    """The output on one line, without its figures."""
    return " ".join(FIGURE.sub("", " ".join(output.split())).split()).replace(SLOW_LAUNCHES, "")


def assert_shows(shown, printed):
    """A line of `...` in what is shown stands for any text."""
    parts = [re.escape(wording(part)) for part in re.split(r"^\.\.\.$", shown, flags=re.M)]
    assert re.fullmatch(".*".join(parts), wording(printed)), f"shown:\n{shown}\nprinted:\n{printed}"


def test_the_tutorial_prints_what_it_shows(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")

    def run(command):
        script = f"exec 2>&1; {command}"
        return pytorch.simulate("sh", "-c", script, cwd=tmp_path, env={"COLUMNS": 100}).stdout

    commands = commands_in("docs/tutorial.md")
    assert sum(command.startswith("cutrace record") for command, _ in commands) == 2
    for command, shown in commands:
        assert_shows(shown, run(command))

    # scripts/demo --pytorch records the same script and prints its summary.
    summary = run("cutrace summary runs/before")
    assert_shows(dict(commands_in("README.md"))["scripts/demo --pytorch"], summary)

    steps = json.loads(run("cutrace summary runs/before --format json"))["steps"]
    assert steps["count"] == 20
