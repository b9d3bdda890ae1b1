"""The least that tells whether a thread or task is still at the same request, and the same wait."""

import contextlib
from collections.abc import Hashable
from typing import NamedTuple

from hangcheck.observe.cpython import tasks
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.cpython.readings import position
from hangcheck.observe.cpython.requests import read_identity
from hangcheck.observe.files import Files


class Marks(NamedTuple):
    request: Hashable = None
    """A request's identity, or a task's name. None if nothing tells one job from the next."""
    wait: Hashable = None
    """A thread's lines in the user's code, or the future that a task awaits."""


def read_marks(program: Program, files: Files, tids: set[int], ran: set[int]) -> dict[int, Marks]:
    """Return those of every asyncio task, and of the threads that `ran`."""
    interpreter, found = program.interpreter, dict.fromkeys(ran, Marks())
    states = interpreter.threads(tids)
    for tid in ran & states.keys():
        with contextlib.suppress(Unreadable):
            raws = interpreter.steady_stack(states[tid].address, True)
            if identity := read_identity(program, files, raws):
                own = (raw for raw in raws if files.is_own(raw.code.file))
                found[tid] = Marks(identity, tuple(raw.line for raw in own))
    for address in tasks.task_addresses(interpreter, states)[: tasks.MOST_TASKS]:
        with contextlib.suppress(Unreadable):
            if state := tasks.name_and_future(interpreter, address):
                found[address] = Marks(*state)
    return found


def task_positions(program: Program, addresses: list[int]) -> dict[int, int]:
    found = {}
    for address in addresses:
        with contextlib.suppress(Unreadable):
            if (task := tasks.read_task(program.interpreter, address)) and task.awaits:
                found[address] = position(task.frames)
    return found
