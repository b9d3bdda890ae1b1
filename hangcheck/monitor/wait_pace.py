"""When to look at every actor, for the sake of the waits that may be lasting too long.

A server always makes progress somewhere, so the schedule's other checks say nothing of its
requests. Their marks are sampled steadily instead, and a look follows when one has stood a while.
"""

from collections.abc import Hashable

from hangcheck.monitor.pacing import Backoff, Budget

_NEVER = float("inf")
_SAMPLE_SHARE, _LOOK_SHARE, _OPEN_SHARE = 0.004, 0.001, 0.02
"""Shares of a core: for samples; for looks with no cause, which find greenlets; for looks while an
incident is open, which tell when it has cleared."""
_SAMPLES_A_NOTICE, _SHORTEST_PAUSE, _LONGEST_PAUSE = 12, 0.25, 60.0
_SEARCH_GROWTH = 1.5


class WaitPace:
    def __init__(self, now: float, notice: float) -> None:
        self._started, self._notice = now, notice
        self._is_server = self._has_sockets = self._has_run = False
        self.has_open_incident = False
        self._looked_at, self._look_cost = now, 0.0
        self._next_sample = self._not_before = now
        self._ripe_at = _NEVER
        """The time at which some wait will have lasted too long."""
        self._budget, self._judgements = Budget(now, 5.0, 2 * _LOOK_SHARE), Backoff()

    def _pause(self, cost: float, share: float) -> float:
        shortest = max(min(self._notice / _SAMPLES_A_NOTICE, 5.0), _SHORTEST_PAUSE)
        return min(max(shortest, cost / share), _LONGEST_PAUSE)

    @property
    def next_sample(self) -> float:
        return max(self._next_sample, self._not_before) if self._is_server else _NEVER

    @property
    def next_look(self) -> float:
        due = _NEVER
        if self._has_run and (self._is_server or self.has_open_incident):
            share = _OPEN_SHARE if self.has_open_incident else _LOOK_SHARE
            due = self._looked_at + self._pause(self._look_cost, share)
        elif self._has_sockets and not self._is_server and self._notice < _NEVER:
            # The program may have become a server since.
            due = self._started + _SEARCH_GROWTH * max(self._looked_at - self._started, 1.0)
        return max(min(due, self._ripe_at), self._not_before)

    def note_clocks(self, has_sockets: bool, has_run: bool) -> None:
        self._has_sockets = has_sockets
        self._has_run |= has_run

    def note_sample(self, cost: float, wants_look: bool, now: float) -> None:
        self._next_sample = now + self._pause(cost, _SAMPLE_SHARE)
        if wants_look and self._budget.allows(now):
            self.look_at(now)

    def note_look(self, cost: float, is_server: bool, next_overdue: float, now: float) -> None:
        if now >= self._ripe_at:
            self._budget.spend(cost)
        self._is_server |= is_server and self._notice < _NEVER
        # The first looks parse many files, which the later ones need not.
        self._look_cost = min(cost, 2 * self._look_cost) or min(cost, 0.02)
        self._has_run, self._looked_at = False, now
        # Nearly all young waits are soon over. In a server, the samples tell of those that last.
        is_young = self._is_server and next_overdue > 0.8 * self._notice
        is_wanted = not is_young and self._budget.allows(now)
        self._ripe_at = now + max(next_overdue, 0.1) if is_wanted else _NEVER

    def is_worth_judging(self, places: Hashable, now: float) -> bool:
        """Waits that a closer look has found harmless are asked about ever more rarely."""
        return self._budget.allows(now) and self._judgements.ask(places, now)

    def note_judged(self, cost: float, has_found: bool) -> None:
        if has_found:  # Once this hang has cleared, the next at the same places is news again.
            self._judgements = Backoff()
        else:
            self._budget.spend(cost)

    def look_at(self, when: float) -> None:
        self._ripe_at = min(self._ripe_at, when)

    def hold_off(self, until: float) -> None:
        self._not_before = until
