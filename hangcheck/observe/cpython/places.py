"""Where the threads of a process rest, read again and again at the least cost."""

import contextlib

from hangcheck.observe.cpython.interpreter import Interpreter
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.readings import position

_MOST_THREADS = 20_000


class Places:
    def __init__(self) -> None:
        self._known: dict[int, tuple[int, tuple[int, ...], int]] = {}
        """By thread id: its state's address, and its mark and position when last read."""

    def read(self, interpreter: Interpreter, tids: set[int]) -> dict[int, int]:
        """The positions of those that run Python code. A pool's worker is mostly where it was."""
        if len(self._known) > _MOST_THREADS:
            self._known.clear()
        found = {}
        for tid in tids & self._known.keys():
            state, mark, place = self._known[tid]
            with contextlib.suppress(Unreadable):
                if interpreter.mark(state) == mark:
                    found[tid] = place
        rest = tids - found.keys()
        for tid, each in interpreter.threads(rest).items() if rest else ():
            with contextlib.suppress(Unreadable):
                if raws := interpreter.stack(each.address):
                    found[tid] = position(raws)
                    self._known[tid] = (each.address, interpreter.mark(each.address), found[tid])
        return found
