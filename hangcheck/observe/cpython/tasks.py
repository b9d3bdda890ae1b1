"""Find and read a process's asyncio tasks, which no thread's stack shows.

The struct of `_asyncio.Task` is private, and changes between releases. So its members are found by
what they hold, and not by fixed offsets.
"""

import contextlib
from dataclasses import dataclass
from typing import NamedTuple

from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.interpreter import Interpreter, RawFrame, ThreadState
from hangcheck.observe.cpython.memory import Unreadable

MOST_TASKS = 100_000

_MOST_AWAIT_DEPTH = 200
_LOOP_WORDS_SEARCHED = 24
_TASK_WORDS = 20
_LOWEST_ADDRESS = 1 << 16
_COROUTINE_INDEXES = range(7, _TASK_WORDS - 1)
"""The words of a task's struct among which its coroutine lies, in any release."""
_TASK_LIST_OFFSETS = range(256, 1536, 8)
"""The offsets in a thread's state among which the head of its list of tasks lies."""
_COROUTINE_TYPES = ("coroutine", "generator")
_COROUTINE_WRAPPER_TYPES = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper")


@dataclass(slots=True)
class RawTask:
    address: int
    name: str
    awaits: int
    """The future that the task awaits. This is 0 while the task runs, or is ready to."""
    frames: list[RawFrame]


class _TaskStruct(NamedTuple):
    """A task's struct is that of a future, followed by these three members."""

    future_words: list[int]
    awaits: int
    coroutine: int
    name: int


def is_task(interpreter: Interpreter, address: int) -> bool:
    try:
        return "_asyncio.Task" in interpreter.objects.type_of(address).bases
    except Unreadable:
        return False


def _tasks_of_thread(interpreter: Interpreter, state: ThreadState, task_size: int) -> list[int]:
    """From 3.14 on, each thread keeps its tasks in a circular list with links both ways.

    The list's head is known by its first node, which links back to it and lies inside a task.
    """
    word = interpreter.memory.word
    node_offset = task_size - interpreter.layout.task_node
    tasks: list[int] = []
    for offset in _TASK_LIST_OFFSETS:
        head = state.address + offset
        with contextlib.suppress(Unreadable):
            node = word(head)
            if word(node + 8) != head:
                continue
            while node != head and len(tasks) <= MOST_TASKS:
                if not is_task(interpreter, node - node_offset):
                    break
                tasks.append(node - node_offset)
                node = word(node)
    return tasks


def task_addresses(interpreter: Interpreter, states: dict[int, ThreadState]) -> list[int]:
    """List the tasks. A list that is longer than `MOST_TASKS` may not have them all."""
    objects = interpreter.objects
    tasks = []
    for name in ("_all_tasks", "_scheduled_tasks"):  # The WeakSet was renamed in 3.12.
        for weak_set in interpreter.module_global_of_each_interpreter("asyncio.tasks", name):
            if data := objects.attribute(weak_set, "data"):
                references = objects.items(data, MOST_TASKS + 1) or ()
                tasks += [objects.field(each, fields.WEAK_TARGET) for each in references]
    if interpreter.layout.task_node:
        if task_types := interpreter.module_global_of_each_interpreter("_asyncio", "Task"):
            task_size = objects.field(task_types[0], fields.TYPE_SIZE)
            for state in states.values():
                tasks += _tasks_of_thread(interpreter, state, task_size)
    return [address for address in tasks if is_task(interpreter, address)]


def coroutine_stack(interpreter: Interpreter, coroutine: int) -> list[RawFrame]:
    """Return the frames of a suspended coroutine and of those that it awaits, innermost first."""
    objects = interpreter.objects
    frames: list[RawFrame] = []
    while coroutine and len(frames) < _MOST_AWAIT_DEPTH:
        if objects.type_of(coroutine).name in _COROUTINE_WRAPPER_TYPES:
            coroutine = objects.field(coroutine, fields.WRAPPED_GENERATOR)
        if (frame := interpreter.generator_frame(coroutine)) is None:
            break
        frames.append(frame)
        coroutine = interpreter.awaited_object(frame)
    return frames[::-1]


def thread_of_native_loop(
    interpreter: Interpreter, loop: int, states: dict[int, ThreadState]
) -> int:
    """Return the id of the thread that runs a loop such as uvloop's, whose struct has its ident."""
    words = set(interpreter.memory.words(loop + interpreter.objects.header, _LOOP_WORDS_SEARCHED))
    return next((tid for tid, state in states.items() if state.ident in words), 0)


def _read_struct(interpreter: Interpreter, address: int) -> _TaskStruct | None:
    objects = interpreter.objects
    words = interpreter.memory.words(address + objects.header, _TASK_WORDS)
    for index in _COROUTINE_INDEXES:
        if words[index] < _LOWEST_ADDRESS:  # Most members are null or flags, and raising is slow.
            continue
        with contextlib.suppress(Unreadable):
            if objects.type_of(words[index]).name in _COROUTINE_TYPES:
                return _TaskStruct(words[: index - 1], *words[index - 1 : index + 2])
    return None


def _task_name(interpreter: Interpreter, name: int) -> str:
    """A task may keep only its number until some code asks for its name."""
    objects = interpreter.objects
    if objects.type_of(name).name == "str":
        return objects.text(name, 200).rpartition(".<locals>.")[2]  # anyio gives a dotted name.
    number = objects.integer(name)
    return f"Task-{number}" if number else "task"


def read_task(interpreter: Interpreter, address: int) -> RawTask | None:
    """Read a task with its frames. Return None if it has finished."""
    task = _read_struct(interpreter, address)
    if task and (frames := coroutine_stack(interpreter, task.coroutine)):
        return RawTask(address, _task_name(interpreter, task.name), task.awaits, frames)
    return None


def read_name_and_future(interpreter: Interpreter, address: int) -> tuple[str, int] | None:
    """Read only a task's name and what it awaits. Return None if it has finished."""
    task = _read_struct(interpreter, address)
    if task and interpreter.generator_frame(task.coroutine):
        return _task_name(interpreter, task.name), task.awaits
    return None


def read_cancellation(interpreter: Interpreter, address: int) -> tuple[str, int] | None:
    """Return a finished task's name and its CancelledError, if it has one.

    From 3.11 on, a task keeps that exception until it is awaited.
    """
    task = _read_struct(interpreter, address) if is_task(interpreter, address) else None
    if task is None:
        return None
    for word in filter(None, task.future_words[fields.FUTURE_EXCEPTION + 1 :]):
        with contextlib.suppress(Unreadable):
            if interpreter.objects.type_of(word).name.endswith("CancelledError"):
                return _task_name(interpreter, task.name), word
    return None
