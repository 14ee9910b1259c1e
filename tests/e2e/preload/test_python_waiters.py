"""Calls on a native worker borrow from the Python thread that waits for it, and from no other."""

import pytest

from python_programs import every_python, python_frames, run_python

COUNT = 40

BYSTANDERS = """
import queue, threading, time

def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()

def wait_for_lock():
    lock = threading.Lock()
    lock.acquire(), lock.acquire()

in_background(threading.Event().wait)
in_background(queue.Queue().get)
in_background(lambda: queue.SimpleQueue().get())
in_background(lambda: time.sleep(1000))
in_background(wait_for_lock)
"""


def run(directory, version, source, **options):
    return run_python(directory, version, BYSTANDERS + source, **options)


def borrowed(recording, tag):
    """The distinct Python stacks that the calls with this tag borrowed."""
    stacks = {tuple(python_frames(call["site"]["waiter"])) for call in recording.calls[tag]}
    return [list(stack) for stack in stacks]


def assert_each_borrows_its_line(recording, count):
    assert len(recording.tracebacks) == count
    for tag, stack in recording.tracebacks.items():
        assert len(recording.calls[tag]) == COUNT
        assert borrowed(recording, tag) == [stack]


@every_python
@pytest.mark.parametrize(
    ("function", "wait"), [("backward", "run_on_worker_and_poll"), ("compute", "run_on_worker")]
)
def test_worker_calls_land_under_the_waiting_line(tmp_path, version, function, wait):
    source = f"""
def {function}():
    lib.{wait}(here(), {COUNT}, None)
    lib.{wait}(here(), {COUNT}, None)

def train():
    print(threading.get_native_id())
    for _ in range(2):
        {function}()
    {function}()

train()
for _ in range(2):  # the second gets the first's memory
    thread = threading.Thread(target=train)
    thread.start()
    while thread.is_alive():
        time.sleep(0.01)
"""
    recording = run(tmp_path, version, source)
    assert_each_borrows_its_line(recording, 18)
    threads = map(int, recording.output.splitlines()[:3])
    waiters = [recording.calls[tag][0]["site"]["waiter_thread"] for tag in recording.tracebacks]
    assert waiters == [thread for thread in threads for _ in range(6)]


@every_python
def test_worker_with_python_frames_of_its_own_keeps_them_and_borrows(tmp_path, version):
    source = """
class Function:
    def backward(): lib.launch(here())
def backward(): lib.run_on_worker(here(), 0, callback(Function.backward))
backward()
"""
    recording = run(tmp_path, version, source)
    assert python_frames(recording.site(101)) == recording.tracebacks[101]
    assert borrowed(recording, 101) == [recording.tracebacks[100]]


@every_python
def test_python_thread_borrows_nothing(tmp_path, version):
    source = """
def backward(): lib.block_for_ever()
in_background(backward)
lib.await_blocked()
thread = threading.Thread(target=lambda: lib.launch(here()))
thread.start(), thread.join()
lib.launch(here())
"""
    recording = run(tmp_path, version, source)
    recording.assert_matches_tracebacks(2)
    assert not any(call["site"]["waiter_thread"] for call in recording.rows("call"))


@every_python
@pytest.mark.parametrize(
    "source",
    [
        pytest.param(f"lib.run_on_worker_and_poll(7, {COUNT})", id="sleeping"),
        pytest.param(
            f"def backward(): lib_with_gil.run_on_worker_and_poll(7, {COUNT})\nbackward()",
            id="holding the GIL",
        ),
        pytest.param(
            "def grad(): lib.block_for_ever()\nin_background(grad), lib.await_blocked()\n"
            f"def backward(): lib.run_on_worker(7, {COUNT}, None)\nbackward()",
            id="two in backward",
        ),
        pytest.param(
            "in_background(lambda: lib.block_for_ever())\n"
            f"lib.await_blocked(), lib.run_on_worker(7, {COUNT}, None)",
            id="two blocked",
        ),
    ],
)
def test_nothing_is_borrowed_unless_just_one_thread_waits(tmp_path, version, source):
    calls = run(tmp_path, version, source).calls[7]
    assert [call["site"]["waiter_thread"] for call in calls] == [0] * COUNT


def test_waiters_option_names_the_functions_that_wait(tmp_path):
    source = f"""
in_background(lambda: lib.block_for_ever())
class Engine:
    def execute(self): lib.run_on_worker_and_poll(here(), {COUNT})
Engine().execute()
"""
    assert_each_borrows_its_line(run(tmp_path, "3.12", source, waiters="other,Engine.execute"), 1)


@every_python
def test_threads_may_come_and_go_while_a_worker_looks_at_them(tmp_path, version):
    source = """
def backward(depth):
    return eval("backward(depth - 1)") if depth else time.sleep(pause)
lib.launch_for_ever_on_new_thread(100)
for pause in [0.0002] * 100 + [0.5]:  # on a busy machine the worker may miss all the brief ones
    thread = threading.Thread(target=backward, args=(20,))
    thread.start(), thread.join()
"""
    calls = run(tmp_path, version, source).rows("call")
    stacks = (python_frames(call["site"]["waiter"]) for call in calls)
    innermost = {stack[-1][0] for stack in stacks if stack}
    assert "backward" in innermost
    assert innermost <= {"backward", "<module>"}
