"""Tell where the threads of a process rest, again and again and at the least cost.

A pool's worker is mostly where it was before. So a thread's whole stack is read only when the
fingerprint of its two innermost frames has changed.
"""

import contextlib
from typing import NamedTuple

from hangcheck.observe.cpython.interpreter import Interpreter
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.readings import position_of

_MOST_REMEMBERED_THREADS = 20_000


class _RememberedPlace(NamedTuple):
    thread_state: int
    fingerprint: tuple[int, ...]
    position: int


class ThreadPositions:
    """The last known position of each thread of one process."""

    def __init__(self) -> None:
        self._by_tid: dict[int, _RememberedPlace] = {}

    def read(self, interpreter: Interpreter, tids: set[int]) -> dict[int, int]:
        """Return the positions of those of these threads that run Python code."""
        if len(self._by_tid) > _MOST_REMEMBERED_THREADS:
            self._by_tid.clear()
        positions = {}
        for tid in tids & self._by_tid.keys():
            place = self._by_tid[tid]
            with contextlib.suppress(Unreadable):
                if interpreter.stack_fingerprint(place.thread_state) == place.fingerprint:
                    positions[tid] = place.position
        moved_or_new = tids - positions.keys()
        if not moved_or_new:
            return positions
        for tid, state in interpreter.thread_states(moved_or_new).items():
            with contextlib.suppress(Unreadable):
                if stack := interpreter.stack(state.address):
                    positions[tid] = position_of(stack)
                    fingerprint = interpreter.stack_fingerprint(state.address)
                    self._by_tid[tid] = _RememberedPlace(state.address, fingerprint, positions[tid])
        return positions
