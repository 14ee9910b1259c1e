"""Runs one check to its outcome, and words the outcomes."""

import platform
import time
from collections import Counter
from dataclasses import dataclass

from .checks import Check
from .machine import Failed, Machine, OutOfTime, Unavailable
from .verdicts import Finding


@dataclass(frozen=True)
class Outcome:
    status: str  # PASS, FAIL or SKIP
    text: str


def run_check(name: str, check: Check, machine: Machine) -> Outcome:
    start = time.monotonic()
    findings = []
    try:
        for finding in check(machine):
            findings.append(finding)
    except Unavailable as reason:
        if not findings:
            return Outcome("SKIP", f"SKIP  {name}: {reason}\n")
        findings.append(Finding(False, str(reason)))
    except OutOfTime:
        raise
    except Failed as reason:
        findings.append(Finding(False, str(reason)))
    except Exception as error:  # GPU time is scarce: one surprise must not cost the other checks.
        findings.append(Finding(False, f"the check itself broke: {error!r}"))

    status = "PASS" if findings and all(finding.holds for finding in findings) else "FAIL"
    lines = [f"{status}  {name} ({time.monotonic() - start:.0f} s): {check.__doc__}"]
    lines += [f"      {'ok ' if finding.holds else 'BAD'} {finding.text}" for finding in findings]
    return Outcome(status, "\n".join(lines) + "\n")


def heading(machine: Machine) -> str:
    major, minor = divmod(machine.driver_version // 10, 100)
    gpus = ", ".join(f"{count} x {name}" for name, count in Counter(machine.gpus).items())
    kind = "SIMULATED: no figure below is a measurement" if machine.simulated else "on hardware"
    return (
        f"cutrace GPU check, {kind}\n"
        f"{gpus}; driver for CUDA {major}.{minor}; Linux {platform.release()}; "
        f"Python {platform.python_version()}; {time.strftime('%Y-%m-%d %H:%M %Z')}\n\n"
    )


def succeeded(outcomes: list[Outcome]) -> bool:
    """Skips are allowed, but a run of nothing else has shown nothing."""
    return {outcome.status for outcome in outcomes} - {"SKIP"} == {"PASS"}


def conclusion(outcomes: list[Outcome], left: list[str], simulated: bool) -> str:
    tally = Counter(outcome.status for outcome in outcomes)
    verdict = "UNFINISHED" if left else "PASSED" if succeeded(outcomes) else "FAILED"
    counts = f"{tally['PASS']} passed, {tally['FAIL']} failed, {tally['SKIP']} skipped"
    rest = f"; no time was left for {', '.join(left)}" if left else ""
    return f"\n{verdict}{' (SIMULATED)' * simulated}: {counts}{rest}\n"
