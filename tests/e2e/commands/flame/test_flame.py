"""cutrace flame: its stacks, weights and formats."""

import os
import pty
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tracefile as tf
from harness import CUTRACE, PROGRAMS, cutrace, cutrace_json
from recording import folded, record
from samples import SAMPLES, sample
from terminals import read_terminal
from tracefile import Trace

FLAMEGRAPH_PL = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
MAIN = ("main", "/src/train.py", 12)
HOSTILE = [
    "a;b;c",
    "\"double\" and 'single' &amp;",
    "</script><script>alert(1)</script>]]></metadata><!--",
    "two\nlines 5\r",
    "\x1b[2J\x01\u202e\uffff",
    b"bad \xff\xfe",
    "x" * 65536,
    "ends in 12",
]


def gpu_total(totals):
    return totals["kernel_total_ns"] + totals["memcpy_total_ns"] + totals["memset_total_ns"]


def gpu_count(totals):
    return totals["kernel_count"] + totals["memcpy_count"] + totals["memset_count"]


@pytest.fixture
def training(tmp_path):
    trace = Trace()
    for step in range(2):
        at = step * 1000
        with trace.range(f"step {step}", at, 900):
            trace.launch("_Z4gemmPf", at + 10, at + 100, 300, stack=[MAIN, ("f", "/src/m.py", 3)])
            trace.launch("relu", at + 30, at + 400, 100, stack=[MAIN, ("f", "/src/m.py", 4)])
            trace.copy(64, at + 50, at + 1500, 20, stack=[MAIN], stream=8)
    trace.gpu("", 2800, 5, kind=tf.MEMSET)
    trace.call("cudaDeviceSynchronize", 2900, 77, stack=[MAIN])
    trace.add("poll", start=0, duration=2000, name="cudaEventQuery", count=40)
    return trace.write(tmp_path / "run")


def test_a_stack_runs_from_ranges_through_frames_and_the_call_to_the_kernel(training):
    step = ("step {n}", "main (train.py:12)")
    assert folded(training) == {
        (*step, "f (m.py:3)", "cudaLaunchKernel", "gemm(float*)"): 600,
        (*step, "f (m.py:4)", "cudaLaunchKernel", "relu"): 200,
        (*step, "cudaMemcpyAsync", "[CUDA memcpy Host-to-Device]"): 40,
        ("[unknown launch]", "[CUDA memset]"): 5,
    }


def test_cpu_weight_is_the_time_in_calls(training):
    stacks = folded(training, "--weight", "cpu")
    assert stacks["main (train.py:12)", "cudaDeviceSynchronize"] == 77
    assert sum(stacks.values()) == 137


def test_inverted_stacks_start_from_the_kernel(training):
    upright = folded(training)
    assert folded(training, "--inverted") == {stack[::-1]: ns for stack, ns in upright.items()}


def test_no_lines_merges_the_lines_of_a_function(training):
    stacks = folded(training, "--no-lines", "--weight", "cpu")
    assert stacks["step {n}", "main", "f", "cudaLaunchKernel", "relu"] == 20


def test_keep_counters_goes_by_the_launch_not_by_when_the_gpu_ran(training):
    stacks = folded(training, "--keep-counters", "--stream", 8)
    assert {stack[0]: ns for stack, ns in stacks.items()} == {"step 0": 20, "step 1": 20}


@pytest.mark.parametrize(
    "flags", [["--range", "step 1"], ["--kernel", "relu"], ["--from", "1us", "--to", "1.5us"]]
)
def test_filters_select_what_they_do_in_the_summary(training, flags):
    total = gpu_total(cutrace_json("summary", training, *flags)["totals"])
    assert 0 < total < 845
    assert sum(folded(training, *flags).values()) == total


@pytest.mark.parametrize("name", SAMPLES)
def test_weights_of_real_traces_add_up_to_the_summary(name, tmp_path):
    cutrace("import", sample(name), "-o", tmp_path)
    totals = cutrace_json("summary", tmp_path)["totals"]
    for flags, total in [
        (["--weight", "gpu"], gpu_total(totals)),
        (["--weight", "gpu", "--keep-counters", "--all-frames"], gpu_total(totals)),
        (["--weight", "cpu", "--inverted"], totals["cuda_api_total_ns"]),
        (["--weight", "count"], gpu_count(totals) or totals["cuda_api_count"]),
    ]:
        lines = cutrace("flame", tmp_path, *flags).stdout.splitlines()
        assert sum(int(line.rsplit(" ", 1)[1]) for line in lines) == total, flags


def test_a_run_without_gpu_times_is_weighed_by_its_calls_and_says_so(tmp_path):
    trace = Trace()
    trace.call("cudaLaunchKernel", 0, 9, stack=[MAIN], kernel="k")
    trace.add("poll", start=0, duration=20, name="cudaEventQuery", count=40)
    done = cutrace("flame", trace.write(tmp_path))
    assert done.stdout == "main (train.py:12);cudaLaunchKernel;k 9\n"
    assert "no GPU times" in done.stderr and "--weight cpu" in done.stderr
    assert sum(folded(tmp_path, "--weight", "count").values()) == 41
    assert "no GPU times" in cutrace("flame", tmp_path, "--format", "svg").stdout


def test_stacks_past_the_cap_are_summed_exactly(tmp_path):
    trace = Trace()
    sites = [trace.site([f"f{i}"]) for i in range(335)]
    for i in range(100_500):
        trace.gpu(f"k{i // 335}", i, 1, site=sites[i % 335], launch_call="cudaLaunchKernel")
    done = cutrace("flame", trace.write(tmp_path))
    assert "(other) 500" in done.stdout.splitlines() and "(other)" in done.stderr
    assert len(done.stdout.splitlines()) == 100_001


def test_the_format_follows_the_name_of_the_file(training, tmp_path):
    for name, start in [("a.SVG", "<?xml"), ("a.folded", "step {n};"), ("a", "<?xml")]:
        cutrace("flame", training, "-o", tmp_path / name)
        assert (tmp_path / name).read_text().startswith(start)
    with (tmp_path / "redirected.svg").open("w") as out:
        subprocess.run([CUTRACE, "flame", training], stdout=out, check=True)
    assert (tmp_path / "redirected.svg").read_text().startswith("<?xml")


def test_a_terminal_gets_a_tree(training):
    reader, terminal = pty.openpty()
    environment = os.environ | {"NO_COLOR": "1"}
    subprocess.run([CUTRACE, "flame", training], stdout=terminal, env=environment, check=True)
    os.close(terminal)
    screen = read_terminal(reader)
    assert "600 ns 71.0% f (m.py:3) cudaLaunchKernel gemm" in " ".join(screen.split())


def test_a_wrong_weight_is_a_usage_error(training):
    assert "gpu" in cutrace("flame", training, "--weight", "gpus", status=2).stderr


@pytest.fixture
def hostile(tmp_path):
    trace = Trace()
    for start, name in enumerate(HOSTILE):
        site = trace.site(
            [(name, name, 1), {"kind": 4, "function": name}, "f"], scope={"name": name}
        )
        trace.launch(name, start, start, 100, call=name, site=site)
    return trace.write(tmp_path / "<&>.cutrace")


def test_hostile_names_keep_to_their_own_frames_and_lines(hostile):
    stacks = folded(hostile, "--all-frames")
    assert [(len(stack), ns) for stack, ns in stacks.items()] == [(6, 100)] * len(HOSTILE)
    assert {"a:b:c", "x" * 65536} <= {stack[-1] for stack in stacks}
    assert "\x1b" not in cutrace("flame", hostile, "--format", "tree").stdout


def test_hostile_names_leave_the_svg_well_formed(hostile):
    svg = ElementTree.fromstring(cutrace("flame", hostile, "--format", "svg").stdout)
    assert len(svg.findall(".//{*}script")) == 1
    assert any(title.text.startswith(HOSTILE[2]) for title in svg.findall(".//{*}title"))


@pytest.mark.parametrize("flags", [[], ["--inverted"]])
def test_flamegraph_pl_takes_every_line(hostile, flags):
    if not FLAMEGRAPH_PL.exists():
        pytest.skip("no flamegraph.pl: scripts/test installs it")
    stacks = cutrace("flame", hostile, *flags).stdout.encode()
    done = subprocess.run(["perl", FLAMEGRAPH_PL], input=stacks, capture_output=True, check=True)
    assert b"Ignored" not in done.stderr
    assert b"<title>all (800 samples, 100%)</title>" in done.stdout
    assert b"; +" not in done.stdout, "it took the lines for a comparison"


def source_line(program, text):
    lines = (Path(__file__).parents[3] / "programs" / program).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_a_recorded_program_leads_from_main_to_the_launching_line(tmp_path):
    record(tmp_path, PROGRAMS / "train", 3, simulated=True)
    stacks = folded(tmp_path, "--all-frames", "--kernel", "sgemm")
    launch = f"matmul (train.cu:{source_line('train.cu', 'sgemm<TransposeA, TransposeB><<<')})"
    assert {(stack[0], stack[2].split()[0], *stack[-3:-1]) for stack in stacks} == {
        ("step {n}", "main", launch, "cudaLaunchKernel")
    }


def test_a_recorded_graph_shows_both_its_launch_and_its_capture(tmp_path):
    record(tmp_path, PROGRAMS / "graphs", simulated=True)
    stacks = folded(tmp_path, "--no-lines", "--weight", "count", "--kernel", "encode")
    assert stacks == {
        (
            *("replay", "main", "replay_model"),
            *("[captured at]", "capture", "main", "capture_model", "run_encoder"),
            *("cudaGraphLaunch", "encode(float*)"),
        ): 10
    }
