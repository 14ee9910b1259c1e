"""Migrations of unified memory in our own recordings."""

from harness import PROGRAMS, by_name, cutrace_json
from recording import record, rows, summary

IN, OUT = "[CUDA memcpy Unified Host-to-Device]", "[CUDA memcpy Unified Device-to-Host]"


def record_managed(run, settings=None, **options):
    settings = {"migration_bytes": 4096, **(settings or {})}
    record(run, PROGRAMS / "cupti_cases", "managed_memory", simulated=settings, **options)
    return by_name(cutrace_json("report", "cuda_gpu_mem_time_sum", run)["rows"])


def test_migrations_are_recorded_from_the_first_managed_allocation(tmp_path):
    assert record_managed(tmp_path) == {IN: 4, OUT: 4}
    result = summary(tmp_path)
    assert result["complete"] and result["totals"]["memcpy_bytes"] == 8 * 4096
    assert {row["device"] for row in rows(tmp_path, "gpu")} == {0}
    findings = cutrace_json("advise", tmp_path, "--all", "--whole-run")["findings"]
    (found,) = (finding for finding in findings if finding["rule"] == "page-migration")
    assert found["count"] == 8 and "evicted" in found["remedy"]


def test_only_migrations_inside_a_window_are_kept(tmp_path):
    assert record_managed(tmp_path, capture_range="window") == {IN: 3, OUT: 3}


def test_a_platform_without_the_counters_gets_a_warning_and_all_else(tmp_path):
    assert record_managed(tmp_path, {"no_migration_counters": True}) == {}
    result = summary(tmp_path)
    (warning,) = result["warnings"]
    assert "unified memory" in warning
    assert result["complete"] and result["totals"]["kernel_count"] == 6
