"""Live jobs of tests/programs/host/lockstep.c, on the simulator."""

from contextlib import contextmanager

import recording
from harness import PROGRAMS, ROOT

SOURCE = ROOT / "tests" / "programs" / "host" / "lockstep.c"


def line_with(text):
    """ "lockstep.c:N" for the line of the program that holds `text`."""
    (number,) = (n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)
    return f"lockstep.c:{number}"


@contextmanager
def job(run, *arguments, ranks=1, **options):
    """Processes that are ready for take_steps(). They are killed afterwards."""
    processes = []
    try:
        for rank in range(ranks):
            settings = {"simulated": {"first_gpu": 8 * rank}, "run_id": "job", **options}
            env = {"RANK": rank, "WORLD_SIZE": ranks}
            processes.append(
                recording.start(run, PROGRAMS / "lockstep", *arguments, env=env, **settings)
            )
        for process in processes:
            assert process.stdout.readline() == "ready\n"
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def take_steps(processes, wait=True):
    for process in processes:
        process.stdin.write("\n")
        process.stdin.flush()
    for process in processes if wait else []:
        assert process.stdout.readline() == "ready\n"


def finish(processes):
    for process in processes:
        process.stdin.close()
        assert process.wait(timeout=20) == 0
