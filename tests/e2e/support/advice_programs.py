"""Synthetic programs for the advice: a host thread that feeds one in-order GPU queue."""

from tracefile import COPY, DTOH, HTOD, Trace

US, MS = 1_000, 1_000_000
PAGEABLE, PINNED, DEVICE = 1, 2, 3
CALL_TIME, LATENCY = 4 * US, 2 * US


class Program:
    """Keeps the host's and the GPU's clocks. `line` is where in app.py a call is made."""

    def __init__(self, major=8, **process):
        self.trace = Trace(**process)
        self.trace.add("device", name="Test GPU", multiprocessors=100, compute_major=major)
        self.host = self.gpu = 0

    def think(self, duration):
        self.host += duration

    def enqueue(self, name, duration, line, blocking=False, **fields):
        start = max(self.host + CALL_TIME + LATENCY, self.gpu)
        self.gpu = start + duration
        took = self.gpu + LATENCY - self.host if blocking else CALL_TIME
        stack = [("main", "app.py", line)]
        self.trace.launch(name, self.host, start, duration, took, stack=stack, **fields)
        self.host += took

    def kernel(self, name="compute", duration=MS, line=1, blocks=1000, **fields):
        self.enqueue(name, duration, line, shape={"grid_x": blocks}, **fields)

    def copy(self, size, duration, line=2, memory=PINNED, direction=HTOD, call="cudaMemcpyAsync"):
        ends = (DEVICE, memory) if direction == DTOH else (memory, DEVICE)
        shape = {"copy_kind": direction, "source_kind": ends[0], "target_kind": ends[1]}
        blocking = memory == PAGEABLE or call == "cudaMemcpy"
        self.enqueue("", duration, line, blocking, kind=COPY, bytes=size, shape=shape, call=call)

    def call(self, name, duration, line=3, **fields):
        self.trace.call(name, self.host, duration, stack=[("main", "app.py", line)], **fields)
        self.host += duration

    def wait(self, name="cudaDeviceSynchronize", line=4):
        self.call(name, max(self.gpu - self.host, 0) + LATENCY, line)

    def range(self, name, duration):
        """Spends time in a range that launches nothing."""
        self.trace.add_range(name, self.host, duration)
        self.host += duration

    def write(self, directory, **options):
        return self.trace.write(directory, time=max(self.host, self.gpu), **options)
