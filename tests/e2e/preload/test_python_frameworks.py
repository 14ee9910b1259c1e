"""Real PyTorch, nvtx and mmengine run unchanged under the preload."""

import pytest

from environments import heavy_python
from python_programs import python_frames, ranges, run_python

pytestmark = pytest.mark.heavy


def test_nvtx_package_ranges_enclose_the_calls(tmp_path):
    source = """
        import nvtx
        @nvtx.annotate("step", domain="trainer")
        def step():
            with nvtx.annotate("forward"):
                lib.launch(here())
        step()
    """
    recording = run_python(tmp_path, heavy_python(), source)
    recording.assert_matches_tracebacks(1)
    assert ranges(recording.site(100)) == ["step", "forward"]


def test_pytorch_gives_its_usual_result_with_its_ranges_and_stacks_recorded(tmp_path):
    source = """
        import torch
        assert torch.version.cuda

        class Double(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                lib.launch(here())
                return 2 * x
            @staticmethod
            def backward(context, gradient):
                lib.launch(here())
                return 2 * gradient

        class Model(torch.nn.Module):
            def forward(self, x):
                return Double.apply(x).sum()

        torch.cuda.synchronize = lambda: None  # all that emit_nvtx needs a GPU for
        x = torch.ones(3, requires_grad=True)
        with torch.autograd.profiler.emit_nvtx(), torch.cuda.nvtx.range("iteration"):
            Model()(x).backward()
        print(x.grad.tolist())
    """
    recording = run_python(tmp_path, heavy_python(), source)
    assert recording.output.startswith("[2.0, 2.0, 2.0]")
    recording.assert_matches_tracebacks(2)
    forward, backward = ranges(recording.site(100)), ranges(recording.site(101))
    assert forward[0] == backward[0] == "iteration"
    assert forward[-1].startswith("Double")
    assert backward[-1].startswith("DoubleBackward")
    assert ranges(recording.site(101)["forward"]) == forward


def test_autograds_own_thread_borrows_the_line_that_called_backward(tmp_path):
    """With no GPU, a backward pass moves to another thread once it is nested 60 deep."""
    source = """
        import threading, torch

        class Nest(torch.autograd.Function):
            @staticmethod
            def forward(context, x, depth):
                context.depth = depth
                return x.clone()
            @staticmethod
            def backward(context, gradient):
                if threading.current_thread() is not threading.main_thread():
                    lib.launch(here())
                elif context.depth < 100:
                    with torch.enable_grad():
                        descend(context.depth + 1)
                return gradient, None

        def descend(depth):
            Nest.apply(torch.ones(1, requires_grad=True), depth).backward()

        with torch.cuda.nvtx.range("iteration"):
            descend(0)
    """
    recording = run_python(tmp_path, heavy_python(), source)
    recording.assert_matches_tracebacks(1)
    waiter = recording.site(100)["waiter"]
    stack = python_frames(waiter)
    assert stack[0] == ("<module>", str(tmp_path / "program.py"), 23)
    assert [name for name, _, _ in stack[-4:-1]] == ["descend", "Tensor.backward", "backward"]
    assert ranges(waiter) == ["iteration"]


def test_mmengine_runner_is_recorded_for_exactly_the_chosen_iterations(tmp_path):
    source = """
        import torch
        from mmengine.model import BaseModel
        from mmengine.runner import Runner

        class Model(BaseModel):
            def __init__(self):
                super().__init__()
                self.linear = torch.nn.Linear(2, 1)
                self.iterations = itertools.count()
            def forward(self, x, mode):
                lib.launch_many(1000 + next(self.iterations), 3)
                return {"loss": self.linear(x).square().mean()}

        Runner(
            model=Model(),
            work_dir="work",
            train_dataloader=torch.utils.data.DataLoader([{"x": torch.ones(2)}] * 10),
            optim_wrapper={"optimizer": {"type": "SGD", "lr": 0.01}},
            train_cfg={"by_epoch": True, "max_epochs": 3},
        ).train()
    """
    recording = run_python(
        tmp_path,
        heavy_python(),
        source,
        cwd=tmp_path,
        step="py:train_step",
        schedule="skip_first=10,wait=5,warmup=1,active=3,repeat=2",
    )
    counts = {tag - 1000: len(calls) for tag, calls in recording.calls.items() if tag}
    assert counts == dict.fromkeys([16, 17, 18, 25, 26, 27], 3)
