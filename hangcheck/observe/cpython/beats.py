"""Read a process's progress bars and its main thread's loops.

This is done every few seconds for as long as a healthy program runs, so it reads very little.
"""

import contextlib

from hangcheck.model import paths
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.files import Files
from hangcheck.observe.source.scope import Scope
from hangcheck.scene.beats import Bar, LoopState

_MOST_LOOPS, _MOST_FRAMES = 3, 100


def read_beats(program: Program, pid: int, files: Files) -> tuple[list[Bar], list[LoopState]]:
    interpreter, heap = program.interpreter, ProcessHeap(program, list)
    bars = [bar for each in program.known.all for bar in heap.ask(each, each.read_bars) or ()]
    main = interpreter.threads({pid}).get(pid)
    outermost_first = interpreter.steady_stack(main.address)[::-1] if main else []
    loops: list[LoopState] = []
    driven: set[int] = set()
    for depth, raw in enumerate(outermost_first[:_MOST_FRAMES]):
        frame = files.bare_frame(raw.code.file, raw.line, raw.code.name)
        scope = files.source(frame.file).scope(raw.line, raw.code.name) if frame.user else None
        if scope and len(loops) < _MOST_LOOPS and (lines := _outermost_loop(scope, raw.line)):
            variables = _variables(program, raw)
            # A freed number's address is soon used again, so an integer counts by its value too.
            values = tuple((each, program.objects.integer(each)) for each in variables.values())
            key = (pid, depth, raw.code.address, lines.start)
            loops.append(LoopState(key, paths.at(frame.file, lines.start), hash(values)))
            if not all(bar.is_iterated for bar in bars):
                driven |= _receivers(program, scope, lines, interpreter.globals(raw) | variables)
    # A bar that is updated by hand may have been left open by a loop that is long over.
    return [bar for bar in bars if bar.is_iterated or bar.key in driven], loops


def _outermost_loop(scope: Scope, line: int) -> range | None:
    loops = [*scope.for_loops, *(range(loop.line, last + 1) for last, loop in scope.loops)]
    return max((lines for lines in loops if line in lines), key=len, default=None)


def _variables(program: Program, raw: RawFrame) -> dict[str, int]:
    interpreter = program.interpreter
    return interpreter.globals(raw) if raw.code.name == "<module>" else interpreter.variables(raw)


def _receivers(program: Program, scope: Scope, lines: range, names: dict[str, int]) -> set[int]:
    """Return the objects whose methods these lines call, as in `self.bar.update()`."""
    found = set()
    for steps in {steps for line in lines for steps, _ in scope.callees.get(line, ()) if steps}:
        with contextlib.suppress(Unreadable):
            address = names.get(str(steps[0]), 0)
            for step in steps[1:]:
                address = address and program.objects.attribute(address, str(step))
            found.add(address)
    return found
