"""How close a finding's time at stake comes to the slowdown that a planted cause was timed at."""

import json
import os

from measuring import show

import planted
import pytorch
from harness import cutrace_json

JOBS = "causes.py", "causes_trainer.py", "causes_server.py"


def record(job, cause):
    """The findings, with no flags, and how long the job says that its loop took."""
    recording = pytorch.record(job, cause, env={"STEPS": 40})
    return cutrace_json("advise", recording.run)["findings"], json.loads(recording.output)[cause]


def is_right(finding, job, cause):
    if cause == "cpu-starved":  # which no line is to blame for
        return finding["rule"] == cause
    place = f"{job}:{planted.line_of(cause, pytorch.PROGRAMS / job)} "
    return finding["rule"] == cause and (finding["culprits"][0]["source"] or "").startswith(place)


def measure_job(job):
    clean, clean_seconds = record(job, "clean")
    hidden, _ = record(job, "hidden")
    alarms = [each for each in clean + hidden if each["rule"] in planted.CAUSES]
    worst = max((each["percent"] for each in alarms), default=0)
    show(f"{job}: the largest such finding with no cause, or a hidden one", worst, "%", at_most=0)

    for cause in planted.CAUSES:
        (first, *_), seconds = record(job, cause)
        error = 100 * abs(first["at_stake_ns"] / 1e9 / (seconds - clean_seconds) - 1)
        if is_right(first, job, cause):
            show(f"{job}: error of `{cause}`", error, "%", at_most=15)
        else:
            print(f"| {job}: `{cause}` | {first['rule']}, or the wrong line | | **missed** |")


def measure(scratch, size):
    began, expected = planted.record_cause(scratch / "gc", "gc-pause", 100)
    error = 100 * abs(planted.sampled_collecting_ns(scratch / "gc", began) / expected - 1)
    show("Error of the time collecting garbage, against `gc.callbacks`", error, "%", at_most=5)

    os.environ.setdefault("CUTRACE_TEST_RECORDINGS", str(scratch))
    for job in JOBS[: 1 if size.quick else None]:
        measure_job(job)
