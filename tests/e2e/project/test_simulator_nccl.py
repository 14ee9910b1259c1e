"""The simulated NCCL's collectives wait for every rank on the GPU, and hold up no host thread."""

import sys

import simulator
from harness import SIMULATOR, by_name
from recording import record, rows, summary

# Rank 1 joins only once rank 0 has returned from its call, queued more, and found it unfinished.
RANKS = """
import ctypes, os, sys
nccl, runtime = ctypes.CDLL(sys.argv[1]), ctypes.CDLL("libcudart.so.13")
class Id(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_char * 128)]
unique, communicator, data, event = Id(), ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
nccl.ncclGetUniqueId(ctypes.byref(unique))
reader, writer = os.pipe()
rank = int(os.fork() == 0)

assert runtime.cudaSetDevice(rank) == 0
assert nccl.ncclCommInitRank(ctypes.byref(communicator), 2, unique, rank) == 0
runtime.cudaMalloc(ctypes.byref(data), 4 << 20), runtime.cudaEventCreate(ctypes.byref(event))
if rank == 1:
    os.read(reader, 1)
    if "absent" in sys.argv:
        sys.exit()
assert nccl.ncclAllReduce(data, data, 1 << 20, 7, 0, communicator, None) == 0
runtime.cudaMemsetAsync(data, 0, 4, None), runtime.cudaEventRecord(event, None)
if rank == 0:
    print(runtime.cudaStreamQuery(None), runtime.cudaEventQuery(event))
    os.write(writer, b"!")
if "absent" not in sys.argv:
    assert runtime.cudaEventSynchronize(event) == 0
nccl.ncclCommDestroy(communicator)
assert rank == 1 or os.wait()[1] == 0
"""
COMMAND = [sys.executable, "-c", RANKS, SIMULATOR / "libraries" / "libnccl.so.2"]
NOT_READY = "600"


def test_a_collective_ends_on_all_ranks_together_and_delays_what_follows(tmp_path):
    done = record(tmp_path, *COMMAND, simulated=True)
    assert done.stdout.split() == [NOT_READY, NOT_READY]

    first, last, *memsets = rows(tmp_path, "gpu")
    assert (first["device"], last["device"]) == (0, 1)
    assert last["duration"] == 10_000 + (4 << 20) // 300
    end = last["start"] + last["duration"]
    assert first["start"] + first["duration"] == end
    assert len(memsets) == 2 and all(row["start"] > end for row in memsets)
    ranges = by_name(summary(tmp_path)["ranges"])
    assert [count for name, count in ranges.items() if name.endswith("ncclAllReduce")] == [2]


def test_a_collective_that_a_rank_misses_never_ends(tmp_path):
    simulator.run([*COMMAND, "absent"], ledger=tmp_path, peer_timeout_ms=50)
    ledgers = simulator.ledgers(tmp_path).values()
    assert sorted(ledger["totals"]["unfinished_count"] for ledger in ledgers) == [0, 2]
