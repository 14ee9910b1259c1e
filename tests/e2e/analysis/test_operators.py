"""Operators from native frames and emit_nvtx, and the stacks around them, in made-up traces."""

import gzip
import json
import re

import pytest

from environments import torch_python
from harness import by_name, cutrace, cutrace_json
from html_report import data_of, write_report
from recording import folded
from tracefile import Trace

PACKAGES = "/venv/lib/python3.12/site-packages"
MAIN = ("<module>", "/src/train.py", 12)
INDUCTOR_KEY = "cw3lqml2kriqlju3dxg4ctuwddv2t7qhw3ba477ozekni3x26uza"


def python(name, path, line=1):
    return (name, f"{PACKAGES}/{path}", line)


def cxx(function, binary="libtorch_cpu.so"):
    module = {"path": f"{PACKAGES}/torch/lib/{binary}"}
    return {"kind": 4, "function": f"{function}(at::Tensor const&)", "module": module}


def dispatched(struct):
    """The frames from an operator's call, through autograd, to its CUDA code."""
    return [
        cxx(f"at::_ops::{struct}::call"),
        cxx("torch::autograd::VariableType::(anonymous namespace)::function"),
        cxx(f"at::_ops::{struct}::redispatch"),
        cxx("at::native::function", "libtorch_cuda.so"),
    ]


CALL_MODULE = [
    python("Module._wrapped_call_impl", "torch/nn/modules/module.py"),
    python("Module._call_impl", "torch/nn/modules/module.py"),
]
LINEAR = [
    *(MAIN, *CALL_MODULE, python("Linear.forward", "torch/nn/modules/linear.py", 134)),
    cxx("torch::autograd::THPVariable_linear", "libtorch_python.so"),
    cxx("at::_ops::linear::call"),
    *dispatched("addmm"),
]
ENGINE = [
    {"kind": 4, "function": "execute_native_thread_routine", "module": {"path": "libstdc++.so.6"}},
    cxx("torch::autograd::Engine::thread_main"),
    cxx("torch::autograd::Engine::evaluate_function"),
]
BACKWARD = [*ENGINE, cxx("torch::autograd::generated::AddmmBackward0::apply"), *dispatched("mm")]
WAITING = [("<module>", "/src/train.py", 13), python("Tensor.backward", "torch/_tensor.py", 631)]


def stack_of(run, kernel, *flags):
    (stack,) = folded(run, "--kernel", kernel, *flags)
    return list(stack[:-2])


def shown(tmp_path, stack, *flags):
    trace = Trace()
    trace.launch("k", 0, 0, 5, stack=stack)
    return stack_of(trace.write(tmp_path), "k", *flags)


@pytest.fixture
def training(tmp_path):
    trace = Trace()
    trace.launch("forward", 0, 10, 300, stack=LINEAR)
    site = trace.site(BACKWARD, waiter=trace.site(WAITING), waiter_thread=1)
    trace.launch("backward", 1_000_000, 1_000_010, 600, thread=2, site=site)
    trace.launch("plain", 1_000_100, 1_000_700, 100, stack=[MAIN])
    return trace.write(tmp_path / "run")


def test_a_stack_reads_lines_then_layers_then_operators(training):
    assert stack_of(training, "forward") == [
        *("<module> (train.py:12)", "Linear.forward (linear.py:134)"),
        *("aten::linear", "aten::addmm"),
    ]
    assert stack_of(training, "backward") == [
        *("<module> (train.py:13)", "Tensor.backward (_tensor.py:631)"),
        *("[inferred: worker thread]", "AddmmBackward0", "aten::mm"),
    ]
    assert len(stack_of(training, "forward", "--all-frames")) == len(LINEAR) + 2


def test_report_ops_sums_them_and_claims_no_host_time(training):
    report = cutrace_json("report", "ops", training)
    assert {row["name"]: (row["self_gpu_ns"], row["total_gpu_ns"]) for row in report["rows"]} == {
        "aten::linear": (0, 300),
        "aten::addmm": (300, 300),
        "AddmmBackward0": (0, 600),
        "aten::mm": (600, 600),
    }
    assert {(row["count"], row["total_cpu_ns"]) for row in report["rows"]} == {(None, None)}
    assert (report["by_stack_gpu_ns"], report["outside_gpu_ns"]) == (900, 100)
    assert re.search(r"60\.0% +600 ns +AddmmBackward0", cutrace("report", "ops", training).stdout)


def test_a_range_keeps_only_what_no_operator_launched(tmp_path):
    trace = Trace()
    with trace.range("layer", 0, 100):
        trace.launch("forward", 10, 20, 300, stack=LINEAR)
        trace.launch("plain", 30, 400, 100, stack=[MAIN])
    rows = cutrace_json("report", "ops", trace.write(tmp_path))["rows"]
    assert by_name(rows, "self_gpu_ns") == {"layer": 100, "aten::addmm": 300, "aten::linear": 0}
    assert by_name(rows, "total_gpu_ns")["layer"] == 400


def test_findings_and_gaps_name_the_operator(training):
    (finding,) = [
        finding
        for finding in cutrace_json("advise", training, "--all")["findings"]
        if "aten::mm" in json.dumps(finding)
    ]
    assert "starvation" in finding.values()
    assert cutrace_json("report", "gaps", training)["stacks"][0]["operator"] == "AddmmBackward0"


def test_exports_have_the_operators(training, tmp_path):
    for form in ["chrome", "perfetto", "pprof", "sqlite"]:
        cutrace("export", training, "--format", form, "-o", tmp_path / form)
        data = (tmp_path / form).read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        assert b"aten::addmm" in data and b"aten::mm" in data, form


def test_the_html_report_has_them_in_place_of_the_dispatcher(training, tmp_path):
    data = data_of(write_report(tmp_path, training))
    frames = {data["texts"][name] for name in data["timeline"]["frames"]["name"]}
    assert {"aten::addmm", "AddmmBackward0", "Linear.forward"} <= frames
    assert not any(name.startswith(("at::", "Module.")) for name in frames if name)


def test_launches_that_only_a_stack_tells_apart_share_a_row_on_the_terminal(tmp_path):
    trace = Trace()
    trace.launch("first", 0, 10, 10)
    for i, struct in enumerate(["addmm", "addmm", "gelu"], 1):
        stack = [("<module>", "/src/train.py", i), ("f", "/src/m.py", 7), *dispatched(struct)]
        trace.launch("k", i * 1_000_000, i * 1_000_000 + 10, 10, stack=stack)
    run = trace.write(tmp_path)
    rows = [line.split() for line in cutrace("report", "gaps", run).stdout.splitlines()]
    assert [(row[3], row[-4]) for row in rows if "m.py:7" in row] == [
        ("2", "aten::addmm"),
        ("1", "aten::gelu"),
    ]
    assert len(cutrace_json("report", "gaps", run)["stacks"]) == 3


def test_a_failed_calls_stack_reaches_the_users_line_however_deep(tmp_path):
    trace = Trace()
    layers = [python(f"Layer{i}.forward", "transformers/model.py") for i in range(20)]
    allocator = [cxx(f"c10::cuda::CUDACachingAllocator::f{i}", "libc10_cuda.so") for i in range(15)]
    trace.call("cudaMalloc", 0, result=2, stack=[MAIN, *layers, *dispatched("addmm"), *allocator])
    stack = cutrace("report", "errors", trace.write(tmp_path)).stdout.split("innermost first:")[1]
    lines = [line.strip() for line in stack.strip().splitlines()]
    assert lines[:2] == ["aten::addmm", "Layer19.forward (model.py:1)"]
    assert lines[-2:] == ["… and 9 more, which JSON and CSV have", "<module> (train.py:12)"]


def test_decorators_and_thread_start_up_go_and_a_librarys_layers_stay(tmp_path):
    stack = [
        ("Thread._bootstrap", "/usr/lib/python3.12/threading.py", 1),
        ("Thread.run", "/usr/lib/python3.12/threading.py", 2),
        ("serve", "/src/serve.py", 3),
        python("context_decorator.<locals>.decorate_context", "torch/utils/_contextlib.py"),
        python("GenerationMixin.generate", "transformers/utils.py", 4),
        python("GenerationMixin._sample", "transformers/utils.py"),
        python("can_return_tuple.<locals>.call", "transformers/generic.py"),
        python("Model.forward", "transformers/model.py", 5),
        *CALL_MODULE,
        python("Block.forward", "transformers/model.py", 6),
        python("apply_rotary", "transformers/model.py"),
        *dispatched("mul_Tensor"),
    ]
    assert shown(tmp_path, stack, "--no-lines") == [
        *("serve", "GenerationMixin.generate", "Model.forward", "Block.forward", "aten::mul")
    ]


def test_an_autograd_function_in_python_is_named_for_its_class(tmp_path):
    stack = [
        *ENGINE,
        cxx("torch::autograd::PyNode::apply", "libtorch_python.so"),
        python("BackwardCFunction.apply", "torch/autograd/function.py"),
        ("Scale.backward", "/src/model.py", 9),
        *dispatched("mul__Scalar"),
    ]
    assert shown(tmp_path, stack) == ["ScaleBackward", "Scale.backward (model.py:9)", "aten::mul_"]


@pytest.mark.parametrize("native", [True, False])
def test_emit_nvtx_operators_go_below_python_and_record_function_stays_above(tmp_path, native):
    trace = Trace()

    def emitted(name, fields, start):
        return trace.range(name, start, 100 - 2 * start, flags=2, pattern=name + fields)

    with (
        trace.range("Solver::step", 0, 100),
        emitted("encoder", ", op_id = {n}", 1),
        emitted("aten::linear", ", seq = {n}, op_id = {n}", 2),
        emitted("aten::addmm", ", op_id = {n}", 3),
    ):
        trace.launch("k", 10, 20, 5, stack=LINEAR if native else LINEAR[:4])
    assert stack_of(trace.write(tmp_path), "k", "--no-lines") == [
        *("Solver::step", "encoder", "<module>", "Linear.forward", "aten::linear", "aten::addmm")
    ]


def test_a_captured_backward_pass_keeps_the_stack_that_waited_for_it(tmp_path):
    trace = Trace()
    captured = trace.site(BACKWARD, waiter=trace.site(WAITING), waiter_thread=1)
    replay = [("<module>", "/src/train.py", 20)]
    trace.launch("k", 0, 10, 5, stack=replay, call="cudaGraphLaunch", capture_site=captured)
    run = trace.write(tmp_path)
    assert stack_of(run, "k") == [
        *("<module> (train.py:20)", "[captured at]"),
        *("<module> (train.py:13)", "Tensor.backward (_tensor.py:631)"),
        *("[inferred: worker thread]", "AddmmBackward0", "aten::mm"),
    ]
    assert cutrace_json("summary", run)["kernels"][0]["source"] == "train.py:13 in <module>"
    assert by_name(cutrace_json("report", "ops", run)["rows"], "self_gpu_ns")["aten::mm"] == 5


@pytest.mark.parametrize(
    ("file", "is_users"),
    [(f"/scratch/cache/w3/{INDUCTOR_KEY}.py", False), ("/scratch/cache/on/convolution.py", True)],
)
def test_inductors_files_are_known_in_any_cache_directory(tmp_path, file, is_users):
    trace = Trace()
    trace.launch("k", 0, 0, 5, stack=[MAIN, ("call", file, 1)])
    (kernel,) = cutrace_json("summary", trace.write(tmp_path))["kernels"]
    assert kernel["source_file"] == (file if is_users else MAIN[1])


def test_the_main_script_stays_the_users_under_user_code(tmp_path):
    trace = Trace()
    prepare = ("prepare", "/src/train.py", 3)
    trace.launch("inside", 0, 0, 3, stack=[MAIN, prepare, python("run", "vllm/worker.py", 4)])
    trace.launch("outside", 10, 10, 2, stack=[MAIN, prepare, python("f", "torch/a.py")])
    trace.launch("imported", 20, 20, 1, stack=[MAIN, ("<module>", "/src/other.py", 5)])
    kernels = cutrace_json("summary", trace.write(tmp_path), "--user-code", "vllm")["kernels"]
    assert by_name(kernels, "source") == {
        "inside": "worker.py:4 in run",
        "outside": "train.py:3 in prepare",
        "imported": "train.py:12 in <module>",
    }


@pytest.mark.pytorch
def test_overloads_are_cut_from_names_as_pytorchs_headers_have_it(tmp_path):
    (folder,) = torch_python().parents[1].glob("lib/*/site-packages/torch/include/ATen/ops")
    headers = "".join(path.read_text() for path in folder.glob("*_ops.h"))
    truth = dict(re.findall(r'struct TORCH_API (\w+) \{.*?name = "([\w:]+)"', headers, re.DOTALL))
    trace = Trace()
    for struct in truth:
        trace.launch(struct, 0, 0, 1, stack=[cxx(f"at::_ops::{struct}::call")])
    found = {stack[-1]: stack[0] for stack in folded(trace.write(tmp_path))}

    assert len(found) == len(truth) > 3000
    wrong = {struct: name for struct, name in found.items() if name != truth[struct]}
    assert {struct for struct, name in wrong.items() if not name.startswith(truth[struct])} == set()
    assert len(wrong) < 0.08 * len(truth), "rare overloads may stay in a name, but few"
