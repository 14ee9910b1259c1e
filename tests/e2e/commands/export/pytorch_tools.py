"""usage: pytorch_tools.py DIRECTORY...

Prints, as JSON, what HTA and TensorBoard's profiler plugin make of each directory of traces.
It runs in the heavy environment.
"""

import json
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from hta.trace_analysis import TraceAnalysis
from torch_tb_profiler.consts import WORKER_PATTERN
from torch_tb_profiler.profiler.data import RunProfileData
from torch_tb_profiler.profiler.run_generator import RunGenerator


def ask_hta(directory):
    analysis = TraceAnalysis(trace_dir=directory, include_last_profiler_step=True)
    breakdown = analysis.get_temporal_breakdown(visualize=False).set_index("rank")
    kernel = analysis.t.symbol_table.sym_index["kernel"]
    ranks = {}
    for rank, events in analysis.t.traces.items():
        kernels = events[events["cat"] == kernel]
        ranks[rank] = {
            "kernel_count": len(kernels),
            "kernel_us": float(kernels["dur"].sum()),
            "launched_count": int((kernels["index_correlation"] > 0).sum()),
            "steps": sorted(int(step) for step in set(kernels["iteration"]) - {-1}),
            "breakdown": {key: float(value) for key, value in breakdown.loc[rank].items()},
        }
    return ranks


def ask_tensorboard(path):
    worker = WORKER_PATTERN.match(path.name)[1]
    with tempfile.TemporaryDirectory() as cache:
        data = RunProfileData.parse(worker, None, str(path), cache)
        profile = RunGenerator(worker, None, data).generate_run_profile()
    return {
        "kernel_count": int(data.kernel_stat["count"].sum()),
        "kernel_us": float(data.kernel_stat["sum"].sum()),
        "steps": data.steps_names,
        "operators": {op.name: op.calls for op in data.op_list_groupby_name},
        "views": [view.name for view in profile.views],
    }


def ask_both(directory):
    paths = sorted(Path(directory).iterdir())
    return {"hta": ask_hta(directory), "tensorboard": [ask_tensorboard(path) for path in paths]}


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        answers = {directory: ask_both(directory) for directory in sys.argv[1:]}
    json.dump(answers, sys.stdout)
