"""Read the interpreter's version, settings and environment, for a report's section on the system.

These come from memory because the program may have changed them since it started.
"""

import contextlib
import os

from hangcheck.model.snapshot import System
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram

_MOST_PATH_ENTRIES = 200


def read_environment(program: LoadedProgram) -> dict[str, str] | None:
    """Return `os.environ` as it is now. The kernel knows only how it was at the start."""
    objects = program.objects
    with contextlib.suppress(Unreadable, KeyError):
        data = objects.attributes(program.interpreter.module_global("os", "environ"))["_data"]
        return {
            os.fsdecode(objects.raw_bytes(key)): os.fsdecode(objects.raw_bytes(value))
            for key, value in objects.dict_pairs(data)
        }
    return None


def _start_method(heap: ProcessHeap) -> str:
    """Return the start method that multiprocessing has been given, or else its default."""
    contexts = heap.member("multiprocessing.context", "_default_context")
    for attribute in ("_actual_context", "_default_context"):
        if name := heap.text(heap.attribute(heap.attribute(contexts, attribute), "_name")):
            return name
    return ""


def describe_interpreter(program: LoadedProgram, system: System) -> list[str]:
    """Fill in the interpreter's details, and return its `sys.path`."""
    objects = program.objects
    interpreter = program.interpreter
    system.imported = []
    with contextlib.suppress(Unreadable):
        system.start_method = _start_method(ProcessHeap(program))
    with contextlib.suppress(Unreadable):
        system.python = objects.text(interpreter.module_global("sys", "version"))
        system.executable = objects.text(interpreter.module_global("sys", "executable"))
        system.imported = [name for name in interpreter.modules() if "." not in name]
        entries = objects.items(interpreter.module_global("sys", "path"), _MOST_PATH_ENTRIES) or []
        return [objects.text(entry) for entry in entries if objects.type_of(entry).name == "str"]
    return []
