"""Work that is shared among cores gives what one core would."""

import os
import subprocess

import pytest
from support import PYTHON

PRELUDE = """
import os, signal, sys
from hangcheck import parallel
os.sched_getaffinity = lambda _: range(3)
own = os.getpid()
parallel.use_all_cores()
"""


def said(code):
    done = subprocess.run([PYTHON, "-c", PRELUDE + code], capture_output=True, text=True)
    assert not done.stderr
    return done.stdout.strip()


def test_results_keep_their_order_and_come_from_each_core():
    code = """
numbers, pids = zip(*parallel.spread(lambda n: (n, os.getpid()), range(20), 4))
print(numbers == tuple(range(20)), len(set(pids)))
"""
    assert said(code) == "True 3"


def test_little_work_is_not_shared():
    assert (
        said("print(set(parallel.spread(lambda _: os.getpid(), range(7), 4)) == {own})") == "True"
    )


def test_nothing_is_forked_unless_a_command_asks():
    from hangcheck import parallel

    assert set(parallel.spread(lambda _: os.getpid(), range(50), 1)) == {os.getpid()}


@pytest.mark.parametrize("mishap", ["os.kill(os.getpid(), signal.SIGKILL)", "1 / 0", "sys.exit()"])
def test_the_share_of_a_copy_that_fails_is_done_again(mishap):
    code = f"print(parallel.spread(lambda n: n if os.getpid() == own else {mishap}, range(6), 1))"
    assert said(code) == "[0, 1, 2, 3, 4, 5]"


def test_with_no_fork_to_be_had_one_core_does_it_all():
    code = """
def refuse():
    raise BlockingIOError
os.fork = refuse
print(parallel.spread(abs, range(6), 1))
"""
    assert said(code) == "[0, 1, 2, 3, 4, 5]"


def test_an_error_here_leaves_no_copy_behind():
    code = """
try:
    parallel.spread(lambda n: 1 / 0 if os.getpid() == own else signal.pause(), range(6), 1)
except ZeroDivisionError:
    print(repr(open(f"/proc/{own}/task/{own}/children").read()))
"""
    assert said(code) == "''"


def test_a_dataclass_comes_back_from_a_copy_as_it_was():
    code = """
from hangcheck.model.snapshot import Frame, Thread
def thread(n):
    return Thread(n, "worker", frames=[Frame("app.py", n, "work", refs={"lock": n})])
print(parallel.spread(thread, range(6), 1) == list(map(thread, range(6))))
"""
    assert said(code) == "True"


def test_a_copy_that_has_loaded_a_function_takes_its_first_call_only():
    code = """
function = parallel.SlowToLoad(lambda: lambda n: (n, os.getpid() == own))
with function.loaded_ahead():
    print(function.start(1)(), function.start(2)())
print(function.start(3)())
"""
    assert said(code) == "(1, False) (2, True)\n(3, True)"


def test_a_call_is_made_here_if_the_copy_dies_while_it_loads():
    code = """
function = parallel.SlowToLoad(lambda: len if os.getpid() == own else os._exit(1))
with function.loaded_ahead():
    print(function.start(bytes(1_000_000))())
"""
    assert said(code) == "1000000"


@pytest.mark.parametrize("ending", ["pass", "os.kill(own, signal.SIGKILL)"])
def test_a_copy_that_is_never_called_does_not_stay(ending):
    code = f"""
with parallel.SlowToLoad(lambda: len).loaded_ahead():
    print(len(open(f"/proc/{{own}}/task/{{own}}/children").read().split()), flush=True)
    {ending}
"""
    assert said(code) == "1"  # The output would not end while a copy had it open.
