"""Random runs whose answer is known, written in both formats and in several disguises."""

import random
from dataclasses import dataclass, replace

import pytest

import foreign_traces as nsys
from foreign_traces import event, write_export, write_json
from harness import cutrace_json

US = 1000
CALL_US, LATENCY_US = 3, 5
BOUNDS = {
    "kernel": "gpu-bound",
    "copy": "copy-bound",
    "collective": "communication-bound",
    "gap": "host-bound",
}
NAMES = {
    "kernel": ["gemm", "nchwToNhwcKernel", "ampere_sgemm_128x64_nn"],
    "collective": ["ncclDevKernel_AllReduce_Sum_f32_RING_LL", "deep_ep::intranode::dispatch"],
    "copy": ["Memcpy HtoD (Pinned -> Device)"],
}


@dataclass(frozen=True)
class Work:
    """Times are in microseconds."""

    kind: str
    name: str
    start: int
    duration: int
    stream: int
    launched: int
    correlation: int
    in_graph: bool

    @property
    def call(self):
        plain = "cudaMemcpyAsync" if self.kind == "copy" else "cudaLaunchKernel"
        return "cudaGraphLaunch" if self.in_graph else plain


class Run:
    """Phases follow one another on the GPU. `alone` sums how long each kind had it to itself."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.limit = list(BOUNDS)[seed % len(BOUNDS)]
        self.work, self.alone = [], dict.fromkeys(BOUNDS, 0)
        self.now, self.host, self.gaps = 1000, 1000 - LATENCY_US, 0
        self.add_phase("kernel")
        for _ in range(self.random.randint(4, 12)):
            for kind in [*self.random.sample(list(BOUNDS), len(BOUNDS)), "kernel"]:
                self.add_phase(kind)

    def add(self, kind, start, duration, stream, nodes=1):
        launch = {"launched": self.host, "correlation": len(self.work) + 1, "in_graph": nodes > 1}
        self.host += CALL_US + 1
        for node in range(nodes):
            name, each = self.random.choice(NAMES[kind]), duration // nodes
            self.work.append(Work(kind, name, start + node * each, each, stream, **launch))

    def add_phase(self, kind):
        duration = 12 * self.random.randint(8, 30) * (30 if kind == self.limit else 1)
        if kind == "gap":
            self.host = self.now + duration - LATENCY_US
            self.gaps += 1
        else:
            nodes = self.random.choice([1, 1, 2, 4]) if kind == "kernel" else 1
            self.add(kind, self.now, duration, 7, nodes)
        if kind == "kernel" and self.random.random() < 0.6:
            self.add(self.random.choice(list(NAMES)), self.now + duration // 4, duration // 2, 20)
        self.alone[kind] += duration
        self.now += duration


def launches(work):
    return {item.correlation: item for item in work}.values()


def as_json(path, work, arrange):
    events = [
        event("cuda_runtime", item.call, item.launched, CALL_US, correlation=item.correlation)
        for item in launches(work)
    ]
    for item in work:
        args = {"device": 0, "stream": item.stream, "correlation": item.correlation}
        category = "gpu_memcpy" if item.kind == "copy" else "kernel"
        args |= {"bytes": 1 << 20} if item.kind == "copy" else {}
        events.append(event(category, item.name, item.start, item.duration, 0, item.stream, **args))
    return write_json(path.with_suffix(".json"), arrange(events))


def as_sqlite(path, work, arrange):
    calls, kernels, copies = [], [], []
    for item in launches(work):
        end = (item.launched + CALL_US) * US
        calls.append(nsys.call(item.launched * US, item.call, item.correlation, end=end))
    for item in work:
        end = (item.start + item.duration) * US
        row = nsys.work(item.start * US, item.correlation, end=end, streamId=item.stream)
        if item.kind == "copy":
            copies.append(row | {"bytes": 1 << 20, "copyKind": 1, "srcKind": 1, "dstKind": 2})
        else:
            kernels.append(row | {"demangledName": item.name})
    tables = {nsys.RUNTIME: calls, nsys.KERNEL: kernels, "CUPTI_ACTIVITY_KIND_MEMCPY": copies}
    arranged = {table: arrange(rows) for table, rows in tables.items()}
    return write_export(path.with_suffix(".sqlite"), arranged)


def disguised(run):
    """Shifted in time, and with other ids."""
    shift = run.random.randrange(10**12)
    ids = run.random.sample(range(1, 50_000), len(run.work) + 1)
    return [
        replace(
            item,
            start=item.start + shift,
            launched=item.launched + shift,
            stream=100 - item.stream,
            correlation=ids[item.correlation],
        )
        for item in run.work
    ]


def answer(path):
    advice = cutrace_json("advise", path, "--all", "--whole-run")
    assert advice["complete"]
    verdict = {key: value for key, value in advice["verdict"].items() if key != "doubts"}
    return verdict, {found["rule"]: found["at_stake_ns"] for found in advice["findings"]}


@pytest.mark.parametrize("seed", range(24))
def test_both_formats_give_the_known_answer_however_they_are_written(tmp_path, seed):
    run = Run(seed)
    alone = {kind: time * US for kind, time in run.alone.items()}
    plain = as_json(tmp_path / "plain", run.work, list)

    verdict, stakes = expected = answer(plain)
    assert verdict["bound"] == BOUNDS[run.limit]
    assert verdict["span_ns"] == sum(alone.values())
    assert verdict["exposed_transfer_ns"] == alone["copy"]
    assert verdict["exposed_collective_ns"] == alone["collective"]
    assert verdict["launching_ns"] == run.gaps * LATENCY_US * US
    assert verdict["starved_ns"] + verdict["launching_ns"] == alone["gap"]
    assert 0 < sum(stakes.values()) <= verdict["span_ns"]

    (gpu,) = cutrace_json("report", "breakdown", plain)["rows"]
    parts = ["compute_ns", "exposed_communication_ns", "exposed_copy_ns", "idle_ns"]
    assert sum(gpu[part] for part in parts) == gpu["span_ns"] == verdict["span_ns"]

    def shuffled(rows):
        return run.random.sample(rows, len(rows))

    assert answer(as_sqlite(tmp_path / "plain", run.work, list)) == expected
    for write in (as_json, as_sqlite):
        assert answer(write(tmp_path / "disguised", disguised(run), shuffled)) == expected
