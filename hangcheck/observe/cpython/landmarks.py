"""List the plain values in the user's variables, which tell how far a run has got.

Each value is a text such as "step=12" or "job.name=load". Floats are left out, since so many are
clock readings, and a container is known by its length.
"""

import contextlib

from hangcheck.model.snapshot import Process
from hangcheck.observe.cpython import tasks
from hangcheck.observe.cpython.interpreter import Interpreter, RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.files import Files

_MOST_VALUES = 2000
_MOST_TASKS = 100
_MOST_DOTS = 2


def _all_frames(interpreter: Interpreter, process: Process) -> list[RawFrame]:
    frames = []
    for state in interpreter.thread_states({thread.tid for thread in process.threads}).values():
        frames += interpreter.consistent_stack(state.address, is_running=False)
    for task in process.tasks[:_MOST_TASKS]:
        with contextlib.suppress(Unreadable):
            if not task.runtime and (asyncio_task := tasks.read_task(interpreter, task.key)):
                frames += asyncio_task.frames
    return frames


def _members(program: LoadedProgram, address: int) -> dict[str, int]:
    kind = program.objects.type_of(address)
    if kind.name == "dict":
        return program.objects.namespace(address)
    return program.objects.attributes(address) if program.is_user_class(kind) else {}


def plain_values(program: LoadedProgram, process: Process, files: Files) -> set[str]:
    interpreter = program.interpreter
    objects = program.objects
    queue: list[tuple[str, int]] = []
    for raw in _all_frames(interpreter, process):
        if files.is_users_file(raw.code.file):
            queue += (interpreter.globals(raw) | interpreter.variables(raw)).items()
    values = set()
    for name, address in queue:  # The queue grows by the members of dicts and the user's objects.
        with contextlib.suppress(Unreadable):
            type_name = objects.type_of(address).name
            is_special = name.startswith("__")
            if type_name == "int":
                values.add(f"{name}={objects.integer(address)}")
            elif type_name == "str":
                values.add(f"{name}={objects.text(address, 200)}")
            elif type_name in ("list", "dict", "set") and not is_special:
                values.add(f"{name}={objects.length(address)}")
            if not is_special and name.count(".") < _MOST_DOTS and len(queue) < _MOST_VALUES:
                members = _members(program, address).items()
                queue += ((f"{name}.{key}", value) for key, value in members)
    return values
