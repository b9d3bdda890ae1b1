"""Which of glibc's or libstdc++'s locks a futex belongs to, going by the words around it."""

import contextlib
import struct

from hangcheck.model.snapshot import NativeLock
from hangcheck.observe.cpython.memory import Memory, Unreadable

_LARGEST_PID, _OWNER = 1 << 22, (1 << 30) - 1
_MOST_USERS = 10_000
_WRITE_PHASE, _WRITE_LOCKED, _READER_SHIFT = 1, 2, 3
_AWAITED_GUARD = 0x10100  # libstdc++'s guard.cc: the pending and the waiting bit


def lock_at(memory: Memory, futex: int) -> tuple[NativeLock, int]:
    """The sort of lock, and its owner where it notes one. See struct_mutex.h, struct_rwlock.h."""
    with contextlib.suppress(Unreadable):
        value, _, owner, users = struct.unpack("iIiI", memory.read(futex, 16))
        # A thread that waits on one of the mutex's conditions counts among its users too.
        if value == 2 and 0 < users < _MOST_USERS and 0 < owner < _LARGEST_PID:
            return "mutex", owner
        if value < 0 and 0 < owner == value & _OWNER:  # A robust one, whose futex names its owner.
            return "mutex", owner
        if value == _AWAITED_GUARD and futex % 8 == 0:
            return "static guard", 0
        # An rwlock has a futex for a change of phase, and after it one for writers.
        for_writers = futex % 8 == 4
        state, _, phase, writers, *padding, writer = struct.unpack(
            "IIIIIIi", memory.read(futex - 8 - 4 * for_writers, 28)
        )
        if value not in (2, 3) or any(padding) or phase > 3 or writers not in (1, 3):
            return "", 0
        if state & _WRITE_LOCKED and state & _WRITE_PHASE and 0 < writer < _LARGEST_PID:
            return "write lock" if for_writers else "read lock", writer
        if state & _WRITE_LOCKED and state >> _READER_SHIFT and not writer:
            return "write lock", 0
    return "", 0
