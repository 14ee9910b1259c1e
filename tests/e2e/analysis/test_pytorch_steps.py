"""With no flag and no marker, real PyTorch programs get the right steps and verdict."""

import pytest

import pytorch
from harness import cutrace, cutrace_json

pytestmark = pytest.mark.pytorch

UPDATES, TOKENS, ITERATIONS = "optimiser updates", "generated tokens", "iterations of a loop"
# Wide enough that the GPU sets the pace, however busy this machine is.
WIDE = ("--width", "8192", "--steps", "12")


def source_line(recording_source):
    file, number = recording_source.split()[0].split(":")
    return (pytorch.PROGRAMS / file).read_text().splitlines()[int(number) - 1]


@pytest.mark.parametrize(
    ("command", "ranks", "count", "definition", "code"),
    [
        ("train.py", None, 30, UPDATES, "scaler.step("),
        ("train.py bf16 sgd accumulation checkpointing --steps 8", None, 8, UPDATES, ".step("),
        ("conv.py", None, 12, UPDATES, ".step("),
        ("hf.py train", None, 10, UPDATES, ".step("),
        ("hf.py gen", None, 40, TOKENS, ".generate("),
        ("graph.py", None, 20, ITERATIONS, "x.copy_("),
        ("compiled.py recompile", None, 20, UPDATES, ".step("),
        ("runner.py", None, 20, UPDATES, ".train("),
        ("distributed.py ddp", 2, 15, UPDATES, ".step("),
        ("distributed.py fsdp", 2, 15, UPDATES, ".step("),
        pytest.param("hf.py trainer", None, 10, UPDATES, ".train(", marks=pytest.mark.heavy),
        pytest.param(
            "compiled.py reduce-overhead", None, 20, UPDATES, ".step(", marks=pytest.mark.heavy
        ),
    ],
)
def test_the_steps_are_the_programs_own(command, ranks, count, definition, code):
    report = cutrace_json("report", "steps", pytorch.record(*command.split(), ranks=ranks).run)
    assert [process["count"] for process in report["processes"]] == [count] * (ranks or 1)
    assert report["definition"] == definition and report["inferred"]
    assert code in source_line(report["source"])


def test_a_python_function_has_one_step_for_each_call():
    run = pytorch.record("train.py").run
    assert len(cutrace_json("report", "steps", run, "--step", "py:Net.forward")["rows"]) == 30


def test_evaluation_and_checkpoints_are_no_part_of_a_step():
    report = cutrace_json("report", "steps", pytorch.record("train.py", "evaluate").run)
    assert len(report["rows"]) == 30
    assert len({row["gpu_count"] for row in report["rows"][1:]}) == 1
    (other,) = report["other_loops"]
    assert other["count"] == 9 and other["source"].endswith("in evaluate")


@pytest.mark.parametrize(
    ("command", "bound"),
    [(("train.py", *WIDE), "gpu-bound"), (("hf.py", "gen"), "host-bound")],
)
def test_start_up_does_not_decide_the_verdict(command, bound):
    assert cutrace_json("summary", pytorch.record(*command).run)["verdict"]["bound"] == bound


def test_diff_fails_slow_preprocessing_and_passes_two_plain_runs():
    plain, again = (pytorch.record("train.py", *WIDE, take=take).run for take in (0, 1))
    cutrace("diff", plain, again, "--fail-above", "5%")
    slow = pytorch.record("train.py", "prep", *WIDE).run
    assert "Median step time" in cutrace("diff", plain, slow, "--fail-above", "5%", status=3).stderr
