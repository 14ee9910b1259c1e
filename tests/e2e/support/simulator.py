"""Running programs on the CUDA simulator (docs/internals/simulator.md), and reading its ledgers."""

import json
import os
import subprocess
from collections import Counter
from pathlib import Path

from harness import SIMULATOR

CUDA12 = SIMULATOR / "cuda12"
CUPTI = SIMULATOR / "libcupti.so.13"
CUPTI12 = CUDA12 / "libcupti.so.12"

SETTINGS = {
    "cupti_version", "default_clock", "devices", "driver_version", "drop_every", "early_ns",
    "fail_call", "fail_error", "fail_every", "fatal_after", "first_correlation", "first_flush_ms",
    "first_gpu", "flush_hangs_after", "forced_flush_hangs", "host_costs", "kernel_ns", "ledger",
    "reverse_time_every", "seed", "steal_after", "subscriber_taken", "transient_names",
    "unnamed_every", "zero_time_every",
    "copy_kernels", "created_last", "drift_ppm", "fail_cupti", "fail_cupti_after", "late_flush_ms",
    "memset_kernels", "pool_leaks", "split_copies", "warn",
    "hopper", "lenient", "peer_timeout_ms", "small_copies",
    "migration_bytes", "no_migration_counters",
}  # fmt: skip


def variables(ledger=None, **settings):
    """The variables that put a program on the simulator; drop_every=3 is CUDA_SIM_DROP_EVERY=3.

    Each process writes its ledger into the directory `ledger`.
    """
    assert settings.keys() <= SETTINGS, f"no such setting: {settings.keys() - SETTINGS}"
    if ledger:
        settings["ledger"] = ledger
    paths = [str(SIMULATOR), str(CUDA12), os.environ.get("LD_LIBRARY_PATH")]
    return {"LD_LIBRARY_PATH": ":".join(filter(None, paths))} | {
        f"CUDA_SIM_{name.upper()}": str(int(value) if isinstance(value, bool) else value)
        for name, value in settings.items()
    }


def environment(ledger=None, **settings):
    """This process's environment, with variables() added."""
    return os.environ | variables(ledger, **settings)


def run(command, ledger=None, env=None, status=0, **settings):
    """Run a command on the simulator, with the variables in `env` too, and check its status."""
    done = subprocess.run(
        list(map(str, command)),
        env=environment(ledger, **settings) | {k: str(v) for k, v in (env or {}).items()},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done


def merge_forms(rows):
    """One row for each call, as in a summary, whichever of its symbols were used."""
    counts, failures = Counter(), Counter()
    for row in rows:
        counts[row["name"]] += row["count"]
        failures[row["name"]] += row["failed_count"]
    return [{"name": n, "count": c, "failed_count": failures[n]} for n, c in counts.items()]


def ledgers(directory):
    """Every process's ledger, by pid. "symbols" counts the program's calls by exact symbol."""
    found = {}
    for path in Path(directory).glob("*.json"):
        account = json.loads(path.read_text(encoding="utf-8"))
        account["symbols"] = {row["symbol"]: row["count"] for row in account["calls"]}
        account["calls"] = merge_forms(account["calls"])
        account["nested_calls"] = merge_forms(account["nested_calls"])
        found[account["pid"]] = account
    return found


def ledger(directory):
    """The ledger of a run that had one process."""
    (only,) = ledgers(directory).values()
    return only
