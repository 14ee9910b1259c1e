"""Which frames are shown, and which line is blamed."""

import pytest

import tracefile as tf
from harness import by_name, cutrace, cutrace_json
from recording import folded
from samples import sample
from tracefile import Trace

TORCH = "/venv/lib/python3.12/site-packages/torch"
MAIN = ("main", "/src/train.py", 12)


def native(trace, module, offset, *symbols):
    """A frame with an ELF name, or with DWARF's (function, file, line) for each inlined depth."""
    frame = {"kind": 1, "module": {"path": module}, "offset": offset}
    for depth, symbol in enumerate(symbols):
        function, file, line = (symbol, "", 0) if isinstance(symbol, str) else symbol
        names = {"function": function, "file": file, "line": line}
        trace.add("symbol", frame=frame, source=1 + bool(file), depth=depth, **names)
    return frame


def only_stack(run, *flags):
    (stack,) = folded(run, *flags)
    return list(stack[:-2])


def only_kernel(run, *flags):
    (kernel,) = cutrace_json("summary", run, *flags)["kernels"]
    return kernel


@pytest.mark.parametrize(
    "inner",
    [
        ["_Z5saxpyPf", "_Z24__device_stub__Z5saxpyPfPf", "cudaLaunchKernel", None],
        ["_Z24__device_stub__Z5saxpyPfPf", "__cudaLaunchKernel", "libcudart_static_4d8b33a1"],
        ["_Z5saxpyPf", "cudaLaunchKernel"],
        ["_ZN6cudart13cudaApiLaunchEv", None],
        [("cudaLaunchKernel<char>", "/usr/local/cuda/include/cuda_runtime.h", 216)],
    ],
)
def test_the_runtime_nvcc_stubs_and_start_up_are_hidden(tmp_path, inner):
    trace = Trace()
    stack = [
        native(trace, "/app", 1, "_start"),
        native(trace, "/lib/libc.so.6", 2, "__libc_start_main"),
        native(trace, "/lib/libc.so.6", 3),
        native(trace, "/app", 4, "main"),
        native(trace, "/app", 5, "_Z13cudaTrainStepv"),
        *(native(trace, "/app", 6 + i, *filter(None, [name])) for i, name in enumerate(inner)),
    ]
    trace.launch("_Z5saxpyPf", 0, 0, 5, stack=stack)
    run = trace.write(tmp_path)
    assert only_stack(run, "--all-frames") == ["main", "cudaTrainStep"]
    assert only_kernel(run)["source"] == "cudaTrainStep"


def test_inlined_stripped_and_cut_frames_are_spelled_out(tmp_path):
    trace = Trace()
    inlined = native(trace, "/app", 1, ("outer", "/src/a.cc", 5), ("inner", "/src/a.h", 9))
    trace.launch("k", 0, 0, 5, stack=[{"kind": 3}, inlined, native(trace, "/opt/libx.so", 0x1A2B)])
    run = trace.write(tmp_path)
    assert only_stack(run) == ["[stack cut]", "outer (a.cc:5)", "inner (a.h:9)", "libx.so+0x1a2b"]
    assert only_kernel(run)["source"] == "a.h:9 in inner"


@pytest.fixture
def pytorch(tmp_path):
    trace = Trace()
    stack = [
        ("_run_module_as_main", "<frozen runpy>", 198),
        MAIN,
        ("_wrapped_call_impl", f"{TORCH}/nn/modules/module.py", 1751),
        ("_call_impl", f"{TORCH}/nn/modules/module.py", 1762),
        ("forward", "/src/model.py", 42),
        ("_call_impl", f"{TORCH}/nn/modules/module.py", 1762),
        ("forward", f"{TORCH}/nn/modules/linear.py", 125),
        native(trace, f"{TORCH}/lib/libtorch_cpu.so", 1),
        native(trace, f"{TORCH}/lib/libtorch_cpu.so", 2, "_ZN2at6linearEv"),
        native(trace, f"{TORCH}/lib/libtorch_cuda.so", 3, "_ZN2at4gemmEv"),
        native(trace, "/usr/local/cuda/lib64/libcublas.so.13", 4, "cublasGemmEx"),
        native(trace, "/usr/local/cuda/lib64/libcublas.so.13", 5),
    ]
    trace.launch("gemm", 0, 0, 5, stack=stack)
    return trace.write(tmp_path)


def test_each_library_collapses_to_the_way_into_it(pytorch):
    assert only_stack(pytorch) == [
        "main (train.py:12)",
        "forward (model.py:42)",
        "forward (linear.py:125)",
        "at::linear",
        "cublasGemmEx",
    ]
    assert len(only_stack(pytorch, "--all-frames")) == 12


def test_user_code_flag_moves_the_blame_and_keeps_those_frames(pytorch):
    assert only_kernel(pytorch)["source"] == "model.py:42 in forward"
    assert only_kernel(pytorch, "--user-code", "torch/nn")["source"] == "linear.py:125 in forward"
    assert only_kernel(pytorch, "--user-code", "tr*.py")["source"] == "train.py:12 in main"
    assert only_stack(pytorch, "--user-code", "torch/nn").count("_call_impl (module.py:1762)") == 2


@pytest.mark.parametrize(
    ("file", "source", "is_users"),
    [
        ("/usr/src/app/model.py", 1, True),
        ("/opt/conda/lib/python3.11/threading.py", 1, False),
        ("/usr/lib/python3/dist-packages/numpy/a.py", 1, False),
        ("/tmp/torchinductor_me/ab/cab.py", 1, False),
        ("<string>", 1, False),
        ("vllm/worker.py", 1, True),
        ("vllm/worker.py", 2, False),
        ("models/net.py", 2, True),
    ],
)
def test_installed_code_is_not_the_users(tmp_path, file, source, is_users):
    trace = Trace(source=source)
    trace.launch("k", 0, 0, 5, stack=[MAIN, ("launcher", file, 1)])
    assert only_kernel(trace.write(tmp_path))["source_file"] == (file if is_users else MAIN[1])


def test_backward_work_is_shown_under_the_waiter_and_blamed_on_the_forward_line(tmp_path):
    trace = Trace()
    with trace.range("step 7", 0, 100):
        with trace.range("aten::mm", 1, 5, style=tf.OPERATOR):
            forward = trace.site([MAIN, ("forward", "/src/model.py", 42)])
        waiter = trace.site([MAIN, ("learn", "/src/train.py", 30)])
    with trace.range("MmBackward0", 20, 20, thread=2, style=tf.OPERATOR):
        site = trace.site(thread=2, waiter=waiter, waiter_thread=1, forward=forward)
        trace.launch("gemm", 25, 30, 5, thread=2, site=site)
    run = trace.write(tmp_path)
    assert only_stack(run, "--keep-counters") == [
        *("step 7", "main (train.py:12)", "learn (train.py:30)"),
        *("[inferred: backward of]", "forward (model.py:42)", "aten::mm"),
        *("[inferred: worker thread]", "MmBackward0"),
    ]
    assert "model.py:42 in forward (inferred)" in cutrace("summary", run).stdout


def test_summary_names_the_line_with_most_of_a_kernels_time(tmp_path):
    trace = Trace()
    for caller in range(3):
        trace.launch("k", 0, 0, 20, stack=[("main", "/src/a.py", caller), ("f", "/src/a.py", 50)])
    trace.launch("k", 0, 0, 40, stack=[("g", "/src/a.py", 60)])
    run = trace.write(tmp_path)
    kernel = only_kernel(run)
    assert (kernel["source_line"], kernel["source_percent"], kernel["source_inferred"]) == (
        50,
        60,
        0,
    )
    assert "a.py:50 in f (60%)" in cutrace("summary", run).stdout


def test_launches_name_their_line_where_there_are_no_gpu_times(tmp_path):
    trace = Trace()
    trace.call("cudaLaunchKernel", 0, kernel="k", stack=[MAIN], result=35)
    assert "train.py:12" in cutrace("summary", trace.write(tmp_path)).stdout


def test_without_user_code_the_operator_or_range_is_named(tmp_path):
    trace = Trace()
    trace.launch("bare", 0, 0, 1)
    with trace.range("decode", 10, 90):
        trace.launch("ranged", 20, 20, 1, stack=[("f", f"{TORCH}/a.py", 1)])
        with trace.range("aten::mm", 30, 20, style=tf.OPERATOR):
            trace.launch("operated", 40, 40, 1)
    kernels = cutrace_json("summary", trace.write(tmp_path))["kernels"]
    assert by_name(kernels, "source") == {"bare": None, "ranged": "decode", "operated": "aten::mm"}


def test_a_real_models_numbered_layers_add_up():
    stacks = folded(sample("llm-b200-eager"), "--kernel", "rotary_embedding", "--weight", "count")
    ((stack, count),) = stacks.items()
    assert count == 36 and "nn.Module: TransformerBlock_{n}" in stack


def test_a_real_backward_pass_is_not_put_under_the_line_that_began_its_step():
    stacks = folded(sample("resnet50-v100-2021"), "--kernel", "dgrad_engine")
    assert {stack[:3] for stack in stacks} == {
        ("ProfilerStep#{n}", "[inferred: backward of]", "<module> (resnet50_profiler_api.py:46)")
    }
