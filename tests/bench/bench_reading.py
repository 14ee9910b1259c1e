"""How fast the viewer reads and exports synthetic traces."""

import os

from measuring import BENCH, cpu_seconds_of_children, median_of, output_of, seconds, show

from harness import CUTRACE

RANKS = 4
EXPORTS = {"chrome": 1.0, "sqlite": 1.0, "perfetto": 0.4, "parquet": 0.3}  # µs an event
EXPORTED_SHARE = 0.05


def make_trace(path, events, *kind):
    output_of(BENCH / "make_trace", path, int(events), *kind)
    return path


def elapsed_and_cpu(runs, *command):
    before = cpu_seconds_of_children()
    elapsed = median_of(runs, lambda: seconds(*command))
    return elapsed, (cpu_seconds_of_children() - before) / runs


def show_rate(what, events, runs, *command, at_least=None):
    elapsed, cpu = elapsed_and_cpu(runs, *command)
    rate = events / elapsed / 1e6
    show(f"{what} ({1e9 * cpu / events:.0f} ns of CPU an event)", rate, "million/s", None, at_least)
    return rate


def measure_ranks(scratch, events, runs):
    (scratch / "ranks").mkdir()
    for rank in range(RANKS):
        make_trace(scratch / "ranks" / f"{rank}.cutrace", events / RANKS, "marked", rank)

    cores, command = os.sched_getaffinity(0), (CUTRACE, "summary", scratch / "ranks")
    rate = show_rate(f"`summary` of {RANKS} ranks", events, runs, *command, at_least=40)
    alone, _ = elapsed_and_cpu(runs, "taskset", "-c", min(cores), *command)
    show(f"… on {len(cores)} cores, against one", rate * alone / events * 1e6, "×")


def measure_exports(scratch, events, runs):
    trace = make_trace(scratch / "exported.cutrace", events)
    for name, target in EXPORTS.items():
        output = scratch / f"export.{name}" if name in ("sqlite", "parquet") else "/dev/null"
        elapsed, _ = elapsed_and_cpu(runs, CUTRACE, "export", trace, "--format", name, "-o", output)
        show(f"`export --format {name}`, an event", 1e6 * elapsed / events, "µs", at_most=target)


def measure(scratch, size):
    events, runs = size.events, size.runs
    marked = make_trace(scratch / "marked.cutrace", events)
    unmarked = make_trace(scratch / "unmarked.cutrace", events, "unmarked")
    millions = f"{events / 1e6:g} million events"

    show_rate(f"`summary` of {millions}", events, runs, CUTRACE, "summary", marked, at_least=40)
    show_rate("… with no step markers", events, runs, CUTRACE, "summary", unmarked, at_least=40)
    measure_ranks(scratch, events, runs)
    show_rate("`flame`", events, runs, CUTRACE, "flame", marked, at_least=20)
    second = median_of(runs, lambda: seconds(CUTRACE, "summary", marked, "--from=2s", "--to=3s"))
    show("`summary` of one second out of them", second, "s", at_most=0.2)

    page = seconds(CUTRACE, "html", marked, "-o", scratch / "report.html")
    show(f"`html` of {millions}", page, "s", at_most=15 if events == 10**8 else None)
    measure_exports(scratch, events * EXPORTED_SHARE, runs)
