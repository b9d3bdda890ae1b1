"""Find the facts of a run that passed which could, in another order, make a hang."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator
from typing import Literal, NamedTuple

from hangcheck.races.log import Fact, Hold, Log

_MOST_STEPS = 1_000_000


class Hazard(NamedTuple):
    sort: Literal["ring", "wait", "fork"]
    facts: tuple[Fact, ...]
    """ring: each takes a lock that the next holds. wait: the wait, and the taking that it needs.
    fork: the fork, the other thread's taking, and the child's."""


def _key(fact: Fact, lock: Hashable) -> Hashable:
    """A forked child has copies of all but the shared locks."""
    return lock if isinstance(lock, tuple) and lock[0] == "process" else (fact.pid, lock)


def _holds(fact: Fact) -> set[Hashable]:
    return {_key(fact, hold.lock) for hold in fact.held}


def hold_of(fact: Fact, lock: Hashable) -> Hold:
    return next(hold for hold in fact.held if hold.lock == lock)


def _precedes(log: Log, first: Fact, second: Fact) -> bool:
    if first.pid == second.pid:
        return first.epoch != second.epoch or bool(second.mask >> first.bit & 1)
    # Between processes only this is known: when each began, joined one, or heard from any.
    if second.heard > first.time:
        return True
    birth = log.births.get(second.pid)
    if birth is None or (began := log.starts.get(second.pid, birth.time)) < first.time:
        return False
    joins = log.joins.get(birth.parent, [])
    return birth.parent == first.pid or any(first.time < time < began for time in joins)


def may_overlap(log: Log, one: Fact, other: Fact) -> bool:
    is_apart = _precedes(log, one, other) or _precedes(log, other, one)
    return not is_apart and _holds(one).isdisjoint(_holds(other))


def _on_rings(edges: list[Fact]) -> list[Fact]:
    """Peel off locks that are never taken under another, or never held over one."""
    while True:
        taken = {_key(edge, edge.lock) for edge in edges}
        held = set().union(*map(_holds, edges))
        kept = [e for e in edges if _key(e, e.lock) in held and not taken.isdisjoint(_holds(e))]
        if len(kept) == len(edges):
            return kept
        edges = kept


def _rings(log: Log, takes: list[Fact]) -> Iterator[Hazard]:
    """The shortest first. Each ring is found from its earliest fact."""
    edges = _on_rings([fact for fact in takes if fact.held and fact.waits])
    holders: dict[Hashable, list[int]] = defaultdict(list)
    for index, edge in enumerate(edges):
        for lock in _holds(edge):
            holders[lock].append(index)
    chains: deque[tuple[int, tuple[Fact, ...]]] = deque(enumerate((edge,) for edge in edges))
    steps = 0
    while chains and steps < _MOST_STEPS:
        first, chain = chains.popleft()
        for index in holders[_key(chain[-1], chain[-1].lock)]:
            edge, steps = edges[index], steps + 1
            if index > first and all(may_overlap(log, edge, each) for each in reversed(chain)):
                if _key(edge, edge.lock) in _holds(chain[0]):
                    yield Hazard("ring", (*chain, edge))
                else:
                    chains.append((first, (*chain, edge)))
    log.is_cut_short |= bool(chains)


def _waits(log: Log, by_lock: dict[Hashable, list[Fact]]) -> Iterator[Hazard]:
    for wait in log.waits:
        for take in (take for lock in _holds(wait) for take in by_lock[lock]):
            is_needed = (take.pid, take.epoch) == (
                wait.pid,
                wait.epoch,
            ) and wait.news >> take.bit & 1
            if is_needed and take.waits and _holds(take).isdisjoint(_holds(wait)):
                yield Hazard("wait", (wait, take))


def _forks(log: Log, takes: list[Fact], by_lock: dict[Hashable, list[Fact]]) -> Iterator[Hazard]:
    forks, seen = {(fork.pid, fork.number): fork for fork in log.forks}, Counter[Hashable]()
    for take in takes:
        birth = log.births.get(take.pid)
        fork = birth and forks.get((birth.parent, birth.fork))
        if not fork or not take.waits or take.lock[0] != "thread":
            continue
        seen[take.pid, take.lock] += 1
        if seen[take.pid, take.lock] == 1 and (fork.pid, take.lock) not in _holds(fork):
            others = (o for o in by_lock[fork.pid, take.lock] if may_overlap(log, fork, o))
            if other := next(others, None):
                yield Hazard("fork", (fork, other, take))


def find(log: Log) -> Iterator[Hazard]:
    for fact in (*log.takes, *log.waits, *log.forks):
        fact.held = [hold for hold in fact.held if hold.lock not in log.signals]
    takes = [fact for fact in log.takes if fact.lock not in log.signals]
    by_lock: dict[Hashable, list[Fact]] = defaultdict(list)
    for take in takes:
        by_lock[_key(take, take.lock)].append(take)
    yield from _rings(log, takes)
    yield from _waits(log, by_lock)
    yield from _forks(log, takes, by_lock)
