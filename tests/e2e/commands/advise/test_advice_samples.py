"""The breakdown and the advice on traces from real GPUs."""

import functools

import pytest

from harness import cutrace_json
from samples import SAMPLES, expected, sample

# By Holistic Trace Analysis's definitions, without its rounding and trimming.
KEYS = ["span_ns", "idle_ns", "compute_ns", "non_compute_ns", "communication_ns", "overlap_ns"]
BREAKDOWNS = {
    "alexnet-a100-sync": [12920244000, 12854103000, 10630000, 55511000, 0, 0],
    "cudagraphs-triton-a100": [1231461000, 793037000, 210998000, 227426000, 187870000, 2553000],
    "ddp-v100-memory": [1732965000, 732352000, 620516000, 380097000, 357343000, 0],
    "llm-b200-eager": [84487178, 72890696, 10771685, 824797, 21953, 0],
    "multistream-a100-event-sync": [19506000, 19134000, 369000, 3000, 0, 0],
    "recsys-rank0": [1222847000, 675191000, 210320000, 337336000, 396199000, 59216000],
    "recsys-rank1": [1231186000, 651136000, 271973000, 308077000, 379053000, 75530000],
    "resnet-ddp-a100-nccl": [660551005, 503050991, 115655847, 41844167, 46876493, 7317025],
    "resnet50-v100-2021": [801550000, 187137000, 594868000, 19545000, 0, 0],
    "triton-one-kernel-a100": [1760, 0, 1760, 0, 0, 0],
}


@functools.cache
def advice_on(path):
    return cutrace_json("advise", path, "--all")


def advice(name):
    return advice_on(sample(name))


def findings(name):
    """Those that are shown without --all."""
    return [found for found in advice(name)["findings"] if found["at_stake_percent"] >= 1]


def off_the_path(name, rule):
    """A finding about work that a slow host hides: it is counted, and has nothing at stake."""
    (found,) = (found for found in advice(name)["findings"] if found["rule"] == rule)
    assert found["at_stake_ns"] == 0 and "critical path" in found["evidence"]
    return found


def finding(name, rule):
    return next(found for found in findings(name) if found["rule"] == rule)


def rules(name):
    return [found["rule"] for found in findings(name)]


def milliseconds(nanoseconds):
    return round(nanoseconds / 1e6, 1)


@pytest.mark.parametrize("name", BREAKDOWNS)
def test_the_breakdown_is_exact_to_the_nanosecond(name):
    (row,) = cutrace_json("report", "breakdown", sample(name))["rows"]
    assert [row[key] for key in KEYS] == BREAKDOWNS[name]


@pytest.mark.parametrize("name", SAMPLES)
def test_layout_conversions_are_exactly_the_reference_ones(name):
    found = [row for row in advice(name)["findings"] if row["rule"] == "layout-conversion"]
    assert sum(row["count"] for row in found) == expected(name)["layout_conversion_count"]
    assert sum(row["total_ns"] for row in found) == expected(name)["layout_conversion_ns"]


@pytest.mark.parametrize("name", SAMPLES)
def test_findings_are_ranked_and_together_stay_within_the_run(name):
    stakes = [found["at_stake_ns"] for found in advice(name)["findings"]]
    verdict = advice(name)["verdict"]
    assert stakes == sorted(stakes, reverse=True)
    assert sum(stakes) <= verdict["busy_ns"] + verdict["starved_ns"] + verdict["launching_ns"]


@pytest.mark.parametrize(
    ("name", "bound", "starved"),
    [
        ("resnet-ddp-a100-nccl", "host-bound", 471.9),
        ("llm-b200-eager", "host-bound", 63.6),
        ("ddp-v100-memory", "host-bound", 599.8),
        ("cudagraphs-triton-a100", "communication-bound", 10.6),
        ("no-kernels-counters-a100", "unknown", 0),
    ],
)
def test_the_verdict_rests_on_the_starved_time(name, bound, starved):
    verdict = advice(name)["verdict"]
    assert (verdict["bound"], milliseconds(verdict["starved_ns"])) == (bound, starved)


def test_communication_is_not_blamed_when_the_host_is_late_anyway():
    name = "resnet-ddp-a100-nccl"
    assert "exposed-communication" not in rules(name)
    assert "broadcast_buffers" in finding(name, "starvation")["remedy"]
    assert off_the_path(name, "layout-conversion")["count"] == 633


def test_an_eager_language_model_is_told_to_use_graphs_and_shown_its_custom_all_reduces():
    name = "llm-b200-eager"
    assert "CUDA graph" in findings(name)[0]["remedy"]
    collectives = finding(name, "small-collectives")
    assert collectives["culprits"][0]["count"] == 73
    assert "146 copies" in collectives["evidence"]


@pytest.mark.parametrize("name", ["recsys-rank0", "recsys-rank1"])
def test_a_recommender_is_held_up_by_communication_and_by_its_optimizer(name):
    assert rules(name)[0] == "exposed-communication"
    assert any("Shampoo" in found["title"] for found in findings(name))
    assert any("1 of 128 ranks" in doubt for doubt in advice(name)["verdict"]["doubts"])


def test_long_waits_for_a_busy_gpu_cost_nothing_and_missing_records_are_suspected():
    name = "cudagraphs-triton-a100"
    assert rules(name) == ["exposed-communication", "unaligned-matmul", "exposed-copies"]
    assert milliseconds(finding(name, "unaligned-matmul")["total_ns"]) == 118.9
    assert "Records may be missing" in advice(name)["verdict"]["doubts"][0]


def test_an_all_reduce_for_each_tensor_is_told_to_use_buckets():
    name = "ddp-v100-memory"
    assert rules(name)[:3] == ["launch-bound", "small-collectives", "starvation"]
    assert "allocation-loop" not in rules(name)
    collectives = finding(name, "small-collectives")
    assert (collectives["count"], milliseconds(collectives["at_stake_ns"])) == (2020, 357.3)
    assert "buckets" in collectives["remedy"]
    assert milliseconds(off_the_path(name, "fp32-matmul")["total_ns"]) == 400.9
