"""An incident is one hang over time. It is opened, perhaps updated, and then cleared or ended.

`cleared` means that the wait came to an end. `ended` means that the program did, while it hung.
"""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from hangcheck.monitor.schedule import Actors, Hang, Schedule

if TYPE_CHECKING:
    from hangcheck.diagnose import Verdict
    from hangcheck.model.diagnosis import Diagnosis

Reason = Hang | Literal["timeout", "interrupted", "silent"]
"""`silent` says that the user's sign of progress has stopped, or a steady rhythm has."""

_WINDING_DOWN = 5.0
"""For this many seconds after Ctrl-C, a program's activity is clean-up, and no recovery."""


class Incident:
    def __init__(self, reason: Reason, stands_until: float) -> None:
        self.reason = reason
        """The reason that opened the incident, unless a stuck set or Ctrl-C has replaced it."""
        self.actors: Actors = frozenset()
        """The proven stuck set, if there is one."""
        self.held_up: Actors = frozenset()
        """The actors that have waited too long. Others that wait at their places join them."""
        self.stands_until = stands_until
        """With neither of those, any progress after this monotonic time clears the incident."""
        self.fingerprints: set[str] = set()
        """Of each diagnosis so far, since a closer look may name another kind."""

    @property
    def is_partial(self) -> bool:
        """The rest of the program still runs."""
        return bool(self.actors or self.held_up)


class Event(NamedTuple):
    name: Literal["opened", "updated", "cleared", "ended"]
    incident: Incident
    reason: Reason | None = None
    """Only `opened` and `updated` have a reason and a verdict, which are the latest finding."""
    verdict: "Verdict | None" = None
    actors: Actors = frozenset()
    """Those whom the finding is about, if that is not the whole program."""

    @property
    def outcome(self) -> Literal["hung", "stalled", "timeout"] | None:
        """The reason, if it is one for which the program or the test is to be ended."""
        return self.reason if self.reason in ("hung", "stalled", "timeout") else None

    @property
    def is_unexplained(self) -> bool:
        """The hang is only likely, and no kind fits it."""
        verdict = self.verdict if self.reason == "likely" else None
        return verdict is not None and verdict.diagnosis.kind == "unknown"


class Incidents:
    """The open incidents of one program. Every event is made here."""

    def __init__(self, schedule: Schedule, survive: Callable[[Callable[[], Any]], Any]) -> None:
        self._schedule, self._survive = schedule, survive
        self._open: list[Incident] = []
        self._last_compared: Verdict | None = None

    def record(
        self, reason: Reason, verdict: "Verdict | None", actors: Actors = frozenset()
    ) -> Event:
        """Open an incident, or update the one that is about the same hang."""
        diagnosis = self._survive(lambda: verdict.about(actors)) if verdict else None
        known = self._same_hang(diagnosis, actors)
        incident = known or Incident(reason, self._schedule.last_progress)
        if not known:
            self._open.append(incident)
        incident.fingerprints |= {diagnosis.fingerprint} if diagnosis else set()
        if reason == "likely_set":
            incident.reason = incident.reason if incident.actors else reason
            incident.held_up |= actors
        elif actors or reason == "interrupted":
            # Ctrl-C itself moves the main thread on, so only later progress shows a recovery.
            incident.reason, incident.actors = reason, actors
            incident.held_up = incident.held_up if actors else frozenset()
            incident.stands_until = time.monotonic() + _WINDING_DOWN
        self._schedule.waits.has_open_incident = any(each.is_partial for each in self._open)
        return Event("updated" if known else "opened", incident, reason, verdict, actors)

    def _same_hang(self, diagnosis: "Diagnosis | None", actors: Actors) -> Incident | None:
        """The same bug, or a hang that one of the same actors is part of, is the same incident."""
        keys = set(dict(actors))
        if diagnosis:
            keys |= {row.actor for row in diagnosis.stuck} | {row.actor for row in diagnosis.chain}
        for incident in self._open:
            if diagnosis and diagnosis.fingerprint in incident.fingerprints:
                return incident
            if not keys.isdisjoint(dict(incident.actors | incident.held_up)):
                return incident
        return next((each for each in self._open if not each.is_partial), None)

    def covers(self, actor: tuple[str, str]) -> bool:
        """Whether an open incident has this actor, or another that waits at the same place."""
        members = (member for each in self._open for member in each.actors | each.held_up)
        return any(key == actor[0] or place == actor[1] for key, place in members)

    def clear_recovered(self, latest: "Verdict | None", is_silent: bool = False) -> list[Event]:
        """Clear each incident whose wait has come to an end."""
        fresh, self._last_compared = latest if latest is not self._last_compared else None, latest

        def has_recovered(incident: Incident) -> bool:
            if incident.reason == "silent":
                return not is_silent  # The program may have been computing all along.
            if not incident.is_partial:
                return self._schedule.last_progress > incident.stands_until
            return bool(fresh and self._survive(lambda: not self._stands(incident, fresh)))

        recovered = list(filter(has_recovered, self._open))
        self._open = [incident for incident in self._open if incident not in recovered]
        self._schedule.waits.has_open_incident = any(each.is_partial for each in self._open)
        for incident in (each for each in recovered if each.actors in self._schedule.told):
            self._schedule.told.remove(incident.actors)
        return [Event("cleared", incident) for incident in recovered]

    def _stands(self, incident: Incident, verdict: "Verdict") -> bool:
        if incident.actors and verdict.has_all(incident.actors):
            return True
        return verdict.still_holds(incident.held_up, self._schedule.notice)

    def close(self, *, exited_by_itself: bool) -> list[Event]:
        """Close every incident, now that the program is gone.

        A program that exits by itself may never have hung, unless a proof or the user said so.
        """
        closed, self._open = self._open, []
        return [
            Event("cleared", each)
            if exited_by_itself and each.reason not in ("stuck_set", "interrupted")
            else Event("ended", each)
            for each in closed
        ]
