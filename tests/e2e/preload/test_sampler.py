"""What the sampler records of real interpreters and of C programs: see docs/host-samples.md."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest

import planted
import tracefile
from environments import python
from harness import PROGRAMS, cutrace, cutrace_json
from python_programs import every_python
from recording import compile_c, eventually, record, require_namespaces, rows, start, summary

RUNNING, IN_CUDA, GIL, LOCK, SLEEP, FILE, SOCKET = range(1, 8)


def stack(site):
    links = tracefile.chain(site["stack"], "caller") if site else []
    return [(link["frame"]["function"].split(".")[-1], link["frame"]["line"]) for link in links]


def commonest(samples, key):
    counts = Counter()
    for sample in samples:
        counts[key(sample)] += sample["count"]
    return counts.most_common(1)[0][0]


@every_python
def test_deep_running_stack_is_read_whole(tmp_path, version):
    planted.record_cause(tmp_path, "starvation", interpreter=python(version), sample_rate=1000)
    stacks = [stack(sample["site"]) for sample in rows(tmp_path, "sample")]
    line = planted.line_of("starvation")
    deep = [frames for frames in stacks if ("compute", line) in frames]

    assert len(deep) >= 10
    for frames in deep:
        assert [name for name, _ in frames[:54]] == [
            "<module>",
            "step",
            *["descend"] * 51,
            "compute",
        ]
    assert all(frames[0][0] == "<module>" for frames in stacks if ("<genexpr>", line) in frames)


@every_python
def test_time_collecting_garbage_is_what_gc_callbacks_say(tmp_path, version):
    """Half of the loop is other work. A busy machine delays samples, so the close comparison is
    for `scripts/bench causes`."""
    began, expected = planted.record_cause(tmp_path, "gc-pause", 20, python(version))
    samples = [row for row in rows(tmp_path, "sample") if row["is_collecting"]]
    samples = [row for row in samples if row["start"] > began]

    assert planted.sampled_collecting_ns(tmp_path, began) == pytest.approx(expected, rel=0.25)
    place = commonest(samples, lambda row: stack(row["site"])[-1])
    assert place == ("step", planted.line_of("gc-pause"))


@every_python
def test_waiting_for_the_gil_names_its_holder(tmp_path, version):
    planted.record_cause(tmp_path, "gil-contention", interpreter=python(version))
    waits = [row for row in rows(tmp_path, "sample") if row["state"] == GIL and row["holder_site"]]

    place = commonest(waits, lambda row: stack(row["holder_site"])[-1])
    assert place == ("hold_the_gil", planted.line_of("gil-contention"))
    assert all(row["holder_thread"] not in (0, row["thread"]) for row in waits)


@every_python
def test_sleeping_thread_is_seen_at_its_line(tmp_path, version):
    planted.record_cause(tmp_path, "blocking-io", interpreter=python(version))
    seen = commonest(rows(tmp_path, "sample"), lambda row: (row["state"], *stack(row["site"])[-1:]))
    assert seen == (SLEEP, ("step", planted.line_of("blocking-io")))


def test_time_without_a_core_is_counted(tmp_path):
    planted.record_cause(tmp_path, "cpu-starved")
    samples = rows(tmp_path, "sample")

    assert sum(row["runnable"] for row in samples) > sum(row["duration"] for row in samples) / 2
    assert rows(tmp_path, "load")[-1]["cores"] == 1


def test_without_python_stacks_there_are_still_states(tmp_path):
    planted.record_cause(tmp_path, "blocking-io", stacks="native")
    samples = rows(tmp_path, "sample")

    assert commonest(samples, lambda row: row["state"]) == SLEEP
    assert not any(stack(row["site"]) for row in samples)


@pytest.mark.parametrize("options", [{"sample_rate": 0}, {"paused": 1}])
def test_nothing_is_sampled_when_turned_off_or_paused(tmp_path, options):
    planted.record_cause(tmp_path, "blocking-io", 3, **options)
    assert rows(tmp_path, "sample") == rows(tmp_path, "load") == []


def test_samples_keep_within_windows(tmp_path):
    planted.record_cause(
        tmp_path, "blocking-io", step="cudaMemsetAsync", schedule="wait=3,active=2"
    )
    windows = [(row["start"], row["start"] + row["duration"]) for row in rows(tmp_path, "window")]
    samples = rows(tmp_path, "sample")

    assert samples
    assert sum(row["duration"] for row in samples) <= sum(end - at for at, end in windows) + 10**6


def test_the_flight_recorder_keeps_samples_with_their_stacks(tmp_path):
    began, _ = planted.record_cause(tmp_path, "blocking-io", 120, keep_last="1s")
    samples = rows(tmp_path, "sample")
    seen = commonest(samples, lambda row: (row["state"], *stack(row["site"])[-1:]))

    assert samples[0]["start"] > began + 10**9
    assert seen == (SLEEP, ("step", planted.line_of("blocking-io")))


def test_a_c_program_gets_states_and_a_finding_at_its_next_launch(tmp_path):
    record(tmp_path, PROGRAMS / "iterations", "paced", 20, 50_000, simulated=True)
    first = cutrace_json("advise", tmp_path)["findings"][0]

    assert commonest(rows(tmp_path, "sample"), lambda row: row["state"]) == SLEEP
    assert first["rule"] == "blocking-io"
    assert first["culprits"][0]["source"].endswith("in launch_grid")


REFUSING = """
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REFUSE(call) \\
    BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),

int main(int count, char **arguments)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                  REFUSED BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};

    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        return 99;
    return execv(arguments[1], arguments + 1);
}
"""


@pytest.mark.parametrize(
    ("calls", "words", "has_stacks"),
    [
        (["process_vm_readv"], "no Python stacks", False),
        (["close_range", "unshare"], "what a blocked thread waits for", True),
    ],
)
def test_where_the_kernel_refuses_recording_goes_on_and_says_so(tmp_path, calls, words, has_stacks):
    refused = " ".join(f"REFUSE({call})" for call in calls)
    compile_c(tmp_path / "container", REFUSING, f"-DREFUSED={refused}")
    run = tmp_path / "run"
    record(run, tmp_path / "container", *planted.command("blocking-io", 10), simulated=True)
    result, samples = summary(run), rows(run, "sample")

    assert result["totals"]["memset_count"] == 12
    assert [warning for warning in result["warnings"] if words in warning]
    assert samples and any(stack(row["site"]) for row in samples) == has_stacks


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("^0::", "echo 150000 100000 >cpu.max"),
        (":cpu[:,]", "mkdir cpu; cd cpu; echo 750 >cpu.cfs_quota_us; echo 500 >cpu.cfs_period_us"),
    ],
)
def test_the_quota_is_read_from_either_kind_of_cgroup(tmp_path, membership, files):
    require_namespaces()
    if not re.search(membership, Path("/proc/self/cgroup").read_text(), re.MULTILINE):
        pytest.skip("this machine does not have that kind")
    script = f'mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && ({files}) && exec "$@"'
    container = ["unshare", "-Urm", "sh", "-c", script, "sh"]
    record(tmp_path, *container, *planted.command("blocking-io", 5), simulated=True)
    assert rows(tmp_path, "load")[-1]["quota"] == 1500


def test_bad_rate_is_refused(tmp_path):
    done = cutrace("record", "-o", tmp_path, "--sample-rate", "fast", "--", "true", status=2)
    assert "a whole number from 0 to 5000" in done.stderr


def test_blocked_thread_is_shown_by_hang_and_top_and_costs_no_descriptor(tmp_path):
    def blocked():
        found = rows(tmp_path, "sample") if list(tmp_path.glob("*.cutrace")) else []
        return [row for row in found if row["state"] == SOCKET]

    with start(tmp_path, *planted.command("stuck", 1), simulated=True) as program:
        try:
            eventually(blocked)
            descriptors = f"/proc/{program.pid}/fd"
            targets = [os.readlink(f"{descriptors}/{fd}") for fd in os.listdir(descriptors)]
            (group,) = cutrace_json("hang", tmp_path)["groups"]
            (thread,) = cutrace_json("top", tmp_path)["threads"]
        finally:
            program.kill()

    line = planted.line_of("stuck")
    assert group["sampled_stack"][-1] == f"step (planted_causes.py:{line})"
    assert thread["sampled"] == f"waiting for a socket or pipe at planted_causes.py:{line} in step"
    assert not [target for target in targets if target.startswith("/proc")]
    assert max(row["count"] for row in blocked()) > 20


CPYTHON_TESTS = ["threading", "gc", "asyncio", "signal", "multiprocessing_fork"]


@pytest.mark.heavy
@pytest.mark.timeout(1300)
@pytest.mark.parametrize("name", CPYTHON_TESTS)
def test_cpythons_own_tests_pass_while_sampled(tmp_path, name):
    source = (
        "import ctypes, runpy, sys\n"
        "ctypes.CDLL(sys.argv.pop(1)).cudaDeviceSynchronize()\n"
        "runpy.run_module('test', run_name='__main__')"
    )
    library = planted.command(name, 0)[2]
    # Not every build of Python comes with every test.
    interpreter = python("3.10" if name.startswith("multiprocessing") else "3.11")
    command = [interpreter, "-c", source, library, f"test_{name}"]
    command += ["--ignore", "test_import_from_another_thread"]  # fails if `site` imports threading
    record(tmp_path, *command, simulated=True, sample_rate=1000, timeout=1200)
    assert sum(row["count"] for row in rows(tmp_path, "sample")) > 100
