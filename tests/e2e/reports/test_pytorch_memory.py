"""Real PyTorch's tensors, against its allocator's own figures."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

import pytorch
from gpucheck import pytorch_verdicts, verdicts
from harness import ROOT, cutrace, cutrace_json
from recording import folded, rows

pytestmark = pytest.mark.pytorch
WORKLOAD = ROOT / "tests/gpu/workloads/run_torch_memory.py"


def tensors_of(run):
    report = cutrace_json("report", "memory", run)
    [account] = [row for row in report["rows"] if row["allocator"] == "framework"]
    return account, [share for share in report["peak"] if share["owner"] == "tensors"]


def leaks_of(run):
    findings = cutrace_json("advise", "--all", run)["findings"]
    return [finding for finding in findings if finding["rule"] == "memory-leak"]


def printed_peak(recording):
    return int(re.search(r"peak (\d+) bytes", recording.output)[1])


@pytest.mark.parametrize("release", pytorch.RELEASES)
def test_the_peak_a_leak_and_a_refusal_agree_with_pytorch(release):
    recording = pytorch.record(WORKLOAD, release=release)
    trace = verdicts.Trace(json.loads(recording.output), cutrace_json("summary", recording.run))
    report = cutrace_json("report", "memory", recording.run)
    findings = list(pytorch_verdicts.memory_agrees(trace, report))
    assert len(findings) == 6 and all(finding.holds for finding in findings), findings


@pytest.mark.parametrize("release", pytorch.RELEASES)
def test_plain_training_has_every_byte_of_its_peak_on_a_line_and_no_leak(release):
    recording = pytorch.record("train.py", release=release)
    account, holders = tensors_of(recording.run)
    assert account["peak_bytes"] == printed_peak(recording)
    assert sum(share["bytes"] for share in holders if share["line"]) == account["peak_bytes"]
    assert sum(folded(recording.run, "--weight", "memory").values()) == account["peak_bytes"]
    assert leaks_of(recording.run) == []


@pytest.mark.heavy
@pytest.mark.parametrize("release", pytorch.RELEASES)
def test_kept_outputs_are_blamed_on_the_layer_that_made_them(release):
    [leak] = leaks_of(pytorch.record("train.py", "leak", release=release).run)
    lines = (pytorch.PROGRAMS / "model.py").read_text().splitlines()
    line = lines.index("        return self.head(x)") + 1
    assert [culprit["source"] for culprit in leak["culprits"]] == [
        f"model.py:{line} in Net.forward"
    ]


def test_the_cache_of_generation_is_no_leak():
    assert leaks_of(pytorch.record("hf.py", "gen").run) == []


def test_tensors_stay_out_of_the_table_that_the_first_release_adds_up():
    run = pytorch.record("train.py").run
    assert len(rows(run, "tensor")) > 10 * len(rows(run, "memory"))
    assert not [row for row in rows(run, "memory") if row["flags"] & 1]


def test_exports_with_one_level_for_a_gpu_have_only_cudas(tmp_path):
    run = pytorch.record(WORKLOAD).run
    for name in "run.json", "run.sqlite":
        cutrace("export", run, "-o", tmp_path / name)
    events = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    in_chrome = sum(event["name"] == "[memory]" for event in events)
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as database:
        [(in_sqlite,)] = database.execute("SELECT count(*) FROM CUDA_GPU_MEMORY_USAGE_EVENTS")
    assert in_chrome == in_sqlite == len(rows(run, "memory")) > 0


def test_a_fatal_refusal_after_the_window_closed_opens_the_summary(tmp_path):
    (tmp_path / "fatal.py").write_text(
        "import os, signal, torch\n"
        "before = torch.ones(1 << 20, device='cuda')\n"
        "with torch.cuda.nvtx.range('window'):\n"
        "    inside = before.repeat(2)\n"
        "del before\n"
        "after = inside.repeat(4)\n"
        "try:\n"
        "    torch.empty(1 << 40, device='cuda')\n"
        "finally:\n"
        "    os.kill(os.getpid(), signal.SIGKILL)\n"
    )
    command = ["cutrace", "record", "-o", "run", "--capture-range", "window", "--", "python"]
    pytorch.simulate("sh", "-c", '"$@"; true', "sh", *command, "fatal.py", cwd=tmp_path)
    [refusal] = cutrace_json("summary", tmp_path / "run")["out_of_memory"]
    assert (refusal["requested_bytes"], refusal["line"]) == (4 << 40, "fatal.py:8 in <module>")
    assert [(holder["line"], holder["bytes"]) for holder in refusal["holders"]] == [
        ("fatal.py:6 in <module>", 32 << 20),
        ("fatal.py:4 in <module>", 8 << 20),
    ]
    assert cutrace("summary", tmp_path / "run").stdout.startswith("Memory  Out of memory on GPU 0")
