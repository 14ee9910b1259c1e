"""cutrace top --prometheus and the example alerts, checked by promtool and node_exporter."""

import fcntl
import json
import re
import signal
import subprocess
import urllib.request
from contextlib import contextmanager

import pytest

import lockstep
from environments import prometheus_program
from harness import CUTRACE, ROOT, cutrace, cutrace_json
from recording import eventually
from tracefile import Trace

MS, SECOND = 1_000_000, 1_000_000_000
ALERTS = ROOT / "fleet" / "alerts.yml"


def parse(text):
    samples = (line.rsplit(" ", 1) for line in text.splitlines() if line.startswith("cutrace_"))
    return {series.removeprefix("cutrace_"): float(value) for series, value in samples}


def read(path):
    try:
        return parse(path.read_text())
    except FileNotFoundError:
        return {}


def promtool(*arguments, **options):
    subprocess.run([prometheus_program("promtool"), *arguments], check=True, text=True, **options)


@contextmanager
def started(*command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def following(run, path, *flags):
    return started(CUTRACE, "top", run, "--prometheus", path, "--interval", "50ms", *flags)


def add_steps(trace, numbers):
    """Each takes a second: 300 ms of compute, and then 200 ms of communication."""
    for number in numbers:
        start = number * SECOND
        with trace.range(f"step {number}", start, SECOND):
            trace.launch("matmul", start + MS, start + 2 * MS, 300 * MS)
            trace.launch("ncclDevKernel_AllReduce", start + 3 * MS, start + 302 * MS, 200 * MS)
    return trace


def test_a_finished_run_has_the_summarys_figures(tmp_path):
    trace = add_steps(Trace(rank=2), range(5))
    trace.note(5, "the ring was full", count=12)
    run, path = trace.write(tmp_path / "run"), tmp_path / "job.prom"
    assert "the ring was full" in cutrace("top", run, "--prometheus", path).stderr

    metrics, rank = read(path), 'run="run",rank="2"'
    starved_ns = cutrace_json("summary", run, "--whole-run")["verdict"]["starved_ns"]
    assert metrics[f'gpu_idle_seconds_total{{{rank},gpu="0",cause="starved"}}'] == starved_ns / 1e9
    assert metrics[f'gpu_busy_seconds_total{{{rank},gpu="0"}}'] == 2.5
    assert metrics[f'gpu_exposed_communication_seconds_total{{{rank},gpu="0"}}'] == 1
    assert metrics[f"steps_total{{{rank}}}"] == metrics[f"step_seconds_total{{{rank}}}"] == 5
    assert metrics[f"last_step_seconds{{{rank}}}"] == 1
    assert metrics[f"dropped_events_total{{{rank}}}"] == 12
    assert metrics[f"running_processes{{{rank}}}"] == 0


def test_promtool_accepts_the_file_and_node_exporter_serves_it(tmp_path):
    for pid in 1, 2:
        add_steps(Trace(run='a "b"\\\nµ', id=str(pid), pid=pid), range(3)).write(
            tmp_path / f"{pid}.cutrace"
        )
    path = tmp_path / "job.prom"
    cutrace("top", tmp_path, "--prometheus", path)
    promtool("check", "metrics", input=path.read_text())

    flags = ["--web.listen-address=127.0.0.1:0", "--collector.disable-defaults"]
    flags += ["--collector.textfile", f"--collector.textfile.directory={tmp_path}"]
    program = prometheus_program("prometheus-node-exporter")
    with started(program, *flags, stderr=subprocess.PIPE) as server:
        line = next(line for line in server.stderr if "Listening on" in line)
        port = re.search(r"127\.0\.0\.1:(\d+)", line)[1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        served = direct.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert "node_textfile_scrape_error 0" in served
    assert parse(served)[r'steps_total{rank="0",run="a \"b\"\\\nµ"}'] == 6
    assert sorted(parse(served).values()) == sorted(read(path).values())


def test_counters_stay_exact_as_old_events_leave_the_period(tmp_path):
    trace, run, path = Trace(), tmp_path / "app.cutrace", tmp_path / "job.prom"
    steps = 'steps_total{run="run",rank="0"}'

    def grow(file, numbers, now):
        add_steps(trace, numbers).flush()
        trace.add("checkpoint", start=now * SECOND)
        trace.new_segment()
        file.write(trace.data[file.tell() :])

    with run.open("wb", buffering=0) as file:
        fcntl.lockf(file, fcntl.LOCK_EX)  # as a collector does
        grow(file, range(3), 4)
        with following(run, path, "--period", "10s"):
            eventually(lambda: read(path).get(steps) == 3)
            for count, first in (6, 4), (9, 8), (12, 12), (15, 100), (18, 104):
                grow(file, range(first, first + 3), first + 4)
                eventually(lambda count=count: read(path)[steps] == count)
            followed = read(path)

        cutrace("top", run, "--prometheus", path, "--once")
    assert followed == pytest.approx(read(path), abs=0.002)


@pytest.mark.parametrize("ending", [None, signal.SIGTERM])
def test_it_follows_a_job_and_removes_the_file_at_the_end(tmp_path, ending):
    run, path, steps = tmp_path / "run", tmp_path / "job.prom", 'steps_total{run="job",rank="0"}'
    with lockstep.job(run, 4) as processes:
        lockstep.take_steps(processes)
        eventually(lambda: list(run.glob("*.cutrace")))
        with following(run, path) as top:
            eventually(lambda: read(path).get(steps) == 4)
            if ending:
                top.send_signal(ending)
            else:
                lockstep.finish(processes)
            assert top.wait(timeout=60) == 0
    assert not path.exists()


def test_a_hung_call_grows_old(tmp_path):
    run, path = tmp_path / "run", tmp_path / "job.prom"
    with lockstep.job(run, 3, 1) as processes:
        lockstep.take_steps(processes, wait=False)
        eventually(lambda: list(run.glob("*.cutrace")))
        with following(run, path):
            eventually(
                lambda: read(path).get('oldest_open_call_seconds{run="job",rank="0"}', 0) > 1
            )


def test_a_bad_request_is_refused(tmp_path):
    run = add_steps(Trace(), range(3)).write(tmp_path)
    assert "replace" in cutrace("top", run, "--prometheus", run, status=2).stderr
    assert "cannot write" in cutrace("top", run, "--prometheus", tmp_path / "a/b", status=1).stderr
    assert "--format" in cutrace("top", run, "--prometheus", "-", "--format=json", status=2).stderr


def test_the_alerts_fire_for_a_hang_and_a_straggler_alone(tmp_path):
    def series(name, run, rank, values):
        return {"series": f'cutrace_{name}{{run="{run}",rank="{rank}"}}', "values": values}

    inputs = []
    for run, waits in {"even": [6, 7, 6], "uneven": [20, 2, 21], "hung": [0]}.items():
        for rank, wait in enumerate(waits):
            hung = run == "hung"
            inputs += [
                series("gpu_exposed_communication_seconds_total", run, rank, f"0+{wait}x30"),
                series("steps_total", run, rank, "5+0x30" if hung else "0+60x30"),
                series("oldest_open_call_seconds", run, rank, "0+60x30" if hung else "1+0x30"),
                series("running_processes", run, rank, "1+0x30"),
            ]
    firing = [("CudaCallHangs", "hung", 0), ("StepsStopped", "hung", 0), ("Straggler", "uneven", 1)]
    check = {
        "expr": 'count by (alertname, run, rank) (ALERTS{alertstate="firing"})',
        "eval_time": "25m",
        "exp_samples": [
            {"labels": f'{{alertname="{name}",run="{run}",rank="{rank}"}}', "value": 1}
            for name, run, rank in firing
        ],
    }
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "test.yml")

    written = cutrace(
        "top", add_steps(Trace(), range(3)).write(tmp_path), "--prometheus", "-"
    ).stdout
    assert set(re.findall(r"cutrace_\w+", ALERTS.read_text())) <= set(re.findall(r"\w+", written))
