"""What the driver gives every command that reads a run."""

import json
import os
import subprocess

import pytest

from harness import BUILD, CUTRACE, cutrace
from tracefile import Trace

COMMANDS = [
    "summary", "advise", "flame", "html", "hang", "top", "report steps", "export --format chrome",
]  # fmt: skip


@pytest.fixture
def run(tmp_path):
    for rank in 0, 1:
        trace = Trace(pid=100 + rank, rank=rank)
        trace.launch("gemm", 0, 10, 5)
        trace.launch(f"late{rank}", 3_000_000_000, 3_000_000_010, 5)
        trace.write(tmp_path / "run")
    return tmp_path / "run"


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("command", COMMANDS)
def test_no_file_of_the_run_is_overwritten_under_any_name(run, tmp_path, command):
    before = contents(run)
    first, second = sorted(run.iterdir())
    (tmp_path / "soft").symlink_to(second)
    os.link(second, tmp_path / "hard")
    for arguments in (
        [first, "-o", first],
        [first, "-o", second],
        [run, "--rank", "0", "-o", tmp_path / "soft"],
        [run, "-o", tmp_path / "hard"],
        [run, "-o", f"/proc/self/root{first}"],
        ["-o", first],
    ):
        done = cutrace(*command.split(), *arguments, status=2, cwd=tmp_path)
        assert "would replace" in done.stderr
    assert contents(run) == before


def test_another_profilers_trace_is_not_overwritten(run, tmp_path):
    log = tmp_path / "log"
    cutrace("export", run, "-o", f"{log}/")
    before = contents(log)
    trace = min(log.iterdir())
    for arguments in (
        ["flame", trace, "-o", trace],
        ["html", log, "-o", trace],
        ["export", log, "-o", log],
        ["diff", run, log, "-o", trace],
        ["diff", run, log, "--flame", trace],
    ):
        assert "its own input" in cutrace(*arguments, status=2).stderr
    assert contents(log) == before


def test_a_run_is_not_appended_to_through_standard_output(run):
    before = contents(run)
    with min(run.iterdir()).open("ab") as trace:
        done = subprocess.run([CUTRACE, "flame", run], stdout=trace, stderr=subprocess.PIPE)
    assert done.returncode == 2 and contents(run) == before


@pytest.mark.parametrize("report", ["steps", "ranks", "collectives", "memory"])
def test_a_report_that_fails_prints_no_json(run, report):
    done = cutrace("report", report, run, "--step", "nothing", "--format", "json", status=1)
    assert done.stdout == "" and "matches nothing" in done.stderr


def test_a_report_that_fails_after_it_began_takes_its_json_back(tmp_path):
    trace = tmp_path / "long.cutrace"
    subprocess.run([BUILD / "tests/bench/make_trace", trace, "1000000"], check=True)
    options = ["--sort", "duration", "--format", "json"]
    done = cutrace("report", "cuda_gpu_trace", trace, *options, status=1)
    assert done.stdout == "" and "too many rows to sort" in done.stderr


def test_options_and_times_are_spelt_as_for_record(run):
    def kernels(*options):
        done = cutrace("report", "cuda_gpu_kern_sum", run, "--format", "json", *options)
        return {row["name"] for row in json.loads(done.stdout)["rows"]}

    for time in "2", "2s", "2 s", "2e3ms", ".04m", "2000000µs":
        assert kernels("--ranks", "1", "--from", time) == {"late1"}
    assert "nothing" in cutrace("summary", run, "--run-id", "nothing", status=1).stderr
