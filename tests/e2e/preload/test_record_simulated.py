"""Recording on the simulator, checked against its own ledger."""

import re
import shutil
import subprocess

import pytest

import environments
import simulator
from harness import PROGRAMS, ROOT, SIMULATOR, by_name
from recording import compile_c, eventually, record, rows, start, summary
from tracefile import chain

GPU_TOTALS = [
    "kernel_count", "kernel_total_ns", "memcpy_count", "memcpy_bytes", "memcpy_total_ns",
    "memset_count", "memset_total_ns", "gpu_span_ns", "gpu_busy_ns",
]  # fmt: skip
UNTRACED = {
    "cudaGetDevice", "cudaSetDevice", "cudaGetDeviceCount", "cudaEventElapsedTime",
    "cudaGetDeviceProperties", "cuModuleGetFunction", "cuModuleUnload", "cuCtxSetCurrent",
    "cuDeviceGet", "cuDevicePrimaryCtxRetain", "cuMemAddressReserve", "cuMemAddressFree",
}  # fmt: skip


def simulate(tmp_path, program, *arguments, settings=None, **options):
    """The summary and the ledger of a run."""
    settings = {"ledger": tmp_path / "ledger"} | (settings or {})
    record(tmp_path / "run", PROGRAMS / program, *arguments, simulated=settings, **options)
    return summary(tmp_path / "run"), simulator.ledger(tmp_path / "ledger")


def go_on_once(tmp_path, program, condition, **settings):
    """The summary of a program that is held at its meet_test() until one meets the condition."""
    with start(tmp_path / "run", program, simulated=settings) as running:
        running.stdout.readline()
        eventually(lambda: condition(summary(tmp_path / "run")))
        running.communicate("\n")
    assert running.returncode == 0
    return summary(tmp_path / "run")


def traced_calls(ledger):
    return {name: count for name, count in by_name(ledger["calls"]).items() if name not in UNTRACED}


@pytest.mark.parametrize("runtime", ["", "-sim"], ids=["both sources", "CUPTI alone"])
@pytest.mark.parametrize(
    "command", ["launch_storm 4 40000", "api_tour", "api_tour_per_thread", "graphs 20", "train 20"]
)
def test_totals_equal_the_ledger_and_every_row_joins_its_launch(tmp_path, command, runtime):
    program, *arguments = command.split()
    result, ledger = simulate(tmp_path, program + runtime, *arguments)

    assert result["complete"] and not result["warnings"]
    assert {k: result["totals"][k] for k in GPU_TOTALS} == {
        k: ledger["totals"][k] for k in GPU_TOTALS
    }
    assert by_name(result["calls"]) == traced_calls(ledger)
    for row in rows(tmp_path / "run", "gpu"):
        assert row["launch_call"] and row["launch_start"] <= row["start"]
        paths = {link["frame"]["module"]["path"] for link in chain(row["site"]["stack"], "caller")}
        assert str(PROGRAMS / (program + runtime)) in paths
        assert not any("libcu" in path or "libtrace" in path for path in paths)


def test_the_static_programs_really_import_no_cuda_symbol():
    imports = subprocess.run(
        ["nm", "-Du", PROGRAMS / "api_tour-sim"], capture_output=True, text=True, check=True
    )
    assert "dlopen" in imports.stdout and "cuda" not in imports.stdout.lower()


def test_driver_calls_fetched_by_dlsym_are_traced(tmp_path):
    result, ledger = simulate(tmp_path, "driver_api", 50)
    assert by_name(result["calls"]) == traced_calls(ledger)
    assert result["totals"]["kernel_total_ns"] == ledger["totals"]["kernel_total_ns"] > 0


@pytest.mark.parametrize("program", ["api_tour", "api_tour-sim", "api_tour_per_thread"])
def test_calls_and_work_carry_their_details(tmp_path, program):
    result, _ = simulate(tmp_path, program)
    calls, work = rows(tmp_path / "run", "call"), rows(tmp_path / "run", "gpu")

    def shape(row):
        return [row["shape"][f"{part}_{axis}"] for part in ("grid", "block") for axis in "xyz"]

    launch = next(call for call in calls if "by_chevrons" in call["kernel"])
    kernel = next(row for row in work if "by_chevrons" in row["name"])
    assert shape(launch) == shape(kernel) == [2, 3, 4, 32, 2, 1]
    assert launch["shape"]["dynamic_shared"] == kernel["shape"]["dynamic_shared"] == 256
    assert kernel["shape"]["registers"] > 0
    launches = {call["kernel"]: call for call in calls if call["kernel"]}
    assert launches["_Z9by_configPc"]["name"] == "cudaLaunchKernelExC"
    assert launches["_Z9by_configPc"]["stream"] == launches["_Z11cooperativePc"]["stream"] != 0

    copies = [
        (c["bytes"], c["shape"]["copy_kind"]) for c in calls if c["name"] == "cudaMemcpyAsync"
    ]
    assert copies == [(1 << 20, 1), (1 << 19, 8), (1 << 18, 2)]
    peers = [row["shape"] for row in work if row["shape"] and row["shape"]["copy_kind"] == 10]
    assert [(peer["source_device"], peer["target_device"]) for peer in peers] == [(0, 1), (1, 0)]
    assert [(f["name"], f["code"]) for f in result["failures"]] == [("cudaMalloc", 2)]
    assert len({device["uuid"] for device in result["devices"]}) == 2
    assert {device["name"] for device in result["devices"]} == {"GPU (simulated)"}
    assert sum(row["bytes"] for row in rows(tmp_path / "run", "memory")) == 0


def test_every_form_of_nvtx_is_recorded(tmp_path):
    simulate(tmp_path, "api_tour")
    ranges = rows(tmp_path / "run", "range")
    push, start, mark = 1, 2, 3
    assert [(r["style"], r["domain"], r["name"]) for r in ranges[7:]] == [
        (mark, "", "mark"),
        (mark, "", "wide mark é"),
        (push, "", "wide range 世界"),
        (start, "", "overlapping first"),
        (start, "", "overlapping second"),
        (push, "", "with attributes"),
        (push, "library", "registered"),
        (mark, "library", "registered"),
        (start, "library", "registered"),
    ]
    ends = {r["name"]: r["start"] + r["duration"] for r in ranges if r["style"] == push}
    assert ends["with attributes"] <= ends["registered"] <= ends["tour"]
    assert rows(tmp_path / "run", "thread")[-1]["name"] == "tour guide"
    kernel = next(row for row in rows(tmp_path / "run", "gpu") if "spin_ns" in row["name"])
    assert [scope["name"] for scope in chain(kernel["site"]["scope"], "outer")] == [
        "tour",
        "events",
    ]


@pytest.mark.parametrize(
    ("settings", "options", "says"),
    [
        ({"subscriber_taken": True}, {}, "another tool, such as Nsight"),
        ({"cupti_version": 14}, {}, "is too old"),
        ({"cupti_version": 140000}, {}, "is too new"),
        ({"driver_version": 11080}, {}, "Update it to 525"),
        ({"driver_version": 12080}, {"cupti": simulator.CUPTI}, "the driver runs only CUDA 12"),
        ({}, {"cupti": "/nowhere/libcupti.so"}, "could not be loaded"),
        ({}, {"cupti": "libm.so.6"}, "is not a usable libcupti"),
        ({}, {"cupti": "off"}, "turned off"),
        ({}, {"env": {"CUDA_INJECTION64_PATH": "/opt/other.so"}}, "names another tool"),
        ({}, {"trace": "calls,nvtx"}, "--trace left them out"),
    ],
)
def test_without_cupti_calls_are_still_exact_and_the_reason_is_given(
    tmp_path, settings, options, says
):
    result, ledger = simulate(tmp_path, "launch_storm", 2, 400, settings=settings, **options)
    assert by_name(result["calls"]) == traced_calls(ledger)
    assert result["totals"]["kernel_count"] == 0
    (warning,) = result["warnings"]
    assert says in warning


def test_an_older_driver_gets_the_older_cupti(tmp_path):
    result, ledger = simulate(tmp_path, "driver_api", 50, settings={"driver_version": 12080})
    assert rows(tmp_path / "run", "process")[-1]["cupti_version"] == 26
    assert result["totals"]["kernel_total_ns"] == ledger["totals"]["kernel_total_ns"]


@pytest.mark.parametrize(
    ("variable", "place"),
    [
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/lib"),
        ("CONDA_PREFIX", "lib"),
        (None, "lib/python3.11/site-packages/nvidia/cuda_cupti/lib"),
    ],
)
def test_cupti_is_found_in_a_python_environment(tmp_path, variable, place):
    """The library path has only the driver, and the toolkit's real CUPTI could not serve it."""
    prefix = tmp_path / "environment"
    for directory in prefix / place, prefix / "bin", tmp_path / "driver":
        directory.mkdir(parents=True)
    shutil.copy(simulator.CUPTI, prefix / place)
    (tmp_path / "driver/libcuda.so.1").symlink_to(SIMULATOR / "libcuda.so.1")
    (prefix / "bin/python").symlink_to(PROGRAMS / "driver_api")

    env = {"LD_LIBRARY_PATH": tmp_path / "driver"} | ({variable: prefix} if variable else {})
    record(
        tmp_path / "run", PROGRAMS / "driver_api" if variable else prefix / "bin/python", 9, env=env
    )
    assert summary(tmp_path / "run")["totals"]["kernel_count"] >= 9


@pytest.mark.parametrize(
    "settings", [{"first_correlation": 2**32 - 500}, {"transient_names": True}], ids=str
)
def test_wrapping_ids_and_short_lived_names_change_nothing(tmp_path, settings):
    result, ledger = simulate(tmp_path, "launch_storm", 2, 8000, settings=settings)
    assert result["complete"] and not result["warnings"]
    assert sorted(by_name(result["kernels"], "total_ns").values()) == sorted(
        by_name(ledger["kernels"], "total_ns").values()
    )
    assert all(row["launch_call"] for row in rows(tmp_path / "run", "gpu"))


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"default_clock": True}, "on the wall clock"),
        ({"early_ns": 5_000_000}, "before its launch"),
    ],
)
def test_shifted_clocks_keep_durations_and_are_reported(tmp_path, settings, says):
    result, ledger = simulate(tmp_path, "launch_storm", 1, 400, settings=settings)
    assert result["totals"]["kernel_total_ns"] == ledger["totals"]["kernel_total_ns"]
    assert (
        result["totals"]["gpu_span_ns"] == ledger["totals"]["gpu_span_ns"] < result["duration_ns"]
    )
    assert any(says in warning for warning in result["warnings"])


@pytest.mark.parametrize("fault", ["zero_time_every", "reverse_time_every"])
def test_untimed_kernels_are_counted_but_add_no_time(tmp_path, fault):
    result, ledger = simulate(tmp_path, "launch_storm", 1, 1000, settings={fault: 10})
    assert result["totals"]["kernel_count"] == 1000
    assert result["totals"]["kernel_total_ns"] == ledger["records"]["timed_ns"]
    assert not result["complete"] and any("100 " in warning for warning in result["warnings"])


def test_kept_and_dropped_records_add_up_to_those_emitted(tmp_path):
    result, ledger = simulate(tmp_path, "launch_storm", 2, 5000, settings={"drop_every": 7})
    assert result["totals"]["dropped_count"] == ledger["records"]["dropped"] == 714
    assert result["totals"]["kernel_count"] == 5000 - 714
    assert not result["complete"]


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"steal_after": 300}, "700 launches"),
        ({"fatal_after": 300}, "fatal error"),
        ({"flush_hangs_after": 0}, "did not return"),
        ({"forced_flush_hangs": True}, "did not return"),
    ],
)
def test_cupti_failing_midway_is_survived_and_reported(tmp_path, settings, says):
    result, ledger = simulate(tmp_path, "launch_storm", 1, 1000, settings=settings)
    assert by_name(result["calls"]) == traced_calls(ledger)
    assert not result["complete"] and any(says in warning for warning in result["warnings"])


RESETS_AND_GOES_ON = """#include "scenario.h"
int main(void) {
    launch(1);
    cudaDeviceReset();
    meet_test("reset");
    launch(100);
    cudaDeviceSynchronize();
}
"""


def test_one_slow_flush_does_not_cost_the_last_one(tmp_path):
    program = compile_c(tmp_path / "app", RESETS_AND_GOES_ON)
    result = go_on_once(
        tmp_path, program, lambda so_far: so_far["totals"]["kernel_count"], first_flush_ms=2500
    )
    assert result["totals"]["kernel_count"] == 101
    assert not any("did not return" in warning for warning in result["warnings"])


STARTS_EARLY = """#include "scenario.h"
__attribute__((constructor)) static void before(void) { launch(1); }
void run(void) { launch(100); cudaDeviceSynchronize(); }
"""


def test_the_last_kernels_are_kept_when_a_constructor_started_cuda(tmp_path):
    library = compile_c(tmp_path / "libearly.so", STARTS_EARLY, "-shared")
    program = compile_c(tmp_path / "app", "void run(void); int main(void) { run(); }", library)
    result, _ = simulate(tmp_path, program, stacks="none")  # no symbols to wait for
    assert result["totals"]["kernel_count"] == 101
    assert result["complete"] and not result["warnings"]


WAITS_ACROSS_THE_END = """#include <pthread.h>
#include "scenario.h"
#include "sleeping.h"
static _Atomic long waiting;
static void *wait_for_gpu(void *unused) {
    nvtxMarkA("has a lane");
    waiting = syscall(SYS_gettid);
    cudaDeviceSynchronize();
    while (waiting)
        usleep(1000);
    return unused;
}
int main(void) {
    pthread_t waiter;
    launch(1);
    nvtxRangePushA("window");
    pthread_create(&waiter, NULL, wait_for_gpu, NULL);
    while (!waiting)
        usleep(1000);
    await_sleeping(waiting);
    waiting = 0;
    launch(1);
    nvtxRangePop();
    launch(1);
    pthread_join(waiter, NULL);
    cudaDeviceSynchronize();
}
"""


def test_calls_that_end_out_of_order_let_no_later_work_into_a_window(tmp_path):
    program = compile_c(tmp_path / "app", WAITS_ACROSS_THE_END)
    settings = {"kernel_ns": "unregistered=300000000"}
    result, _ = simulate(tmp_path, program, settings=settings, capture_range="window")
    assert result["totals"]["kernel_count"] == 1


def test_every_copy_and_memset_of_the_driver_has_a_row():
    """The runtime's are made of these, so no such work is left without its launch."""
    header = (environments.cudart_dir(13).parent / "include/cuda.h").read_text()
    declared = set(re.findall(r"CUDAAPI (cuMem(?:cpy|set)[A-Za-z0-9]*)\(", header))
    traced = set(re.findall(r"DRIVER\((\w+),", (ROOT / "preload/calls.h").read_text()))
    assert "cuMemcpyHtoA" in declared and declared - traced == set()


RESETS_THE_SECOND = """#include "scenario.h"
int main(void) {
    void *memory;
    cudaMalloc(&memory, 1000);
    cudaSetDevice(1);
    cudaMalloc(&memory, 2000);
    cudaDeviceReset();
}
"""


@pytest.mark.parametrize("options", [{}, {"cupti": "off"}], ids=str)
def test_a_reset_frees_the_memory_of_its_own_device(tmp_path, options):
    simulate(tmp_path, compile_c(tmp_path / "app", RESETS_THE_SECOND), **options)
    changes = [(row["device"], row["bytes"]) for row in rows(tmp_path / "run", "memory")]
    assert changes == [(0, 1000), (1, 2000), (1, -2000)]


RESETS_PINNED = """#include "scenario.h"
int main(void) {
    void *memory;
    cudaMallocHost(&memory, 1000);
    cudaSetDevice(1);
    cudaMallocHost(&memory, 2000);
    cudaDeviceReset();
}
"""


@pytest.mark.parametrize("options", [{}, {"cupti": "off"}], ids=str)
def test_a_reset_frees_the_memory_that_its_device_pinned(tmp_path, options):
    simulate(tmp_path, compile_c(tmp_path / "app", RESETS_PINNED), **options)
    changes = [(row["device"], row["bytes"]) for row in rows(tmp_path / "run", "memory")]
    assert changes == [(-1, 1000), (-1, 2000), (-1, -2000)]


HAS_ONE_LANE = """#include <pthread.h>
#include <sys/resource.h>
#include "scenario.h"
static void *second(void *unused) { launch(100); return unused; }
int main(void) {
    pthread_t thread;
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){2 << 20, 2 << 20});
    launch(1);
    pthread_create(&thread, NULL, second, NULL);
    pthread_join(thread, NULL);
}
"""


def test_a_call_that_three_sources_drop_is_one_drop(tmp_path):
    result, _ = simulate(tmp_path, compile_c(tmp_path / "app", HAS_ONE_LANE), trace="calls")
    assert by_name(result["calls"]) == {"cudaLaunchKernel": 1}
    assert result["totals"]["dropped_count"] == 100


DIES_IN_A_DRIVER_CALL = """#include <cuda.h>
#include "scenario.h"
int main(void)
{
    void *memory;
    cudaMalloc(&memory, 64);
    cuMemsetD8((CUdeviceptr)memory, 0, 64);
    meet_test("set");
    launch(7);
}
"""


def test_call_that_cupti_dies_in_neither_looks_stuck_nor_hides_later_ones(tmp_path):
    driver = SIMULATOR / "libcuda.so.1"
    program = compile_c(tmp_path / "app", DIES_IN_A_DRIVER_CALL, driver)
    result = go_on_once(
        tmp_path, program, lambda so_far: "fatal error" in str(so_far["warnings"]), fatal_after=0
    )
    assert by_name(result["calls"]) == {"cudaMalloc": 1, "cudaLaunchKernel": 7}
    assert any("fatal error" in warning for warning in result["warnings"])
    assert "cuMemsetD8" not in [call["name"] for call in rows(tmp_path / "run", "open_call")]
