"""Patterns of real traces that are easy to count rightly and explain wrongly."""

import os
from collections import defaultdict
from itertools import pairwise

import pytest

from export_readers import export, read_chrome
from harness import ROOT, by_name, cutrace, cutrace_json

CASES = ROOT / "tests/fixtures/verdicts"
US, MS = 1_000, 1_000_000


def advise(name):
    advice = cutrace_json("advise", CASES / name)
    return advice["verdict"], advice["findings"]


def stacks(name, *flags):
    lines = cutrace("flame", CASES / name, "--format", "folded", *flags).stdout.splitlines()
    return {stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)}


def test_whole_graphs_are_gpu_work():
    verdict, findings = advise("whole-graphs.sqlite")
    assert (verdict["bound"], findings) == ("gpu-bound", [])
    assert (verdict["busy_ns"], verdict["span_ns"]) == (198 * MS, 199_930 * US)
    assert cutrace_json("summary", CASES / "whole-graphs.sqlite")["complete"]


def test_copies_with_no_compute_beside_them_make_a_run_copy_bound():
    verdict, (finding,) = advise("copy-bound.sqlite")
    assert (verdict["bound"], verdict["exposed_transfer_ns"]) == ("copy-bound", 190 * MS)
    assert (finding["rule"], finding["at_stake_ns"]) == ("exposed-copies", 190 * MS)


def test_migrations_have_their_own_names_and_finding():
    rows = cutrace_json("report", "cuda_gpu_mem_time_sum", CASES / "unified-memory.sqlite")["rows"]
    assert by_name(rows) == {
        "[CUDA memcpy Unified Host-to-Device]": 40,
        "[CUDA memcpy Unified Device-to-Host]": 20,
    }
    assert "Unified Host-to-Device" in cutrace("summary", CASES / "unified-memory.sqlite").stdout
    verdict, findings = advise("unified-memory.sqlite")
    assert (findings[0]["rule"], findings[0]["count"]) == ("page-migration", 60)
    assert verdict["doubts"] == []


def test_deepep_is_communication():
    verdict, findings = advise("expert-parallel.json")
    assert (verdict["bound"], verdict["exposed_collective_ns"]) == ("communication-bound", 20 * MS)
    assert "small-grid" not in {finding["rule"] for finding in findings}


def test_lazy_loading_is_cudas_cost_and_not_the_profilers():
    verdict, (finding,) = advise("lazy-loading.json")
    assert (finding["rule"], finding["count"], finding["total_ns"]) == ("slow-calls", 5, 50 * MS)
    assert not any("overhead" in doubt for doubt in verdict["doubts"])


def test_hip_calls_mean_what_cudas_do(tmp_path):
    as_cuda = tmp_path / "cuda.json"
    as_cuda.write_text((CASES / "hip-calls.json").read_text().replace('"hip', '"cuda'))
    for name in ("hip-calls.json", as_cuda):
        _, (finding,) = advise(name)
        assert finding["rule"] == "allocation-loop"
        assert finding["at_stake_ns"] == pytest.approx(109 * MS, rel=0.005)


def test_small_grids_evidence_is_the_time_that_they_ran_alone():
    _, (finding,) = advise("small-grid-evidence.json")
    assert "ran alone for 4.00 ms" in finding["evidence"]


def test_the_tenth_finding_has_a_space_after_its_number():
    assert "\n10. The GPU" in cutrace("advise", CASES / "tenth-finding.json").stdout


def test_an_empty_last_step_is_partial():
    steps = cutrace_json("report", "steps", CASES / "empty-last-step.json")
    assert [row["note"] for row in steps["rows"]] == [None, "partial"]
    assert steps["processes"][0]["median_ns"] == 9990 * US


def test_vllms_ranges_are_steps():
    rows = cutrace_json("report", "steps", CASES / "serving-steps.json")["rows"]
    assert [(row["step_ns"], row["phase"]) for row in rows] == 6 * [(900 * US, "decode")]


@pytest.mark.parametrize("rank", [0, 1])
def test_merged_ranks_come_apart(rank):
    expected = {f"op_of_rank{rank};cudaLaunchKernel;kernel_of_rank{rank}": 2 * MS}
    assert stacks("merged-ranks.json", "--rank", rank) == expected


def test_a_python_call_that_never_closes_ends_with_its_caller():
    found = stacks("unclosed-python-call.json")
    assert list(found.values()) == [500 * US, 500 * US]
    assert sorted(stack.count("helper") for stack in found) == [0, 1]


def test_the_filter_and_the_flame_graph_agree_on_a_start_end_range():
    selected = cutrace_json("summary", CASES / "start-end-range.sqlite", "--range", "region")
    assert selected["totals"]["kernel_count"] == 4
    assert stacks("start-end-range.sqlite") == {"region;cudaLaunchKernel;backward": 400 * US}


def test_kernels_with_one_short_name_can_be_told_apart():
    screen = cutrace("summary", CASES / "same-short-name.json", env=os.environ | {"COLUMNS": "80"})
    rows = [line for line in screen.stdout.splitlines() if "GemmKernel" in line]
    assert all(len(row) <= 80 for row in rows)
    endings = [row.split()[-1] for row in rows]
    assert endings == [
        "[fp8_grouped]",
        "[fp8_accumulating]",
        "[fp8_plain]",
    ]


def test_overlapping_kernels_are_exported_on_tracks_of_their_own(tmp_path):
    path = export(CASES / "overlapping-kernels.json", tmp_path / "x.json")
    tracks = defaultdict(list)
    for kernel in read_chrome(path)["by_category"]["kernel"]:
        assert kernel["args"]["stream"] == 7
        tracks[kernel["tid"]].append((kernel["ts"], kernel["ts"] + kernel["dur"]))
    assert [len(track) for track in tracks.values()] == [20, 20]
    assert all(a[1] <= b[0] for track in tracks.values() for a, b in pairwise(sorted(track)))


def test_jaxs_trace_is_read():
    rows = cutrace_json("report", "cuda_gpu_kern_sum", CASES / "jax.json")["rows"]
    assert by_name(rows, "total_ns") == {"loop_add_fusion": 100 * US}


def test_a_verdict_on_some_kernels_says_that_it_is_not_the_gpus():
    advice = cutrace_json("advise", CASES / "expert-parallel.json", "--kernel", "dispatch")
    assert any("--kernel" in doubt for doubt in advice["verdict"]["doubts"])
