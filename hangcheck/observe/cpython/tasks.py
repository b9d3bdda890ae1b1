"""Find a process's asyncio tasks, which no thread's stack shows."""

import contextlib
from dataclasses import dataclass

from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.interpreter import Interpreter, RawFrame, ThreadState
from hangcheck.observe.cpython.memory import Unreadable

MOST_TASKS = 100_000
_LOOP_WORDS = 24
_COROUTINES = ("coroutine", "generator")
_WRAPPERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper")


@dataclass(slots=True)
class RawTask:
    address: int
    name: str
    awaits: int
    frames: list[RawFrame]


def _is_task(interpreter: Interpreter, address: int) -> bool:
    try:
        return "_asyncio.Task" in interpreter.objects.type_of(address).bases
    except Unreadable:
        return False


def _linked(interpreter: Interpreter, state: ThreadState, size: int) -> list[int]:
    """From 3.14 each thread keeps its tasks in a ring, whose head is found by its shape."""
    word, found = interpreter.memory.word, list[int]()
    node_offset = size - interpreter.layout.task_node
    for head in range(state.address + 256, state.address + 1536, 8):
        with contextlib.suppress(Unreadable):
            node = word(head)
            if word(node + 8) != head:
                continue
            while node != head and len(found) <= MOST_TASKS:
                if not _is_task(interpreter, node - node_offset):
                    break
                found.append(node - node_offset)
                node = word(node)
    return found


def task_addresses(interpreter: Interpreter, states: dict[int, ThreadState]) -> list[int]:
    """More than `MOST_TASKS` only to show that there are, and then not all."""
    objects = interpreter.objects
    found = []
    for name in ("_all_tasks", "_scheduled_tasks"):
        for tasks in interpreter.members("asyncio.tasks", name):
            if data := objects.attribute(tasks, "data"):
                references = objects.items(data, MOST_TASKS + 1) or ()
                found += [objects.field(each, fields.WEAK_TARGET) for each in references]
    if interpreter.layout.task_node and (kinds := interpreter.members("_asyncio", "Task")):
        size = objects.field(kinds[0], fields.TYPE_SIZE)
        found += [task for state in states.values() for task in _linked(interpreter, state, size)]
    return [address for address in found if _is_task(interpreter, address)]


def chain(interpreter: Interpreter, coroutine: int) -> list[RawFrame]:
    """The frames of a suspended coroutine and of what it awaits, innermost first."""
    objects, frames = interpreter.objects, list[RawFrame]()
    while coroutine and len(frames) < 200:
        if objects.type_of(coroutine).name in _WRAPPERS:
            coroutine = objects.field(coroutine, fields.WRAPPED)
        if (frame := interpreter.generator_frame(coroutine)) is None:
            break
        frames.append(frame)
        coroutine = interpreter.awaited(frame)
    return frames[::-1]


def loop_thread(interpreter: Interpreter, loop: int, states: dict[int, ThreadState]) -> int:
    """The thread that runs a loop written in C, as uvloop's is: the loop notes its ident."""
    words = set(interpreter.memory.words(loop + interpreter.objects.header, _LOOP_WORDS))
    return next((tid for tid, state in states.items() if state.ident in words), 0)


def _fields(interpreter: Interpreter, address: int) -> list[int]:
    """A task's words up to its name, which follows its waiter and its coroutine; or none."""
    objects = interpreter.objects
    words = interpreter.memory.words(address + objects.header, 20)
    for index in range(7, 19):
        with contextlib.suppress(Unreadable):
            if objects.type_of(words[index]).name in _COROUTINES:
                return list(words[: index + 2])
    return []


def _name(interpreter: Interpreter, label: int) -> str:
    objects = interpreter.objects
    if objects.type_of(label).name == "str":
        return objects.text(label, 200).rpartition(".<locals>.")[2]  # anyio gives a dotted name.
    return f"Task-{number}" if (number := objects.integer(label)) else "task"


def read_task(interpreter: Interpreter, address: int) -> RawTask | None:
    """A task that has not finished."""
    *_, awaits, current, label = _fields(interpreter, address) or [0, 0, 0]
    frames = chain(interpreter, current)
    return RawTask(address, _name(interpreter, label), awaits, frames) if frames else None


def name_and_future(interpreter: Interpreter, address: int) -> tuple[str, int] | None:
    """Of a task that has not finished. The future is 0 while the task runs, or is ready to."""
    *_, awaits, current, label = _fields(interpreter, address) or [0, 0, 0]
    is_pending = current and interpreter.generator_frame(current)
    return (_name(interpreter, label), awaits) if is_pending else None


def cancellation(interpreter: Interpreter, address: int) -> tuple[str, int] | None:
    """A finished task's name and its CancelledError, which from 3.11 it keeps until awaited."""
    words = _fields(interpreter, address) if _is_task(interpreter, address) else []
    for word in filter(None, words[fields.FUTURE_ERROR + 1 : -3]):
        with contextlib.suppress(Unreadable):
            if interpreter.objects.type_of(word).name.endswith("CancelledError"):
                return _name(interpreter, words[-1]), word
    return None
