"""How large the HTML report of a long run is, and how soon it can be used.

    python tests/bench/html_load.py [RUN]

Without RUN, it records the demo program on the simulator for ten million events. It needs a build
with the tests, and what scripts/test installs.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e" / "support"))

import recording
from environments import chromium
from harness import CUTRACE, PROGRAMS
from html_report import data_of

STEPS = 162_000  # of 66 events each
LOADS = 5

# Until the timeline has been drawn and a key has picked a slice, from the start of navigation.
USABLE = """async () => {
    const frame = () => new Promise(requestAnimationFrame);
    while (!document.getElementById("status").hidden) await frame();
    const press = new KeyboardEvent("keydown", {key: "ArrowRight"});
    document.getElementById("tracks").dispatchEvent(press);
    await frame();
    await frame();
    if (!document.querySelector("#picked strong")) throw new Error("nothing was picked");
    return performance.now();
}"""

# From the whole run, where every slice is in view, inwards.
ZOOM_FRAMES = """async () => {
    const times = [];
    for (let i = 0; i < 20; i++) {
        const start = performance.now();
        document.getElementById("tracks").dispatchEvent(new KeyboardEvent("keydown", {key: "w"}));
        await new Promise(requestAnimationFrame);
        times.push(performance.now() - start);
    }
    return times;
}"""


def record_demo(run):
    short_kernels = {"devices": 1, "kernel_ns": "sgemm=3000,adam=2000"}
    recording.record(run, PROGRAMS / "train", STEPS, simulated=short_kernels, timeout=1800)
    return run


def write(run, path):
    """The seconds, the seconds of CPU and the megabytes of memory that it takes."""
    start = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen([CUTRACE, "html", run, "-o", path]).pid, 0)
    if status:
        sys.exit("cutrace html failed")
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def processor_times(session):
    """The milliseconds of CPU that each of the browser's processes has used."""
    processes = session.send("SystemInfo.getProcessInfo")["processInfo"]
    return {process["id"]: 1000 * process["cpuTime"] for process in processes}


def time_load(browser, path):
    """In milliseconds. Unlike the clock, CPU time still means something on a busy machine."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    whole, own = browser.new_browser_cdp_session(), page.context.new_cdp_session(page)
    own.send("Performance.enable", {"timeDomain": "threadTicks"})
    before = processor_times(whole)
    page.goto(path.as_uri(), wait_until="domcontentloaded")
    usable = page.evaluate(USABLE)
    after = processor_times(whole)
    metrics = {row["name"]: row["value"] for row in own.send("Performance.getMetrics")["metrics"]}
    times = {
        "usable after (target: under 2000)": usable,
        "CPU until then, the page's thread": 1000 * metrics["TaskDuration"],
        "CPU until then, the whole browser": sum(after[pid] - before.get(pid, 0) for pid in after),
        "a frame while zooming": statistics.median(page.evaluate(ZOOM_FRAMES)),
    }
    page.close()
    return times


def print_loads(path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        loads = [time_load(browser, path) for _ in range(LOADS)]
    for name in loads[0]:
        times = [load[name] for load in loads]
        print(f"{name}: {statistics.median(times):.0f} ms, at worst {max(times):.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", nargs="?", type=Path)
    run = parser.parse_args().run
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "report.html"
        seconds, cpu, memory = write(run or record_demo(Path(directory) / "run"), path)
        timeline, size = data_of(path)["timeline"], path.stat().st_size / 1e6
        print(f"{timeline['event_count']:,} events, as {timeline['slice_count']:,} slices")
        print(f"written in {seconds:.1f} s, with {cpu:.1f} s of CPU and {memory:.0f} MB of memory")
        print(f"size (target: under 20): {size:.2f} MB")
        print_loads(path)
    print(f"load average {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
