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
