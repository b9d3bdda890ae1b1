"""Choose each run's pauses from what the first run showed.

Most races need one actor to get in between two steps of another: a test and the wait that it
allows, one lock and the next. So each such window is held open in turn, the likeliest first, and an
actor that came too early for it is held back.
"""

import bisect
import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from hangcheck.agent._hangcheck_probe import seeds
from hangcheck.observe.files import Files
from hangcheck.races import hazards
from hangcheck.races.log import Fact, Log, Visit
from hangcheck.races.statements import CHANGES, Statement, statements

Pause = tuple[int, int, int]
_MARGIN, _NEAR = 0.03, 40
_ALONE = 6
"""For so many runs each window has a run to itself."""


@dataclass(slots=True)
class _Step:
    visit: Visit
    statement: Statement
    arrival: int
    """How many have come to its line so far, this one included."""
    shared: set[str]


def _length(seconds: float) -> int:
    return min(bisect.bisect_left(seeds.LENGTHS, seconds), len(seeds.LENGTHS) - 1)


def _pause(step: _Step, seconds: float, inner: int = 0) -> Pause:
    return step.visit.places[inner], min(step.arrival, seeds.MOST_VISITS), _length(seconds)


def _last_item(step: _Step) -> int:
    """The place between the last two items of a `with`; else the one before the line."""
    calls = [index for index, sort in enumerate(step.visit.sorts) if sort == "call"]
    return [0, *calls][min(max(step.statement.enters - 1, 0), len(calls))]


def _inner_score(step: _Step, inner: int) -> float:
    own, sort = step.statement, step.visit.sorts[inner]
    if sort == "suspend":  # Other tasks' timers run out meanwhile, so all wake in one round.
        return 2.0 + ("sleep" in own.calls)
    if sort == "return":
        return 3.0 * own.gives - 1
    return (
        own.tests + own.waits + own.gives * (1 + 2 * (sort == "store")) + 2 * (inner < own.enters)
    )


def _window_score(before: _Step, step: _Step) -> float:
    first, second = before.statement, step.statement
    score = 2.0 * second.waits + 1.5 * bool(second.written & step.shared or CHANGES & second.calls)
    score += (
        3 * (first.tests and bool(before.shared))
        + 2 * first.gives
        + 2 * bool(first.enters and second.enters)
    )
    score += bool(before.shared & step.shared) + 0.5 * (
        before.visit.function == step.visit.function
    )
    # Little can get in while both steps are under one lock, or before a wait for its own end.
    guards = {**first.inside, before.visit.line: ""} if first.enters else first.inside
    is_guarded = (
        before.visit.function == step.visit.function and guards.keys() & second.inside.keys()
    )
    score -= 2.5 * bool(is_guarded and not (second.enters or second.awaits or first.gives))
    return score - 4 * ("join" in second.calls and not first.tests) - 2 * ("start" in first.calls)


class Aim:
    def __init__(self, log: Log, files: Files, salt: int = 0) -> None:
        self._log, self._random = log, random.Random(salt)
        texts = {
            file: statements(files.source(file).lines) for file in {v.file for v in log.visits}
        }
        arrivals = Counter[int]()
        self._all: list[_Step] = []
        for visit in log.visits:
            arrivals[visit.places[0]] += 1
            statement = texts[visit.file][visit.line]
            self._all.append(_Step(visit, statement, arrivals[visit.places[0]], set()))
        self._arrivals, self._steps = arrivals, self._meetings()
        self._cutting = [
            s for s in self._steps if s.statement.calls & {"fork", "kill", "terminate"}
        ]

    def _meetings(self) -> list[_Step]:
        """The steps that wait, hand over, or touch what is shared and changes."""
        first = self._all[0].visit.actor if self._all else None
        others = (i for i, step in enumerate(self._all) if step.visit.actor != first)
        alone = next(others, len(self._all))
        starts = (i for i in range(alone) if self._all[i].statement.gives)
        steps = self._all[max(next(starts, alone - 1), alone - _NEAR, 0) :]
        users, written = defaultdict(set), set()
        for step in steps:
            written |= step.statement.written
            for name in step.statement.subjects:
                users[name].add(step.visit.actor)
        for step in steps:
            step.shared = {n for n in step.statement.subjects & written if len(users[n]) > 1}
        return [
            step
            for step in steps
            if step.shared
            or step.statement.waits
            or step.statement.gives
            or CHANGES & step.statement.calls
        ]

    def _at(self, fact: Fact) -> int | None:
        """Return the index of the step at which the fact's line of the user's code ran."""
        near = (
            (abs(step.visit.time - fact.time), index)
            for index, step in enumerate(self._all)
            if (step.visit.file, step.visit.line) == fact.stack[-1][:2]
            and step.visit.actor[0] == fact.pid
        )
        return min(near, default=(0, None))[1] if fact.stack else None

    def _for_risks(self) -> Iterator[list[Pause]]:
        seen: set[object] = set()
        for sort, facts in itertools.islice(hazards.find(self._log), 2000):
            key = frozenset(tuple(fact.stack[-1:]) for fact in facts)
            if key in seen or len(seen) > 20:
                continue
            seen.add(key)
            found = [(self._all[at], at) for at in map(self._at, facts) if at is not None]
            if len(found) == len(facts):
                times = [step.visit.time for step, _ in found]
                yield from self._for_risk(sort, found, max(times[:2]) - min(times[:2]) + _MARGIN)

    def _for_risk(
        self, sort: str, found: list[tuple[_Step, int]], gap: float
    ) -> Iterator[list[Pause]]:
        steps = [step for step, _ in found]
        if sort == "wait":
            yield [_pause(steps[1], gap)]
        elif sort == "fork":  # Keep the other thread inside its lock.
            step, at = found[1]
            inside = next(
                (s for s in self._all[at + 1 :] if s.visit.actor == step.visit.actor), step
            )
            yield [_pause(inside, gap + 0.1)]
            yield [_pause(inside, gap + 0.2), _pause(steps[0], gap)]
        else:
            last = max(step.visit.time for step in steps)
            pauses = []
            for step, at in found:
                # A task's pause holds up its whole loop, so it goes before the last await.
                mine = (s for s in reversed(self._all[:at]) if s.visit.actor == step.visit.actor)
                awaited = next((s for s in itertools.islice(mine, 5) if s.statement.awaits), None)
                target = awaited or step
                inner = _last_item(step) if target is step else 0
                pauses.append(
                    (step.visit.time, _pause(target, last - step.visit.time + _MARGIN, inner))
                )
            yield [pause for _, pause in sorted(pauses)[:-1]]
            yield list(
                dict.fromkeys((place, 0, max(length - 1, 2)) for _, (place, _, length) in pauses)
            )

    def _is_exposed(self, step: _Step) -> bool:
        """Whether the step is in a `with` that another actor's fork or kill could cut short."""
        later = (s for s in self._cutting if s.visit.time > step.visit.time)
        return bool(step.statement.inside) and any(s.visit.actor != step.visit.actor for s in later)

    def _windows(self) -> dict[tuple[Pause, ...], float]:
        found: dict[tuple[Pause, ...], float] = {}
        last: dict[tuple[int, str], _Step] = {}
        for index, step in enumerate(self._steps):
            actor, total = step.visit.actor, self._arrivals[step.visit.places[0]]
            before, last[actor] = last.get(actor), step
            if step.arrival not in (1, 2, total - 1, total):
                continue
            score = _window_score(before, step) if before else 1.0
            score -= 0 if step.arrival == 1 else 1.5 if step.arrival == total else 3
            near = step.shared | (before.shared if before else set())
            later = [s for s in self._steps[index : index + 10 * _NEAR] if s.visit.actor != actor]
            rivals = [s for s in later if s.shared & near]
            gap = (rivals or later or [step])[:_NEAR][-1].visit.time - step.visit.time
            hold = min(gap, 0.35) + _MARGIN
            found[_pause(step, hold),] = score + (2 if rivals else 0 if later else -1.5)
            if self._is_exposed(step):
                rest = self._all[-1].visit.time - step.visit.time
                found[(_pause(step, min(rest, 0.35) + _MARGIN),)] = 4.0 + (step.arrival == total)
            for inner in range(1, len(step.visit.places)):
                late = 0 if step.arrival in (1, total) else 2
                found[_pause(step, hold, inner),] = _inner_score(step, inner) + bool(rivals) - late
            earlier = reversed(self._steps[max(0, index - 5 * _NEAR) : index])
            rivals = [s for s in earlier if s.visit.actor != actor and s.statement.written & near]
            if before and rivals and rivals[0].visit.time < before.visit.time:
                early = self._outside_locks(rivals[0], near)
                delay = step.visit.time - early.visit.time + 0.008
                pair = _pause(early, delay), _pause(step, seeds.LENGTHS[_length(delay)] + _MARGIN)
                found[pair] = score + 0.5
        return found

    def _outside_locks(self, step: _Step, near: set[str]) -> _Step:
        """The step with which its actor began to do this."""
        index = next(i for i, each in enumerate(self._steps) if each is step)
        for other in reversed(self._steps[max(0, index - _NEAR) : index]):
            if other.visit.actor == step.visit.actor:
                is_same = other.visit.function == step.visit.function
                if not is_same or other.visit.line >= step.visit.line:
                    break
                if not (
                    other.visit.line in step.statement.inside or other.statement.written & near
                ):
                    break
                step = other
        return step

    def _by_chance(self) -> list[Pause]:
        places = {place: s for s in self._steps for place in s.visit.places[:2]}
        chosen = self._random.sample(sorted(places), min(len(places), max(2, len(places) // 5), 8))
        pauses = []
        for place in chosen:
            total = min(self._arrivals[places[place].visit.places[0]], seeds.MOST_VISITS)
            visit = self._random.choice((0, 0, 1, total, self._random.randint(1, total)))
            pauses.append((place, visit, self._random.randrange(5)))
        return pauses

    def seeds(self) -> Iterator[str]:
        """Without end, and none twice."""
        windows = self._windows()
        tries = Counter[int]()
        for each in sorted(windows, key=lambda plan: -windows[plan]):  # Each place gets its turn.
            windows[each] -= 3 * tries[each[-1][0]]
            tries[each[-1][0]] += 1
        ranked = [list(plan) for plan in sorted(windows, key=lambda plan: -windows[plan])]
        plans, seen = iter([*self._for_risks(), *ranked]), {seeds.NONE}
        for run in itertools.count():
            plan = next(plans, None) if run < _ALONE or run % 3 else None
            seed = seeds.spell(plan or self._by_chance())
            if seed in seen and not plan:  # So little was seen that there is nothing new to aim at.
                seed = str(self._random.randrange(1, 10**9))
            if seed not in seen:
                seen.add(seed)
                yield seed
