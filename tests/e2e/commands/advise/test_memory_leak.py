"""What counts as a leak, and what the summary says when memory runs out, on made-up traces."""

import random

import pytest

from harness import cutrace, cutrace_json
from recording import folded
from tracefile import Trace

MB, STEPS, FRAMEWORK, HAS_TOTALS = 1_000_000, 40, 1, 8


class Allocator:
    """Keeps lists of tensors, by the line that made them."""

    def __init__(self):
        self.trace, self.time, self.allocated, self.held = Trace(), 0, 0, {}
        self.trace.add("device", device=0, name="GPU", memory_bytes=1000 * MB)

    def add(self, line, size, address=0, **fields):
        self.time += 1
        self.allocated += size
        self.trace.add(
            "tensor",
            start=self.time,
            address=address,
            bytes=size,
            site=self.trace.site([("f", "/project/a.py", line)]),
            flags=FRAMEWORK | HAS_TOTALS,
            total_allocated=self.allocated,
            total_reserved=self.allocated + 7 * MB,
            **fields,
        )

    def hold(self, line, sizes):
        """Frees what the line holds, and allocates these."""
        for address, size in self.held.pop(line, {}).items():
            self.add(line, -size, address)
        self.held[line] = {self.time + 1 + i: size for i, size in enumerate(sizes)}
        for address, size in self.held[line].items():
            self.add(line, size, address)

    def run_steps(self, *patterns):
        for step in range(STEPS):
            self.time = step * 1000
            self.trace.add_range(f"step {step}", self.time, 990)
            for line, pattern in enumerate(patterns, 1):
                self.hold(line, pattern(step))

    def write(self, directory):
        return self.trace.write(directory, time=STEPS * 1000)


def leaks(tmp_path, *patterns, flags=()):
    allocator = Allocator()
    allocator.run_steps(*patterns)
    findings = cutrace_json("advise", allocator.write(tmp_path), *flags)["findings"]
    return [finding for finding in findings if finding["rule"] == "memory-leak"]


LEAKS = {
    "a list": (lambda step: [MB] * step, MB),
    "every fifth step": (lambda step: [5 * MB] * (step // 5), MB),
    "from halfway": (lambda step: [MB] * max(step - 20, 0), MB),
    "concatenated": (lambda step: [2 * MB * (step + 1)], 2 * MB),
}
HARMLESS = {
    "constant": lambda _: [MB] * 3,
    "a cache that fills": lambda step: [MB] * min(step, 34),
    "a cache that fills ever more slowly": lambda step: [MB] * int(4 * (step + 1) ** 0.25),
    "emptied each epoch": lambda step: [MB] * (step % 15),
    "batches of any size": lambda step: [random.Random(step).randint(1, 99) * MB],
    "three lazy buffers": lambda step: [MB] * (step // 12),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_has_its_line_and_its_growth(tmp_path, name):
    pattern, growth = LEAKS[name]
    [leak] = leaks(tmp_path, HARMLESS["batches of any size"], pattern)
    assert [culprit["source"] for culprit in leak["culprits"]] == ["a.py:2 in f"]
    assert (leak["bytes_per_step"], leak["at_stake_ns"]) == (growth, 0)


@pytest.mark.parametrize("name", HARMLESS)
def test_what_does_not_keep_growing_is_no_leak(tmp_path, name):
    assert leaks(tmp_path, HARMLESS[name], flags=["--all"]) == []


def test_tensors_that_replace_anothers_are_no_leak(tmp_path):
    assert leaks(tmp_path, lambda step: [MB] * (STEPS - step), LEAKS["a list"][0]) == []


def test_the_steps_left_count_from_the_peak(tmp_path):
    [leak] = leaks(tmp_path, LEAKS["a list"][0])
    assert leak["steps_left"] == 1000 - (STEPS - 1)


def test_a_list_of_scalars_is_minor(tmp_path):
    assert leaks(tmp_path, lambda step: [512] * step) == []
    assert len(leaks(tmp_path / "again", lambda step: [512] * step, flags=["--all"])) == 1


def test_a_refusal_has_the_holders_of_its_own_moment(tmp_path):
    allocator = Allocator()
    allocator.hold(1, [900 * MB])
    allocator.add(9, 0, refused_bytes=500 * MB)
    allocator.hold(1, [10 * MB])
    allocator.hold(2, [30 * MB, 30 * MB])
    allocator.add(3, 0, refused_bytes=6 * MB)
    allocator.hold(2, [])
    run = allocator.write(tmp_path)

    [refusal] = cutrace_json("summary", run)["out_of_memory"]
    assert (refusal["count"], refusal["line"], refusal["unused_bytes"]) == (
        2,
        "a.py:3 in f",
        7 * MB,
    )
    assert [(holder["line"], holder["bytes"]) for holder in refusal["holders"]] == [
        ("a.py:2 in f", 60 * MB),
        ("a.py:1 in f", 10 * MB),
    ]
    screen = " ".join(cutrace("summary", run).stdout.split())
    assert screen.startswith("Memory Out of memory on GPU 0, the last of 2 times: a.py:3 in f")
    assert "expandable_segments" in screen
    assert folded(run, "--weight", "memory") == {("f (a.py:1)",): 900 * MB}
