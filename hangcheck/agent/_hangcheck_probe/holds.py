"""Keep track of the locks that each actor holds, and log each new way in which it takes one.

All the sequences of locks that an actor has held form a tree, and what it holds now is one node:

    thread.held = thread.held[tag]      # Taking a lock goes down the tree.
    thread.held = thread.held.outer     # Releasing the latest lock goes back up.

A step is logged when its node is made. After that it is one look-up in a dict, so a loop that takes
locks stays quick.
"""

from __future__ import annotations

import threading
from itertools import count
from posix import getpid

from . import log, order
from .hooks import safely

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    _NodesByTag = dict["LockTag", "HeldLocks"]
else:
    _NodesByTag = dict

BIRTH_ATTRIBUTE = "_hangcheck_born"
"""The attribute in which a thread, task or future keeps the stamp of the actor that started it."""
ACTOR_ATTRIBUTE = "_hangcheck_actor"
"""The attribute in which a thread keeps its `ActorClock`, and a task its `HeldLocks`."""

_MOST_REPEATS = 8
"""An actor logs the same fact in at most this many stretches."""
_MOST_CHILD_NODES = 1000
_MOST_COUNTED_FACTS = 20_000
_lock_numbers = count()
threads_by_ident: dict[int, Any] = threading._active  # type: ignore[attr-defined]
get_ident = threading.get_ident


class LockTag:
    """A tag stands for a lock, and does not keep it alive.

    Each lock has a second tag, `tried`, for when it is asked for without blocking or with a time
    limit. Such a request cannot hang, so it is logged as a step of its own.
    """

    __slots__ = ("is_signal", "key", "made_at", "main", "tried")

    def __init__(self, sort: str, name: str = "", main: LockTag | None = None) -> None:
        """`sort` is "thread", "task" or "process". Only a lock between processes has a `name`."""
        self.main: LockTag = main or self
        if main is None:
            self.key = (sort, name or "%d.%d" % (getpid(), next(_lock_numbers)))
            self.made_at = log.stack()[:3]
            self.is_signal = False
            """True once an actor has released the lock without taking it, so it guards nothing."""
            self.tried = LockTag(sort, main=self)

    def renew_key(self) -> None:
        """Make the lock count as a new one from now on."""
        self.key = (self.key[0], "%d.%d" % (getpid(), next(_lock_numbers)))


class HeldLocks(_NodesByTag):
    """A node of the tree. As a dict, it maps the tag of a further lock to a child node."""

    __slots__ = ("clock", "fact_counts", "outer", "tag", "taken_at")

    def __init__(self, clock: order.ActorClock, fact_counts: dict[Any, int]) -> None:
        """Make a root, which holds no lock. All nodes of a tree share these two arguments."""
        self.clock = clock
        self.fact_counts = fact_counts
        self.outer = self
        self.tag: LockTag | None = None
        """The lock that was taken last."""
        self.taken_at: list[log.Site] = []

    def path(self) -> list[HeldLocks]:
        """Return a node for each lock that is held, the outermost first."""
        nodes = []
        node = self
        while node.tag is not None:
            nodes.append(node)
            node = node.outer
        return nodes[::-1]

    def locks_for_log(self) -> list[tuple[Any, ...]]:
        """Return the key of each lock that is held, with the stack at which it was first taken."""
        outermost = {
            node.tag.key: node for node in self.path()[::-1] if node.tag and not node.tag.is_signal
        }
        return [(key, node.taken_at) for key, node in outermost.items()][::-1]

    def _new_child(self, tag: LockTag | None, taken_at: list[log.Site]) -> HeldLocks:
        node = HeldLocks(self.clock, self.fact_counts)
        node.outer = self
        node.tag = tag
        node.taken_at = taken_at
        return node

    def with_only(self, kept: list[HeldLocks]) -> HeldLocks:
        """Return a node under the same root that holds only the locks of these nodes."""
        node = self.path()[0].outer if self.tag else self
        for old in kept:
            node = node._new_child(old.tag, old.taken_at)
        return node

    def without(self, tag: LockTag, every_level: bool = False) -> HeldLocks:
        """Return the node that is left when a lock is released out of order.

        A recursive lock is released once, unless `every_level` is set.
        """
        path = self.path()
        indexes = [index for index, node in enumerate(path) if node.tag is tag]
        if not indexes and not tag.is_signal:  # Another actor has taken it.
            tag.is_signal = True
            log.record("signal", tag.key)
        released = indexes if every_level else indexes[-1:]
        return self.with_only([node for index, node in enumerate(path) if index not in released])

    def admit_fact(self, fact: Any) -> bool:
        """Count a fact under these locks, and return False once it has been logged often enough."""
        if len(self.fact_counts) > _MOST_COUNTED_FACTS:
            self.fact_counts.clear()
        key = (fact, *[node.tag for node in self.path()])
        times = self.fact_counts[key] = self.fact_counts.get(key, 0) + 1
        return times <= _MOST_REPEATS

    def _log_take(self, asked: LockTag, child: HeldLocks) -> None:
        lock = asked.main
        child.taken_at = log.stack()
        is_not_held_yet = all(node.tag is not lock for node in self.path())
        if is_not_held_yet and self.admit_fact(asked):
            can_hang = asked is lock
            self.clock.record_fact("take", self.locks_for_log(), lock.key, lock.made_at, can_hang)
            self.clock.logged_in_stretch.append((self, asked))

    def __missing__(self, asked: LockTag) -> HeldLocks:
        """Make and log the node for a step that is not in the tree yet."""
        if asked.main.is_signal:
            return self.with_only([n for n in self.path() if n.tag and not n.tag.is_signal])
        if len(self) > _MOST_CHILD_NODES:
            self.clear()
        child = self[asked] = self._new_child(asked.main, [])
        safely(self._log_take, asked, child)
        return child


class _ThisThread(threading.local):
    """`held` is the current thread's node. Python runs `__init__` once in each thread."""

    def __init__(self) -> None:
        self.become_actor(threads_by_ident.get(get_ident()))

    def become_actor(self, thread_object: Any) -> None:
        """`thread_object` is the `threading.Thread`, or None in a native thread."""
        attributes = getattr(thread_object, "__dict__", {})
        name = str(attributes.get("_name", "a native thread"))
        birth = attributes.get(BIRTH_ATTRIBUTE) or order.stamp_after_everything()
        clock = attributes[ACTOR_ATTRIBUTE] = order.ActorClock(name, birth)
        self.held = HeldLocks(clock, {})


thread = _ThisThread()


def start_afresh() -> None:
    """Give this thread a new tree, so that it logs again what it has logged before."""
    thread.held = HeldLocks(thread.held.clock, {}).with_only(thread.held.path())
