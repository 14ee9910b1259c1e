"""What PyTorch's events become, in every schema, and what happens to a damaged file."""

import gzip
import json
import os
import re

import pytest

from harness import cutrace
from trace_rows import function_names, read_rows, scope_names
from tracefile import ANNOTATION, LOSS, NO_GPU_TIMES, OPERATOR, OVERHEAD, PYTHON, WARNING

MAIN, AUTOGRAD = 100, 101
RESTATED = 4


def event(cat, name, ts, dur, args=None, tid=MAIN, pid=MAIN):
    fields = {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur}
    return fields | {"args": args or {}}


def launch(ts, correlation, tid=MAIN):
    return event("cuda_runtime", "cudaLaunchKernel", ts, 2, {"correlation": correlation}, tid)


def kernel(ts, correlation, name="gemm", **args):
    args |= {"correlation": correlation, "device": 1, "stream": 7}
    return event("kernel", name, ts, 5, args, tid=7, pid=1)


def flow(phase, ts, tid):
    return {"ph": phase, "cat": "fwdbwd", "name": "fwdbwd", "id": 1, "tid": tid, "ts": ts}


def autograd(sequence, forward_thread=0):
    return {"Sequence number": sequence, "Fwd thread id": forward_thread}


TRACE = {
    "deviceProperties": [{"id": 0, "name": "unused"}, {"id": 1, "name": "A100", "numSms": 108}],
    "traceEvents": [
        kernel(30, 1, "gemm<é>", grid=[8, 2, 1], block=[128, 1, 1]),
        launch(21.5, 1),
        event("cpu_op", "aten::mm", 20, 10, {"Input Dims": [[2, 3], []], "Input type": ['a"b']}),
        event("user_annotation", "ProfilerStep#7", 10, 90),
        {"ph": "M", "name": "process_name", "pid": MAIN, "args": {"name": "/usr/bin/python3"}},
        {"ph": "M", "name": "thread_name", "tid": MAIN, "args": {"name": "thread 100 (main)"}},
    ],
    "distributedInfo": {"rank": 3, "world_size": 8, "pg_config": [{"rank": 99}]},
    "baseTimeNanoseconds": 1767189312000000001,
}
TEXT = json.dumps(TRACE).encode()


@pytest.fixture
def attempt(tmp_path):
    """Runs `cutrace import` on bytes, or on anything else as JSON."""

    def run(content, status=0, **options):
        path = tmp_path / "trace.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return cutrace("import", path, "-o", tmp_path / "run", status=status, **options)

    return run


@pytest.fixture
def convert(attempt):
    return lambda content: read_rows(attempt(content).stdout.strip())


def test_a_kernel_gets_its_launch_shape_and_ranges(convert):
    rows = convert(TRACE)
    (work,) = rows.gpu
    assert (work.name, work.start, work.duration) == ("gemm<é>", 30_000, 5_000)
    assert (work.launch_call, work.launch_start) == ("cudaLaunchKernel", 21_500)
    assert (work.shape.grid_x, work.shape.grid_y, work.shape.block_x) == (8, 2, 128)
    assert scope_names(work.site.scope) == ["ProfilerStep#{n}", "aten::mm"]
    step, operator = rows.range
    assert (step.style, step.counter0, operator.style) == (ANNOTATION, 17, OPERATOR)
    assert (operator.inputs.dims, operator.inputs.types) == ("[[2,3],[]]", r'["a\"b"]')


def test_the_process_its_threads_and_only_the_devices_used_are_described(convert):
    rows = convert(TRACE)
    (process,) = rows.process
    assert (process.pid, process.command, process.rank, process.world_size) == (
        100,
        "python3",
        3,
        8,
    )
    assert (process.wall_offset, process.run) == (TRACE["baseTimeNanoseconds"], "")
    assert [(row.device, row.name, row.multiprocessors) for row in rows.device] == [
        (1, "A100", 108)
    ]
    assert [(row.thread, row.name) for row in rows.thread] == [(MAIN, "main")]


def test_ranks_with_equal_events_get_different_ids(convert):
    other = TRACE | {"distributedInfo": {"rank": 4}}
    assert convert(TRACE).process[0].id != convert(other).process[0].id


RESAVED = {
    "byte-order mark": b"\xef\xbb\xbf" + TEXT,
    "CRLF and tabs": json.dumps(TRACE, indent="\t").replace("\n", "\r\n").encode(),
    "sorted keys": json.dumps(TRACE, sort_keys=True).encode(),
    "raw UTF-8": json.dumps(TRACE, ensure_ascii=False).encode(),
    "events reversed": TRACE | {"traceEvents": TRACE["traceEvents"][::-1]},
    "whole numbers as decimals": json.loads(
        TEXT, parse_int=lambda digits: int(digits) if len(digits) > 9 else float(digits)
    ),
    "numbers as text": json.loads(TEXT, parse_int=str, parse_float=str),
    "exponents": TEXT.replace(b"21.5", b"2.15e1").replace(b'"ts": 30', b'"ts": 3E+1'),
    "gzip": gzip.compress(TEXT),
    "two gzip members": gzip.compress(TEXT[:99]) + gzip.compress(TEXT[99:]),
}


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_gives_the_same_rows(form, convert):
    clean, resaved = convert(TRACE), convert(RESAVED[form])
    for table in "process", "device", "thread", "note", "call", "gpu":
        assert getattr(resaved, table) == getattr(clean, table)


def test_nineteen_digits_of_time_are_exact(convert):
    text = json.dumps([kernel(0, 1)]).replace('"ts": 0', '"ts": 1712195495519689.047')
    assert convert(text.encode()).gpu[0].start == 1712195495519689047


def test_work_that_seems_to_start_before_its_launch_still_finds_it(convert):
    assert convert([kernel(1000, 1), launch(9000, 1)]).gpu[0].launch_start == 9_000_000


def test_a_call_on_the_boundary_belongs_to_the_operator_that_begins(convert):
    operators = [event("cpu_op", "aten::a", 0, 10), event("cpu_op", "aten::b", 10, 10)]
    calls = convert([*operators, launch(10, 1), launch(20, 2)]).call
    assert scope_names(calls[0].site.scope) == ["aten::b"]
    assert calls[1].site is None


def test_a_range_that_ends_inside_a_later_one_leaves_the_scope(convert):
    ranges = [event("user_annotation", "first", 0, 10), event("user_annotation", "second", 5, 20)]
    calls = convert([*ranges, launch(6, 1), launch(15, 2)]).call
    assert [scope_names(call.site.scope) for call in calls] == [["first", "second"], ["second"]]


def test_python_calls_make_stacks_and_stay_out_of_scopes(convert):
    rows = convert(
        [
            event("python_function", "my dir/train (2).py(12): step", 0, 50),
            event("python_function", "<built-in method mm of type object at 0x7fe0>", 1, 20),
            event("overhead", "Activity Buffer Request", 2, 10),
            launch(5, 1),
        ]
    )
    site = rows.call[0].site
    assert function_names(site.stack) == ["step", "<built-in method mm of type object>"]
    assert (site.stack.caller.frame.file, site.stack.caller.frame.line) == (
        "my dir/train (2).py",
        12,
    )
    assert site.scope is None
    assert [row.style for row in rows.range] == [PYTHON, PYTHON, OVERHEAD]


@pytest.mark.parametrize(
    ("flows", "forward"),
    [([], "aten::mm"), ([flow("s", 10, MAIN), flow("f", 60, AUTOGRAD)], "aten::view")],
    ids=["by the last operator with its sequence number", "by a flow"],
)
def test_backward_work_finds_its_forward_operator_and_waiter(flows, forward, convert):
    rows = convert(
        [
            event("cpu_op", "aten::view", 10, 5, autograd(4)),
            event("cpu_op", "aten::mm", 20, 5, autograd(4)),
            event("python_function", "train.py(9): backward", 50, 40),
            event("cpu_op", "MmBackward0", 60, 20, autograd(4, 1), tid=AUTOGRAD),
            event("cpu_op", "aten::mm", 61, 10, tid=AUTOGRAD),
            launch(62, 1, tid=AUTOGRAD),
            event("user_annotation", "load", 63, 10, tid=555),
            launch(64, 2, tid=555),
            *flows,
        ]
    )
    backward, loader = (call.site for call in rows.call)
    assert scope_names(backward.forward.scope) == [forward]
    assert (function_names(backward.waiter.stack), backward.waiter_thread) == (["backward"], MAIN)
    assert (loader.waiter, loader.forward) == (None, None)
    assert [row.name for row in rows.range if row.flags & 4] == ["MmBackward0"]


def test_a_collective_is_described_by_its_kernel_or_else_its_operator(convert):
    about = {"Collective name": "allreduce", "In msg nelems": 64, "Group size": 2, "dtype": "Float"}
    work = convert(
        [
            event("cpu_op", "record_param_comms", 0, 20, about),
            *(launch(3 * i, i) for i in (1, 2, 3)),
            kernel(30, 1, "ncclDevKernel_AllReduce"),
            kernel(40, 2, "copy_kernel"),
            kernel(50, 3, "ncclDevKernel_AllReduce", **about | {"In msg nelems": 8}),
        ]
    ).gpu
    assert [row.collective and row.collective.elements_in for row in work] == [64, None, 8]


def test_an_older_trace_describes_a_collective_by_its_annotation(convert):
    inputs = {"Input Dims": [[6, 7]], "Input type": ["c10::Half"]}
    annotation = event("user_annotation", "nccl:all_reduce", 0, 9, inputs)
    (row,) = convert([annotation, launch(1, 1), kernel(30, 1, "ncclKernel_AllReduce")]).collective
    assert (row.kind, row.element_type, row.elements_in) == ("allreduce", "Half", 42)


@pytest.mark.parametrize("word", ["inf", "-nan", "N/A", "NaN", "-Infinity"])
def test_what_pytorch_writes_for_a_division_by_zero_is_read_past(word, convert):
    name = f'a": {word}, b'
    text = json.dumps([kernel(i, i, name, occupancy=0.25) for i in range(5000)])
    rows = convert(text.replace("0.25", word).encode())
    assert [row.name for row in rows.gpu] == [name] * 5000


@pytest.mark.parametrize(
    ("written", "mended"),
    [
        ('lib = Library("a", "b")\n', "lib = Library('a', 'b') "),
        ("torch\\cuda\\nn.py", "torch/cuda/nn.py"),
        ("C:\\ucb\\nn.py", "C:/ucb/nn.py"),
        ('line = " ".join(words)', "line = ' '.join(words)"),
        ('", ".join(words)', "', '.join(words)"),
        (r"already \"escaped\" \\d", 'already "escaped" \\d'),
    ],
)
@pytest.mark.parametrize("category", ["python_function", "user_annotation"])
def test_names_that_pytorch_left_unescaped_are_read(category, written, mended, convert):
    text = json.dumps([event(category, "NAME: f", i, 1) for i in range(5000)])
    rows = convert(text.replace("NAME", written).encode())
    assert [row.name for row in rows.range] == [f"{mended}: f"] * 5000


def test_a_damaged_name_does_not_swallow_the_next_event(attempt):
    first = '{"ph": "X", "cat": "kernel", "name": "a"b", "ts": 1, "dur": 1}'
    assert "broken JSON" in attempt(f"[{first}, {json.dumps(kernel(9, 1))}]".encode(), 1).stderr


def test_windows_paths_outside_names_are_read(convert):
    operator = event("cpu_op", "aten::mm", 0, 9, {"Call stack": "PATH.py(3): f"})
    text = json.dumps({"traceEvents": [operator, launch(1, 1)], "traceName": "PATH.json"})
    (call,) = convert(text.replace("PATH", r"C:\Users\me").encode()).call
    assert call.site.stack.frame.file == "C:/Users/me.py"


def test_a_value_that_pytorch_left_out_is_read_as_absent(convert):
    about = {"Process Group Description": None, "Collective name": "allreduce"}
    trace = {"traceEvents": [kernel(1, 1, 'a": , b', **about)], "distributedInfo": {"rank": None}}
    rows = convert(json.dumps(trace).replace("null", "").encode())
    assert [(row.name, row.collective.kind) for row in rows.gpu] == [('a": , b', "allreduce")]
    assert rows.process[0].rank == -1


def test_copies_and_memory_events_keep_their_kinds_and_totals(convert):
    memory = {"Device Type": 1, "Device Id": 1, "Addr": 2**47, "Bytes": -512}
    memory |= {"Total Allocated": 2**33, "Total Reserved": 2**34}
    rows = convert(
        [
            event("gpu_memcpy", "Memcpy DtoH (Device Static -> Pinned)", 0, 1, {"bytes": 2**33}),
            event("cpu_op", "aten::empty", 0, 9),
            event("cpu_instant_event", "[memory]", 5, 0, memory) | {"ph": "i"},
        ]
    )
    shape, (release,) = rows.gpu[0].shape, rows.memory
    assert (shape.copy_kind, shape.source_kind, shape.target_kind) == (2, 6, 2)
    assert (release.device, release.address, release.bytes, release.flags) == (1, 2**47, -512, 9)
    assert (release.total_allocated, release.total_reserved) == (2**33, 2**34)
    assert release.site.scope.name == "aten::empty"


def test_the_2021_schema_is_read(convert):
    stack = {"Call stack": "model.py(3): forward;train.py(8): <module>"}
    rows = convert(
        [
            event("Operator", "Optimizer.step#SGD.step", 0, 30, tid="100"),
            event("Operator", "aten::add_", 5, 20, stack, tid="100"),
            event("Runtime", "cudaLaunchKernel", 6, 2, {"correlation": 9}, tid="100"),
            event("Kernel", "add", 40, 5, {"correlation": 9}, tid="stream 7", pid=2),
        ]
    )
    (work,) = rows.gpu
    assert (work.device, work.stream, work.launch_thread) == (2, 7, MAIN)
    assert function_names(work.site.stack) == ["<module>", "forward"]
    assert [row.style for row in rows.range] == [ANNOTATION, OPERATOR]


def test_the_2020_autograd_profiler_gives_operators_and_no_false_kernels(convert):
    host = {"name": "aten::mm", "ph": "X", "ts": 1.5, "dur": 9, "tid": 1, "pid": "CPU functions"}
    rows = convert([host, host | {"pid": "CUDA functions"}])
    assert ([row.name for row in rows.range], rows.gpu) == (["aten::mm"], [])
    assert [note.kind for note in rows.note] == [NO_GPU_TIMES]


def test_secrets_are_not_copied(convert):
    events = [
        launch(0, 1) | {"env": "hunter2"},
        event("cpu_op", "aten::mm", 0, 9, {"kernel_file": "/home/hunter2/k.py"}),
        {"ph": "M", "name": "process_name", "pid": MAIN, "args": {"name": "app --key hunter2"}},
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "hunter2"}},
        {"ph": "M", "name": "thread_name", "tid": 1, "args": {"name": "hunter2"}},
    ]
    rows = convert({"env": {"name": "hunter2"}, "traceName": "hunter2", "traceEvents": events})
    assert "app" in rows.string
    assert "hunter2" not in "".join(rows.string)


def test_bad_times_are_counted_and_never_stored(convert):
    events = [launch(1e300, 1), launch("soon", 2), launch(2.4e15, 3), kernel(5, 4) | {"dur": -3}]
    rows = convert(events)
    assert (rows.call, [(row.duration, row.flags) for row in rows.gpu]) == ([], [(0, 1)])
    assert [(note.kind, note.text[-3:]) for note in rows.note] == [(LOSS, ": 3"), (WARNING, ": 1")]


@pytest.mark.parametrize("duration", [0, 1615207264505020])
def test_work_at_time_zero_is_untimed_and_stays_by_its_launch(duration, convert):
    now = 1615207264505000
    lost = [kernel(0, correlation) | {"dur": duration} for correlation in (1, 99)]
    rows = convert([*lost, launch(now, 1), launch(now + 10, 2), kernel(now + 20, 2)])
    assert rows.process[0].start == now * 1000
    assert sorted((row.start - now * 1000, row.duration, row.flags) for row in rows.gpu) == [
        (0, 0, 1),
        (2000, 0, 1),
        (20_000, 5000, 0),
    ]


@pytest.mark.parametrize(("missing", "kind"), [(2, WARNING), (3, LOSS)])
def test_launches_whose_work_is_missing_are_counted(missing, kind, convert):
    launches = [launch(10 * n, n) for n in range(1, 201)]
    work = [kernel(10 * n + 3, n) for n in range(1 + missing, 201)]
    (note,) = convert(launches + work).note
    assert note.kind == kind
    assert f"no GPU work for {missing} of its 200 launches" in note.text


def test_captured_failed_and_nested_launches_lack_no_work(convert):
    events = [
        event("cuda_runtime", "cudaStreamBeginCapture", 1, 1, {"correlation": 1}),
        launch(10, 2, tid=AUTOGRAD),
        event("cuda_runtime", "cudaStreamEndCapture", 20, 1, {"correlation": 3}),
        launch(30, 4) | {"args": {"correlation": 4, "result": 9}},
        launch(40, 5),
        event("cuda_driver", "cuLaunchKernel", 41, 1, {"correlation": 5}),
        kernel(50, 5),
    ]
    assert convert(events).note == []
    assert "no GPU work for 1 of" in convert([*events, launch(60, 6)]).note[0].text


def test_a_cut_file_keeps_its_whole_events_and_says_where_it_ends(attempt):
    size = TEXT.index(b"aten::mm")
    done = attempt(TEXT[:size])
    rows = read_rows(done.stdout.strip())
    assert (len(rows.gpu), len(rows.call), rows.range) == (1, 1, [])
    assert [note.kind for note in rows.note] == [LOSS]
    assert f"cut short at byte {size}" in rows.note[0].text
    assert rows.note[0].text in done.stderr


def test_a_cut_gzip_file_keeps_its_whole_events(convert):
    packed = gzip.compress(json.dumps([kernel(i, i) for i in range(5000)]).encode())
    rows = convert(packed[: len(packed) // 2])
    assert 1000 < len(rows.gpu) < 4000
    assert re.search(r"at byte \d+ .* gzip", rows.note[0].text)


BROKEN = TEXT.index(b'"aten::mm"')
REFUSED = {
    f"at byte {BROKEN}: .*invalid char": TEXT[:BROKEN] + b"?" + TEXT[BROKEN:],
    f"at byte {len(TEXT)}: .*trailing garbage": TEXT + b"{}",
    "at byte 64: nested more than 64 deep": b"[" * 1_000_000,
    "longer than 4 MiB": b'[{"name": "' + b"x" * (5 << 20),
    "cut short at byte 30.*before any whole event": TEXT[:30],
    "gzip data is damaged": gzip.compress(TEXT)[:-8] + bytes(8),
    "holds no event": b'{"name": "package.json"}',
    "UTF-16": TEXT.decode().encode("utf-16"),
    "neither a PyTorch": b"name,time\n",
    "it is empty": b"",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_broken_file_is_refused_with_its_cause_and_leaves_nothing(cause, attempt, tmp_path):
    assert re.search(f"trace.json: .*{cause}", attempt(REFUSED[cause], status=1).stderr)
    assert not (tmp_path / "run").exists()


def test_one_bad_file_among_several_leaves_no_partial_run(tmp_path):
    (tmp_path / "good.json").write_bytes(TEXT)
    done = cutrace("import", "good.json", "absent.json", "-o", "run", status=1, cwd=tmp_path)
    assert "absent.json: No such file" in done.stderr
    assert not (tmp_path / "run").exists()


def test_a_large_file_with_nowhere_to_sort_names_the_remedy(attempt, tmp_path):
    call = json.dumps(launch(1, 1)).encode()
    content = b"[" + b",".join([call] * 700_000) + b"]"
    done = attempt(content, status=1, env=os.environ | {"TMPDIR": str(tmp_path / "absent")})
    assert "TMPDIR" in done.stderr


def test_a_later_segment_restates_the_allocations_that_are_still_live(tmp_path):
    def memory(ts, address, size):
        args = {"Device Type": 1, "Device Id": 0, "Addr": address, "Bytes": size}
        return {"ph": "i", "name": "[memory]", "pid": MAIN, "tid": MAIN, "ts": ts, "args": args}

    # A segment ends once it has this many events and 8 MiB of names.
    events = [memory(1, 16, 100), memory(2, 32, 200), memory(3, 16, -100)]
    events += [event("cpu_op", "x" * (110_000 + n), 10 + n, 1) for n in range(80)]
    events += [event("cpu_op", "op", 100 + n, 1) for n in range(70_000)]
    (tmp_path / "trace.json").write_text(json.dumps(events))
    path = cutrace("import", tmp_path / "trace.json", "-o", tmp_path / "run").stdout.strip()
    restated = [(row.address, row.bytes) for row in read_rows(path).memory if row.flags & RESTATED]
    assert restated == [(32, 200)]
