"""Read just enough to tell whether a thread or task is still at the same request and the same wait.

A snapshot of a busy server is costly, so `observe/ages.py` samples these marks in between. They
must equal the marks that it takes from a snapshot.
"""

import contextlib
from collections.abc import Hashable
from typing import NamedTuple

from hangcheck.observe.cpython import tasks
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.readings import position_of
from hangcheck.observe.cpython.requests import read_request_identity
from hangcheck.observe.files import Files


class Marks(NamedTuple):
    request: Hashable = None
    """A request's identity or a task's name. This is None if nothing tells a job from the next."""
    wait: Hashable = None
    """A thread's lines in the user's code, or the future that a task awaits."""


def read_marks(
    program: LoadedProgram, files: Files, tids: set[int], ran: set[int]
) -> dict[int, Marks]:
    """Return the marks of every asyncio task by its address, and of the threads that `ran`."""
    interpreter = program.interpreter
    states = interpreter.thread_states(tids)
    marks = dict.fromkeys(ran, Marks())
    for tid in ran & states.keys():
        with contextlib.suppress(Unreadable):
            stack = interpreter.consistent_stack(states[tid].address)
            if identity := read_request_identity(program, stack):
                user_lines = tuple(raw.line for raw in stack if files.is_users_file(raw.code.file))
                marks[tid] = Marks(identity, user_lines)
    for address in tasks.task_addresses(interpreter, states)[: tasks.MOST_TASKS]:
        with contextlib.suppress(Unreadable):
            if name_and_future := tasks.read_name_and_future(interpreter, address):
                marks[address] = Marks(*name_and_future)
    return marks


def task_positions(program: LoadedProgram, addresses: list[int]) -> dict[int, int]:
    """Return the positions of those of these tasks that await a future."""
    positions = {}
    for address in addresses:
        with contextlib.suppress(Unreadable):
            task = tasks.read_task(program.interpreter, address)
            if task and task.awaits:
                positions[address] = position_of(task.frames)
    return positions
