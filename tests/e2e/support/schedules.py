"""Recordings of tests/programs/host/schedules.c, and predictions held against its reruns."""

import recording
from harness import PROGRAMS, ROOT, SIMULATOR, cutrace_json

SOURCE = ROOT / "tests" / "programs" / "host" / "schedules.c"
LINES = SOURCE.read_text().splitlines()
READ_BACK = f"schedules.c:{next(n for n, line in enumerate(LINES, 1) if 'read-back' in line)}"

# A schedule, what to ask of whatif, and the settings that really make that change.
CHANGES = [
    ("one-stream", "--speed-up=*attention*=2", "attention=20"),
    ("one-stream", "--speed-up=copies=4", "megabytes=120"),
    ("two-streams", "--speed-up=attention=4", "attention=15"),
    ("two-streams", "--speed-up=side=2", "side=20"),
    ("two-streams", "--speed-up=side=0.5", "side=80"),
    ("graph", "--speed-up=attention=4", "attention=15"),
    ("graph", "--remove=mlp", "mlp=0"),
    ("legacy-stream", "--speed-up=attention=4", "attention=10"),
    ("running-ahead", "--speed-up=host=2", "prepare=30"),
    ("running-ahead", "--speed-up=attention=2", "attention=20"),
    ("reading-back", f"--remove={READ_BACK}", "read=0"),
    ("reading-back", "--speed-up=prepare=3", "prepare=10"),
    ("polling", "--speed-up=attention=2", "attention=30"),
    ("full-queue", "--speed-up=attention=2", "attention=0.1"),
    ("ranks", "--no-stragglers", "late=5"),
    ("ranks", "--speed-up=communication=2", "gigabytes=3"),
]


def record(run, schedule, *settings):
    nccl = {"NCCL": SIMULATOR / "libraries" / "libnccl.so.2"}
    command = [PROGRAMS / "schedules", schedule, *settings]
    recording.record(run, *command, simulated=True, run_id="job", env=nccl)
    return run


def step_ns(run):
    """The mean of the recorded steps that a replay counts."""
    return cutrace_json("whatif", run, "--speed-up", "host=1")["recorded_ns"]
