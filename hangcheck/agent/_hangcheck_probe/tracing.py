"""Have `shake.py` called at the user's lines, in every thread.

From Python 3.12 on this uses `sys.monitoring`, which has room for several tools. Before that, a
thread has only one trace function. The probe takes it, and passes each event on to the function
that coverage.py or a debugger believes it has set.
"""

from __future__ import annotations

import os
import sys
import threading

from . import hooks, log, shake
from .hooks import safely

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

_monitoring: Any = getattr(sys, "monitoring", None)
_UNRESERVED_TOOL_IDS = (4, 3)
"""CPython sets the other ids aside for debuggers, coverage, profilers and optimisers."""
_real_settrace = sys.settrace
_real_gettrace = sys.gettrace
_programs = threading.local()
"""`_programs.trace` is the trace function that the program believes to be set in this thread."""


def _trace_call(frame: FrameType, event: str, argument: Any) -> Any:
    """Return the trace function for a new frame, which serves both the probe and the program."""
    programs_trace = _programs.__dict__.get("trace")
    programs_trace = programs_trace and programs_trace(frame, event, argument)
    function = None
    if log.is_user_file(frame.f_code.co_filename):
        function = safely(shake.traced_function, frame.f_code)
    if function is None and programs_trace is None:
        return None
    if function and function.inner_places:
        frame.f_trace_opcodes = True

    def trace_frame(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal programs_trace, function
        if function and event == "opcode":
            safely(function.at_instruction, frame, frame.f_lasti)
            return trace_frame
        if programs_trace and _programs.trace:
            programs_trace = programs_trace(frame, event, argument) or programs_trace
        if function and event == "line" and not safely(function.at_line, frame, frame.f_lineno):
            function = None
            frame.f_trace_opcodes = False
            frame.f_trace_lines = bool(programs_trace)
        return trace_frame

    return trace_frame


def _settrace_for_program(function: Any) -> None:
    _programs.trace = function
    _real_settrace(_trace_call)


def _gettrace_for_program() -> Any:
    current = _real_gettrace()
    return _programs.__dict__.get("trace") if current is _trace_call else current


def _trace_this_thread(*_: Any) -> None:
    if _real_gettrace() is None:
        _real_settrace(_trace_call)


def _install_trace_function(callback_takers: list[str]) -> None:
    # The C tracer of coverage.py would replace the probe's, without a call of `sys.settrace`.
    os.environ.setdefault("COVERAGE_CORE", "pytrace")
    sys.settrace = _settrace_for_program
    sys.gettrace = _gettrace_for_program
    hooks.around("threading:Thread._set_ident", before=_trace_this_thread)
    for path in callback_takers:
        hooks.around_callbacks(path, before=_trace_this_thread)
    _settrace_for_program(_real_gettrace())


def _install_monitoring() -> None:
    tool = next(tool for tool in _UNRESERVED_TOOL_IDS if _monitoring.get_tool(tool) is None)
    events = _monitoring.events
    disable = _monitoring.DISABLE  # A callback returns this to get no more events from that spot.

    def on_start(code: CodeType, _: int) -> Any:
        function = safely(shake.traced_function, code)
        if function:
            wanted = events.LINE | events.INSTRUCTION if function.inner_places else events.LINE
            _monitoring.set_local_events(tool, code, wanted)
        return disable

    def on_line(code: CodeType, number: int) -> Any:
        function = safely(shake.traced_function, code)
        return None if function and safely(function.at_line, log.getframe(1), number) else disable

    def on_instruction(code: CodeType, offset: int) -> Any:
        function = safely(shake.traced_function, code)
        if function and offset in function.inner_places:
            return safely(function.at_instruction, log.getframe(1), offset)
        return disable

    _monitoring.use_tool_id(tool, "hangcheck")
    _monitoring.register_callback(tool, events.PY_START, on_start)
    _monitoring.register_callback(tool, events.LINE, on_line)
    _monitoring.register_callback(tool, events.INSTRUCTION, on_instruction)
    _monitoring.set_events(tool, events.PY_START)


def restart() -> None:
    """Bring back the events that were disabled, since a new seed has its pauses elsewhere."""
    if _monitoring:
        _monitoring.restart_events()


def install(callback_takers: list[str]) -> None:
    """`callback_takers` are the functions that hand a runtime what its own threads will call."""
    if _monitoring:
        _install_monitoring()
    else:
        _install_trace_function(callback_takers)
