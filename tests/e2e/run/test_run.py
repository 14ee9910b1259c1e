"""Finding and opening a run, and saying what is missing from it."""

import fcntl
import os
import resource
import shutil
import struct

import pytest

import tracefile as tf
from harness import by_name, cutrace, cutrace_json
from tracefile import Trace


def one_kernel(name="k", start=0, **process):
    trace = Trace(**process)
    trace.launch(name, start, start + 20, 100)
    return trace


def only_warning(*arguments, complete=False):
    summary = cutrace_json("summary", *arguments)
    assert summary["complete"] == complete
    (warning,) = summary["warnings"]
    assert warning in cutrace("summary", *arguments).stderr
    return warning


def test_the_newest_run_is_the_default(tmp_path):
    for age, name in enumerate(["cutrace-b", "cutrace-c", "cutrace-a"]):
        os.utime(one_kernel(name).write(tmp_path / name), (1000 - age, 1000 - age))
    assert by_name(cutrace_json("summary", cwd=tmp_path)["kernels"]) == {"cutrace-b": 1}
    one_kernel("here").write(tmp_path)
    assert by_name(cutrace_json("summary", cwd=tmp_path)["kernels"]) == {"here": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "empty"), (b"hello\n" * 99, "not a trace"), (tf.SYNC, "cut")],
)
def test_a_bad_file_gets_one_line_that_names_it(tmp_path, content, cause):
    path = tmp_path / "bad.cutrace"
    if content is not None:
        path.write_bytes(content)
    done = cutrace("summary", path, status=1)
    (line,) = done.stderr.splitlines()
    assert line.startswith("cutrace: ") and str(path) in line and cause in line
    assert done.stdout == ""


def test_no_run_is_an_error_that_names_the_directory(tmp_path):
    assert str(tmp_path) in cutrace("summary", cwd=tmp_path, status=1).stderr
    assert f"{tmp_path} holds no traces" in cutrace("summary", tmp_path, status=1).stderr


def test_a_newer_format_is_refused_even_beside_good_files(tmp_path):
    one_kernel().write(tmp_path)
    one_kernel(pid=2, version=2).write(tmp_path)
    assert "version 2" in cutrace("summary", tmp_path, status=1).stderr


def test_one_bad_file_does_not_hide_the_others(tmp_path):
    one_kernel().write(tmp_path)
    (tmp_path / "empty.cutrace").touch()
    assert "empty.cutrace is empty" in only_warning(tmp_path)


def test_a_file_counts_once_however_it_is_named_or_copied(tmp_path):
    path = one_kernel().write(tmp_path)
    shutil.copy(path, tmp_path / "copy.cutrace")
    assert cutrace_json("summary", path, tmp_path, path)["totals"]["kernel_count"] == 1


def test_a_directory_of_foreign_traces_is_a_run_and_leaves_nothing_behind(tmp_path):
    kernel = '{"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":1,"dur":2,"args":{}}'
    (tmp_path / "tmp").mkdir()
    for rank in (1, 0):
        text = f'{{"distributedInfo":{{"rank":{rank}}},"traceEvents":[{kernel}]}}'
        (tmp_path / f"{1 - rank}.json").write_text(text)
    summary = cutrace_json("summary", tmp_path, env={"TMPDIR": tmp_path / "tmp"})
    assert [process["rank"] for process in summary["processes"]] == [0, 1]
    assert summary["totals"]["kernel_total_ns"] == 4000
    assert not list((tmp_path / "tmp").iterdir())


def test_unrelated_runs_are_added_up_only_on_request(tmp_path):
    one_kernel("a", run="monday").write(tmp_path)
    one_kernel("b", run="friday").write(tmp_path)
    refusal = cutrace("summary", tmp_path, status=1).stderr
    assert all(word in refusal for word in ("monday", "friday", "--run", "--merge-runs"))
    assert by_name(cutrace_json("summary", tmp_path, "--run", "friday")["kernels"]) == {"b": 1}
    assert cutrace_json("summary", tmp_path, "--merge-runs")["totals"]["kernel_count"] == 2


def test_hosts_are_aligned_by_wall_clock_and_one_clock_by_one_offset(tmp_path):
    one_kernel(pid=1, rank=0, clock="a", wall_offset=10**18).write(tmp_path)
    one_kernel(pid=2, rank=1, clock="a", wall_offset=10**18 + 999).write(tmp_path)
    other = Trace(pid=3, rank=2, clock="b", start=5000, wall_offset=10**18 - 4950)
    other.gpu("k", 5020, 100)
    other.write(tmp_path)
    summary = cutrace_json("summary", tmp_path)
    assert [process["start_ns"] for process in summary["processes"]] == [0, 0, 50]
    assert summary["totals"]["gpu_busy_ns"] == 150


def test_devices_are_told_apart_by_uuid(tmp_path):
    for rank, (number, uuid) in enumerate([(0, "GPU-a"), (0, "GPU-b"), (3, "GPU-a")]):
        trace = Trace(pid=rank + 1, rank=rank)
        trace.add("device", device=number, uuid=uuid)
        trace.gpu("k", 0, 10, device=number)
        trace.write(tmp_path)
    devices = cutrace_json("summary", tmp_path)["devices"]
    assert [(device["uuid"], device["label"], device["count"]) for device in devices] == [
        ("GPU-a", "GPU 0 of rank 0", 2),
        ("GPU-b", "GPU 0 of rank 1", 1),
    ]


def test_thousands_of_files_open_and_one_fault_is_one_warning(tmp_path):
    for rank in range(2000):
        one_kernel(pid=rank + 1, rank=rank).write(tmp_path, ending=tf.ABRUPT)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    summary = cutrace_json(
        "summary",
        tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard)),
    )
    assert summary["totals"]["kernel_count"] == 2000 and not summary["complete"]
    (warning,) = summary["warnings"]
    assert warning.startswith("rank 0, rank 1, rank 2 and 1997 more: ended without exit handlers")


@pytest.mark.parametrize(
    ("deleted", "warning"), [(0, "earlier part"), (1, "middle"), (2, "continues in another file")]
)
def test_a_process_may_have_many_files_and_a_missing_one_is_noticed(tmp_path, deleted, warning):
    paths = [
        one_kernel(start=part * 1000, segment=part).write(tmp_path, ending=ending)
        for part, ending in enumerate([tf.CONTINUED, tf.CONTINUED, tf.EXIT])
    ]
    summary = cutrace_json("summary", tmp_path)
    assert summary["complete"] and by_name(summary["kernels"]) == {"k": 3}
    assert len(summary["processes"]) == 1
    paths[deleted].unlink()
    assert warning in only_warning(tmp_path)


def test_a_cut_file_is_read_to_its_last_whole_block(tmp_path):
    path = one_kernel().write(tmp_path)
    path.write_bytes(path.read_bytes()[:-3])
    assert f"{path}: cut short" in only_warning(path)
    assert cutrace_json("summary", path)["totals"]["kernel_count"] == 1


def test_damage_to_any_block_is_reported(tmp_path):
    path = one_kernel().write(tmp_path)
    sound = path.read_bytes()
    for block in tf.blocks(path):
        for offset in (block.offset + 20, block.offset + block.size - 1):
            path.write_bytes(sound[:offset] + bytes([sound[offset] ^ 1]) + sound[offset + 1 :])
            assert not cutrace_json("summary", path)["complete"], block.table


def test_a_live_trace_says_that_it_is_still_running(tmp_path):
    path = one_kernel().write(tmp_path, ending=None)
    with path.open("r+b") as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 2, 0))
        assert "still running" in only_warning(path)


@pytest.mark.parametrize("next_is_begun", [False, True])
def test_a_trace_that_is_moving_to_its_next_file_is_still_running(tmp_path, next_is_begun):
    path = one_kernel().write(tmp_path, ending=tf.CONTINUED)
    with (tmp_path / "next.cutrace" if next_is_begun else path).open("ab") as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 2, 0))
        assert "still running" in only_warning(tmp_path)
    assert "which is missing" in only_warning(path)


@pytest.mark.parametrize(
    ("kind", "count", "warning", "complete"),
    [
        (tf.WARNING, 0, "why", True),
        (tf.LOSS, 0, "why", False),
        (tf.DROPPED_EVENTS, 600, "1,200 host events were dropped: why", False),
        (tf.DROPPED_GPU, 2, "4 GPU records were dropped: why", False),
        (tf.UNRECORDED, 3, "6 launches have no GPU record", False),
    ],
)
def test_notes_add_up_over_segments(tmp_path, kind, count, warning, complete):
    trace = one_kernel()
    trace.note(kind, "why", count)
    trace.new_segment()
    trace.note(kind, "why", count)
    assert only_warning(trace.write(tmp_path), complete=complete).startswith(warning)
    dropped = 2 * count * (kind in (tf.DROPPED_EVENTS, tf.DROPPED_GPU))
    assert cutrace_json("summary", tmp_path)["totals"]["dropped_count"] == dropped


def test_untimed_kernels_count_but_add_no_time(tmp_path):
    trace = one_kernel()
    trace.gpu("k", 9000, 0, flags=1)
    assert "1 GPU operation lost its times" in only_warning(trace.write(tmp_path))
    summary = cutrace_json("summary", tmp_path)
    assert (summary["kernels"][0]["count"], summary["kernels"][0]["avg_ns"]) == (2, 100)
    assert summary["totals"]["gpu_span_ns"] == 100


@pytest.mark.parametrize(("superseded", "ranges"), [(False, {"epoch": 900}), (True, {})])
def test_only_the_last_snapshot_gives_open_ranges(tmp_path, superseded, ranges):
    trace = one_kernel()
    for time in (500, 1000):
        trace.flush()
        trace.add("open_range", start=100, duration=time - 100, style=tf.PUSH_POP, name="epoch")
        trace.add("checkpoint", start=time, awaited_launches=2)
    if superseded:
        trace.flush()
        trace.call("cudaFree", 1100)
    summary = cutrace_json("summary", trace.write(tmp_path))
    assert by_name(summary["ranges"], "total_ns") == ranges
    assert summary["complete"] == superseded


def test_the_second_implementation_reads_what_cutrace_writes(tmp_path):
    events = ",".join(
        f'{{"ph":"X","cat":"kernel","name":"k{i % 3}","pid":0,"tid":7,"ts":{i * i},"dur":{i}}}'
        for i in range(1, 300)
    )
    (tmp_path / "t.json").write_text(f"[{events}]")
    cutrace("import", tmp_path / "t.json", "-o", tmp_path / "run")
    rows = tf.read(next((tmp_path / "run").iterdir()))["gpu"]
    origin = rows[0]["start"] - 1000
    assert [(row["name"], row["start"] - origin, row["duration"]) for row in rows] == [
        (f"k{i % 3}", i * i * 1000, i * 1000) for i in range(1, 300)
    ]


@pytest.mark.parametrize(
    ("pid", "ranks", "is_doubted"),
    [
        (2, (-1, -1), True),
        (2, (0, 0), True),
        (2, (0, -1), True),
        (2, (0, 1), False),
        (1, (0, 0), False),
    ],
)
def test_imported_traces_of_different_jobs_are_not_added_up_silently(
    tmp_path, pid, ranks, is_doubted
):
    for name, own_pid, rank in zip("ab", (1, pid), ranks, strict=True):
        one_kernel(run="", id=name, source=2, pid=own_pid, rank=rank).write(
            tmp_path / f"{name}.cutrace"
        )
    assert ("not ranks of one job" in cutrace("summary", tmp_path).stderr) == is_doubted
    assert not cutrace("summary", tmp_path, "--merge-runs").stderr
