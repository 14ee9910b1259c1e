"""cutrace report memory."""

import random
from collections import Counter

import pytest

from harness import PROGRAMS, by_name, cutrace, cutrace_json
from raw_samples import events
from recording import record, summary
from samples import sample
from tracefile import Trace

FRAMEWORK, RESTATED, HAS_TOTALS = 1, 4, 8


def memory(*arguments):
    return cutrace_json("report", "memory", *arguments)


def allocate(trace, start, address, size, stack=(), **fields):
    trace.add("memory", start=start, address=address, bytes=size, site=trace.site(stack), **fields)


def bytes_by(key, shares):
    return {share[key]: share["bytes"] for share in shares}


def random_history(seed):
    """A trace, and after each of its events the time and what each line held."""
    dice, trace, live, history = random.Random(seed), Trace(), {}, []
    for time in range(10, 20_000, 10):
        address = dice.randint(1, 40)
        if address in live:
            allocate(trace, time, address, -live.pop(address)[0])
        else:
            size, line = live[address] = dice.randint(1, 5000), dice.randint(1, 5)
            allocate(trace, time, address, size, [("f", "/project/a.py", line)])
        if dice.random() < 0.003:
            trace.new_segment()
            for address, (size, line) in live.items():
                allocate(
                    trace, time + 1, address, size, [("f", "/project/a.py", line)], flags=RESTATED
                )
        held = Counter()
        for size, line in live.values():
            held[f"a.py:{line} in f"] += size
        history.append((time, held))
    return trace, history


@pytest.mark.parametrize("seed", range(8))
def test_the_peak_its_holders_and_the_series_agree_with_a_naive_model(seed, tmp_path):
    trace, history = random_history(seed)
    result = memory(trace.write(tmp_path, time=20_000))
    peak_time, at_peak = max(history, key=lambda moment: moment[1].total())
    [account] = result["rows"]
    assert (account["peak_bytes"], account["peak_at_ns"]) == (at_peak.total(), peak_time)
    assert account["allocation_count"] + account["free_count"] == len(history)
    assert bytes_by("line", result["peak"]) == at_peak
    assert bytes_by("line", result["unfreed"]) == history[-1][1]

    points = [(point["time_ns"], point["allocated_bytes"]) for point in result["series"]]
    true = {(time, held.total()) for time, held in history}
    assert points == sorted(points)
    assert set(points[1:-1]) <= true
    assert (peak_time, at_peak.total()) in points
    assert len(points) < len(history)


@pytest.mark.parametrize("seed", range(4))
def test_a_period_has_its_own_peak_and_knows_earlier_allocations(seed, tmp_path):
    trace, history = random_history(seed)
    result = memory(trace.write(tmp_path, time=20_000), "--from", "9005ns", "--to", "9505ns")
    during = [held for time, held in history if 9000 <= time <= 9500]
    assert result["rows"][0]["start_bytes"] == during[0].total()
    assert bytes_by("line", result["peak"]) == max(during, key=Counter.total)
    assert bytes_by("line", result["unfreed"]) == during[-1]


def test_what_a_discarded_segment_allocated_is_still_known(tmp_path):
    trace = Trace(segment=3)
    allocate(trace, 0, 1, 500, ["main"], flags=RESTATED)
    allocate(trace, 10, 2, 70)
    allocate(trace, 20, 1, -500)
    [account] = memory(trace.write(tmp_path))["rows"]
    assert (account["peak_bytes"], account["end_bytes"], account["allocation_count"]) == (
        570,
        70,
        1,
    )


def test_freeing_what_was_never_seen_makes_levels_lower_bounds(tmp_path):
    trace = Trace()
    allocate(trace, 10, 1, 100)
    allocate(trace, 20, 2, -900)
    result = memory(trace.write(tmp_path))
    [account] = result["rows"]
    assert (account["start_bytes"], account["peak_bytes"], account["end_bytes"]) == (900, 1000, 100)
    assert "lower bounds" in result["warnings"][0]


def test_a_caching_allocator_is_told_from_the_programs_own_memory(tmp_path):
    def native(path, offset=16):
        return {"kind": 1, "module": {"path": path}, "offset": offset}

    trace = Trace()
    line = ("step", "/project/train.py", 5)
    torch = "/env/lib/python3.12/site-packages/torch/lib"
    allocate(trace, 10, 1, 5000, [line, native(f"{torch}/libc10_cuda.so")])
    allocate(trace, 20, 2, 400, [native("/project/app"), native("/usr/lib/libcublas.so.13")])
    allocate(trace, 30, 3, 30, [native("/project/app", 32)])
    allocate(trace, 40, 4, 2, [line])
    run = trace.write(tmp_path)
    result = memory(run)
    owners = {"cache": 5000, "library": 400, "program": 30, "unknown": 2}
    assert bytes_by("owner", result["unfreed"]) == owners
    assert result["rows"][0]["peak_reserved_bytes"] == 5000
    screen = cutrace("report", "memory", run).stdout
    assert "5.00 kB is reserved by a framework's caching allocator" in screen
    assert "leak" not in screen


def test_growth_from_step_to_step_is_counted(tmp_path):
    trace = Trace()
    for step in range(5):
        with trace.range(f"step {step}", step * 100, 90):
            totals = {"total_allocated": 1010 + 10 * step, "total_reserved": 2000}
            allocate(trace, step * 100 + 5, step + 1, 10, flags=FRAMEWORK | HAS_TOTALS, **totals)
    result = memory(trace.write(tmp_path, time=500))
    [account] = result["rows"]
    assert (account["first_step_end_bytes"], account["last_step_end_bytes"]) == (1010, 1050)
    assert account["rising_step_count"] == 4
    assert bytes_by("inside", result["unfreed"]) == {"(before the trace)": 1000, "step {n}": 50}


def test_stacks_of_one_line_can_be_kept_apart_and_devices_chosen(tmp_path):
    trace = Trace()
    for caller in (1, 2):
        stack = [("main", "/project/a.py", caller), ("make", "/project/a.py", 9)]
        allocate(trace, caller, caller, 100 * caller, stack)
    allocate(trace, 5, 9, 7, device=1)
    run = trace.write(tmp_path)
    [line] = memory(run, "--device", 0)["peak"]
    assert (line["bytes"], line["stack_count"]) == (300, 2)
    assert line["stack"] == "main (a.py:2);make (a.py:9)"
    assert [share["bytes"] for share in memory(run, "--by-stack")["peak"]] == [200, 100, 7]


def test_a_recorded_program_that_frees_everything_ends_at_zero(tmp_path):
    record(tmp_path, PROGRAMS / "train", 5, simulated=True)
    result = memory(tmp_path)
    gpu = result["rows"][0]
    assert gpu["allocation_count"] == by_name(summary(tmp_path)["calls"])["cudaMalloc"]
    assert (gpu["step_count"], gpu["rising_step_count"], gpu["end_bytes"]) == (5, 0, 0)
    assert {share["owner"] for share in result["peak"]} == {"program"}
    assert not result["unfreed"]


def test_a_real_training_run_returns_to_one_level_and_its_cache_is_no_leak(tmp_path):
    name = "ddp-v100-memory"
    raw = [event["args"] for event in events(name, "cpu_instant_event")]
    raw = [event for event in raw if event.get("Device Type") == 1]
    cutrace("import", sample(name), "-o", tmp_path)
    result = memory(tmp_path)
    gpu = result["rows"][0]
    assert gpu["peak_bytes"] == max(event["Total Allocated"] for event in raw) == 6_629_508_096
    assert gpu["peak_reserved_bytes"] == 12_782_141_440
    assert gpu["allocation_count"] == sum(event["Bytes"] > 0 for event in raw)
    held = [share["bytes"] for share in result["peak"] if share["device"] == gpu["device"]]
    assert sum(held) == gpu["peak_bytes"]
    assert bytes_by("inside", result["unfreed"]) == {"(before the trace)": 4_096_614_400}
    screen = cutrace("report", "memory", tmp_path).stdout
    assert "steps ended with exactly 4,096,614,400 bytes" in screen
    assert "leak" not in screen


def test_a_real_trace_without_addresses_or_totals_says_what_it_guessed():
    name = "resnet50-v100-2021"
    level = peak = 0
    for event in events(name, None):
        if event["name"] == "[memory]" and event["args"]["Device Type"] == 1:
            level += event["args"]["Bytes"]
            peak = max(peak, level)
    result = memory(sample(name))
    assert result["rows"][0]["peak_bytes"] == peak
    assert [word in " ".join(result["warnings"]) for word in ("lower", "estimates")] == [True, True]


@pytest.mark.parametrize("later_bytes", [0, 70])
def test_what_was_allocated_before_the_recording_is_its_starting_level(tmp_path, later_bytes):
    trace = Trace(segment=3)
    allocate(trace, 5, 1, 500, flags=RESTATED)
    allocate(trace, 5, 2, 300, flags=RESTATED)
    if later_bytes:
        allocate(trace, 10, 3, later_bytes)
    [account] = memory(trace.write(tmp_path))["rows"]
    assert (account["start_bytes"], account["peak_bytes"]) == (800, 800 + later_bytes)
