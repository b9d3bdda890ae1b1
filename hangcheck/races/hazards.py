"""Find the facts of a run that passed which could, in another order, make a hang.

There are three sorts of hazard, each with a class below. Facts are a hazard only if nothing keeps
them apart: neither an order that the probe saw, nor a lock that both actors hold.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from hangcheck.races.log import Fact, ForkFact, LockKey, Log, TakeFact, WaitFact

_MOST_SEARCH_STEPS = 1_000_000


class RingHazard(NamedTuple):
    """Each actor asks for a lock that the next one holds, all the way round."""

    facts: tuple[TakeFact, ...]


class WaitHazard(NamedTuple):
    """An actor waits while it holds a lock, and another takes that lock before it ends the wait."""

    wait: WaitFact
    take: TakeFact

    @property
    def facts(self) -> tuple[Fact, ...]:
        return self.wait, self.take


class ForkHazard(NamedTuple):
    """A process forks while another thread may hold a lock, and the child then takes its copy."""

    fork: ForkFact
    in_parent: TakeFact
    in_child: TakeFact

    @property
    def facts(self) -> tuple[Fact, ...]:
        return self.fork, self.in_parent, self.in_child


Hazard = RingHazard | WaitHazard | ForkHazard
TakesByLock = dict[Hashable, list[TakeFact]]


def _identity(fact: Fact, lock: LockKey) -> Hashable:
    """Identify a lock in the whole run. A forked child has copies of all but process locks."""
    return lock if lock[0] == "process" else (fact.pid, lock)


def _held_locks(fact: Fact) -> set[Hashable]:
    return {_identity(fact, held.lock) for held in fact.held}


def _asked_lock(take: TakeFact) -> Hashable:
    return _identity(take, take.lock)


def _precedes(log: Log, first: Fact, second: Fact) -> bool:
    """Return True if `first` must come before `second`, or has to be assumed to."""
    if first.pid == second.pid:
        return first.epoch != second.epoch or bool(second.mask >> first.bit & 1)
    # Between processes only times are known: when each began, joined a child, or got a message.
    if second.last_message_time > first.time:
        return True
    birth = log.births.get(second.pid)
    if birth is None:
        return False
    began = log.start_times.get(second.pid, birth.time)
    if began < first.time:
        return False
    parents_joins = log.join_times.get(birth.parent, [])
    return birth.parent == first.pid or any(first.time < time < began for time in parents_joins)


def _may_overlap(log: Log, one: Fact, other: Fact) -> bool:
    is_ordered = _precedes(log, one, other) or _precedes(log, other, one)
    return not is_ordered and _held_locks(one).isdisjoint(_held_locks(other))


def _could_be_on_rings(takes: list[TakeFact]) -> list[TakeFact]:
    """Drop the takes that no ring can pass through, until none of those is left.

    On a ring, someone holds the lock that a take asks for, and asks for a lock that it holds.
    """
    while True:
        asked = set(map(_asked_lock, takes))
        held = set().union(*map(_held_locks, takes))
        kept = [
            take
            for take in takes
            if _asked_lock(take) in held and not asked.isdisjoint(_held_locks(take))
        ]
        if len(kept) == len(takes):
            return kept
        takes = kept


def _ring_hazards(log: Log, takes: list[TakeFact]) -> Iterator[RingHazard]:
    """Search breadth first, so that the shortest rings are found before the limit is reached.

    A chain grows only by takes that were logged after its first, so each ring is found once.
    """
    takes = _could_be_on_rings([take for take in takes if take.held and take.can_hang])
    holders: dict[Hashable, list[int]] = defaultdict(list)
    for index, take in enumerate(takes):
        for lock in _held_locks(take):
            holders[lock].append(index)
    chains: deque[tuple[int, tuple[TakeFact, ...]]] = deque(enumerate((take,) for take in takes))
    steps = 0
    while chains and steps < _MOST_SEARCH_STEPS:
        first_index, chain = chains.popleft()
        for index in holders[_asked_lock(chain[-1])]:
            steps += 1
            take = takes[index]
            if index > first_index and all(_may_overlap(log, take, one) for one in reversed(chain)):
                if _asked_lock(take) in _held_locks(chain[0]):
                    yield RingHazard((*chain, take))
                else:
                    chains.append((first_index, (*chain, take)))
    if chains:
        log.is_cut_short = True


def _is_needed_by(wait: WaitFact, take: TakeFact) -> bool:
    """Return True if the take lay in a stretch that had to pass for the wait to end."""
    is_comparable = (take.pid, take.epoch) == (wait.pid, wait.epoch)
    return is_comparable and bool(wait.needed_bits >> take.bit & 1)


def _wait_hazards(log: Log, takes_by_lock: TakesByLock) -> Iterator[WaitHazard]:
    for wait in log.waits:
        held = _held_locks(wait)
        for lock in held:
            for take in takes_by_lock[lock]:
                if _is_needed_by(wait, take) and take.can_hang:
                    if held.isdisjoint(_held_locks(take)):
                        yield WaitHazard(wait, take)


def _fork_hazards(
    log: Log, takes: list[TakeFact], takes_by_lock: TakesByLock
) -> Iterator[ForkHazard]:
    forks = {(fork.pid, fork.number): fork for fork in log.forks}
    seen: set[Hashable] = set()
    for take in takes:
        birth = log.births.get(take.pid)
        fork = birth and forks.get((birth.parent, birth.fork_number))
        if not fork or not take.can_hang or take.lock[0] != "thread":
            continue
        if _asked_lock(take) in seen:  # Only the child's first take can find the copy locked.
            continue
        seen.add(_asked_lock(take))
        parents_lock = _identity(fork, take.lock)
        if parents_lock in _held_locks(fork):  # No other thread can hold it, then.
            continue
        for in_parent in takes_by_lock[parents_lock]:
            if _may_overlap(log, fork, in_parent):
                yield ForkHazard(fork, in_parent, take)
                break


def find_hazards(log: Log) -> Iterator[Hazard]:
    """Yield every hazard. The locks that are used as signals are first removed from the facts."""
    for fact in (*log.takes, *log.waits, *log.forks):
        fact.held = [held for held in fact.held if held.lock not in log.signal_locks]
    takes = [take for take in log.takes if take.lock not in log.signal_locks]
    takes_by_lock: TakesByLock = defaultdict(list)
    for take in takes:
        takes_by_lock[_asked_lock(take)].append(take)
    yield from _ring_hazards(log, takes)
    yield from _wait_hazards(log, takes_by_lock)
    yield from _fork_hazards(log, takes, takes_by_lock)
