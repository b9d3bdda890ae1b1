"""One module a kind. Each looks for its own pattern in the graph, and returns the witness.

No kind is concluded because the others failed. If no pattern is found, the kind is `unknown`. The
order below matters only where several patterns are there at once: the earliest cause is named.
"""

import logging
from collections.abc import Callable
from typing import get_args

from hangcheck.causes import (
    abandoned_lock,
    busy_loop,
    callback_deadlock,
    collective_mismatch,
    dead_worker,
    exit_blocked,
    external_wait,
    fork_after_init,
    gil_held,
    lock_cycle,
    orphaned_wait,
    past,
    pipe_deadlock,
    pool_starvation,
    self_deadlock,
    slow,
    stopped,
    unknown,
)
from hangcheck.causes.finding import Finding, listed
from hangcheck.graph.sets import StuckSet
from hangcheck.model.diagnosis import Kind
from hangcheck.scene.actors import Actor

Pattern = Callable[[StuckSet, list[Actor]], Finding | None]
"""A pattern is given the stuck set, and the actors of it from which to start looking."""

WHOLE_PROCESS: list[Pattern] = [stopped.find, gil_held.find]
"""What keeps a whole process from running. That is a fault only if the main thread needs it."""

ANYWHERE: list[Pattern] = [
    fork_after_init.find,
    callback_deadlock.find,
    pool_starvation.find,
    self_deadlock.find,
    lock_cycle.find,
    abandoned_lock.find,
]
"""The patterns that are faults wherever they are."""

AT_END: list[Pattern] = [
    dead_worker.find,
    busy_loop.find_circling,
    exit_blocked.find,
    abandoned_lock.find_at_end,
    pool_starvation.find_at_end,
    pipe_deadlock.find,
    exit_blocked.find_in_child,
    collective_mismatch.find,
    busy_loop.find,
    slow.find,
    external_wait.find,
    orphaned_wait.find,
]
"""The waits that are faults only where a chain ends in them."""

# This order is among separate stuck sets. Within one ring, `lock_cycle` gives way to a full pipe.
EARLIEST_FIRST: list[Kind] = [
    "stopped", "gil-held", "fork-after-init", "callback-deadlock", "pool-starvation",
    "self-deadlock", "lock-cycle", "abandoned-lock", "dead-worker", "pipe-deadlock",
]  # fmt: skip
EARLIEST_FIRST += [kind for kind in get_args(Kind) if kind not in EARLIEST_FIRST]

log = logging.getLogger("hangcheck.diagnose")


def of_main(stuck: StuckSet) -> Finding:
    """Why the main thread gets nowhere. Those whom it waits for are searched before the rest."""
    patterns = WHOLE_PROCESS + ANYWHERE
    finding = _first(stuck, patterns, list(stuck.awaited)) or _first(stuck, patterns, stuck.others)
    finding = finding or _at_end(stuck)
    # A dump cannot show that a server's handlers are stuck, but they say more than its listener.
    if finding.is_idle and stuck.snapshot.origin == "dump":
        for waiter in (actor for actor in stuck.others if actor.wait.kind == "lock"):
            return _at_end(StuckSet(stuck.graph, [waiter], [*stuck.awaited, *stuck.others]))
    return finding


def beside_main(stuck: StuckSet, with_ends: bool) -> Finding | None:
    """Why these actors get nowhere, whatever the main thread does."""
    finding = _first(stuck, ANYWHERE, list(stuck.awaited))
    finding = finding or (_first(stuck, AT_END, stuck.ends) if with_ends else None)
    return finding and past.with_exception(stuck, finding)


def at_work(stuck: StuckSet, workers: list[Actor]) -> Finding:
    """Something runs on the main thread's behalf, which need not be getting anywhere."""
    patterns: list[Pattern] = [
        callback_deadlock.find_behind_spinner,
        busy_loop.find_inside_library,
        busy_loop.find_repeating,
        dead_worker.find_crash_loop,
    ]
    finding = _first(stuck, [gil_held.find], list(stuck.awaited)) or _first(
        stuck, patterns, workers
    )
    return past.with_exception(stuck, finding) if finding else slow.describe(stuck, workers)


def _at_end(stuck: StuckSet) -> Finding:
    # Where some tasks were not read, the chain may only seem to end.
    ends = [actor for actor in stuck.ends if not actor.process.has_unread_tasks]
    return past.with_exception(stuck, _first(stuck, AT_END, ends) or unknown.describe(stuck))


def _first(stuck: StuckSet, patterns: list[Pattern], actors: list[Actor]) -> Finding | None:
    if not actors:
        return None
    log.debug("Searching from %s:", listed(map(repr, actors), 8))
    for index, pattern in enumerate(patterns):
        finding = pattern(stuck, actors)
        if finding:
            log.debug("  %s: found, with the witness %s", _name(pattern), finding.witness[:8])
            log.debug("  Not tried: %s", ", ".join(map(_name, patterns[index + 1 :])) or "none")
            return finding
        log.debug("  %s: no witness", _name(pattern))
    return None


def _name(pattern: Pattern) -> str:
    return f"{pattern.__module__.rpartition('.')[2]}.{pattern.__name__}"
