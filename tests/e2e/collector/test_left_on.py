"""The collector's memory, descriptors and file stay bounded, whatever the program goes on doing."""

import os
import resource
import subprocess

import pytest

import recording
from harness import PROGRAMS, cutrace, unsanitized
from recording import collector_of, eventually, folded, peak_megabytes, start, summary

SERVER = PROGRAMS / "server"


def test_libraries_without_end_keep_few_descriptors_and_their_names(tmp_path):
    run = tmp_path / "run"
    with subprocess.Popen(
        [SERVER, "jit", PROGRAMS / "libjit.so", "1500"],
        env=recording.environment(run),
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)),
    ) as program:
        assert program.stdout.readline() == "done\n"
        eventually(lambda: recording.launch_count(run) == 1500)
        assert len(os.listdir(f"/proc/{collector_of(run)}/fd")) < 150
        program.communicate("\n")
    stacks = folded(run, "--weight", "count")
    assert summary(run)["complete"] and any("run_compiled" in "".join(stack) for stack in stacks)


def launches_accounted_for(run):
    totals = summary(run)["totals"]
    return totals["kernel_count"] + totals["dropped_count"]


def test_an_idle_process_does_not_restate_its_allocations_for_ever(tmp_path):
    with start(tmp_path, SERVER, "names", 20_000, 400, 20_000, simulated=True) as program:
        assert program.stdout.readline() == "done\n"
        eventually(lambda: launches_accounted_for(tmp_path) >= 20_000, seconds=60)
        program.communicate("\n")
    assert len(recording.rows(tmp_path, "memory")) <= 3 * 20_000


@unsanitized
@pytest.mark.parametrize(
    ("count", "length", "allocations"),
    [(1_200_000, 1, 0), (10_000, 30_000, 0), (400_000, 40, 250_000)],
    ids=["many", "long", "live"],
)
def test_distinct_names_take_bounded_memory(tmp_path, count, length, allocations):
    arguments = ["names", count, length, allocations]
    with start(tmp_path, SERVER, *arguments, simulated=True, stacks="none") as program:
        assert program.stdout.readline() == "done\n"
        peak = peak_megabytes(collector_of(tmp_path))
        closing_line = program.communicate("\n")[1]
    assert peak < 150
    if length > 128:
        assert "the trace" in closing_line and "names" in cutrace("summary", tmp_path).stderr
