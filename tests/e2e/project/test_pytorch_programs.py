"""What users run with PyTorch runs on the simulator, and cutrace counts all of it."""

import json
import signal
from collections import Counter

import pytest

import environments
import pytorch
import simulator
from harness import by_name
from recording import summary

pytestmark = pytest.mark.pytorch

TOTALS = [
    "kernel_count", "kernel_total_ns", "memcpy_count", "memcpy_bytes", "memcpy_total_ns",
    "memset_count", "memset_total_ns",
]  # fmt: skip
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


def workload(command, says, calls=None, kernel="gemm", heavy=False, **options):
    """`says` begins the output's last line. The ledger must have `calls`, and name `kernel`."""
    name = " ".join([command, *options.get("env", {}).values(), options.get("release", "")])
    marks = [pytest.mark.heavy] if heavy or "release" in options else []
    return pytest.param(command, options, says, calls or {}, kernel, id=name.strip(), marks=marks)


def for_every_release(**options):
    return [
        workload("train.py", "30 steps", kernel="gemm_f16", **options),
        workload("graph.py", "20 steps", {"cudaGraphLaunch": 20}, **options),
        workload("compiled.py recompile", "20 steps", kernel="triton_", **options),
        workload("distributed.py ddp", "15 steps", kernel="AllReduce", ranks=2, **options),
    ]


WORKLOADS = [
    *for_every_release(),
    workload(
        "train.py bf16 sgd accumulation checkpointing --steps 8", "8 steps", kernel="gemm_bf16"
    ),
    workload("train.py --steps 5", "5 steps", {"cuMemAddressReserve": 2}, env=EXPANDABLE),
    workload("conv.py", "12 steps", kernel="im2col"),
    workload("hf.py train", "10 steps"),
    workload("hf.py gen", "40 tokens"),
    workload("runner.py", "20 steps"),
    workload("distributed.py fsdp", "15 steps", kernel="ReduceScatter", ranks=2),
    workload("distributed.py fsdp2", "15 steps", kernel="ReduceScatter", ranks=2, heavy=True),
    workload("hf.py trainer", "10 steps", heavy=True),
    workload("compiled.py reduce-overhead", "20 steps", kernel="triton_", heavy=True),
    *for_every_release(release="2.7"),
    *for_every_release(release="newest"),
]


def summed(rows_of_each_process):
    return sum((Counter(by_name(rows)) for rows in rows_of_each_process), Counter())


@pytest.mark.parametrize(("command", "options", "says", "calls", "kernel"), WORKLOADS)
def test_it_runs_and_counts_equal_the_ledger(command, options, says, calls, kernel):
    recording = pytorch.record(*command.split(), **options)
    result, ledgers = summary(recording.run), list(recording.ledgers.values())

    assert recording.output.splitlines()[-1].startswith(says)
    assert len(ledgers) == options.get("ranks", 1)
    assert any(kernel in name for name in summed(ledger["kernels"] for ledger in ledgers))
    made = summed(ledger["calls"] for ledger in ledgers)
    assert {name: made[name] for name in calls} == calls

    assert {key: result["totals"][key] for key in TOTALS} == {
        key: sum(ledger["totals"][key] for ledger in ledgers) for key in TOTALS
    }
    traced = by_name(result["calls"])
    assert traced == {name: made[name] for name in traced}
    assert {name for name in made if "Launch" in name or "Synchronize" in name} <= set(traced)


def test_a_matrix_product_takes_what_its_shape_and_type_ask(tmp_path):
    source = """if True:
        import torch
        def empty(dtype, *shape):
            return torch.empty(shape, dtype=dtype, device="cuda")
        x, weight = empty(torch.bfloat16, 8192, 4096), empty(torch.bfloat16, 2048, 4096)
        torch.nn.functional.linear(x, weight, empty(torch.bfloat16, 2048))
        empty(torch.float16, 4, 4096, 2048) @ empty(torch.float16, 4, 2048, 2048)
        a, b = empty(torch.float32, 4096, 4096), empty(torch.float32, 4096, 4096)
        a @ b
        torch.set_float32_matmul_precision("high")
        a @ b
    """
    pytorch.simulate("python", "-c", source, cwd=tmp_path, env={"CUDA_SIM_LEDGER": tmp_path})
    flop = 2 * 4096**3  # of each
    kernels = simulator.ledger(tmp_path)["kernels"]
    teraflops = {row["name"].split("_")[3]: flop / row["total_ns"] / 1000 for row in kernels}
    peaks = {"bf16": 989, "f16": 989, "f32": 67, "tf32": 494}
    assert teraflops == pytest.approx({name: 0.7 * peak for name, peak in peaks.items()}, rel=0.05)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("import ctypes; ctypes.CDLL(None).cudaMalloc3D()", "cudaMalloc3D"),
        ("import ctypes; ctypes.CDLL(None).cuArrayDestroy()", "cuArrayDestroy"),
        ("import torch; torch.conv1d(*torch.ones(2, 1, 1, 8, device='cuda'))", "cudnnCreate"),
    ],
    ids=["runtime", "driver", "cuDNN"],
)
def test_a_call_that_is_not_simulated_fails_by_name(tmp_path, source, name):
    done = pytorch.simulate("python", "-c", source, cwd=tmp_path, status=-signal.SIGABRT)
    assert f"CUDA simulator: {name} is not simulated" in done.stderr


def test_simulate_leaves_stdout_and_the_exit_status_to_the_command(tmp_path):
    done = pytorch.simulate("sh", "-c", "pwd -P; command -v python; exit 3", cwd=tmp_path, status=3)
    assert done.stdout.splitlines() == [str(tmp_path.resolve()), str(environments.torch_python())]


def test_torch_profiler_ties_every_kernel_to_its_operator(tmp_path):
    variables = {"CUDA_SIM_LENIENT": 1, "CUDA_SIM_LEDGER": tmp_path / "ledger"}
    pytorch.simulate("python", pytorch.PROGRAMS / "profiled.py", cwd=tmp_path, env=variables)
    events = json.loads((tmp_path / "profile.json").read_text())["traceEvents"]
    operators = {e["args"]["External id"]: e for e in events if e.get("cat") == "cpu_op"}
    kernels = [e for e in events if e.get("cat") == "kernel"]
    products = [e for e in kernels if "gemm" in e["name"]]

    ledger = simulator.ledger(tmp_path / "ledger")
    in_all_steps = sum(row["count"] for row in ledger["kernels"] if "gemm" in row["name"])
    assert len(products) * 8 == in_all_steps * 3 > 0
    assert all(e["args"]["External id"] in operators for e in kernels)
    names = {operators[e["args"]["External id"]]["name"] for e in products}
    assert names == {"aten::addmm", "aten::mm"}
    assert summary(tmp_path / "profile.json")["totals"]["kernel_count"] == len(kernels)
