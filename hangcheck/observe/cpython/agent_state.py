"""Read what the agent has noted in the watched interpreter.

The agent keeps its notes in plain lists and dicts, which `agent/_hangcheck_agent.py` defines and
explains. They are read from memory like any other object, so the agent need not run to answer.
"""

import contextlib
import os
import time

from hangcheck import agent
from hangcheck.model.snapshot import Process
from hangcheck.observe.cpython.interpreter import Interpreter
from hangcheck.observe.cpython.memory import Unreadable


def is_agent_active(interpreter: Interpreter) -> bool:
    """An agent that has left the process empties its `ALARM` list."""
    alarm = interpreter.module_global(agent.MODULE, "ALARM")
    return bool(alarm and interpreter.objects.items(alarm))


def read_integer_table(interpreter: Interpreter, module: str, name: str) -> dict[int, int]:
    """Read a module's dict whose keys are integers, such as thread idents. It may be missing."""
    objects = interpreter.objects
    table = interpreter.module_global(module, name)
    pairs = objects.dict_pairs(table) if table else []
    return {number: value for key, value in pairs if (number := objects.integer(key)) is not None}


def _first_integer(interpreter: Interpreter, name: str) -> int:
    items = interpreter.objects.items(interpreter.module_global(agent.MODULE, name))
    return (interpreter.objects.integer(items[0]) or 0) if items else 0


def add_agent_notes(interpreter: Interpreter, process: Process) -> None:
    if not is_agent_active(interpreter):
        return
    alarm_due = _first_integer(interpreter, "ALARM")
    alarm_repeats = alarm_due < 0
    process.alarm = alarm_repeats or alarm_due > time.time()
    process.failed_children = _first_integer(interpreter, "FAILING")
    process.always_alone = bool(_first_integer(interpreter, "ALONE"))


def read_spawned_files(interpreter: Interpreter) -> dict[int, list[str]]:
    """For the pid of each recent child, return the files that were tried as its executable."""
    objects = interpreter.objects
    with contextlib.suppress(Unreadable):
        return {
            pid: [os.fsdecode(objects.raw_bytes(file)) for file in objects.items(files) or ()]
            for pid, files in read_integer_table(interpreter, agent.MODULE, "SPAWNED").items()
        }
    return {}
