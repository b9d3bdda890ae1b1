"""The steps of the first run, which made no pause, and the ones among them at which actors meet.

Later runs are expected to take about the same steps at about the same times. So a pause is aimed at
"the third arrival at this line", and is as long as the gap that the first run had.
"""

import bisect
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from hangcheck.agent._hangcheck_probe import seeds
from hangcheck.observe.files import Files
from hangcheck.races.log import Log, PlannedPause, Visit
from hangcheck.races.statements import LineEffects, effects_by_line

MARGIN = 0.03
"""A pause is this many seconds longer than the gap that it has to cover."""
NEARBY_STEPS = 40


def length_index(seconds: float) -> int:
    """Return the index of the first of `seeds.LENGTHS` that is long enough, or else the last."""
    return min(bisect.bisect_left(seeds.LENGTHS, seconds), len(seeds.LENGTHS) - 1)


@dataclass(slots=True, eq=False)
class RunStep:
    """One actor's visit to one line, with what that line does."""

    visit: Visit
    effects: LineEffects
    arrival: int
    """The number of visits to this line so far, by any actor, this one included."""
    shared: set[str] = field(default_factory=set)
    """The names in the line that several actors touch, and that at least one of them writes."""

    def pause(self, seconds: float, place_index: int = 0) -> PlannedPause:
        """Plan a pause at this step: before the line, or at one of the places inside it."""
        arrival = min(self.arrival, seeds.LAST_ARRIVAL)
        return self.visit.places[place_index], arrival, length_index(seconds)


class FirstRun:
    def __init__(self, log: Log, files: Files) -> None:
        paths = {visit.file for visit in log.visits}
        effects = {path: effects_by_line(files.source(path).lines) for path in paths}
        self._arrivals = Counter[int]()
        self.steps: list[RunStep] = []
        for visit in log.visits:
            self._arrivals[visit.places[0]] += 1
            arrival = self._arrivals[visit.places[0]]
            self.steps.append(RunStep(visit, effects[visit.file][visit.line], arrival))
        concurrent = _without_set_up(self.steps)
        _mark_shared_names(concurrent)
        self.meetings = [step for step in concurrent if _is_meeting(step)]
        """The steps that wait, hand over, or touch something that is shared and changes."""

    def total_arrivals(self, step: RunStep) -> int:
        """Return the number of visits to the step's line in the whole run."""
        return self._arrivals[step.visit.places[0]]


def _without_set_up(steps: list[RunStep]) -> list[RunStep]:
    """Drop the steps that the first actor took alone, before it began to start others."""
    by_others = (i for i, step in enumerate(steps) if step.visit.actor != steps[0].visit.actor)
    end_of_solo = next(by_others, len(steps))
    handovers = (i for i in range(end_of_solo) if steps[i].effects.hands_over)
    first_handover = next(handovers, end_of_solo - 1)
    return steps[max(first_handover, end_of_solo - NEARBY_STEPS, 0) :]


def _mark_shared_names(steps: list[RunStep]) -> None:
    actors_by_name = defaultdict(set)
    written: set[str] = set()
    for step in steps:
        written |= step.effects.written
        for name in step.effects.touched:
            actors_by_name[name].add(step.visit.actor)
    for step in steps:
        candidates = step.effects.touched & written
        step.shared = {name for name in candidates if len(actors_by_name[name]) > 1}


def _is_meeting(step: RunStep) -> bool:
    effects = step.effects
    return bool(step.shared) or effects.waits or effects.hands_over or effects.mutates
