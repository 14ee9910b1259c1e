"""Real PyTorch's backward pass is put under the forward line, as anomaly mode names it."""

import json

import pytest

import pytorch
from environments import torch_python
from gpucheck import pytorch_verdicts, verdicts
from harness import ROOT, cutrace, cutrace_json
from recording import folded, record

pytestmark = pytest.mark.pytorch
WORKLOAD = ROOT / "tests/gpu/workloads/run_torch_backward.py"
FORWARD, WORKER = "[inferred: backward of]", "[inferred: worker thread]"


def line_with(text):
    [number] = [n for n, line in enumerate(WORKLOAD.read_text().splitlines(), 1) if text in line]
    return number


def kernels_of(case):
    return cutrace_json("summary", pytorch.record(WORKLOAD).run, "--range", case)["kernels"]


def forward_part(stack):
    return stack[stack.index(FORWARD) + 1 : stack.index(WORKER)] if FORWARD in stack else ()


def share_under(run, is_forward_line):
    """Of the backward pass's GPU time, less what DDP does for whole buckets."""
    of_buckets = {"c10d::Reducer::mark_bucket_ready", "c10d::Reducer::finalize_backward"}
    stacks = folded(run, "--all-frames")
    stacks = {s: ns for s, ns in stacks.items() if WORKER in s and not of_buckets & set(s)}
    under = sum(ns for s, ns in stacks.items() if any(map(is_forward_line, forward_part(s))))
    return under / sum(stacks.values())


@pytest.mark.parametrize("release", pytorch.RELEASES)
def test_backward_time_is_under_the_line_that_anomaly_mode_gives(release):
    recording = pytorch.record(WORKLOAD, release=release)
    stacks = cutrace("flame", recording.run, "--format", "folded")
    trace = verdicts.Trace(json.loads(recording.output), {}, stacks.stdout)
    findings = list(pytorch_verdicts.backward_is_under_forward(trace))
    assert len(findings) == 8 and all(finding.holds for finding in findings), findings
    assert stacks.stderr == ""


@pytest.mark.parametrize("case", ["plain", "one thread", "reentrant", "other thread"])
def test_the_summary_blames_the_layer_and_says_that_it_is_backward(case):
    [tanh] = [kernel for kernel in kernels_of(case) if "tanh_backward" in kernel["name"]]
    assert (tanh["source_line"], tanh["source_backward"]) == (line_with("x.tanh()"), 1)


@pytest.mark.parametrize("case", ["checkpointed", "reentrant"])
def test_what_checkpointing_runs_again_is_blamed_on_its_own_line(case):
    [tanh] = [kernel for kernel in kernels_of(case) if "tanh_kernel" in kernel["name"]]
    assert (tanh["source_line"], tanh["source_backward"]) == (line_with("x.tanh()"), 0)


def test_a_custom_backward_is_under_the_line_that_applied_it():
    own, applied = (f":{line_with(text)})" for text in ("a custom backward", "Doubled.apply"))
    [stack] = [s for s in folded(pytorch.record(WORKLOAD).run) if own in "".join(s)]
    assert applied in "".join(forward_part(stack))


def test_a_node_that_raises_leaves_nothing_behind():
    line = f":{line_with('after an exception')})"
    stacks = [s for s in folded(pytorch.record(WORKLOAD).run) if line in "".join(s)]
    assert stacks and not [frame for stack in stacks for frame in stack if "backward]" in frame]
    assert not [stack for stack in stacks if FORWARD in stack]


def test_a_training_loop_has_its_backward_pass_under_the_model():
    assert share_under(pytorch.record("train.py").run, lambda frame: "(model.py:" in frame) > 0.95


def test_a_compiled_model_has_it_under_the_compiled_function():
    run = pytorch.record("compiled.py", "recompile").run
    assert share_under(run, lambda frame: "(compiled.py:" in frame) > 0.95


def test_ddp_copies_a_gradient_under_its_layer_but_reduces_a_bucket_under_none():
    run = pytorch.record("distributed.py", "ddp", ranks=2).run
    assert share_under(run, lambda frame: "(model.py:" in frame) > 0.95
    reductions = [s for s in folded(run) if WORKER in s and "AllReduce" in s[-1]]
    assert reductions and not [stack for stack in reductions if FORWARD in stack]
    assert all("Tensor.backward" in "".join(stack) for stack in reductions)


def test_pytorch_on_the_cpu_gets_no_thread_file_or_message(tmp_path):
    program = """if True:
        import os, torch
        torch.ones(4, requires_grad=True).square().sum().backward()
        print(*(open(f"/proc/self/task/{id}/comm").read() for id in os.listdir("/proc/self/task")))
        print("memfd:cutrace" in open("/proc/self/maps").read())
    """
    done = record(tmp_path / "run", torch_python(), "-c", program, cwd=tmp_path, quiet=0)
    assert "cutrace" not in done.stdout and done.stdout.endswith("False\n")
    assert (done.stderr, list(tmp_path.iterdir())) == ("", [])
