"""How close a finding's time at stake comes to the slowdown that a planted cause was timed at."""

import json
import os

from measuring import show

import planted
import pytorch
from harness import cutrace_json

JOBS = "causes.py", "causes_trainer.py", "causes_server.py"


def record(job, cause):
    """What `advise` says with no flags, and how long the job says that its loop took."""
    recording = pytorch.record(job, cause, env={"STEPS": 40})
    return cutrace_json("advise", recording.run), json.loads(recording.output)[cause]


def slowdown_ns(steps, clean_seconds):
    """Of the steps that were judged. A job times all its steps but the first."""
    clean_step_ns = 1e9 * clean_seconds / (steps["count"] - 1)
    elapsed_ns = steps["steady_end_ns"] - steps["steady_start_ns"]
    return elapsed_ns - (steps["count"] - steps["warmup_count"]) * clean_step_ns


def is_right(finding, job, cause):
    if cause == "cpu-starved":  # which no line is to blame for
        return finding["rule"] == cause
    place = f"{job}:{planted.line_of(cause, pytorch.PROGRAMS / job)} "
    return finding["rule"] == cause and (finding["culprits"][0]["source"] or "").startswith(place)


def measure_job(job):
    clean, clean_seconds = record(job, "clean")
    hidden, _ = record(job, "hidden")
    alarms = [
        each for each in clean["findings"] + hidden["findings"] if each["rule"] in planted.CAUSES
    ]
    worst = max((each["at_stake_percent"] for each in alarms), default=0)
    show(f"{job}: the largest such finding with no cause, or a hidden one", worst, "%", at_most=0)

    for cause in planted.CAUSES:
        advice, _ = record(job, cause)
        first = advice["findings"][0]
        error = 100 * abs(first["at_stake_ns"] / slowdown_ns(advice["steps"], clean_seconds) - 1)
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
