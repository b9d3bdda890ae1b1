"""Find the locks that a frame holds.

    with self.lock:         # This is exact: the block keeps the lock's `__exit__` on its stack.
        ...
    self.lock.acquire()     # This is a bare hold, which only the source above the line shows.

A plain lock does not record its owner, so this is the only way to name the holder. It covers the
types that a library module describes as `held`. `claims.py` covers locks of other classes.
"""

import contextlib
from dataclasses import replace

from hangcheck.model.snapshot import Hold
from hangcheck.observe.cpython import context_managers
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.shapes import Shapes
from hangcheck.observe.cpython.sources import FrameSources
from hangcheck.observe.source.scope import Scope

_LINKS_TO_INNER_LOCK = ("lock", "semlock", "block")
"""By these links an object such as a condition leads to the lock that it wraps."""
_DEEPEST_NESTING = 2
_MOST_ATTRIBUTES = 40


def _as_lent(holds: list[Hold]) -> list[Hold]:
    return [replace(hold, lent=True) for hold in holds]


class HoldFinder:
    def __init__(self, program: LoadedProgram, shapes: Shapes, sources: FrameSources) -> None:
        self._interpreter = program.interpreter
        self._objects = program.objects
        self._libraries = program.libraries
        self._shapes = shapes
        self._sources = sources

    def holds_of(
        self, raw: RawFrame, line: int, scope: Scope | None, values: dict[str, int], depth: int = 0
    ) -> list[Hold]:
        """With no scope, only the frame's `with` blocks are found, and not their lines.

        `values` has the frame's variables and expressions. `depth` counts the context managers
        and generators through which this frame was reached.
        """
        holds = self._holds_by_with(raw, line, scope, values, depth)
        if scope:
            holds += self._bare_holds(line, scope, values)
            if depth == 0:
                holds += _as_lent(self._holds_of_generators(raw, values))
        return holds

    def _holds_by_with(
        self, raw: RawFrame, line: int, scope: Scope | None, values: dict[str, int], depth: int
    ) -> list[Hold]:
        holds = []
        items = scope.with_items_around(line) if scope else []
        for index, manager in enumerate(self._interpreter.open_context_managers(raw)):
            # An item such as `lock_for(key)` has no known value, and is matched by its position.
            matches = [item for item in items if values.get(item.expression) == manager]
            matches = matches or items[index:]
            taken_at = matches[0].line if matches else 0
            for hold in self._holds_of_manager(manager, depth):
                holds.append(Hold(hold.lock, taken_at, hold.bare, hold.lent))
        return holds

    def _bare_holds(self, line: int, scope: Scope, values: dict[str, int]) -> list[Hold]:
        """An item that was taken from a queue, to be put back later, is a hold on that queue."""
        holds = []
        for expression, taken_at in scope.acquired_before(line).items():
            address = values.get(expression, 0)
            is_queue = self._shapes.copy(address) and self._shapes.shape(address).queue
            lock = address if is_queue else self._lock_inside(address)
            if lock:
                holds.append(Hold(lock, taken_at, bare=True))
        return holds

    def _holds_of_generators(self, raw: RawFrame, values: dict[str, int]) -> list[Hold]:
        holds = []
        for paused in context_managers.driven_generators(self._interpreter, raw, values.values()):
            with contextlib.suppress(Unreadable):
                holds += self._holds_of_paused(paused, 0)
        return holds

    def _holds_of_paused(self, raw: RawFrame | None, depth: int) -> list[Hold]:
        """The lines are dropped, since they belong to the generator and not to the holder."""
        if raw is None:
            return []
        scope = self._sources.scope_of(self._sources.location(raw.code, raw.line))
        values = self._sources.values_in(raw, scope)
        holds = self.holds_of(raw, raw.line, scope, values, depth + 1)
        return [Hold(hold.lock, lent=hold.lent) for hold in holds]

    def _holds_of_manager(self, manager: int, depth: int) -> list[Hold]:
        """Return the locks that a context manager holds while its block runs."""
        if lock := self._lock_inside(manager):
            return [Hold(lock)]
        objects = self._objects
        kind = objects.type_of(manager)
        if depth > _DEEPEST_NESTING or not kind.is_python_class:
            return []
        if self._shapes.is_resource(manager):
            return []
        if context_managers.is_made_from_generator(kind):
            paused = context_managers.paused_frame(self._interpreter, manager)
            return self._holds_of_paused(paused, depth)
        if context_managers.is_exit_stack(kind):
            callbacks = context_managers.exit_callbacks(objects, manager)
            entered = filter(None, map(objects.bound_self, callbacks))
            holds = [hold for each in entered for hold in self._holds_of_manager(each, depth + 1)]
            return _as_lent(holds)
        # The `__enter__` of any other class has probably taken the locks that the instance keeps.
        attributes = list(objects.attributes(manager).values())[:_MOST_ATTRIBUTES]
        return [Hold(lock, bare=True) for lock in map(self._lock_inside, attributes) if lock]

    def _lock_inside(self, address: int) -> int:
        """Return the lock that an object is or wraps, or else 0."""
        while obj := self._shapes.copy(address):
            if self._libraries.shape(obj.type).held:
                return address
            address = next(filter(None, map(obj.link, _LINKS_TO_INNER_LOCK)), 0)
        return 0
