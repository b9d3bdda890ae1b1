"""Tell which of glibc's or libstdc++'s locks a futex belongs to, and who owns that lock.

The kernel shows only the futex's address. So the words around it are compared with each layout, in
glibc's struct_mutex.h and struct_rwlock.h. musl's locks are laid out otherwise, and match none.
"""

import contextlib
import struct

from hangcheck.model.snapshot import NativeLock
from hangcheck.observe.cpython.memory import Memory, Unreadable

_MUTEX = struct.Struct("iIiI")
"""The fields are __lock (the futex), __count, __owner and __nusers."""
_RWLOCK = struct.Struct("IIIIIIi")
"""The fields are __readers, __writers, two futexes, two words of padding and __cur_writer."""

_PID_LIMIT = 1 << 22
_FUTEX_TID_MASK = (1 << 30) - 1
_LOCKED_WITH_WAITERS = 2
_MOST_MUTEX_USERS = 10_000
"""A mutex's users are its owner, and each thread that waits on one of its conditions."""

# An rwlock's __readers has two flags in its low bits, and above them the number of readers.
_WRITE_PHASE = 1
_WRITE_LOCKED = 2
_READER_SHIFT = 3

_AWAITED_GUARD = 0x10100
"""A C++ static variable's guard has its pending and waiting bits set (libstdc++'s guard.cc)."""


def identify_lock(memory: Memory, futex: int) -> tuple[NativeLock, int]:
    """Return the kind of lock and its owner's id. Each is empty or 0 where it is not known."""
    with contextlib.suppress(Unreadable):
        value, _, owner, users = _MUTEX.unpack(memory.read(futex, _MUTEX.size))
        is_plausible = 0 < users < _MOST_MUTEX_USERS and 0 < owner < _PID_LIMIT
        if value == _LOCKED_WITH_WAITERS and is_plausible:
            return "mutex", owner
        # The futex of a robust mutex repeats the owner, with the top bit set for its waiters.
        if value < 0 and 0 < owner == value & _FUTEX_TID_MASK:
            return "mutex", owner
        if value == _AWAITED_GUARD and futex % 8 == 0:
            return "static guard", 0
        return _identify_rwlock(memory, futex, value)
    return "", 0


def _identify_rwlock(memory: Memory, futex: int, value: int) -> tuple[NativeLock, int]:
    """An rwlock has a futex at offset 8 for a change of phase, and one at 12 for writers."""
    is_writers_futex = futex % 8 == 4
    start = futex - (12 if is_writers_futex else 8)
    fields = _RWLOCK.unpack(memory.read(start, _RWLOCK.size))
    readers, _, phase_futex, writers_futex, *padding, writer = fields
    # Each futex is 0 or 1, plus 2 while a thread waits on it. A writer has set its futex to 1.
    if value not in (2, 3) or any(padding) or phase_futex > 3 or writers_futex not in (1, 3):
        return "", 0
    if not readers & _WRITE_LOCKED:
        return "", 0
    if readers & _WRITE_PHASE and 0 < writer < _PID_LIMIT:
        return ("write lock" if is_writers_futex else "read lock"), writer
    if readers >> _READER_SHIFT and not writer:
        return "write lock", 0  # Readers hold the lock, and it does not record who they are.
    return "", 0
