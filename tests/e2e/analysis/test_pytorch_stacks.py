"""Stacks and operators of real PyTorch programs, against Python's and PyTorch's own accounts."""

import json
import re
from collections import Counter

import pytest

import pytorch
import tracefile
from harness import cutrace, cutrace_json
from python_programs import python_frames, ranges
from recording import folded

pytestmark = pytest.mark.pytorch


def job(*command, ranks=None, heavy=True):
    return pytest.param(
        command, ranks, id="-".join(command), marks=[pytest.mark.heavy] if heavy else []
    )


EAGER = [
    job("train.py", heavy=False),
    job("graph.py", heavy=False),
    job("hf.py", "gen", heavy=False),
    job("train.py", "bf16", "sgd", "accumulation", "checkpointing", "--steps", "8"),
    job("conv.py"),
    job("hf.py", "train"),
    job("runner.py"),
    job("distributed.py", "ddp", ranks=2),
    job("distributed.py", "fsdp", ranks=2),
]

# PyTorch puts ranges of its own inside c10d's operators, whose times depend on the other ranks.
COLLECTIVE = re.compile("c10d::|nccl:|record_param_comms")


def operator_sums(run, key, *flags):
    rows = cutrace_json("report", "ops", run, "--merge-shapes", *flags)["rows"]
    times = Counter()
    for row in rows:
        if row["kind"] == "operator" and not COLLECTIVE.match(row["name"]):
            times[row["name"]] += row[key]
    return +times


def agreement(ours, theirs):
    return (ours & theirs).total() / max(ours.total(), theirs.total())


def node_times(run):
    times = operator_sums(run, "total_gpu_ns")
    return Counter({name: times[name] for name in times if re.fullmatch(r"\w+Backward\d*", name)})


def plain_and_emitted(command, ranks=None):
    """The second has no native frames, so all of its operators are emit_nvtx's."""
    emitted = pytorch.record(
        "oracles.py", "emit_nvtx", *command, ranks=ranks, flags=["--stacks", "python"]
    )
    return pytorch.record(*command, ranks=ranks).run, emitted.run


@pytest.mark.parametrize(("command", "ranks"), EAGER)
def test_operators_and_autograd_nodes_are_those_of_emit_nvtx(command, ranks):
    runs = plain_and_emitted(command, ranks)
    assert cutrace_json("report", "ops", runs[0])["outside_gpu_ns"] == 0
    ours, theirs = (operator_sums(run, "self_gpu_ns") for run in runs)
    assert agreement(ours, theirs) >= 0.99, (ours - theirs, theirs - ours)
    ours, theirs = map(node_times, runs)
    assert ours == theirs or agreement(ours, theirs) >= 0.99, (ours - theirs, theirs - ours)


@pytest.mark.heavy
def test_compiled_operators_are_those_of_emit_nvtx_once_tuning_is_over():
    """By share of the launches: two runs may differ in their warm-up and their tuned kernels."""
    runs = plain_and_emitted(["compiled.py"])
    ours, theirs = (
        Counter({name: count / counts.total() for name, count in counts.items()})
        for counts in (operator_sums(run, "launch_count", "--steady") for run in runs)
    )
    assert ours.keys() == theirs.keys()
    assert agreement(ours, theirs) >= 0.99, (ours - theirs, theirs - ours)


def stacks_in_operators(trace):
    """(N, the Python frames that called the oracle) for each launch in a range "stack_N"."""
    for work in trace["gpu"]:
        site = work["capture_site"] or work["site"]
        numbers = [name[6:] for name in ranges(site) if name.startswith("stack_")]
        stack = python_frames(site)
        if numbers:
            oracle = max(i for i, frame in enumerate(stack) if frame[1].endswith("/oracles.py"))
            yield int(numbers[-1]), stack[:oracle]


def share_with_the_oracles_stack(recording):
    """Of the launches. Each one that the oracle saw must have its stack."""
    checked = total = 0
    for trace in map(tracefile.read, recording.run.glob("*.cutrace")):
        if not trace["gpu"]:
            continue
        path = recording.directory / f"stacks.{trace['process'][-1]['pid']}.json"
        noted = [list(map(tuple, stack)) for stack in json.loads(path.read_text())]
        total += len(trace["gpu"])
        for number, stack in stacks_in_operators(trace):
            assert stack == noted[number]
            checked += 1
    return checked / total


@pytest.mark.parametrize(("command", "ranks"), EAGER)
def test_every_launch_has_the_stack_that_traceback_gives(command, ranks):
    recording = pytorch.record("oracles.py", "traceback", *command, ranks=ranks)
    assert share_with_the_oracles_stack(recording) > 0.95


@pytest.mark.heavy
def test_compiled_kernels_have_the_stack_that_traceback_gives():
    assert share_with_the_oracles_stack(pytorch.record("oracles.py", "triton", "compiled.py")) > 0.2


def heaviest(run, *words):
    stacks = folded(run, "--no-lines")
    return max((stack for stack in stacks if set(words) <= set(stack)), key=stacks.get)


def test_a_stack_reads_like_the_model():
    run = pytorch.record("train.py").run
    assert heaviest(run, "aten::addmm")[:8] == (
        *("<module>", "main", "train", "Net.forward", "Block.forward", "Linear.forward"),
        *("aten::linear", "aten::addmm"),
    )
    assert heaviest(run, "aten::mm")[3:12] == (
        *("Tensor.backward", "[inferred: backward of]", "train", "Net.forward", "Block.forward"),
        *("Linear.forward", "[inferred: worker thread]", "AddmmBackward0", "aten::mm"),
    )
    assert "in Block.forward" in cutrace("report", "memory", run).stdout


def test_a_captured_backward_pass_keeps_its_python_stack():
    stack = heaviest(pytorch.record("graph.py").run, "[captured at]", "aten::mm")
    assert stack[stack.index("[captured at]") + 1 :][:6] == (
        *("main", "train_step", "Tensor.backward", "[inferred: backward of]"),
        *("train_step", "Net.forward"),
    )
    assert "AddmmBackward0" in stack


def test_compiled_kernels_are_blamed_on_the_model_not_on_the_cache():
    kernels = cutrace_json(
        "summary", pytorch.record("compiled.py", "recompile").run, "--kernel", "triton_"
    )
    assert {kernel["source_file"] for kernel in kernels["kernels"]} == {
        str(pytorch.PROGRAMS / "compiled.py")
    }


def test_dataloader_workers_leave_the_run_complete():
    summary = cutrace_json("summary", pytorch.record("train.py", "nvtx").run)
    assert len(summary["processes"]) == 3
    assert summary["complete"]


def test_torchruns_launcher_is_no_rank():
    run = pytorch.record("distributed.py", "ddp", ranks=2).run
    assert [row["rank"] for row in cutrace_json("report", "ranks", run)["rows"]] == [0, 1]
    assert "Tensor.backward" in heaviest(run, "c10d::allreduce_")
