"""An incident is one hang over time. It is opened, perhaps updated, and then cleared or ended.

`cleared` means that the wait came to an end. `ended` means that the program did, while it hung.
"""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from hangcheck.monitor.schedule import Actors, Hang, Schedule

if TYPE_CHECKING:
    from hangcheck.diagnose import Verdict

Reason = Hang | Literal["timeout", "interrupted", "silent"]
"""`silent` says that the user's sign of progress has stopped, or a steady rhythm has."""

_WINDING_DOWN = 5.0
"""For this many seconds after Ctrl-C, a program's activity is clean-up, and no recovery."""


class Incident:
    def __init__(self, reason: Reason, stands_until: float) -> None:
        self.reason = reason
        """The reason that opened the incident, unless a stuck set or Ctrl-C has replaced it."""
        self.actors: Actors = frozenset()
        """The stuck set, which must move on to clear it. Empty if the whole program hangs."""
        self.stands_until = stands_until
        """With no `actors`, any progress after this monotonic time clears the incident."""


class Event(NamedTuple):
    name: Literal["opened", "updated", "cleared", "ended"]
    incident: Incident
    reason: Reason | None = None
    """Only `opened` and `updated` have a reason and a verdict, which are the latest finding."""
    verdict: "Verdict | None" = None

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
        known = self._same_hang(verdict, actors)
        incident = known or Incident(reason, self._schedule.last_progress)
        if not known:
            self._open.append(incident)
        if actors or reason == "interrupted":
            # Ctrl-C itself moves the main thread on, so only later progress shows a recovery.
            incident.reason, incident.actors = reason, actors
            incident.stands_until = time.monotonic() + _WINDING_DOWN
        return Event("updated" if known else "opened", incident, reason, verdict)

    def _same_hang(self, verdict: "Verdict | None", actors: Actors) -> Incident | None:
        for incident in self._open:
            if not incident.actors or incident.actors == actors:
                return incident
        if actors or not verdict or not self._open:
            return None
        # The whole program hangs, perhaps on a stuck set that was told earlier.
        stuck = self._survive(lambda: {row.actor for row in verdict.diagnosis.stuck}) or set()
        return next((each for each in self._open if stuck & dict(each.actors).keys()), None)

    def clear_recovered(self, latest: "Verdict | None", is_silent: bool = False) -> list[Event]:
        """Clear each incident whose wait has come to an end."""
        fresh, self._last_compared = latest if latest is not self._last_compared else None, latest

        def has_recovered(incident: Incident) -> bool:
            if incident.reason == "silent":
                return not is_silent  # The program may have been computing all along.
            if not incident.actors:
                return self._schedule.last_progress > incident.stands_until
            return bool(fresh and self._survive(lambda: fresh.has_moved_on(incident.actors)))

        recovered = list(filter(has_recovered, self._open))
        self._open = [incident for incident in self._open if incident not in recovered]
        return [Event("cleared", incident) for incident in recovered]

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
