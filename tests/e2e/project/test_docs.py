"""The README's commands run, and the manual's links, options and rules are real."""

import os
import re
import shlex
import subprocess

import pytest

import simulator
from harness import BUILD, PROGRAMS, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def readme_blocks():
    return re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)


def test_the_readmes_demo_runs():
    """Its other set-up command is what runs this test."""
    commands = [line.split()[0] for line in readme_blocks()[1].splitlines()]
    assert commands == ["scripts/demo", "scripts/test"]

    done = subprocess.run([ROOT / commands[0]], capture_output=True, text=True, check=True)
    assert "sgemm" in done.stdout and "train.cu:" in done.stdout
    assert ("SIMULATED" in done.stderr) == ("GPU (simulated)" in done.stdout)
    (picture,) = (BUILD / "demo").glob("train*.svg")
    assert "Model::backward" in picture.read_text()


def test_the_readmes_commands_run_as_written(tmp_path):
    """With a CUDA program in place of PyTorch, which test_tutorial.py records."""
    environment = simulator.environment() | {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    opening, _, more = readme_blocks()
    script = opening.replace("python train.py", shlex.quote(str(PROGRAMS / "train"))) + more

    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, check=True)
    outputs = re.findall(r"-o (\S+)", script)
    assert outputs and all((tmp_path / name).stat().st_size > 1000 for name in outputs)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_every_page_is_listed(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    assert page == PAGES[0] or f"({page.relative_to(ROOT)})" in PAGES[0].read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_use_only_options_that_exist(page):
    reference = (ROOT / "docs/reference.md").read_text()
    known = set(re.findall(r"--[a-z][\w-]*", reference))
    for arguments in re.findall(r"\bcutrace [a-z]+ ([^`|#;&\n]*)", page.read_text()):
        own, _, _ = arguments.partition("-- ")
        assert set(re.findall(r"--[a-z][\w-]*", own)) <= known, arguments


def test_every_rule_of_advice_is_explained():
    table = (ROOT / "viewer/commands/advise/rules/rules.c").read_text()
    rules = {name.replace("_", "-") for name in re.findall(r"^ +X\((\w+)\)", table, re.M)}
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("advice.md", "host-samples.md"))
    assert set(re.findall(r"^\| `([\w-]+)` \|", pages, re.M)) == rules
