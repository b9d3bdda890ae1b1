"""Find an interpreter's signal handlers: those set from Python, and those set by native code.

A handler may end a wait, so a proof must know of each. The agent keeps a list of them. With no
agent, the `_signal` module's own table is searched for in memory.
"""

import contextlib
import signal
import struct
from typing import NamedTuple

from hangcheck import agent
from hangcheck.model.snapshot import Process
from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.agent_state import is_agent_active
from hangcheck.observe.cpython.interpreter import Interpreter
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.signals import signal_name

NATIVE_HANDLER = "native code"
"""The name that `Process.handlers` gives to a handler that Python knows nothing of."""

_AGENT_SIGNALS = (agent.ASK, agent.DUMP_ALL, agent.DUMP_ONE, agent.WAKE)
_IGNORED_NATIVE_SIGNALS = {
    "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS", "SIGPIPE",  # Faults
    "SIG32", "SIG33",  # The C library's own
    "SIGWINCH",  # A resized terminal
    "SIGALRM",  # The proof asks about alarms separately.
    *map(signal_name, _AGENT_SIGNALS),
}  # fmt: skip
"""No one sends these signals to wake a program, so a native handler for one does not count."""

_SIGNAL_COUNT = 65  # NSIG
_FIRST_RESERVED_SIGNAL = 32
_TABLE_ENTRY_SIZE = 16
_CHUNK_SIZE = 1 << 16
_CHUNKS_NEAREST_FIRST = sorted(range(-16, 32), key=abs)
"""The search covers 1 MiB before `_PyRuntime` and 2 MiB after it."""

_table_by_runtime: dict[tuple[int, int], int] = {}
"""The key is the runtime's address and size."""


class ProgramHandlers(NamedTuple):
    name_by_signal: dict[str, str]
    signal_by_code: dict[int, str]
    """The key is the address of a handler's code object."""


def _read_table(interpreter: Interpreter, table: int, sig_dfl: int) -> list[int] | None:
    """Return each signal's handler, or None if this is not the table.

    The test is that no one can handle SIGKILL or SIGSTOP.
    """
    with contextlib.suppress(Unreadable):
        handlers = interpreter.memory.words(table, 2 * _SIGNAL_COUNT)[1::2]
        if handlers[signal.SIGKILL] == handlers[signal.SIGSTOP] == sig_dfl and all(handlers[1:]):
            return handlers
    return None


def _search_for_table(interpreter: Interpreter, sig_dfl: int) -> int:
    """The `_signal` module's table lies in the runtime's struct, or among the statics near it.

    Each entry is a flag and a handler. The C library keeps signals 32 and 33 to itself, so their
    handler is None. With the default handler of signal 31, that makes a pattern to look for.
    """
    none = interpreter.module_global("builtins", "None")
    pattern = struct.pack("5Q", sig_dfl, 0, none, 0, none)
    runtime_page = interpreter.runtime.address - interpreter.runtime.address % 4096
    for chunk in _CHUNKS_NEAREST_FIRST:
        start = runtime_page + chunk * _CHUNK_SIZE
        data = interpreter.memory.read_some(start, _CHUNK_SIZE + len(pattern))
        if (offset := data.find(pattern)) >= 0:
            first_reserved_entry = start + offset + 8
            return first_reserved_entry - _FIRST_RESERVED_SIGNAL * _TABLE_ENTRY_SIZE
    return 0


def _handlers_in_signal_module(interpreter: Interpreter) -> dict[int, int] | None:
    sig_dfl = interpreter.module_global("_signal", "SIG_DFL")
    if not sig_dfl:
        return None
    runtime = (interpreter.runtime.address, interpreter.runtime.size)
    if runtime not in _table_by_runtime:
        _table_by_runtime[runtime] = _search_for_table(interpreter, sig_dfl)
    handlers = _read_table(interpreter, _table_by_runtime[runtime], sig_dfl)
    if handlers is None:
        return None
    # SIG_DFL and SIG_IGN are integers. None stands for a handler that was there before Python.
    placeholder_types = {"int", "NoneType"}
    return {
        number: handler
        for number, handler in enumerate(handlers)
        if number and number not in _AGENT_SIGNALS
        if placeholder_types.isdisjoint(interpreter.objects.type_of(handler).bases)
    }


def python_handlers(interpreter: Interpreter) -> dict[int, int] | None:
    """Return the address of each signal's Python handler, or None if they cannot be found.

    The agent's list comes first, since it leaves out a handler that only keeps a test's time limit.
    """
    if not is_agent_active(interpreter):
        return _handlers_in_signal_module(interpreter)
    objects = interpreter.objects
    pairs = objects.dict_pairs(interpreter.module_global(agent.MODULE, "HANDLERS"))
    return {objects.integer(number) or 0: handler for number, handler in pairs}


def _name_and_code(program: LoadedProgram, handler: int) -> tuple[str, int]:
    """Return a handler's dotted name and its code object, which is 0 if it has none."""
    objects = program.objects
    while objects.type_of(handler).name in ("method", "functools.partial"):
        handler = objects.field(handler, fields.METHOD_FUNCTION)
    kind = objects.type_of(handler)
    code = program.referents.function_at(handler).code.address if kind.name == "function" else 0
    return program.dotted_name(handler) or kind.name, code


def read_handlers(program: LoadedProgram, process: Process) -> ProgramHandlers | None:
    """Find all handlers but those that only do what Ctrl-C does anyway. None means "unknown".

    A signal has a native handler if the kernel says that it is caught, and Python has no handler.
    """
    from_python = python_handlers(program.interpreter)
    if from_python is None:
        return None
    not_native = _IGNORED_NATIVE_SIGNALS.union(map(signal_name, from_python))
    native = (name for name in process.caught if name not in not_native)
    handlers = ProgramHandlers(dict.fromkeys(native, NATIVE_HANDLER), {})
    for number, handler in from_python.items():
        name, code = _name_and_code(program, handler)
        if number == signal.SIGINT and name in program.libraries.with_trait("default handler"):
            continue
        handlers.name_by_signal[signal_name(number)] = name.rpartition(".")[2]
        handlers.signal_by_code[code] = signal_name(number)
    return handlers
