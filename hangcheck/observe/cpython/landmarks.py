"""The plain values in the user's variables, which tell how far a run has got."""

import contextlib

from hangcheck.model.snapshot import Process
from hangcheck.observe.cpython import tasks
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.files import Files

_MOST_VALUES, _MOST_TASKS = 2000, 100


def plain_values(program: Program, process: Process, files: Files) -> set[str]:
    """Floats are left out, since so many are clock readings."""
    interpreter, objects = program.interpreter, program.objects
    states = interpreter.threads({thread.tid for thread in process.threads})
    raws = [
        raw for state in states.values() for raw in interpreter.steady_stack(state.address, False)
    ]
    for task in process.tasks[:_MOST_TASKS]:
        with contextlib.suppress(Unreadable):
            read = None if task.runtime else tasks.read_task(interpreter, task.key)
            raws += read.frames if read else []
    queue: list[tuple[str, int]] = []
    for raw in (raw for raw in raws if files.is_own(raw.code.file)):
        queue += (interpreter.globals(raw) | interpreter.variables(raw)).items()
    found = set()
    for name, address in queue:  # The queue grows by the attributes of the user's own objects.
        with contextlib.suppress(Unreadable):
            kind = objects.type_of(address)
            if kind.name == "int":
                found.add(f"{name}={objects.integer(address)}")
            elif kind.name == "str":
                found.add(f"{name}={objects.text(address, 200)}")
            elif kind.name in ("list", "dict", "set") and not name.startswith("__"):
                found.add(f"{name}={objects.length(address)}")
            if name.count(".") < 2 and len(queue) < _MOST_VALUES and not name.startswith("__"):
                is_own = kind.python and program.is_own(kind)
                inner = objects.attributes(address) if is_own else {}
                inner = objects.scope(address) if kind.name == "dict" else inner
                queue += ((f"{name}.{key}", value) for key, value in inner.items())
    return found
