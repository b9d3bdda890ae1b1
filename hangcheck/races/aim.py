"""Choose the seed of each run under `--shake`, from what the first run showed.

The hazards of the first run are tried first, since for those it is known which order hangs. Then
come the windows that `windows.py` ranks, and in between some runs pause by chance.
"""

import itertools
import random
from collections.abc import Iterable, Iterator

from hangcheck.agent._hangcheck_probe import seeds
from hangcheck.observe.files import Files
from hangcheck.races import windows
from hangcheck.races.first_run import MARGIN, FirstRun, RunStep
from hangcheck.races.hazards import ForkHazard, WaitHazard, find_hazards
from hangcheck.races.log import Fact, Log, PlannedPause
from hangcheck.races.windows import Plan

_RUNS_BEFORE_CHANCE = 6
"""After this many planned runs, every third run pauses by chance."""
_MOST_HAZARDS_READ = 2000
_MOST_HAZARDS_TRIED = 21
_MOST_CHANCE_PAUSES = 8
_CHANCE_LENGTHS = 5
"""A pause by chance has one of this many shortest lengths."""
_MOST_RETRIES = 2
_RETRY_STEPS = 4


def lengthened(pauses: Iterable[PlannedPause], steps: int) -> list[PlannedPause]:
    """Return the same pauses, each about twice as long for every step."""
    longest = len(seeds.LENGTHS) - 1
    return [(place, arrival, min(length + steps, longest)) for place, arrival, length in pauses]


def _place_before_last_lock(step: RunStep) -> int:
    """Return the index of the place between the last two items of a `with`, or else 0."""
    before_calls = [i for i, action in enumerate(step.visit.next_actions) if action == "call"]
    items_before_last = max(step.effects.with_items - 1, 0)
    return [0, *before_calls][min(items_before_last, len(before_calls))]


class SeedChooser:
    def __init__(self, log: Log, files: Files, salt: int = 0) -> None:
        """`log` is that of a run with no pause. `salt` varies the pauses made by chance."""
        self._log = log
        self._run = FirstRun(log, files)
        self._random = random.Random(salt)

    def seeds(self) -> Iterator[str]:
        """Yield seeds without end, and none of them twice."""
        hazards = list(self._plans_for_hazards())
        # On a busy machine the other actor may not get its turn within a short pause.
        retries = (tuple(lengthened(plan, _RETRY_STEPS)) for plan in hazards[:_MOST_RETRIES])
        plans = iter([*hazards, *retries, *windows.ranked_plans(self._run)])
        seen = {seeds.NONE}
        for run in itertools.count():
            is_by_chance = run >= _RUNS_BEFORE_CHANCE and run % 3 == 0
            plan = None if is_by_chance else next(plans, None)
            seed = seeds.spell(list(plan) if plan else self._pauses_by_chance())
            if seed in seen and not plan:  # So little was seen that there is nothing new to aim at.
                seed = str(self._random.randrange(1, 10**9))
            if seed not in seen:
                seen.add(seed)
                yield seed

    def _step_index_of(self, fact: Fact) -> int | None:
        """Return the index of the step at which the fact's line of the user's code ran."""
        if not fact.stack:
            return None
        file, line, _ = fact.stack[-1]
        candidates = (
            (abs(step.visit.time - fact.time), index)
            for index, step in enumerate(self._run.steps)
            if (step.visit.file, step.visit.line) == (file, line) and step.visit.pid == fact.pid
        )
        return min(candidates, default=(0, None))[1]

    def _plans_for_hazards(self) -> Iterator[Plan]:
        tried: set[object] = set()
        for hazard in itertools.islice(find_hazards(self._log), _MOST_HAZARDS_READ):
            lines = frozenset(tuple(fact.stack[-1:]) for fact in hazard.facts)
            if lines in tried or len(tried) >= _MOST_HAZARDS_TRIED:
                continue
            tried.add(lines)
            indexes = [i for i in map(self._step_index_of, hazard.facts) if i is not None]
            if len(indexes) < len(hazard.facts):
                continue
            first, second = (self._run.steps[index] for index in indexes[:2])
            gap = abs(first.visit.time - second.visit.time) + MARGIN
            if isinstance(hazard, WaitHazard):  # Delay the take until the waiter has the lock.
                yield (second.pause(gap),)
            elif isinstance(hazard, ForkHazard):  # Keep the other thread inside its lock.
                inside_lock = self._next_step_of_actor(indexes[1])
                yield (inside_lock.pause(gap + 0.1),)
                yield inside_lock.pause(gap + 0.2), first.pause(gap)
            else:
                yield from self._plans_for_ring(indexes)

    def _next_step_of_actor(self, index: int) -> RunStep:
        step = self._run.steps[index]
        later = self._run.steps[index + 1 :]
        return next((each for each in later if each.visit.actor == step.visit.actor), step)

    def _recent_await_of_actor(self, index: int) -> RunStep | None:
        steps = self._run.steps
        actor = steps[index].visit.actor
        earlier = (step for step in reversed(steps[:index]) if step.visit.actor == actor)
        return next((step for step in itertools.islice(earlier, 5) if step.effects.awaits), None)

    def _plans_for_ring(self, indexes: list[int]) -> Iterator[Plan]:
        """Pause each actor before its second lock, until the last of them has its first one."""
        last_time = max(self._run.steps[index].visit.time for index in indexes)
        timed_pauses = []
        for index in indexes:
            step = self._run.steps[index]
            seconds = last_time - step.visit.time + MARGIN
            # A task's pause holds up its whole loop, so it goes before the task's latest await.
            if awaiting := self._recent_await_of_actor(index):
                pause = awaiting.pause(seconds)
            else:
                pause = step.pause(seconds, _place_before_last_lock(step))
            timed_pauses.append((step.visit.time, pause))
        yield tuple(pause for _, pause in sorted(timed_pauses)[:-1])
        # The actors may come in another order next time. So pause all of their first arrivals too,
        # each a little shorter.
        general = ((place, 0, max(length - 1, 2)) for _, (place, _, length) in timed_pauses)
        yield tuple(dict.fromkeys(general))

    def _pauses_by_chance(self) -> list[PlannedPause]:
        """Pause at about a fifth of the places where actors meet."""
        steps = {place: step for step in self._run.meetings for place in step.visit.places[:2]}
        count = min(len(steps), max(2, len(steps) // 5), _MOST_CHANCE_PAUSES)
        pauses = []
        for place in self._random.sample(sorted(steps), count):
            last = min(self._run.total_arrivals(steps[place]), seeds.LAST_ARRIVAL)
            arrival = self._random.choice((0, 0, 1, last, self._random.randint(1, last)))
            pauses.append((place, arrival, self._random.randrange(_CHANCE_LENGTHS)))
        return pauses
