"""--step py:FUNCTION finds each call of a function from the CUDA calls made inside it."""

import pytest

import tracefile
from python_programs import every_python, run_python

SCHEDULE = "wait=2,warmup=1,active=2,repeat=2"
CHOSEN = [3, 4, 8, 9]

# Every launch of this function is inside a loop, so only its callers can tell two steps apart.
LOOPING = """
numbers = itertools.count()
def helper(tag): lib.launch(tag)
def train_step(*_):
    tag = 1000 + next(numbers)
    for _ in range(2):
        for value in [tag, tag]:
            helper(value)
"""
STRAIGHT = """
numbers = itertools.count()
def train_step():
    tag = 1000 + next(numbers)
    lib.launch(tag)
    for _ in range(2):
        lib.launch(tag)
    lib.launch(tag)
"""
PROGRAMS = {
    "call between": LOOPING + "n = 0\nwhile (n := n + 1) <= 12: train_step(), lib.launch(1)",
    "other lines": LOOPING + "train_step()\n" * 12,
    "local variable": LOOPING
    + "def main(n=0):\n  while n < 12:\n    train_step()\n    n += 1\nmain()",
    "range": LOOPING + "for i in range(12): train_step()",
    "nested loops": LOOPING + "for i in (1, 2, 3):\n  for j in [0] * 4: train_step()",
    "loop in with": LOOPING
    + "import contextlib\nwith contextlib.nullcontext(), contextlib.nullcontext():\n"
    "  for i, _ in enumerate('abcdefghijkl'): train_step()",
    "moved back": STRAIGHT + "n = 0\nwhile (n := n + 1) <= 12: train_step()",
}


def steps(recording):
    return [row for row in recording.rows("range") if row["style"] == tracefile.STEP]


@every_python
@pytest.mark.parametrize("program", PROGRAMS)
def test_schedule_records_exactly_the_chosen_calls_of_the_function(tmp_path, version, program):
    recording = run_python(
        tmp_path, version, PROGRAMS[program], step="py:train_step", schedule=SCHEDULE
    )
    counts = {tag - 1000: len(calls) for tag, calls in recording.calls.items() if tag != 1}
    assert counts == dict.fromkeys(CHOSEN, 4)
    assert len(steps(recording)) == len(CHOSEN)


@every_python
def test_one_call_is_never_split(tmp_path, version):
    source = """
        import contextlib
        @contextlib.contextmanager
        def scope():
            lib.launch(1)
            yield
            lib.launch(1)
        class Trainer:
            def train_step(self, batches, depth=1):
                global counter
                for counter in range(40):
                    with scope():
                        try:
                            lib.launch(1)
                            raise KeyError
                        except KeyError:
                            lib.launch(1)
                        finally:
                            lib.launch(1)
                    lib.call_back(callback(lambda: lib.launch(1)))
                while next(batches) % 3:
                    [lib.launch(1) for _ in range(2)]
                if depth:
                    self.train_step(batches, depth - 1)
                lib.launch(1)
        shared = iter(range(100))
        for _ in shared:
            Trainer().train_step(shared)
            break
        lib.launch(2)
    """
    recording = run_python(tmp_path, version, source, step="py:Trainer.train_step")
    assert len(recording.calls[1]) > 480
    assert len(steps(recording)) == 1


def test_function_marks_steps_even_when_stacks_are_not_recorded(tmp_path):
    recording = run_python(
        tmp_path, "3.12", PROGRAMS["range"], step="py:train_*", steps=2, stacks="none"
    )
    assert sorted(recording.calls) == [1000, 1001]
