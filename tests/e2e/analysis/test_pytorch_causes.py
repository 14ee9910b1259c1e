"""Causes of starvation, planted in real PyTorch. They are large, so that a busy machine, which
adds a true `cpu-starved` of its own, does not change the answer."""

import json

import pytest

import planted
import pytorch
from harness import cutrace, cutrace_json

pytestmark = pytest.mark.pytorch

PROGRAM = pytorch.PROGRAMS / "causes.py"
CAUSES = [cause for cause in planted.CAUSES if cause != "cpu-starved"]


@pytest.fixture(scope="module")
def job():
    loops = ["clean", "hidden", "no-workers", *CAUSES, "cpu-starved"]
    return pytorch.record("causes.py", *loops, env={"STEPS": 10, "SWITCH_INTERVAL": 0.1})


def findings(job, loop):
    found = cutrace_json("advise", job.run, "--range", loop)["findings"]
    return [
        finding for finding in found if finding["rule"] != "cpu-starved" or loop == "cpu-starved"
    ]


@pytest.mark.parametrize("cause", [*CAUSES, "no-workers"])
def test_a_planted_cause_is_the_first_finding_at_its_line(job, cause):
    rule = "data-loading" if cause == "no-workers" else cause
    first = findings(job, cause)[0]

    assert first["rule"] == rule
    assert first["culprits"][0]["source"].startswith(f"causes.py:{planted.line_of(rule, PROGRAM)} ")
    assert first["sample_count"] >= 5
    assert first["at_stake_ns"] < json.loads(job.output)[cause] * 1e9


def test_rivals_for_the_core_are_found(job):
    assert findings(job, "cpu-starved")[0]["rule"] == "cpu-starved"


@pytest.mark.parametrize("loop", ["clean", "hidden"])
def test_the_same_loop_without_a_problem_gets_none_of_them(job, loop):
    assert not {finding["rule"] for finding in findings(job, loop)} & set(CAUSES) - {"starvation"}


def test_the_idle_flame_graph_adds_up_to_the_starved_time(job):
    folded = cutrace("flame", job.run, "--weight", "idle", "--format", "folded").stdout
    starved = cutrace_json("advise", job.run, "--whole-run")["verdict"]["starved_ns"]
    assert sum(int(line.rsplit(" ", 1)[1]) for line in folded.splitlines()) == starved
