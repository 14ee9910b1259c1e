"""Traces of format version 1 keep their totals: see tests/fixtures/README.md."""

import json

import pytest

import tracefile
from harness import ROOT, cutrace, cutrace_json
from recording import folded, summary

FOLDER = ROOT / "tests" / "fixtures" / "format-1"
EXPECTED = json.loads((FOLDER / "totals.json").read_text())
RELEASED = FOLDER.parent / "release-0.1.0"

every_fixture = pytest.mark.parametrize("name", EXPECTED)


def fixture(name):
    return FOLDER / f"{name}.cutrace"


@every_fixture
def test_a_trace_of_version_1_has_the_totals_that_it_always_had(name):
    found, expected = summary(fixture(name)), EXPECTED[name]
    assert found["complete"] == expected["complete"]
    assert {key: found["totals"][key] for key in expected["totals"]} == expected["totals"]
    assert sum(row["total_ns"] for row in found["calls"]) == expected["call_total_ns"]
    assert sum(row["total_ns"] for row in found["ranges"]) == expected["range_total_ns"]
    assert sum(folded(fixture(name)).values()) == expected["flame_total_ns"]


@every_fixture
def test_the_second_implementation_finds_those_totals_too(name):
    rows, expected = tracefile.read(fixture(name)), EXPECTED[name]
    assert sum(row["duration"] for row in rows["gpu"]) == expected["flame_total_ns"]
    assert sum(row["duration"] for row in rows["call"]) == expected["call_total_ns"]


def test_the_fixtures_use_every_table_of_version_1():
    blocks = [block for name in EXPECTED for block in tracefile.blocks(fixture(name))]
    assert {block.version for block in blocks} == {1}
    numbers = {tracefile.NUMBERS[block.table] for block in blocks}
    assert numbers == {*range(1, 10), *range(16, 22), *range(32, 41)}


def test_stacks_ranges_and_the_call_in_progress_keep_their_names():
    killed = fixture("python-killed")
    stacks = [";".join(stack) for stack in folded(killed)]
    assert any("step {n}" in stack and "forward (" in stack for stack in stacks)
    assert any("api_tour.cu" in ";".join(stack) for stack in folded(fixture("tour")))
    assert "cudaDeviceSynchronize" in cutrace("hang", killed).stdout


def cut_to(found, expected):
    """`found`, without the keys that `expected` lacks: later releases add some."""
    if isinstance(expected, dict):
        return {key: cut_to(found[key], value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [cut_to(*pair) for pair in zip(found, expected, strict=True)]
    return found


@pytest.mark.parametrize("command", ["summary", "report memory"])
def test_a_job_that_release_0_1_0_recorded_has_the_figures_that_it_gave(command):
    expected = json.loads((RELEASED / "expected.json").read_text())[command]
    assert cut_to(cutrace_json(*command.split(), RELEASED), expected) == expected


@pytest.mark.parametrize("rank", [0, 1])
def test_that_jobs_ranks_keep_their_windows_steps_and_python_stacks(rank):
    stacks = folded(RELEASED, "--rank", rank, "--weight", "count")
    launches = [count for stack, count in stacks.items() if "forward (train.py:6)" in stack]
    assert launches == [4 * (3 + rank)]
    steps = cutrace_json("report", "steps", RELEASED, "--rank", rank)
    assert [row["step"] for row in steps["rows"]] == [2, 3, 6, 7]
    assert "off between windows" in cutrace("export", RELEASED, "--format", "chrome").stderr
