"""Whatever ends the program or the collector, the trace is kept and tells the truth."""

import os
import re
import resource
import shutil
import signal
import stat
import subprocess
import sys

import pytest

import recording
import tracefile
from harness import CUTRACE, IS_SANITIZED, LIBTRACE, PROGRAMS, by_name, cutrace
from recording import collector_of, eventually, launch_count, peak_megabytes, record, start, summary

PROCESSES, THREADS = PROGRAMS / "processes", PROGRAMS / "threads"
DEATHS = {"kill": -9, "segv": -11, "abort": -6, "_exit": 0, "exec": 0}


@pytest.mark.parametrize("how", DEATHS)
def test_every_call_that_had_returned_outlives_the_program(tmp_path, how):
    record(tmp_path, PROCESSES, "die", how, 123_456, status=DEATHS[how], cwd=tmp_path)
    result = summary(tmp_path)
    assert by_name(result["calls"]) == {"cudaLaunchKernel": 123_456}
    assert by_name(result["ranges"]) == {"never popped": 1}
    assert not result["complete"]
    assert any("without exit handlers" in warning for warning in result["warnings"])
    assert "die" in cutrace("flame", tmp_path, "--format", "folded").stdout


def test_launches_whose_records_died_inside_cupti_are_counted(tmp_path):
    record(tmp_path, PROCESSES, "die", "kill", 5000, status=-9, simulated=True)
    result = summary(tmp_path)
    (warning,) = [w for w in result["warnings"] if "inside CUPTI" in w]
    missing = int(re.search(r"[\d,]+", warning)[0].replace(",", ""))
    assert missing > 0 and missing + result["totals"]["kernel_count"] == 5000


def next_stage(program):
    program.stdin.write("\n")
    program.stdin.flush()
    return program.stdout.readline()


def test_a_job_that_is_torn_down_keeps_what_was_written_and_is_marked_incomplete(tmp_path):
    with start(tmp_path, PROCESSES, "in_stages", 1000) as program:
        assert program.stdout.readline() == "launched\n"
        eventually(lambda: launch_count(tmp_path) == 1000)
        os.kill(collector_of(tmp_path), signal.SIGKILL)
        program.kill()
    result = summary(tmp_path)
    assert by_name(result["calls"]) == {"cudaLaunchKernel": 1000} and not result["complete"]


def test_the_collector_ignores_signals_meant_for_the_job(tmp_path):
    with start(tmp_path, PROCESSES, "in_stages", 10, 10) as program:
        program.stdout.readline()
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1:
            os.kill(collector_of(tmp_path), number)
        program.communicate("\n\n")
    assert launch_count(tmp_path) == 20 and summary(tmp_path)["complete"]


def test_the_program_finishes_with_one_warning_when_the_collector_is_killed(tmp_path):
    with start(tmp_path, PROCESSES, "in_stages", 10, 500_000) as program:
        program.stdout.readline()
        os.kill(collector_of(tmp_path), signal.SIGKILL)
        output, warnings = program.communicate("\n\n")
    assert (program.returncode, output) == (0, "launched\nfinished\n")
    assert re.fullmatch("cutrace: the collector was killed or is stuck.*\n", warnings)


def test_kept_and_dropped_add_up_when_the_collector_is_stopped(tmp_path):
    with start(tmp_path, PROCESSES, "in_stages", 10, 100_000, 0, 1000) as program:
        program.stdout.readline()
        collector = collector_of(tmp_path)
        os.kill(collector, signal.SIGSTOP)
        try:
            assert next_stage(program) == "launched\n"
        finally:
            os.kill(collector, signal.SIGCONT)
        eventually(lambda: summary(tmp_path)["totals"]["dropped_count"])
        _, warnings = program.communicate("\n\n\n")

    result = summary(tmp_path)
    kept, dropped = result["totals"]["cuda_api_count"], result["totals"]["dropped_count"]
    assert kept + dropped == 101_010 and kept > 1010 and not result["complete"]
    assert re.fullmatch(f"cutrace: the trace lacks {dropped} events.*\n", warnings)


def run_expecting_one_warning(run, says, preexec_fn=None, prefix=(), launches=3_000_000, **options):
    done = subprocess.run(
        [*prefix, PROCESSES, "in_stages", str(launches)],
        env=recording.environment(run, quiet=0, **options),
        input="\n",
        capture_output=True,
        text=True,
        preexec_fn=preexec_fn,
        timeout=60,
        check=False,
    )
    if done.returncode == 77:
        pytest.skip("this machine allows no mount namespace")
    assert (done.returncode, done.stdout) == (0, "launched\nfinished\n"), done.stderr
    assert re.fullmatch(f"cutrace: .*{says}.*\n", done.stderr)


def test_a_missing_collector_gives_one_warning(tmp_path):
    env = {"LD_PRELOAD": shutil.copy(LIBTRACE, tmp_path)}
    run_expecting_one_warning(tmp_path / "run", "keep it beside libtrace.so", env=env)


def test_a_collector_that_cannot_run_gives_one_warning(tmp_path):
    (tmp_path / "cutrace-collector").symlink_to("/bin/false")
    env = {"LD_PRELOAD": shutil.copy(LIBTRACE, tmp_path)}
    run_expecting_one_warning(tmp_path / "run", "ended at once", env=env)


def test_an_unwritable_directory_gives_one_warning():
    run_expecting_one_warning("/proc/self/run", "cannot create /proc/self/run.*--output")


def test_a_full_disk_gives_one_warning_and_a_readable_trace(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    script = f'mount -t tmpfs -o size=64k none {disk} || exit 77; "$@" && cp {disk}/* {tmp_path}'
    recording.require_namespaces()
    prefix = ["unshare", "-Urm", "sh", "-c", script, "sh"]
    run_expecting_one_warning(disk, "No space left on device.*runs on", prefix=prefix)
    assert 0 < launch_count(tmp_path) < 3_000_000 and not summary(tmp_path)["complete"]


def limit(which, value):
    return lambda: resource.setrlimit(which, (value, value))


def test_a_tiny_file_size_limit_gives_one_warning(tmp_path):
    run_expecting_one_warning(tmp_path, "ulimit -f", limit(resource.RLIMIT_FSIZE, 4096))


def test_a_trace_that_outgrows_the_file_size_limit_gives_one_warning(tmp_path):
    small = limit(resource.RLIMIT_FSIZE, 1_300_000)
    run_expecting_one_warning(tmp_path, "File too large.*ulimit -f", small, launches=20_000_000)
    assert launch_count(tmp_path) > 0 and not summary(tmp_path)["complete"]


def test_a_tiny_address_space_gives_one_warning(tmp_path):
    run_expecting_one_warning(tmp_path, "ulimit -v", limit(resource.RLIMIT_AS, 16 << 20))


def test_a_process_limit_gives_one_warning(tmp_path):
    done = record(tmp_path, PROCESSES, "at_process_limit", quiet=0)
    assert re.fullmatch("cutrace: .*ulimit -u.*untraced.\n", done.stderr)


def test_a_bad_variable_gives_one_warning_and_no_trace(tmp_path):
    run_expecting_one_warning(tmp_path, "CUTRACE_STACKS.*'deep'.*untraced", stacks="deep")
    assert not list(tmp_path.iterdir())


def test_a_closed_stderr_does_not_kill_the_program(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    environment = recording.environment(tmp_path, quiet=0)
    subprocess.run([PROCESSES, "launches", "1"], env=environment, stderr=writer, check=True)
    os.close(writer)


def test_traces_are_private_and_never_written_through_a_planted_link(tmp_path):
    run, victim = tmp_path / "run", tmp_path / "victim"
    run.mkdir()
    plant = f'ln -s {victim} {run}/processes.$(uname -n).$$.cutrace; umask 0; exec "$@"'
    record(run, "sh", "-c", plant, "sh", PROCESSES, "launches", 3)

    (trace,) = (path for path in run.iterdir() if not path.is_symlink())
    assert not victim.exists() and trace.name.endswith(".2.cutrace")
    assert stat.S_IMODE(trace.stat().st_mode) == 0o600 and launch_count(trace) == 3


def test_the_environment_and_arguments_stay_out_of_the_trace(tmp_path):
    record(tmp_path, PROCESSES, "launches", 1, "--token=hunter2", env={"API_KEY": "hunter2"})
    summary(tmp_path)
    assert "hunter2" not in str(tracefile.read(*tmp_path.iterdir()))


def viewer_peak_megabytes(*arguments):
    """Measured from a fresh interpreter, since a child's peak starts at its parent's size."""
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, CUTRACE, *arguments]
    return int(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1]) // 1024


@pytest.mark.parametrize(
    ("scenario", "count", "launches"),
    [
        ("one_after_another", 100_000, 100_000),
        ("all_at_once", 1000, 1000),
        # A sanitized collector cannot keep up with so many, and its memory is not judged.
        ("distinct_names", 100_000, 100) if IS_SANITIZED else ("distinct_names", 10**7, 10_000),
    ],
)
def test_memory_stays_bounded_in_all_three_processes(tmp_path, scenario, count, launches):
    with start(tmp_path, THREADS, scenario, count) as program:
        assert program.stdout.readline() == "done\n"
        peaks = peak_megabytes(program.pid), peak_megabytes(collector_of(tmp_path))
        program.communicate("\n")

    totals = summary(tmp_path, "--limit", 1)["totals"]
    assert (totals["cuda_api_count"], totals["range_count"], totals["dropped_count"]) == (
        launches,
        count,
        0,
    )
    if not IS_SANITIZED:
        assert peaks[0] < (16 + 2 * count if scenario == "all_at_once" else 18)
        assert peaks[1] < 100 and viewer_peak_megabytes("summary", tmp_path) < 256
