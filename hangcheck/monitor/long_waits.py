"""Find out cheaply whether some request of a server has been in hand long enough for a look."""

import time
from collections.abc import Hashable

from hangcheck.diagnose.verdict import Verdict
from hangcheck.observe.ages import ActorKey
from hangcheck.observe.observer import UNKNOWN_PLACE, Observer

_LOOKS_AT = (0.3, 0.55, 0.8, 1.0)
"""The shares of --notice at which a request is looked at. A loop shows itself only over several."""
_MOST_PLACES = 2000


class LongWaits:
    def __init__(self, observer: Observer, notice: float, idle_places: set[Hashable]) -> None:
        """`idle_places` are where threads wait for work. The examiner keeps adding to it."""
        self._observer, self._notice, self._idle_places = observer, notice, idle_places
        self._looked_at: dict[Hashable, int] = {}
        """For each mark, the last of `_LOOKS_AT` that it has had."""
        self._places: dict[tuple[ActorKey, float], Hashable] = {}
        self._harmless: set[Hashable] = set()
        """Where tasks have waited for longer than --notice with no fault, as long polls do."""
        self._due: dict[Hashable, int] = {}

    def wants_look(self, pids: list[int]) -> bool:
        self._observer.sample_marks(pids)
        now = time.monotonic()
        old = list(self._observer.ages.older_than(_LOOKS_AT[0] * self._notice, now))
        self._read_places([(key, since) for key, sort, since in old if sort != "request"])
        current = {key: self._places[key, since] for key, sort, since in old if sort != "request"}
        self._due = {}
        for key, sort, since in old:
            if key in current and (current[key] is None or self._is_quiet(current[key])):
                continue
            # An actor that stands still needs one look, after which its time is known.
            stands = sort != "request" or key in current
            steps = sum(now - since >= share * self._notice for share in _LOOKS_AT)
            self._due[key, since] = max(steps, 1) if not stands or steps == len(_LOOKS_AT) else 1
        self._looked_at = {mark: n for mark, n in self._looked_at.items() if mark in self._due}
        return any(self._looked_at.get(mark, 0) < n for mark, n in self._due.items())

    def _is_quiet(self, place: Hashable) -> bool:
        return place in self._idle_places or place in self._harmless

    def _read_places(self, marks: list[tuple[ActorKey, float]]) -> None:
        """None stands for a thread that runs no Python code."""
        known = {mark: self._places[mark] for mark in marks if mark in self._places}
        new = [mark for mark in marks if mark not in known]
        found = self._observer.read_positions([key for key, _ in new])
        self._places = known | {mark: found.get(mark[0]) for mark in new}

    def note_look(self, verdict: Verdict) -> None:
        self._looked_at |= self._due
        if len(self._harmless) > _MOST_PLACES:
            self._harmless.clear()
        harmless = verdict.harmless_tasks(self._notice)
        self._harmless |= {place for (key, _), place in self._places.items() if key in harmless}
        self._harmless.discard(UNKNOWN_PLACE)
