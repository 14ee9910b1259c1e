"""What the tables of an Nsight Systems export become, whichever of them it has."""

import sqlite3
from contextlib import closing

import pytest

from foreign_traces import KERNEL, RUNTIME, call, global_id, nvtx, work, write_export
from harness import cutrace
from trace_rows import function_names, read_rows, scope_names


@pytest.fixture
def convert(tmp_path):
    """Imports these tables, and returns each process's rows."""

    def run(tables):
        done = cutrace(
            "import", write_export(tmp_path / "a.sqlite", tables), "-o", tmp_path / "run"
        )
        return [read_rows(path) for path in done.stdout.splitlines()]

    return run


def test_each_process_has_its_own_launches_rank_and_device_numbers(convert):
    first, second = convert(
        {
            RUNTIME: [call(0, "cudaLaunchKernel_v7000", 1), call(9, "cuLaunchKernel", 1, pid=20)],
            KERNEL: [work(20, 1, demangledName="a", gridX=4), work(30, 1, 20, shortName="b")],
            "MPI_RANKS": [{"globalTid": global_id(20, 20), "rank": 1}],
            "TARGET_INFO_SESSION_START_TIME": [{"utcEpochNs": 1733877925987393218}],
            "TARGET_INFO_GPU": [{"id": 0, "name": "H100"}, {"id": 1, "name": "H200"}],
            "TARGET_INFO_CUDA_DEVICE": [{"pid": 20, "gpuId": 1, "cudaId": 0}],
        }
    )
    assert [(row.name, row.launch_call) for row in first.gpu + second.gpu] == [
        ("a", "cudaLaunchKernel"),
        ("b", "cuLaunchKernel"),
    ]
    assert first.gpu[0].shape.grid_x == 4
    assert [row.flags for row in first.call + second.call] == [0, 1]
    assert [row.name for row in first.device + second.device] == ["H100", "H200"]
    assert [(row.pid, row.rank) for row in first.process + second.process] == [(10, -1), (20, 1)]
    assert second.process[0].wall_offset == 1733877925987393218


def test_calls_lose_their_suffixes_and_keep_results_and_stacks(convert):
    frames = [("hook", "libToolsInjection64.so"), ("solve", "/app"), ("main", "/app")]
    (rows,) = convert(
        {
            RUNTIME: [
                call(0, "cudaGetDeviceProperties_v2_v12000", 1),
                call(9, "cudaMemcpyAsync_ptsz_v7000", 2, returnValue=700, callchainId=5),
            ],
            "CUDA_CALLCHAINS": [
                {"id": 5, "stackDepth": depth, "symbol": symbol, "module": module}
                for depth, (symbol, module) in enumerate(frames)
            ],
        }
    )
    assert [(row.name, row.result) for row in rows.call] == [
        ("cudaGetDeviceProperties", 0),
        ("cudaMemcpyAsync", 700),
    ]
    assert function_names(rows.call[1].site.stack) == ["main", "solve"]


def test_a_backtrace_row_gives_its_call_a_stack_and_is_no_call_itself(convert):
    first, second = convert(
        {
            RUNTIME: [
                call(1, "cudaLaunchKernel_v7000", 1, eventClass=0),
                call(0, "cudaLaunchKernel", 1, eventClass=67, callchainId=5),
                call(1, "cudaLaunchKernel_v7000", 1, pid=20, eventClass=0),
            ],
            KERNEL: [work(20, 1, shortName="k")],
            "CUDA_CALLCHAINS": [{"id": 5, "stackDepth": 0, "symbol": "main", "module": "/app"}],
        }
    )
    assert [row.start for row in first.call] == [1]
    assert function_names(first.gpu[0].site.stack) == ["main"]
    assert second.call[0].site is None


def test_copies_memsets_and_allocations_use_our_numbering(convert):
    usage = {"start": 2, "globalPid": global_id(10), "address": 4096, "bytes": 64, "memKind": 2}
    (rows,) = convert(
        {
            RUNTIME: [call(0, "cudaMalloc_v3020", 1)],
            "NVTX_EVENTS": [nvtx(59, 0, 9, text="setup")],
            "CUPTI_ACTIVITY_KIND_MEMCPY": [
                work(10, 2, copyKind=1, srcKind=0, dstKind=2, bytes=2**33),
                work(20, None, copyKind=12, srcKind=7),
            ],
            "CUPTI_ACTIVITY_KIND_MEMSET": [work(30, 3, value=255, memKind=4)],
            "CUDA_GPU_MEMORY_USAGE_EVENTS": [
                usage | {"memoryOperationType": 0, "correlationId": 1},
                usage | {"memoryOperationType": 1, "start": 90},
            ],
        }
    )
    shapes = [row.shape for row in rows.gpu]
    assert [(s.copy_kind, s.source_kind, s.target_kind, s.fill_value) for s in shapes] == [
        (1, 1, 3, 0),
        (12, 0, 0, 0),
        (0, 0, 5, 255),
    ]
    assert rows.gpu[0].bytes == 2**33
    assert [(row.bytes, row.kind) for row in rows.memory] == [(64, 3), (-64, 3)]
    assert (rows.memory[0].thread, rows.memory[0].site.scope.name) == (10, "setup")


def test_nvtx_of_every_style_is_read(convert):
    (rows,) = convert(
        {
            RUNTIME: [call(95, "cudaFree", 1), call(21, "cudaMalloc", 2)],
            "NVTX_EVENTS": [
                nvtx(59, 1, None, text="never popped"),
                nvtx(59, 10, 40, textId="registered", domainId=3),
                nvtx(60, 15, 50, text="request 12", endGlobalTid=global_id(10, 11)),
                nvtx(34, 20, None, text="mark"),
                nvtx(75, 0, None, text="NCCL", domainId=3),
                nvtx(39, 0, None, text="trainer"),
            ],
            "ThreadNames": [{"globalTid": global_id(10, 10), "nameId": "python"}],
        }
    )
    assert [(r.name, r.style, r.domain, r.duration, r.flags, r.end_thread) for r in rows.range] == [
        ("never popped", 1, "", 99, 1, 0),
        ("registered", 1, "NCCL", 30, 0, 0),
        ("request {n}", 2, "", 35, 0, 11),
        ("mark", 3, "", 0, 0, 0),
    ]
    assert scope_names(rows.call[0].site.scope) == ["never popped", "registered"]
    assert [row.name for row in rows.thread] == ["trainer"]


def test_graphs_traced_as_wholes_come_with_a_warning(convert):
    (rows,) = convert(
        {KERNEL: [work(0, 1, shortName="k")], "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": [work(90, 2)]}
    )
    assert [(row.kind, row.text.split()[-1]) for row in rows.note] == [
        (2, "--cuda-graph-trace=node")
    ]


def test_the_environment_and_other_processes_are_not_copied(convert):
    (rows,) = convert(
        {
            RUNTIME: [call(0, "cudaFree", 1)],
            "PROCESSES": [
                {"globalPid": global_id(10), "name": "/home/hunter2/app --key hunter2"},
                {"globalPid": global_id(66), "name": "hunter2"},
            ],
            "ThreadNames": [{"globalTid": global_id(66, 66), "nameId": "hunter2"}],
            "TARGET_INFO_SYSTEM_ENV": [{"name": "DeviceEnvironment", "value": "KEY=hunter2"}],
            "META_DATA_CAPTURE": [{"name": "PROCESS_0:ENVIRONMENT_VARIABLE", "value": "hunter2"}],
        }
    )
    assert rows.process[0].command == "app"
    assert "hunter2" not in "".join(rows.string)


def refusal(path):
    return cutrace("import", path, "-o", path.parent / "run", status=1).stderr


def test_a_view_in_place_of_a_table_is_not_run(tmp_path):
    path = write_export(tmp_path / "a.sqlite", {})
    with closing(sqlite3.connect(path)) as database:
        database.execute(
            f"CREATE VIEW {KERNEL} AS WITH RECURSIVE endless(start) AS "
            "(SELECT 1 UNION ALL SELECT start + 1 FROM endless) SELECT start FROM endless"
        )
    assert "no CUDA or NVTX event" in refusal(path)


def test_a_cut_export_is_refused(tmp_path):
    path = write_export(tmp_path / "a.sqlite", {RUNTIME: [call(0, "cudaFree", 1)] * 2000})
    path.write_bytes(path.read_bytes()[:10000])
    assert "malformed" in refusal(path)


def test_another_kind_of_database_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.sqlite")) as database:
        database.execute("CREATE TABLE guests(name)")
    assert "no StringIds table" in refusal(tmp_path / "a.sqlite")


def test_a_native_report_gets_the_export_command(tmp_path):
    path = tmp_path / "my report.nsys-rep"
    path.write_bytes(b"NVIDIA Tegra Profiler Report 2024")
    assert f"nsys export --type sqlite '{path}'" in refusal(path)
