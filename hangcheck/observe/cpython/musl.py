"""Find the condition variable on which a thread waits, under the C library musl.

Under glibc a waiter's futex lies inside the condition variable. musl instead links a node on the
waiter's own stack into the variable's list, and the futex lies in that node. The layouts are those
of `struct waiter` in pthread_cond_timedwait.c, and of `_c_head` in pthread_impl.h.
"""

import contextlib
from collections.abc import Callable

from hangcheck.observe.cpython.memory import Memory, Unreadable

_FUTEX_IN_NODE = 20
_NEXT_IN_NODE = 8
_HEAD_IN_CONDITION = 8
_STACK_WORDS_EACH_SIDE = 32
_MOST_WAITERS = 2000


def awaited_condition(memory: Memory, futex: int, is_wanted: Callable[[int], bool]) -> int:
    """Return the address of the condition variable if it `is_wanted`, or else 0.

    The node does not point to its variable, but the frames around it do. They may also hold stale
    pointers, so a variable counts only if the node is on its list.
    """
    node = futex - _FUTEX_IN_NODE
    if node % 8 == 0:
        with contextlib.suppress(Unreadable):
            stack = memory.words(node - 8 * _STACK_WORDS_EACH_SIDE, 2 * _STACK_WORDS_EACH_SIDE)
            candidates = filter(is_wanted, dict.fromkeys(stack))
            return next((each for each in candidates if _has_waiter(memory, each, node)), 0)
    return 0


def _has_waiter(memory: Memory, condition: int, node: int) -> bool:
    with contextlib.suppress(Unreadable):  # The list ends in a null pointer.
        waiter = memory.word(condition + _HEAD_IN_CONDITION)
        for _ in range(_MOST_WAITERS):
            if waiter == node:
                return True
            waiter = memory.word(waiter + _NEXT_IN_NODE)
    return False
