"""Read a process's progress bars and its main thread's loops, to learn its steady rhythms.

This is done every few seconds for as long as a healthy program runs, so it reads very little.
"""

import contextlib

from hangcheck.model import paths
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.files import Files
from hangcheck.observe.source.scope import Scope
from hangcheck.scene.beats import Bar, LoopState

_MOST_LOOPS = 3
_MOST_FRAMES = 100


def read_beats(program: LoadedProgram, pid: int, files: Files) -> tuple[list[Bar], list[LoopState]]:
    """Return the bars that are under way, and the state of the user's outermost loops."""
    interpreter = program.interpreter
    heap = ProcessHeap(program)
    bars = [bar for each in program.libraries.all for bar in heap.ask(each, each.read_bars) or ()]
    has_manual_bar = not all(bar.is_iterated for bar in bars)
    main_thread = interpreter.thread_states({pid}).get(pid)
    outermost_first = interpreter.consistent_stack(main_thread.address)[::-1] if main_thread else []
    loops: list[LoopState] = []
    called_in_loops: set[int] = set()
    for depth, raw in enumerate(outermost_first[:_MOST_FRAMES]):
        if len(loops) == _MOST_LOOPS:
            break
        frame = files.bare_frame(raw.code.file, raw.line, raw.code.name)
        scope = files.source(frame.file).scope(raw.line, raw.code.name) if frame.user else None
        if scope and (lines := _outermost_loop_of_any_kind(scope, raw.line)):
            variables = _variables(program, raw)
            # A freed number's address is soon used again, so an integer counts by its value too.
            values = tuple((each, program.objects.integer(each)) for each in variables.values())
            key = (pid, depth, raw.code.address, lines.start)
            loops.append(LoopState(key, paths.at(frame.file, lines.start), hash(values)))
            if has_manual_bar:
                namespace = interpreter.globals(raw) | variables
                called_in_loops |= _receivers_of_calls(program, scope, lines, namespace)
    # A bar that is updated by hand may have been left open by a loop that is long over.
    return [bar for bar in bars if bar.is_iterated or bar.key in called_in_loops], loops


def _outermost_loop_of_any_kind(scope: Scope, line: int) -> range | None:
    loops = [*scope.for_loops, *(each.lines for each in scope.loops)]
    return max((lines for lines in loops if line in lines), key=len, default=None)


def _variables(program: LoadedProgram, raw: RawFrame) -> dict[str, int]:
    """At the top level of a module, the globals are the variables."""
    interpreter = program.interpreter
    return interpreter.globals(raw) if raw.code.name == "<module>" else interpreter.variables(raw)


def _receivers_of_calls(
    program: LoadedProgram, scope: Scope, lines: range, namespace: dict[str, int]
) -> set[int]:
    """Return the objects whose methods these lines call, as in `self.bar.update()`."""
    receivers = set()
    for path in {callee.path for line in lines for callee in scope.callees.get(line, ())} - {()}:
        with contextlib.suppress(Unreadable):
            address = namespace.get(str(path[0]), 0)
            for step in path[1:]:
                is_followed = address and isinstance(step, str)  # A subscript is not followed.
                address = program.objects.attribute(address, str(step)) if is_followed else 0
            receivers.add(address)
    return receivers
