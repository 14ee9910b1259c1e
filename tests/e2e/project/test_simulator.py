"""The simulator keeps its own promises, since the other tests lean on them."""

import ctypes
import json
import re
import signal
import subprocess
import sys
from collections import Counter, defaultdict
from unittest.mock import ANY

import pytest

import simulator
from environments import cudart_dir, cupti_dir
from harness import PROGRAMS, ROOT, SIMULATOR, by_name

DRIVER_API, RUNTIME_API = 1, 2
PAGEABLE, PINNED, DEVICE = 1, 2, 3
STORM = ["launch_storm", 1, 100]


class Observed:
    """What libcupti_client.so was told while a program ran, and the ledger of that run."""

    def __init__(self, folder, command, cupti=simulator.CUPTI, walker=None, env=None, **settings):
        folder.mkdir(exist_ok=True)
        client = {
            "CUDA_INJECTION64_PATH": PROGRAMS / "libcupti_client.so",
            "CLIENT_LOG": folder / "log",
            "CLIENT_CUPTI": cupti,
            "CLIENT_WALKER": walker or cupti,
        }
        program = [PROGRAMS / command[0], *command[1:]]
        self.stdout = simulator.run(program, folder, client | (env or {}), **settings).stdout
        self.log = [json.loads(line) for line in (folder / "log").read_text().splitlines()]
        self.ledger = simulator.ledger(folder)
        self.work = self.events("kernel", "copy", "peer", "memset")

    def events(self, *kinds):
        return [entry for entry in self.log if entry["event"] in kinds]

    def calls(self, prefix):
        return [call for call in self.events("call") if call["name"].startswith(prefix)]


def duration(record):
    return record["end"] - record["start"]


def union(records):
    busy = covered = 0
    for record in sorted(records, key=lambda record: record["start"]):
        busy += max(0, record["end"] - max(record["start"], covered))
        covered = max(covered, record["end"])
    return busy


def assert_records_equal_ledger(seen):
    expected = {"unfinished_count": 0, "gpu_busy_ns": union(seen.work)}
    expected["gpu_span_ns"] = max(r["end"] for r in seen.work) - min(r["start"] for r in seen.work)
    for name, kinds in {
        "kernel": ["kernel"],
        "memcpy": ["copy", "peer"],
        "memset": ["memset"],
    }.items():
        records = seen.events(*kinds)
        expected[f"{name}_count"] = len(records)
        expected[f"{name}_total_ns"] = sum(map(duration, records))
        if name != "kernel":
            expected[f"{name}_bytes"] = sum(record["bytes"] for record in records)
    assert seen.ledger["totals"] == expected

    kernel_ns = Counter()
    for kernel in seen.events("kernel"):
        kernel_ns[kernel["name"]] += duration(kernel)
    assert by_name(seen.ledger["kernels"], "total_ns") == kernel_ns


@pytest.mark.parametrize(
    "command",
    [["api_tour"], ["api_tour_per_thread-sim"], ["graphs", 1000], ["driver_api"], ["train", 5],
     ["launch_storm-sim", 4, 20000]],
    ids=lambda command: command[0],
)  # fmt: skip
def test_records_equal_the_ledger_and_follow_their_calls(tmp_path, command):
    seen = Observed(tmp_path, command)
    assert_records_equal_ledger(seen)
    called_at = {call["id"]: call["start"] for call in seen.events("call")}
    assert all(called_at[r["id"]] < r["start"] < r["end"] <= r["received"] for r in seen.work)


@pytest.mark.parametrize(("major", "cupti"), [(13, simulator.CUPTI), (12, simulator.CUPTI12)])
def test_real_cupti_walks_our_buffers(tmp_path, major, cupti):
    seen = Observed(tmp_path, ["api_tour"], cupti, cupti_dir(major) / f"libcupti.so.{major}")
    assert_records_equal_ledger(seen)
    assert {record["event"] for record in seen.work} == {"kernel", "copy", "peer", "memset"}
    assert [device["name"] for device in seen.events("device")] == ["GPU (simulated)"] * 2
    assert {buffer["result"] for buffer in seen.events("buffer")} == {12}  # MAX_LIMIT_REACHED


@pytest.mark.parametrize("domain", [DRIVER_API, RUNTIME_API])
def test_callback_names_are_those_of_real_cupti(domain):
    def answers(path):
        library, name = ctypes.CDLL(str(path)), ctypes.c_char_p()
        for number in range(1, 2100):
            result = library.cuptiGetCallbackName(domain, number, ctypes.byref(name))
            yield result or name.value

    real = list(answers(cupti_dir(13) / "libcupti.so.13"))
    assert list(answers(simulator.CUPTI)) == real
    assert sum(isinstance(answer, bytes) for answer in real) > 500


def symbols(path, *options):
    listing = subprocess.check_output(["nm", "--dynamic", *options, path], text=True)
    return {line.split()[-1] for line in listing.splitlines()}


def test_runtime_exports_only_what_the_real_one_does():
    ours = symbols(SIMULATOR / "libcudart.so.13", "--defined-only")
    assert "__cudaLaunchKernel@@libcudart.so.13" in ours
    assert ours <= symbols(cudart_dir(13) / "libcudart.so.13", "--defined-only")


def test_static_programs_show_no_cuda_symbol():
    assert not [name for name in symbols(PROGRAMS / "api_tour-sim") if "cuda" in name.lower()]


@pytest.mark.parametrize(("program", "form"), [("api_tour", ""), ("api_tour_per_thread", "_ptsz")])
def test_runtime_launch_nests_a_driver_launch_with_the_same_id(tmp_path, program, form):
    seen = Observed(tmp_path, [program])
    names = defaultdict(list)
    for call in seen.events("call"):
        names[call["id"]].append(call["name"])
    launches = {k["name"]: (names[k["id"]], k["shape"]) for k in seen.events("kernel")}
    assert launches["_Z11by_chevronsPc"] == (
        [f"cuLaunchKernel{form}", f"__cudaLaunchKernel{form}_v13000"],
        [2, 3, 4, 32, 2, 1, 256],
    )
    assert launches["_Z9by_configPc"] == (
        [f"cuLaunchKernelEx{form}", f"cudaLaunchKernelExC{form}_v11060"],
        [16, 1, 1, 128, 1, 1, 0],
    )
    assert by_name(seen.ledger["calls"])["cudaLaunchKernel"] == 4
    assert seen.ledger["symbols"][f"__cudaLaunchKernel{form}"] == 3


def test_copies_know_their_memory_and_pageable_ones_block(tmp_path):
    seen = Observed(tmp_path, ["api_tour"])
    copies = sorted(seen.events("copy"), key=lambda copy: copy["id"])
    assert [copy["route"] for copy in copies] == [
        [PAGEABLE, DEVICE], [PINNED, DEVICE], [DEVICE, DEVICE], [DEVICE, PAGEABLE], [DEVICE, PINNED]
    ]  # fmt: skip
    assert sorted(copy["route"] for copy in seen.events("peer")) == [[0, 1], [1, 0]]
    assert duration(copies[0]) > 2 * duration(copies[1])
    returned_at = {call["id"]: call["end"] for call in seen.calls("cudaMemcpyAsync")}
    assert returned_at[copies[3]["id"]] >= copies[3]["end"]


def test_synchronising_waits_for_a_kernel_of_the_duration_asked_for(tmp_path):
    seen = Observed(tmp_path, ["api_tour"])
    (spin,) = [kernel for kernel in seen.events("kernel") if "spin_ns" in kernel["name"]]
    (wait,) = seen.calls("cudaEventSynchronize")
    assert duration(spin) == 5_000_000
    assert wait["end"] >= spin["end"]


def test_streams_run_in_order_and_their_records_come_out_of_order(tmp_path):
    seen = Observed(tmp_path, ["launch_storm", 2, 2000], kernel_ns="fill=50000")
    ids = [record["id"] for record in seen.work]
    assert ids != sorted(ids)
    idle_at = Counter()
    for record in sorted(seen.work, key=lambda record: record["id"]):
        assert record["start"] > idle_at[record["stream"]]
        idle_at[record["stream"]] = record["end"]
    assert len(idle_at) == 2


def test_durations_depend_only_on_the_seed(tmp_path):
    def totals(folder, seed):
        simulator.run([PROGRAMS / "launch_storm", 4, 4000], tmp_path / folder, seed=seed)
        return by_name(simulator.ledger(tmp_path / folder)["kernels"], "total_ns")

    assert totals("first", 1) == totals("again", 1) != totals("other", 2)


def test_replayed_nodes_lead_back_to_the_calls_that_captured_them(tmp_path):
    seen = Observed(tmp_path, ["graphs", 3])
    original = {clone["node"]: clone["original"] for clone in seen.events("cloned")}
    created_at = {node["node"]: node["time"] for node in seen.events("created")}

    def creator(node):
        calls = seen.calls("cuda") + seen.calls("__cuda")
        (name,) = [c["name"] for c in calls if c["start"] <= created_at[node] <= c["end"]]
        return name

    assert Counter((r["event"], creator(original[r["node"]])) for r in seen.work) == {
        ("kernel", "__cudaLaunchKernel_v13000"): 9,
        ("copy", "cudaMemcpyAsync_v3020"): 3,
        ("memset", "cudaMemsetAsync_v3020"): 3,
    }
    assert {creator(node) for node in original} == {"cudaGraphInstantiate_v12000"}
    assert {node["node"] for node in seen.events("destroyed")} == created_at.keys()
    assert Counter(r["id"] for r in seen.work) == {
        c["id"]: 5 for c in seen.calls("cudaGraphLaunch")
    }


def test_context_destroyed_without_a_flush_loses_its_times(tmp_path):
    seen = Observed(tmp_path, ["api_tour"], env={"CLIENT_NO_FLUSH": 1})
    assert {(record["device"], record["start"] > 0) for record in seen.work} == {
        (0, False),
        (1, True),
    }


def test_dropped_records_are_reported_once(tmp_path):
    seen = Observed(tmp_path, STORM, drop_every=10)
    assert len(seen.work) == seen.ledger["records"]["delivered"] == 90
    assert (
        sum(b["dropped"] for b in seen.events("buffer")) == seen.ledger["records"]["dropped"] == 10
    )


def test_zero_and_reversed_times_are_left_out_of_timed_ns(tmp_path):
    seen = Observed(tmp_path, STORM, zero_time_every=20, reverse_time_every=33)
    assert sum(record["start"] == record["end"] == 0 for record in seen.work) == 5
    assert sum(duration(record) < 0 for record in seen.work) == 3
    assert seen.ledger["records"]["untimed"] == 8
    assert seen.ledger["records"]["timed_ns"] == sum(max(0, duration(r)) for r in seen.work)


def test_early_kernels_start_before_their_launch(tmp_path):
    seen = Observed(tmp_path, STORM, early_ns=10**9)
    called_at = {call["id"]: call["start"] for call in seen.events("call")}
    assert sum(record["start"] < called_at[record["id"]] for record in seen.work) == 100


def test_default_clock_is_realtime_and_keeps_durations(tmp_path):
    seen = Observed(tmp_path, STORM, default_clock=True)
    assert min(record["start"] for record in seen.work) > 10**18
    assert_records_equal_ledger(seen)


def test_correlation_ids_wrap_and_skip_zero(tmp_path):
    ids = {record["id"] for record in Observed(tmp_path, STORM, first_correlation=2**32 - 50).work}
    assert (len(ids), min(ids), max(ids)) == (100, 1, 2**32 - 1)


def test_names_can_be_missing_or_die_with_their_buffer(tmp_path):
    seen = Observed(tmp_path, STORM, unnamed_every=4, transient_names=True)
    assert Counter(kernel["name"] for kernel in seen.work) == {
        "_Z4fillPff": 25, "_Z5scalePff": 25, "_ZN5storm5shiftIfEEvPT_S1_": 25, "": 25
    }  # fmt: skip


def test_stolen_records_stop_while_callbacks_go_on(tmp_path):
    seen = Observed(tmp_path, STORM, steal_after=30)
    assert (len(seen.work), seen.ledger["records"]["stolen"]) == (30, 70)
    assert len(seen.calls("__cudaLaunchKernel")) == 100


def test_fatal_error_is_announced_and_ends_all_callbacks(tmp_path):
    seen = Observed(tmp_path, STORM, fatal_after=30)
    assert len(seen.events("fatal")) == 1
    assert len(seen.calls("__cudaLaunchKernel")) == 30
    assert seen.events("forced")[0]["result"] == 15
    assert seen.ledger["totals"]["kernel_count"] == 100


@pytest.mark.parametrize(
    ("settings", "result"),
    [
        ({"subscriber_taken": True}, 39),
        ({"driver_version": 12080}, 15),
        ({"cupti_version": 140000}, 15),
    ],
)
def test_subscription_can_be_refused(tmp_path, settings, result):
    seen = Observed(tmp_path, STORM, **settings)
    assert seen.log == [{"event": "subscribe", "thread": ANY, "result": result}]


def test_failing_call_runs_nothing(tmp_path):
    seen = Observed(tmp_path, STORM, fail_call="cudaLaunchKernel", fail_every=5, fail_error=700)
    assert "failed 20\n" in seen.stdout
    assert Counter(call["result"] for call in seen.calls("__cudaLaunchKernel")) == {0: 80, 700: 20}
    assert by_name(seen.ledger["calls"], "failed_count")["cudaLaunchKernel"] == 20
    assert len(seen.work) == 80


# Short clients, each run in a process of its own after this.
PRELUDE = """
import os, threading
from ctypes import *
cupti, cudart = CDLL("libcupti.so.13"), CDLL("libcudart.so.13")
KERNEL, CONCURRENT_KERNEL, ZEROED, PER_THREAD = 3, 10, 5, 9
subscriber, memory = c_void_p(), create_string_buffer(8192)
misalignment, times = 0, []
on_callback = on_request = on_complete = lambda: None

@CFUNCTYPE(None)
def callback():
    on_callback()

@CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
def request(buffer, size, limit):
    on_request()
    buffer[0], size[0], limit[0] = addressof(memory) + misalignment, 4096, 0

@CFUNCTYPE(None, c_void_p, c_uint32, POINTER(c_uint64), c_size_t, c_size_t)
def complete(context, stream, words, size, used):
    on_complete()
    times.extend(words[i + 3] - words[i + 2] for i in range(0, used // 8, 27))

@CFUNCTYPE(c_uint64)
def clock():
    return 1

class dim3(Structure):
    _fields_ = [(axis, c_uint) for axis in "xyz"]

def subscribe():
    assert cupti.cuptiSubscribe(byref(subscriber), callback, None) == 0

def start():
    subscribe()
    assert cupti.cuptiActivityRegisterCallbacks(request, complete) == 0
    assert cupti.cuptiActivityEnable(CONCURRENT_KERNEL) == 0

def set_flag(attribute):
    cupti.cuptiActivitySetAttribute(attribute, byref(c_size_t(1)), byref(c_uint8(1)))

def launch(runtime=cudart, kernel=CDLL(None).fflush):
    return runtime.cudaLaunchKernel(kernel, dim3(1, 1, 1), dim3(1, 1, 1), None, c_size_t(0), None)

def hangs(call):
    thread = threading.Thread(target=call, daemon=True)
    thread.start()
    thread.join(0.2)
    return thread.is_alive()
"""


def run_client(script, **options):
    return simulator.run([sys.executable, "-S", "-c", PRELUDE + script], **options)


@pytest.mark.parametrize(
    ("script", "rule"),
    [
        ("cupti.cuptiActivityRegisterCallbacks(request, complete)", "subscribe before"),
        ("subscribe(); cupti.cuptiActivityEnable(CONCURRENT_KERNEL)", "register buffer callbacks"),
        ("start(); cupti.cuptiActivityEnable(KERNEL)", "serialises"),
        ("start(); cupti.cuptiActivityRegisterTimestampCallback(clock)", "before enabling"),
        ("for _ in 1, 2: cupti.cuptiActivityRegisterTimestampCallback(clock)", "only once"),
        ("start(); set_flag(PER_THREAD)", "before registering"),
        ("set_flag(ZEROED); memory[9] = 1; start(); launch()", "zeroed"),
        ("misalignment = 4; start(); launch()", "aligned"),
        ("on_request = lambda: cupti.cuptiActivityFlushAll(0); start(); launch()", "lock is held"),
        ("on_complete = lambda: cupti.cuptiActivityFlushAll(0)\n"
         "start(); launch(); cupti.cuptiActivityFlushAll(1)", "must not flush"),
        ("on_callback = launch; subscribe(); cupti.cuptiEnableDomain(1, subscriber, 2); launch()",
         "no CUDA call"),
        ("start(); launch(); cupti.cuptiGetGraphNodeId(memory, memory)", "node that is alive"),
        ("start(); cupti.cuptiFinalize()", "cuptiFinalize"),
        ("start()\nif os.fork(): os.kill(os.getpid(), os.wait()[1] & 127)\n"
         "cupti.cuptiActivityFlushAll(0)", "forked child"),
    ],
    ids=lambda value: value if len(value) < 26 else "",
)  # fmt: skip
def test_breaking_a_rule_aborts(script, rule):
    assert re.search(f"rule broken: .*{rule}", run_client(script, status=-signal.SIGABRT).stderr)


def test_endless_kernel_withholds_its_buffer_until_a_forced_flush(tmp_path):
    script = """
start(); launch(kernel=CDLL(None).fclose); launch()
assert hangs(cudart.cudaDeviceSynchronize)
cupti.cuptiActivityFlushAll(0); print(times)
cupti.cuptiActivityFlushAll(1); print(times)
"""
    done = run_client(script, ledger=tmp_path, kernel_ns="fclose=777,fflush=never")
    assert done.stdout == "[]\n[777, 0]\n"
    assert simulator.ledger(tmp_path)["totals"]["unfinished_count"] == 1


def test_work_launched_while_a_kind_is_off_is_not_recorded():
    script = """
start(); launch()
cupti.cuptiActivityDisable(CONCURRENT_KERNEL); launch(); launch()
cupti.cuptiActivityEnable(CONCURRENT_KERNEL); launch()
cudart.cudaDeviceSynchronize(); cupti.cuptiActivityFlushAll(0); print(times)
"""
    assert run_client(script, kernel_ns="fflush=5").stdout == "[5, 5]\n"


@pytest.mark.parametrize("fault", ["flush_hangs_after", "forced_flush_hangs"])
def test_flush_can_hang(fault):
    script = """
start(); cupti.cuptiActivityFlushAll(0)
print(hangs(lambda: cupti.cuptiActivityFlushAll(1)))
"""
    assert run_client(script, **{fault: 1}).stdout == "True\n"


def test_forked_child_loses_cuda_and_keeps_its_own_ledger(tmp_path):
    script = "launch(); launch()\nif os.fork(): os.wait()\nelse: print(launch())"
    assert run_client(script, ledger=tmp_path).stdout == "3\n"  # cudaErrorInitializationError
    accounts = [
        (a["totals"]["kernel_count"], a["calls"]) for a in simulator.ledgers(tmp_path).values()
    ]
    assert sorted(accounts) == [
        (0, [{"name": "cudaLaunchKernel", "count": 1, "failed_count": 1}]),
        (2, [{"name": "cudaLaunchKernel", "count": 2, "failed_count": 0}]),
    ]


def test_both_runtimes_share_one_driver(tmp_path):
    run_client('launch(); launch(CDLL("libcudart.so.12"))', ledger=tmp_path)
    assert simulator.ledger(tmp_path)["totals"]["kernel_count"] == 2


def test_any_bytes_in_a_kernel_name_leave_the_ledger_readable(tmp_path):
    script = r"""
cudart.__cudaRegisterFunction(None, memory, None, b'a"\\\n\xff')
launch(kernel=memory)
"""
    run_client(script, ledger=tmp_path)
    assert by_name(simulator.ledger(tmp_path)["kernels"]) == {'a"\\\n\ufffd': 1}


def test_every_setting_is_documented_and_known_to_the_tests():
    def settings_in(*paths):
        return {
            name.lower() for p in paths for name in re.findall(r"CUDA_SIM_(\w+)", p.read_text())
        }

    assert settings_in(*(ROOT / "tests/simulator").rglob("*.c")) == simulator.SETTINGS
    assert settings_in(ROOT / "docs/internals/simulator.md") == simulator.SETTINGS
