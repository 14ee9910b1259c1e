"""cutrace report errors."""

from harness import cutrace, cutrace_json
from raw_samples import rows
from samples import sample
from tracefile import Trace


def test_failures_come_in_the_order_in_which_they_began_with_their_stacks(tmp_path):
    trace = Trace()
    load = [("main", "/project/train.py", 9), ("load", "/project/data.py", 30)]
    for at in (300, 200):
        trace.call("cudaMalloc", at, result=2, stack=load)
    trace.call("cudaMalloc", 400, result=2, stack=load[:1])
    trace.call("cuMemAlloc", 100, result=2, flags=1)
    trace.call("cudaLaunchKernel", 500, result=9999)
    trace.call("cudaStreamQuery", 10, result=600)
    trace.call("cudaMalloc", 20, stack=load)
    run = trace.write(tmp_path)
    found = rows("errors", run)
    assert [(row["first_ns"], row["count"], row["error"], row["code"]) for row in found] == [
        (100, 1, "CUDA_ERROR_OUT_OF_MEMORY", 2),
        (200, 2, "cudaErrorMemoryAllocation", 2),
        (400, 1, "cudaErrorMemoryAllocation", 2),
        (500, 1, None, 9999),
    ]
    assert found[1]["line"] == "data.py:30 in load"
    assert found[1]["stack"] == "main (train.py:9);load (data.py:30)"
    assert (
        "    load (data.py:30)\n    main (train.py:9)\n" in cutrace("report", "errors", run).stdout
    )


def test_a_pytorch_trace_is_not_said_to_be_free_of_failures():
    path = sample("triton-one-kernel-a100")
    assert "cannot be seen" in cutrace_json("report", "errors", path)["warnings"][0]
    assert not cutrace("report", "errors", path).stdout
