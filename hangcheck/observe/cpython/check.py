"""Try a Layout on things that every interpreter has, before anything read with it is trusted.

A wrong offset seldom fails outright. More often it gives plausible garbage, and a proof must not
rest on that. The test subjects are `sys` and the import system, which are always loaded.
"""

import contextlib
import os

from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.bytecode import VariableUse, summarise
from hangcheck.observe.cpython.interpreter import Interpreter
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.referents import Referents

_IMPORTLIB = "_frozen_importlib"


def _reads_known_values(interpreter: Interpreter) -> bool:
    """Read an integer, an instance, a string, a function, a line table, a tuple and bytecode."""
    objects = interpreter.objects
    version = objects.integer(interpreter.module_global("sys", "hexversion")) or 0
    spec = interpreter.module_global(_IMPORTLIB, "__spec__")
    referents = Referents(interpreter, is_third_party_code=lambda _: False)
    function = referents.function_at(interpreter.module_global(_IMPORTLIB, "_find_and_load"))
    code = function.code
    return (
        version >> 16 == 0x300 + interpreter.layout.minor
        and objects.text(objects.attribute(spec, "name")) == _IMPORTLIB
        and code.name == "_find_and_load"
        and code.variables[:1] == ["name"]
        and code.line_at(16) > code.first_line > 100
        and objects.lookup(function.globals, "__spec__") == spec
        and objects.field(interpreter.module_global("sys", "version_info"), fields.SIZE) == 5
        and VariableUse("global", "sys", ("modules", "get")) in summarise(objects, code).uses
    )


def layout_fits(interpreter: Interpreter) -> bool:
    """Return True if the interpreter's Layout passes the test.

    A right Layout fails too while the interpreter starts, and late in its exit. The setting
    HANGCHECK_LAYOUT=wrong fails every Layout, to show what happens with an unknown release.
    """
    if os.environ.get("HANGCHECK_LAYOUT") == "wrong":
        return False
    with contextlib.suppress(Unreadable, LookupError, ValueError):
        return _reads_known_values(interpreter)
    return False
