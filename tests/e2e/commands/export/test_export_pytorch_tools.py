"""HolisticTraceAnalysis and torch-tb-profiler read our exports, and agree with us."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from environments import heavy_python
from export_readers import export, record_program
from harness import cutrace_json
from samples import sample

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]


def ask_tools(*directories):
    command = [heavy_python(), Path(__file__).with_name("pytorch_tools.py"), *directories]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return list(json.loads(done.stdout).values())


def assert_same_kernels(answers, run, *flags):
    totals = cutrace_json("summary", run, *flags)["totals"]
    hta, tensorboard = answers
    count, microseconds = totals["kernel_count"], totals["kernel_total_ns"] / 1000
    assert hta["kernel_count"] == hta["launched_count"] == tensorboard["kernel_count"] == count
    assert tensorboard["kernel_us"] == pytest.approx(microseconds, abs=0.001)
    # HTA rounds both ends of each event inwards to whole microseconds.
    assert microseconds - 2 * count <= hta["kernel_us"] <= microseconds


def test_they_see_in_an_export_what_they_see_in_the_original(tmp_path):
    samples = [["recsys-rank0", "recsys-rank1"], ["resnet-ddp-a100-nccl"]]
    directories = []
    for names in samples:
        original = tmp_path / names[0]
        original.mkdir()
        paths = [shutil.copy(sample(n), original / f"{n}.pt.trace.json.gz") for n in names]
        directories += [original, export(paths, f"{original}-exported/")]
    whole_us, our_whole_us, fine, our_fine = ask_tools(*directories)

    assert our_whole_us["hta"] == whole_us["hta"] and len(whole_us["hta"]) == 2
    for key in "kernel_count", "launched_count", "steps":
        assert our_fine["hta"]["0"][key] == fine["hta"]["0"][key]
    pairs = zip(
        our_whole_us["tensorboard"] + our_fine["tensorboard"],
        whole_us["tensorboard"] + fine["tensorboard"],
        strict=True,
    )
    for ours, theirs in pairs:
        assert ours["kernel_us"] == pytest.approx(theirs["kernel_us"], abs=0.001)
        for key in "kernel_count", "steps", "operators":
            assert ours[key] == theirs[key]


def test_they_read_recorded_runs_with_and_without_steps_and_nsys_runs(tmp_path):
    job = {"WORLD_SIZE": 2}
    for rank in 0, 1:
        record_program(tmp_path / "train", "train", 4, env=job | {"RANK": rank})
    others = [record_program(tmp_path / "graphs", "graphs"), sample("nsys-matmul-h200-nvtx")]
    train, *answers = ask_tools(
        export(tmp_path / "train", f"{tmp_path}/log/", "--merge-runs"),
        *(export(run, f"{tmp_path}/log-{run.stem}/") for run in others),
    )

    for rank in 0, 1:
        hta, tensorboard = train["hta"][str(rank)], train["tensorboard"][rank]
        assert_same_kernels((hta, tensorboard), tmp_path / "train", "--rank", rank, "--merge-runs")
        assert len(hta["steps"]) == 4 and list(map(str, hta["steps"])) == tensorboard["steps"]
        assert {"overall", "kernel", "trace", "memory"} <= set(tensorboard["views"])
    for run, answer in zip(others, answers, strict=True):
        assert_same_kernels((answer["hta"]["0"], answer["tensorboard"][0]), run)
