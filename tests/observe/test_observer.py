"""Snapshots of a process that keeps running."""

import os
import time

import pytest
from support import PYTHON, READY, until

from hangcheck.model.snapshot import Process, Task
from hangcheck.observe.activity import ActivityTracker
from hangcheck.observe.cpython.interpreter import Interpreter
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.inspection import View
from hangcheck.observe.linux import kernel
from hangcheck.observe.observer import Observer
from hangcheck.observe.platform import new_tree


@pytest.fixture
def other_cores():
    """A stack changes under its reader only while the two run side by side."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield cores - {min(cores)} or cores
    os.sched_setaffinity(0, cores)


@pytest.mark.slow
def test_the_stack_of_a_loop_of_short_calls_is_read_every_time(lab, other_cores):
    code = "from multiprocessing import connection\nnear, far = connection.Pipe()\nfar.send(1)\n"
    child = lab.start(PYTHON, lab.write(code + READY + "while True: connection.wait([near])"))
    lab.wait_ready()
    os.sched_setaffinity(child.pid, other_cores)
    observer = Observer(new_tree(child.pid), str(lab.path))
    observer.tracker.update = lambda *_: None  # Judging the loop's progress takes far longer.
    assert all(observer.take_quick_snapshot().processes[0].threads[0].frames for _ in range(300))


def test_a_stack_that_is_torn_until_its_thread_runs_again_is_waited_for(lab, monkeypatch):
    child = lab.start(PYTHON, lab.write(READY + "while True: pass"))
    lab.wait_ready()
    observer, pauses, read = Observer(new_tree(child.pid), str(lab.path)), [], Interpreter.stack

    def torn_at_first(self, state):
        if len(pauses) < 3:
            raise Unreadable("in the middle of a call")
        return read(self, state)

    monkeypatch.setattr(Interpreter, "stack", torn_at_first)
    monkeypatch.setattr(time, "sleep", pauses.append)
    assert observer.take_quick_snapshot().processes[0].threads[0].frames


def test_a_starved_thread_that_is_long_queued_for_a_cpu_is_seen_to_want_the_gil(lab, monkeypatch):
    code = "import threading, time\nspin = lambda: (time.sleep(0.1), sum(range(10 ** 15)))\n"
    code += "threading.Thread(target=spin).start()\n" + READY + "while True: time.sleep(0.01)"
    child = lab.start(PYTHON, lab.write(code))
    lab.wait_ready()
    observer = Observer(new_tree(child.pid), str(lab.path))
    until(lambda: observer.take_snapshot().processes[0].threads[0].wants_gil)
    time.sleep(0.3)
    read, queued = kernel.read_thread, iter(range(20))

    def as_under_load(pid, tid, memory):
        thread = read(pid, tid, memory)
        if thread.main and next(queued, None) is not None:
            thread.state, thread.syscall = "running", None
        return thread

    monkeypatch.setattr(kernel, "read_thread", as_under_load)
    assert observer.take_snapshot().processes[0].threads[0].wants_gil


@pytest.mark.parametrize(("name", "is_known"), [("Task-1", True), ("Task-2", False)])
def test_a_new_task_at_an_old_ones_address_is_new(name, is_known):
    tracker, tasks = ActivityTracker(None), [Task(8, "Task-1"), Task(8, name)]
    for now, task in enumerate(tasks):
        tracker.update([View(Process(1, tasks=[task]), readings={8: Reading()})], now, {})
    assert (tasks[1].activity is not None) == is_known
