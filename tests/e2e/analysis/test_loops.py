"""Without markers, steps are the iterations of the program's loop, and verdicts are about them."""

import gzip
import json

import pytest

from harness import cutrace, cutrace_json
from samples import sample
from tracefile import Trace

MS = 1_000_000
MODULE = ("Module._call_impl", "/env/site-packages/torch/nn/modules/module.py", 1790)
BACKWARD = ("backward", "/env/site-packages/torch/autograd/__init__.py", 381)
OPTIMISER = ("wrapper", "/env/site-packages/torch/optim/optimizer.py", 533)
GENERATE = ("GenerationMixin.generate", "/env/site-packages/transformers/generation/utils.py", 9)


class Program:
    """One thread that runs 1 ms kernels, and waits in each launch."""

    def __init__(self, file="train.py", offset=0, stacks=True):
        self.trace, self.now = Trace(), 0
        self.file, self.offset, self.stacks = file, offset, stacks

    def stack(self, line, frames):
        return [("main", self.file, line + self.offset), *frames] if self.stacks else []

    def launch(self, kernel, line, *frames):
        self.trace.launch(kernel, self.now, self.now, MS, MS, stack=self.stack(line, frames))
        self.now += MS

    def model(self, line, *frames, layers=4, variant=""):
        self.launch("embed", line, *frames, MODULE, ("forward", "net.py", 1))
        for _ in range(layers):
            self.launch("attend" + variant, line, *frames, MODULE, ("forward", "net.py", 2))
            self.launch("mix", line, *frames, MODULE, ("forward", "net.py", 3))
        self.launch("head", line, *frames, MODULE, ("forward", "net.py", 4))

    def train(self, micro_batches=1, wait=0, variant=""):
        """15 ms for each micro-batch, and 3 ms for the update."""
        self.now += wait
        for _ in range(micro_batches):
            self.model(10, variant=variant)
            for _ in range(5):
                self.launch("gradient", 11, BACKWARD)
        for _ in range(3):
            self.launch("update", 12, OPTIMISER)

    def start_up(self):
        for _ in range(20):
            self.launch("fill", 2, ("uniform_", "/env/site-packages/torch/nn/init.py", 1))
        self.now += 5000 * MS

    def evaluate(self):
        for _ in range(4):
            self.model(20)

    def save(self):
        self.trace.copy(1 << 20, self.now, self.now + 10, MS, stack=self.stack(30, []))
        self.now += 700 * MS

    def write(self, path):
        return self.trace.write(path, time=self.now + MS)


def training(path, steps=12, between=None, program=None, **step):
    program = program or Program()
    program.start_up()
    for number in range(steps):
        program.train(**step)
        if between and number % 5 == 0:
            between(program)
    return program.write(path)


def steps_of(path, *options):
    return cutrace_json("report", "steps", path, *options)


def milliseconds(report):
    return [round(row["step_ns"] / MS) for row in report["rows"]]


@pytest.mark.parametrize("micro_batches", [1, 2, 8])
def test_a_step_is_one_update_however_many_micro_batches(tmp_path, micro_batches):
    report = steps_of(training(tmp_path, micro_batches=micro_batches))
    assert milliseconds(report) == [15 * micro_batches + 3] * 12
    assert (report["definition"], report["source"]) == ("optimiser updates", "train.py:12 in main")


@pytest.mark.parametrize("between", [Program.evaluate, Program.save])
@pytest.mark.parametrize("steps", [11, 13])
def test_evaluation_and_checkpoints_lengthen_no_step(tmp_path, between, steps):
    path = training(tmp_path, steps, between)
    assert milliseconds(steps_of(path)) == [18] * steps
    advice = cutrace_json("advise", path)
    assert advice["verdict"]["bound"] == "gpu-bound"
    assert advice["steps"]["pause_count"] == (steps - 2) // 5 + 1


def test_another_loop_is_listed_with_the_option_that_picks_it(tmp_path):
    path = training(tmp_path, between=Program.evaluate)
    (other,) = steps_of(path)["other_loops"]
    assert (other["count"], other["source"]) == (12, "train.py:20 in main")
    assert f"--step {other['step']}" in cutrace("summary", path).stdout
    assert milliseconds(steps_of(path, "--step", other["step"])) == [10] * 12
    assert "report steps" in cutrace("summary", path, "--step", "loop:3", status=1).stderr


def test_a_step_with_kernels_of_its_own_is_still_a_step(tmp_path):
    program = Program()
    for number in range(12):
        program.train(variant=f"_{number % 7}")
    report = steps_of(program.write(tmp_path))
    assert (milliseconds(report), report["other_loops"]) == ([18] * 12, [])


def test_an_iteration_that_compiles_is_a_step_though_its_stacks_are_new(tmp_path):
    program = Program()
    for number in range(20):
        program.now += 500 * MS * (number in (0, 12))
        program.model(10, MODULE, ("call", f"generated_{number in (0, 12)}.py", 1))
        for _ in range(5):
            program.launch("gradient", 11, BACKWARD)
    report = steps_of(program.write(tmp_path))
    assert milliseconds(report) == [15] * 12 + [515] + [15] * 7
    assert report["source"] == "train.py:10 in main"


@pytest.mark.parametrize("prompts", [1, 4])
@pytest.mark.parametrize("layers", [2, 32])
def test_in_generation_a_step_is_one_token(tmp_path, prompts, layers):
    program = Program()
    for _ in range(prompts):
        program.launch("encode", 5)
        for token in range(10):
            program.model(6, GENERATE, layers=layers, variant="_long" * (token > 6))
            program.launch("choose", 6, GENERATE)
        program.launch("decode", 7)
    report = steps_of(program.write(tmp_path))
    assert (len(report["rows"]), report["definition"]) == (10 * prompts, "generated tokens")


@pytest.mark.parametrize("stacks", [True, False])
def test_a_solver_steps_by_iteration_and_not_by_its_test_of_convergence(tmp_path, stacks):
    program = Program("solve.cu", stacks=stacks)
    program.launch("init", 1)
    for iteration in range(100):
        program.launch("stencil", 2)
        program.launch("boundary", 3)
        if iteration % 10 == 9:
            program.launch("residual", 4)
    assert len(steps_of(program.write(tmp_path))["rows"]) == 100


def test_a_request_is_one_step_though_all_its_kernels_are_in_an_inner_loop(tmp_path):
    program = Program("serve.py")

    def transfer(line):
        program.trace.copy(64, program.now, program.now, MS, stack=program.stack(line, []))
        program.now += MS

    for _ in range(20):
        transfer(1)
        for _ in range(4):
            program.launch("project", 2)
        transfer(3)
    assert len(steps_of(program.write(tmp_path))["rows"]) == 20


@pytest.mark.parametrize(("critic_updates", "steps"), [(1, 10), (5, 10), (16, 160)])
def test_optimisers_that_take_turns_make_one_step(tmp_path, critic_updates, steps):
    program = Program()
    for _ in range(10):
        for _ in range(critic_updates):
            program.train()
        program.model(20)
        program.launch("gradient", 21, BACKWARD)
        program.launch("update", 22, OPTIMISER)
    assert len(steps_of(program.write(tmp_path))["rows"]) == steps


@pytest.mark.parametrize(
    ("layers", "read_back_every"),
    [("LRL", 0), ("LRL", 1), ("LRL", 10), ("LRLRL", 0), ("LRLRL", 1), ("LRLRLR", 1)],
)
def test_layers_that_share_their_stacks_are_not_steps(tmp_path, layers, read_back_every):
    program = Program()
    for step in range(1, 101):
        for layer in layers:
            program.launch(layer, 1, MODULE, ("forward", f"{layer}.py", 1))
        if read_back_every and step % read_back_every == 0:
            program.launch("sum", 2)
    assert len(steps_of(program.write(tmp_path))["rows"]) == 100


def test_layers_are_not_steps_even_without_stacks(tmp_path):
    program = Program(stacks=False)
    for _ in range(20):
        program.model(1, layers=12)
    assert milliseconds(steps_of(program.write(tmp_path))) == [26] * 20


@pytest.mark.parametrize("passes", [1, 2])
def test_where_there_is_no_loop_it_says_so(tmp_path, passes):
    program = Program()
    program.start_up()
    for _ in range(passes):
        program.model(10, layers=12)
    path = program.write(tmp_path)
    assert steps_of(path)["rows"] == []
    assert "no loop" in cutrace("summary", path).stdout
    assert "no steps" in cutrace("flame", path, "--steady", status=1).stderr


def test_start_up_is_set_apart_unless_the_whole_run_is_asked_for(tmp_path):
    path = training(tmp_path)
    summary = cutrace_json("summary", path)
    assert (summary["verdict"]["bound"], summary["judged"]) == ("gpu-bound", "steady")
    assert (summary["findings"], summary["totals"]["kernel_count"]) == ([], 20 + 12 * 18)
    assert summary["steps"]["startup_ns"] == pytest.approx(5020 * MS, rel=0.001)
    assert summary["steps"]["gpu_busy_percent"] == pytest.approx(100, abs=1)
    assert cutrace_json("report", "gaps", path)["starved_ns"] == 0
    assert "busy with start-up" in cutrace("summary", path).stdout
    assert "busy with start-up" not in cutrace("summary", path, "--steady").stdout

    assert cutrace_json("advise", path, "--whole-run")["verdict"]["bound"] == "host-bound"
    assert cutrace_json("report", "gaps", path, "--whole-run")["starved_ns"] > 4999 * MS
    assert "--whole-run" in cutrace("advise", path, "--whole-run", "--steady", status=2).stderr


def test_steady_narrows_the_totals(tmp_path):
    path = training(tmp_path, between=Program.evaluate)
    totals = cutrace_json("summary", path, "--steady", "--warmup", "2")["totals"]
    assert totals["kernel_count"] == totals["cuda_api_count"] == 10 * 18
    assert "train.py:20" not in cutrace("flame", path, "--steady", "--format", "folded").stdout


def test_a_stretch_that_the_user_chose_is_judged_whole(tmp_path):
    path = training(tmp_path)
    assert cutrace_json("advise", path, "--to", "5.1s")["verdict"]["bound"] == "host-bound"
    assert cutrace_json("advise", sample("resnet50-v100-2021"))["judged"] == "whole-run"


def test_diff_sees_host_time_and_is_not_put_off_by_an_edit(tmp_path):
    before = training(tmp_path / "before")
    moved = training(tmp_path / "moved", steps=20, program=Program("other/run.py", offset=7))
    slower = training(tmp_path / "slower", wait=5 * MS)
    assert cutrace_json("diff", before, moved, "--fail-above", "5%")["result"] == "pass"
    failed = cutrace_json("diff", before, slower, "--fail-above", "5%", status=3)
    assert failed["measure"] == "median_step"


def test_diff_compares_totals_if_only_one_run_has_a_loop(tmp_path):
    long, short = training(tmp_path / "long"), training(tmp_path / "short", steps=1)
    report = cutrace_json("diff", long, short, "--fail-above", "5%")
    assert (report["measure"], report["result"]) == ("gpu", "pass")


def test_a_function_is_not_split_where_its_first_call_or_line_comes_again(tmp_path):
    program = Program()
    for _ in range(6):
        for line in 3, 3, 2, 1:
            program.launch("cast", 10, ("Net.forward", "net.py", line))
        program.launch("loss", 11)
    assert len(steps_of(program.write(tmp_path), "--step", "py:Net.forward")["rows"]) == 6


@pytest.mark.parametrize(
    "name", ["cudagraphs-triton-a100", "recsys-rank0", "resnet-ddp-a100-nccl", "resnet50-v100-2021"]
)
def test_real_traces_have_the_same_steps_without_their_markers(tmp_path, name):
    trace = json.loads(gzip.decompress(sample(name).read_bytes()))
    events = trace["traceEvents"]
    events[:] = [event for event in events if "ProfilerStep" not in event.get("name", "")]
    (tmp_path / "bare.json").write_text(json.dumps(trace))
    (marked,) = steps_of(sample(name))["processes"]
    (inferred,) = steps_of(tmp_path / "bare.json")["processes"]
    assert inferred["count"] == marked["count"]
    assert inferred["median_ns"] == pytest.approx(marked["median_ns"], rel=0.02)


def test_the_layers_of_one_real_forward_pass_are_no_loop():
    done = cutrace("report", "steps", sample("llm-b200-eager"), "--step", "loop:1", status=1)
    assert "matches nothing" in done.stderr
