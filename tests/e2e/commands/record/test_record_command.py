"""`cutrace record`, and runs of many processes."""

import gzip
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

import environments
import simulator
from harness import CUTRACE, PROGRAMS, cutrace, cutrace_json
from recording import children_of, compile_c, eventually, launch_count, record, summary

PROCESSES = PROGRAMS / "processes"


def test_record_names_a_run_that_the_next_command_finds(tmp_path):
    for count in 3, 5:
        done = cutrace("record", PROCESSES, "launches", count, cwd=tmp_path)
        assert cutrace_json("summary", cwd=tmp_path)["totals"]["cuda_api_count"] == count
    newest = max(tmp_path.iterdir())
    assert done.stderr == f"cutrace: trace saved; see `cutrace summary {newest.name}`\n"
    assert cutrace("record", "--quiet", PROCESSES, "launches", 1, cwd=tmp_path).stderr == ""


def test_ranks_that_match_no_process_are_named(tmp_path):
    done = cutrace("record", "--ranks", 0, PROCESSES, "launches", 1, cwd=tmp_path)
    assert "nothing was recorded: no process with a rank in --ranks 0" in done.stderr


def test_a_trace_whose_window_never_opened_is_not_called_saved(tmp_path):
    flags = "--step", "absent", "--steps", 3
    done = cutrace("record", *flags, PROCESSES, "launches", 1, cwd=tmp_path)
    assert "the trace is empty: --step 'absent' never matched" in done.stderr
    done = record(tmp_path / "bare", PROCESSES, "launches", 1, step="absent", steps=3, quiet=0)
    assert "the trace is empty" in done.stderr and "saved" not in done.stderr


@pytest.mark.parametrize(
    ("script", "status"), [("exit 42", 42), ("kill -9 $$", -9), ("kill -TERM $$", -15)]
)
def test_record_ends_as_the_program_did(tmp_path, script, status):
    done = cutrace("record", "--", "sh", "-c", script, status=status, cwd=tmp_path)
    assert "nothing was recorded" in done.stderr and not list(tmp_path.iterdir())


def test_a_program_that_cannot_run_is_named(tmp_path):
    assert (
        "./nothing: No such file" in cutrace("record", "./nothing", status=127, cwd=tmp_path).stderr
    )
    cutrace("record", "/dev/null", status=126, cwd=tmp_path)


def test_a_signal_sent_to_record_reaches_the_program(tmp_path):
    command = [CUTRACE, "record", "-o", tmp_path, PROCESSES, "in_stages", "9"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        recorder.stdout.readline()
        recorder.terminate()
        assert recorder.wait() == -signal.SIGTERM
    assert launch_count(tmp_path) == 9


@pytest.mark.parametrize(
    "flags",
    [
        "--stacks=deep", "--trace=calls,osrt", "--steps=0", "--steps=3", "--delay=soon",
        "--duration=0", "--schedule=wait=1 --step=x", "--schedule=active=1,rest=2 --step=x",
        "--keep-last=200", "--keep-last=1kB", "--ranks=3-1", "--run-id=a/b", "--step=py:",
        "--cupti=/nowhere/libcupti.so", "--output=", "--export=missing/run.json",
        "--export=trace.txt",
    ],
)  # fmt: skip
def test_a_bad_option_fails_before_the_program_starts(tmp_path, flags):
    done = cutrace("record", *flags.split(), "touch", "started", status=2, cwd=tmp_path)
    assert flags.split("=")[0] in done.stderr and not list(tmp_path.iterdir())


def test_an_output_that_cannot_be_written_fails_before_the_program_starts(tmp_path):
    done = cutrace("record", "-o", "/dev/null/run", "touch", "started", status=1, cwd=tmp_path)
    assert "/dev/null/run" in done.stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize("how", ["flags", "variables"])
def test_stats_and_export_follow_the_run(tmp_path, how):
    command, export = [PROGRAMS / "launch_storm", 1, 40], tmp_path / "trace.json.gz"
    if how == "flags":
        flags = ["--stats", "--export", export, "-o", tmp_path / "run"]
        done = cutrace("record", *flags, *command, env=simulator.environment())
    else:
        done = record(tmp_path / "run", *command, stats=1, export=export, simulated=True)
    assert done.stderr.count("40 kernels") == 1 and "warning" not in done.stderr
    assert "kernels" not in done.stdout
    events = json.loads(gzip.decompress(export.read_bytes()))["traceEvents"]
    assert sum(event.get("cat") == "kernel" for event in events) == 40


def test_the_errors_of_stats_and_export_are_shown(tmp_path):
    (tmp_path / "full.json").symlink_to("/dev/full")
    flags = ["--stats", "--export", tmp_path / "full.json", "-o", tmp_path / "run"]
    done = cutrace("record", *flags, PROCESSES, "launches", 3)
    assert "No space left on device" in done.stderr


def test_the_filters_spellings_work_for_record(tmp_path):
    flags = ["--run", "mine", "--rank", "2", "--delay", "0 ms", "-o", tmp_path]
    done = cutrace("record", *flags, "sh", "-c", "echo $CUTRACE_RUN_ID $CUTRACE_RANKS")
    assert done.stdout == "mine 2\n"


def test_two_runs_in_one_directory_are_not_added_up_silently(tmp_path):
    for count in 3, 5:
        cutrace("record", "-o", tmp_path, "--run-id", f"of{count}", PROCESSES, "launches", count)
    assert "of5" in cutrace("summary", tmp_path, status=1).stderr
    assert summary(tmp_path, "--run", "of5")["totals"]["cuda_api_count"] == 5


def calls_by_rank(run):
    return [(p["rank"], p["cuda_api_count"]) for p in summary(run)["processes"]]


def test_ranks_launched_apart_are_one_job_until_a_rank_repeats(tmp_path):
    def record_rank(rank):
        env = os.environ | {"RANK": str(rank), "WORLD_SIZE": "2"}
        cutrace("record", "-o", tmp_path, PROCESSES, "launches", 10 + rank, env=env)

    record_rank(1)
    record_rank(0)
    assert calls_by_rank(tmp_path) == [(0, 10), (1, 11)]
    assert "read as one job" in summary(tmp_path)["warnings"][0]
    record_rank(1)
    assert "3 unrelated runs" in cutrace("summary", tmp_path, status=1).stderr


def test_slurms_tasks_meet_in_a_directory_named_for_the_job(tmp_path):
    for rank in range(6):
        slurm = {"JOB_ID": 81, "STEP_ID": 2, "PROCID": rank, "STEP_NUM_TASKS": 6}
        env = os.environ | {f"SLURM_{name}": str(value) for name, value in slurm.items()}
        cutrace(
            "record", "--ranks", "0,3-4", PROCESSES, "launches", 10 + rank, env=env, cwd=tmp_path
        )
    assert calls_by_rank(tmp_path / "cutrace-slurm-81.2") == [(0, 10), (3, 13), (4, 14)]


@pytest.mark.parametrize("outermost", ["mpirun", "record"])
def test_mpiruns_ranks_make_one_run(tmp_path, outermost):
    mpirun = shutil.which("mpirun") or pytest.skip("no mpirun: scripts/test installs it")
    launcher = [mpirun, "--allow-run-as-root", "--oversubscribe", "-n", "4"]
    recorder = [CUTRACE, "record", "--"]
    program = ["sh", "-c", f"exec {PROCESSES} launches 10$OMPI_COMM_WORLD_RANK"]
    command = launcher + recorder if outermost == "mpirun" else recorder + launcher
    subprocess.run(command + program, cwd=tmp_path, check=True, timeout=60)
    assert calls_by_rank(*tmp_path.iterdir()) == [(rank, 100 + rank) for rank in range(4)]


LIBRARY = '#include "scenario.h"\nvoid run(long count) { launch(count); }'
WORKERS = """
import ctypes, multiprocessing, sys
def work(count):
    ctypes.CDLL(sys.argv[1]).run(count)
if __name__ == "__main__":
    work(1)
    context = multiprocessing.get_context(sys.argv[2])
    workers = [context.Process(target=work, args=[count]) for count in (20, 300, 4000)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_makes_one_run(tmp_path, method):
    (tmp_path / "workers.py").write_text(WORKERS)
    library = compile_c(tmp_path / "work.so", LIBRARY, "-shared")
    cutrace("record", "-o", "run", sys.executable, "workers.py", library, method, cwd=tmp_path)
    assert sorted(count for _, count in calls_by_rank(tmp_path / "run")) == [1, 20, 300, 4000]


@pytest.mark.heavy
def test_torchruns_ranks_make_one_run(tmp_path):
    script = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1]).run(50 + int(os.environ['RANK']))"
    (tmp_path / "rank.py").write_text(script)
    library = compile_c(tmp_path / "work.so", LIBRARY, "-shared")
    torchrun = [environments.heavy_python().with_name("torchrun"), "--nproc-per-node=3"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    cutrace("record", "-o", "run", *torchrun, *rendezvous, "rank.py", library, cwd=tmp_path)
    assert calls_by_rank(tmp_path / "run") == [(0, 50), (1, 51), (2, 52)]


def test_record_reaps_the_collectors_of_its_program(tmp_path):
    script = 'for i in 1 2 3; do "$0" launches 1; done; echo done; read line'
    command = [CUTRACE, "record", "-o", tmp_path, "sh", "-c", script, PROCESSES]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        recorder.stdout.readline()
        eventually(lambda: len(children_of(recorder.pid)) == 2)  # the shell, and the witness
        recorder.communicate(b"\n")
    assert launch_count(tmp_path) == 3
