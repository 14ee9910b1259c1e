"""What NVIDIA's documents and its users' reports say that CUPTI and NVTX do."""

import re
import shutil

import pytest

import environments
import simulator
from harness import PROGRAMS, ROOT, by_name, cutrace, cutrace_json
from recording import record, rows, summary
from tracefile import chain

CASES = PROGRAMS / "cupti_cases"
WORK = ["kernel_count", "memcpy_count", "memcpy_bytes", "memset_count"]


def run_case(run, *arguments, settings=True, **options):
    done = record(run, CASES, *arguments, simulated=settings, **options)
    return summary(run), done


def assert_whole_replays(result, replays):
    assert [result["totals"][key] for key in WORK] == [replays * n for n in (1, 2, 2 << 20, 1)]
    assert result["complete"] and not result["warnings"]


def test_a_graph_made_before_the_windows_is_traced_rightly_in_each(tmp_path):
    result, _ = run_case(tmp_path, "graph_windows", 2, capture_range="window")
    assert_whole_replays(result, 2)
    assert {row["launch_call"] for row in rows(tmp_path, "gpu")} == {"cudaGraphLaunch"}


def test_a_graph_keeps_cupti_on_only_while_another_window_may_open(tmp_path):
    options = {"settings": {"ledger": tmp_path}, "step": "window", "steps": 1}
    result, _ = run_case(tmp_path / "run", "graph_windows", 4, **options)
    assert_whole_replays(result, 1)
    assert simulator.ledger(tmp_path)["records"]["emitted"] < 4 * 2 * 4


def test_pausing_cupti_despite_a_graph_is_a_choice_that_gets_a_warning(tmp_path):
    settings = {"ledger": tmp_path}
    options = {"capture_range": "window", "pause_cupti": 1}
    result, _ = run_case(tmp_path / "run", "graph_windows", 1, settings=settings, **options)
    assert simulator.ledger(tmp_path)["records"]["emitted"] == 4
    (warning,) = result["warnings"]
    assert "--pause-cupti" in warning


@pytest.mark.parametrize("quirk", ["split_copies", "memset_kernels"])
def test_a_graphs_copies_and_memsets_count_once_however_they_come(tmp_path, quirk):
    settings = {quirk: True, "ledger": tmp_path}
    result, _ = run_case(tmp_path / "run", "graph_windows", 1, settings=settings)
    assert_whole_replays(result, 2)
    ran = simulator.ledger(tmp_path)["totals"]
    assert result["totals"]["memcpy_total_ns"] == ran["memcpy_total_ns"]


def test_a_clone_keeps_its_capture_stack_when_it_is_announced_as_created_last(tmp_path):
    run_case(tmp_path, "graph_windows", 1, settings={"created_last": True})
    stacks = {row["capture_site"]["stack"]["frame"]["offset"] for row in rows(tmp_path, "gpu")}
    assert len(stacks) == 4  # one for each captured call, where the instantiation has only one


def negative_figures(value, key=""):
    if isinstance(value, dict):
        return [found for item in value.items() for found in negative_figures(item[1], item[0])]
    if isinstance(value, list):
        return [found for item in value for found in negative_figures(item, key)]
    return [key] if key.endswith(("_ns", "percent")) and value and value < 0 else []


@pytest.mark.parametrize(
    ("clock", "is_behind"),
    [({"early_ns": 20_000}, True), ({"drift_ppm": -90}, True), ({"drift_ppm": 90}, False)],
    ids=str,
)
def test_a_slightly_wrong_clock_gives_no_warning_and_no_negative_time(tmp_path, clock, is_behind):
    record(tmp_path, PROGRAMS / "iterations", "paced", 20, 50_000, simulated=clock)
    result = summary(tmp_path)
    assert result["complete"] and not result["warnings"]
    assert any("behind the host's" in note for note in result["notes"]) == is_behind
    assert negative_figures(result) == []
    for report in "gaps", "breakdown", "cuda_kern_exec_sum":
        assert negative_figures(cutrace_json("report", report, tmp_path)) == []


def test_the_cupti_that_can_deadlock_is_never_switched_off(tmp_path):
    options = {"step": "cudaLaunchKernel", "steps": 2, "simulated": {"cupti_version": 130000}}
    record(tmp_path, PROGRAMS / "iterations", "paced", 20, 50_000, **options)
    result = summary(tmp_path)
    assert result["totals"]["kernel_count"] == 2 and not result["warnings"]


def test_buffers_that_come_after_the_last_flush_returns_are_awaited(tmp_path):
    settings = {"late_flush_ms": 200}
    result, _ = run_case(tmp_path, "graph_windows", 1, settings=settings, stacks="none")
    assert_whole_replays(result, 2)


@pytest.mark.parametrize(
    ("call", "after"),
    [
        ("cuptiSubscribe", 0),
        ("cuptiEnableCallback", 50),
        ("cuptiActivityRegisterTimestampCallback", 0),
        ("cuptiActivityRegisterCallbacks", 0),
        ("cuptiActivityEnableDeviceGraph", 0),
        ("cuptiActivityEnable", 0),
        ("cuptiActivityEnable", 2),
        ("cuptiActivityFlushAll", 0),
        ("cuptiActivityGetNumDroppedRecords", 0),
        ("cuptiGetGraphNodeId", 0),
    ],
)
def test_a_failure_names_the_call_the_error_and_the_versions(tmp_path, call, after):
    settings = {"fail_cupti": call, "fail_cupti_after": after}
    result, _ = run_case(tmp_path, "graph_windows", 1, settings=settings, stacks="none")
    (warning,) = [text for text in result["warnings"] if call in text]
    assert "CUPTI_ERROR_UNKNOWN (999), with CUPTI 130001 and a driver for CUDA 13.0" in warning


@pytest.mark.parametrize(
    ("fault", "says"), [("warn", "simulated warning"), ("subscriber_taken", "a simulated tool")]
)
def test_what_cupti_says_is_passed_on(tmp_path, fault, says):
    result, _ = run_case(tmp_path, "graph_windows", 1, settings={fault: True}, stacks="none")
    (warning,) = result["warnings"]
    assert says in warning


def only_line(result, done):
    """Of stderr, apart from the closing line that an incomplete trace gets even under --quiet."""
    lines = done.stderr.splitlines()
    if not result["complete"]:
        assert lines.pop().startswith("cutrace: the trace ")
    (line,) = lines
    return line


def only_warning(result, done):
    """It is on stderr too, and names the remedy."""
    line = only_line(result, done)
    (warning,) = result["warnings"]
    assert line.removeprefix("cutrace: ") in warning and "--cupti off" in warning
    return warning


def test_a_profiler_that_is_refused_learns_why_and_costs_nothing(tmp_path):
    result, done = run_case(tmp_path, "other_client", "linked", "subscribe", "subscribe")
    assert done.stdout == "subscribe 39\n" * 2
    assert "torch.profiler, was refused" in only_warning(result, done)
    assert result["complete"] and result["totals"]["kernel_count"] == 40


@pytest.mark.parametrize("more", [[], ["finalize"]], ids=str)
def test_a_profiler_that_takes_the_records_gets_only_its_own(tmp_path, more):
    settings = {"first_flush_ms": 1000}  # which is in progress by the end of the pause
    arguments = ["other_client", "linked", "pause", "profile", *more]
    result, done = run_case(tmp_path, *arguments, settings=settings)
    assert done.stdout == "20 records\n"
    assert "took CUPTI's records" in only_warning(result, done)
    assert not result["complete"] and result["totals"]["kernel_count"] == 10
    assert by_name(result["calls"])["cudaLaunchKernel"] == 60


def test_a_shutdown_that_no_symbol_shows_is_still_reported(tmp_path):
    result, done = run_case(tmp_path, "other_client", "dlsym", "subscribe", "finalize")
    assert "shut CUPTI down" in done.stderr
    assert not result["complete"] and "shut CUPTI down" in " ".join(result["warnings"])


def test_no_flush_races_the_shutdown_that_cupti_python_makes(tmp_path):
    module = shutil.copy(PROGRAMS / "libreference.so", tmp_path / "cupti.cpython-312.so")
    arguments = ["other_client", "dlsym", module, "subscribe", "pause", "finalize"]
    result, done = run_case(tmp_path / "run", *arguments, settings={"first_flush_ms": 1500})
    line = only_line(result, done)
    assert "cupti-python" in line and "--cupti off" in line and not result["complete"]


def test_with_cupti_off_another_profiler_is_left_alone(tmp_path):
    _, done = run_case(tmp_path, "other_client", "linked", "subscribe", cupti="off")
    assert (done.stdout, done.stderr) == ("subscribe 0\n", "")


@pytest.mark.parametrize(("driver", "version"), [(13000, 130001), (12080, 26)])
def test_of_two_loaded_cuptis_the_newest_that_runs_is_taken(tmp_path, driver, version):
    run_case(tmp_path, "two_cuptis", settings={"driver_version": driver})
    assert rows(tmp_path, "process")[-1]["cupti_version"] == version


def test_an_injection_path_of_none_is_no_tool(tmp_path):
    none = dict.fromkeys(["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"], "none")
    result, _ = run_case(tmp_path / "bare", "graph_windows", 1, env=none)
    assert_whole_replays(result, 2)
    doctor = cutrace("doctor", env=simulator.environment() | none).stdout
    assert "No other tool is in the way" in doctor


def test_thousands_of_registered_strings_cost_later_ranges_nothing(tmp_path):
    result, _ = run_case(tmp_path, "many_strings")
    (only,) = rows(tmp_path, "range")
    assert (only["domain"], only["name"]) == ("later", "Thunk:#hlo_op=fusion#")
    assert not result["warnings"]


def test_pushes_and_pops_with_payloads_pair_with_plain_ones(tmp_path):
    run_case(tmp_path, "payload_ranges")
    inside = {
        row["name"]: [scope["name"] for scope in chain(row["outer"], "outer")]
        for row in rows(tmp_path, "range")
    }
    assert inside == {"outer": [], "(payload)": ["outer"], "inner": ["outer"], "last": ["outer"]}


def test_rare_calls_and_other_versions_are_found_by_name(tmp_path):
    result, _ = run_case(tmp_path, "rare_calls")
    rare = {"cuLaunchGridAsync", "cuMemPrefetchBatchAsync", "cuStreamWaitValue32"}
    assert {failure["name"] for failure in result["failures"]} == rare


NEEDS_A_ROW = re.compile(
    "Launch|Memcpy|Memset|Prefetch|Discard|Alloc|Malloc|Free|Array(3D)?(Create|Destroy)"
    "|Synchronize|Wait|Signal|WriteValue|MemOp|AddCallback|Instantiate|Begin.*apture"
)
EXCUSED = {
    r"cu(da)?Graph.*Node.*": "builds or edits a graph, and runs nothing",
    r"cu64.*": "of CUDA 3's 32-bit interface",
    r"cuMem(Get|Retain)Allocation.*": "a getter",
    r"cuMemAddressFree": "gives up addresses, not memory",
    r"cuBinaryFree|cuNNSetAllocator": "internal, and in no public header",
}


def test_every_launch_copy_memset_allocation_and_wait_is_traced_or_excused():
    include = environments.cudart_dir(13).parent / "include"
    headers = [include / f"cupti_{api}_cbid.h" for api in ("driver", "runtime")]
    known = set(re.findall(r"_CBID_+(cu[^_\s]+)", "".join(path.read_text() for path in headers)))
    table = (ROOT / "preload/calls.h").read_text()
    traced = set(re.findall(r"(?:DRIVER|RUNTIME\w*|X)\((\w+),", table))
    untraced = set(filter(NEEDS_A_ROW.search, known)) - traced
    assert {"cudaLaunchKernel", "cuMemcpyHtoD"} < known & traced
    assert {name for name in untraced if not re.fullmatch("|".join(EXCUSED), name)} == set()
