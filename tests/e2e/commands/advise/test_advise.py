"""The verdict, its doubts, and what `cutrace advise` prints."""

import csv

import pytest

import recording
from advice_programs import MS, US, Program
from harness import PROGRAMS, cutrace, cutrace_json
from tracefile import EXIT, NO_GPU_TIMES, OVERHEAD, Trace


def steady(name="compute", pause=0, count=50, **process):
    program = Program(**process)
    for _ in range(count):
        program.kernel()
        program.kernel(name, 2 * MS)
        program.think(pause)
    program.wait()
    return program


def verdict(path, *flags):
    return cutrace_json("advise", path, *flags)["verdict"]


def test_a_healthy_run_gets_no_finding_and_no_doubt(tmp_path):
    path = steady().write(tmp_path)
    advice = cutrace_json("advise", path, "--all")
    assert (advice["verdict"]["bound"], advice["verdict"]["doubts"]) == ("gpu-bound", [])
    assert advice["findings"] == []
    assert "No finding is worth 1% of the run." in cutrace("advise", path).stdout


@pytest.mark.parametrize(
    ("bound", "options"),
    [("host-bound", {"pause": 10 * MS}), ("communication-bound", {"name": "ncclKernel_AllReduce"})],
)
def test_the_verdict_names_what_the_gpu_waits_for(bound, options, tmp_path):
    assert verdict(steady(**options).write(tmp_path))["bound"] == bound


def test_minor_findings_are_counted_and_shown_only_when_asked_for(tmp_path):
    program = Program()
    program.kernel(duration=100 * MS)
    program.kernel("nhwcToNchwKernel", 100 * US)
    path = program.write(tmp_path)
    advice = cutrace_json("advise", path)
    assert (advice["findings"], advice["hidden_finding_count"]) == ([], 1)
    assert cutrace_json("advise", path, "--all")["findings"][0]["rule"] == "layout-conversion"


def test_a_cut_trace_puts_doubt_on_the_verdict(tmp_path):
    (doubt,) = verdict(steady().write(tmp_path, ending=None))["doubts"]
    assert "incomplete" in doubt


def test_work_without_times_puts_doubt_on_the_verdict(tmp_path):
    program = steady()
    program.trace.gpu("lost", 10_000 * MS, 0, flags=1)
    found = verdict(program.write(tmp_path))
    assert found["bound"] == "gpu-bound"
    assert any("1 GPU operation had no times" in doubt for doubt in found["doubts"])


def test_the_way_to_leave_out_start_up_works(tmp_path):
    program = Program()
    program.kernel()
    program.think(1000 * MS)
    for _ in range(50):
        program.kernel()
    path = program.write(tmp_path)
    assert verdict(path)["bound"] == "gpu-bound"
    (doubt,) = verdict(path, "--whole-run")["doubts"]
    assert verdict(path, *doubt.rstrip(".").split()[-2:])["bound"] == "gpu-bound"


def test_the_profilers_own_overhead_is_no_finding(tmp_path):
    program = Program()
    for _ in range(20):
        program.kernel()
        program.trace.add_range("Flush", program.host, 5 * MS, thread=99, style=OVERHEAD)
        program.think(5 * MS)
    advice = cutrace_json("advise", program.write(tmp_path))
    assert advice["findings"] == []
    assert "overhead kept the GPU waiting for 76.0 ms" in advice["verdict"]["doubts"][0]


def test_gpus_that_differ_are_named(tmp_path):
    steady(rank=0, pid=1).write(tmp_path)
    steady(rank=1, pid=2, host="other", pause=50 * MS).write(tmp_path)
    found = verdict(tmp_path)
    assert found["bound"] == "host-bound"
    assert any("is GPU-bound" in doubt for doubt in found["doubts"])


def test_a_run_without_gpu_times_gets_no_verdict_but_its_failures(tmp_path):
    trace = Trace()
    trace.note(NO_GPU_TIMES, "libcupti was not found")
    trace.call("cudaLaunchKernel", 0, result=35)
    advice = cutrace_json("advise", trace.write(tmp_path))
    assert advice["verdict"]["bound"] == "unknown"
    assert "libcupti was not found" in advice["verdict"]["evidence"]
    (culprit,) = advice["findings"][0]["culprits"]
    assert culprit["name"] == "cudaLaunchKernel: cudaErrorInsufficientDriver"


def test_names_in_the_advice_cannot_steer_the_terminal(tmp_path):
    program = Program()
    for _ in range(20):
        program.kernel("nchwToNhwc\x1b[2J")
        program.range("load\x1b[2J", 5 * MS)
    text = cutrace("advise", program.write(tmp_path)).stdout
    assert "\x1b" not in text
    assert r"load\x1b[2J" in text


def test_csv_has_a_row_for_each_finding(tmp_path):
    text = cutrace("advise", steady("nchwToNhwcKernel").write(tmp_path), "--format", "csv").stdout
    (row,) = csv.DictReader(text.splitlines())
    assert (row["Rule"], row["Count"]) == ("layout-conversion", "50")


def test_the_three_faults_of_the_training_program_are_found_where_they_are(tmp_path):
    if not (PROGRAMS / "train").exists():
        pytest.skip("train was not built: it needs nvcc")
    recording.record(tmp_path, PROGRAMS / "train", 40, simulated=True)
    findings = cutrace_json("advise", tmp_path, "--all")["findings"]
    culprits = {finding["rule"]: finding["culprits"][0] for finding in findings}
    assert culprits["allocation-loop"]["range"] == "backward"
    assert culprits["pageable-copy"]["range"] == "load batch"
    assert culprits["blocking-copy"]["source"].endswith("read_loss")


def test_the_reason_for_no_verdict_fits_how_the_trace_came_to_lack_gpu_times(tmp_path):
    def reason(name, *, window=False, ending=EXIT, **process):
        trace = Trace(**process)
        trace.call("cudaMalloc", 10)
        if window:
            trace.add("window", start=0, duration=100)
        return " ".join(cutrace("advise", trace.write(tmp_path / name, ending)).stdout.split())

    assert "is incomplete" in reason("cut.cutrace", ending=None)
    assert "while recording was on" in reason("window.cutrace", window=True)
    assert "cutrace doctor" in reason("recorded.cutrace")
    assert "CUDA activity on" in reason("imported.cutrace", source=2)
