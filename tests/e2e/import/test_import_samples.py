"""Real traces give their reference totals, read directly and after `cutrace import`."""

import gzip
import json

import pytest

from harness import cutrace, cutrace_json
from samples import JSON_SAMPLES, SAMPLES, expected, sample
from trace_rows import function_names, read_rows, scope_names


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """Imports a sample once, and returns its file."""
    files = {}

    def file_for(name):
        path = sample(name)
        if path not in files:
            directory = tmp_path_factory.mktemp("imported")
            cutrace("import", path, "-o", directory)
            (files[path],) = directory.iterdir()
        return files[path]

    return file_for


def check_totals(run, name):
    summary, reference = cutrace_json("summary", run), expected(name)
    totals = {k: v for k, v in reference.items() if not k.startswith(("top_", "layout_"))}
    assert {key: summary["totals"][key] for key in totals} == totals
    kernels = {(row["name"], row["count"], row["total_ns"]) for row in summary["kernels"]}
    assert kernels >= {tuple(row.values()) for row in reference["top_kernels"]}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_direct_read_matches_the_reference(name):
    check_totals(sample(name), name)


@pytest.mark.parametrize("name", SAMPLES)
def test_an_import_matches_the_reference(name, imported):
    check_totals(imported(name).parent, name)


def test_imports_are_at_most_a_quarter_of_the_gzipped_json(imported):
    ours = sum(imported(name).stat().st_size for name in JSON_SAMPLES)
    assert 4 * ours <= sum(sample(name).stat().st_size for name in JSON_SAMPLES)


def test_every_start_keeps_its_nanoseconds(imported):
    trace = json.loads(gzip.decompress(sample("llm-b200-eager").read_bytes()), parse_float=str)
    starts = [str(e["ts"]).partition(".") for e in trace["traceEvents"] if e["cat"] == "kernel"]
    rows = read_rows(imported("llm-b200-eager"))
    assert [row.start for row in rows.gpu if row.name] == sorted(
        int(whole + fraction.ljust(3, "0")) for whole, _, fraction in starts
    )
    assert rows.process[0].wall_offset == trace["baseTimeNanoseconds"]


def test_work_queued_before_the_recording_is_kept_without_a_launch(imported):
    work = read_rows(imported("cudagraphs-triton-a100")).gpu
    assert sum(not row.launch_call for row in work) == 872


@pytest.mark.parametrize("name", ["resnet-ddp-a100-nccl", "resnet50-v100-2021"])
def test_backward_convolutions_lead_to_a_forward_convolution(name, imported):
    rows = read_rows(imported(name))
    sites = [
        row.site
        for row in rows.gpu
        if row.site and any("ConvolutionBackward" in name for name in scope_names(row.site.scope))
    ]
    assert len(sites) > 500
    assert all("convolution" in site.forward.scope.name for site in sites)
    assert {scope_names(site.waiter.scope)[0] for site in sites} == {"ProfilerStep#{n}"}
    assert {site.waiter_thread for site in sites} == {rows.process[0].pid}


def test_python_events_give_each_launch_its_stack(imported):
    work = read_rows(imported("llm-b200-eager")).gpu
    assert all("execute_model" in function_names(row.site.stack) for row in work)


def test_a_trace_of_counters_says_why_it_has_no_gpu_times(imported):
    (note,) = read_rows(imported("no-kernels-counters-a100")).note
    assert note.kind == 4
    assert "launches but no GPU work" in note.text


def test_ranks_are_told_apart_and_make_one_run():
    summary = cutrace_json("summary", sample("recsys-rank0"), sample("recsys-rank1"))
    assert [process["rank"] for process in summary["processes"]] == [0, 1]
    assert summary["totals"]["kernel_count"] == 1154 + 1104
