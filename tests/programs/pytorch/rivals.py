import contextlib
import os
import subprocess
import sys


@contextlib.contextmanager
def rivals_for_one_core(count):
    """Has this thread, and those that it starts, share a core with `count` busy processes."""
    cores = os.sched_getaffinity(0)
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: pass"
    if count:
        os.sched_setaffinity(0, {max(cores)})
    rivals = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(count)]
    yield
    os.sched_setaffinity(0, cores)
    for rival in rivals:
        rival.kill()
