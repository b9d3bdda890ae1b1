"""Rank the windows of the first run, and plan the pauses that hold each one open.

A *window* is the gap between two steps of one actor. Most races need another actor to get in there:

    if not ready:
                            ready = True; news.notify()
        news.wait()

The scores are rules of thumb. They decide only the order in which the windows are tried.
"""

from collections import Counter
from collections.abc import Iterator

from hangcheck.agent._hangcheck_probe import seeds
from hangcheck.races.first_run import MARGIN, NEARBY_STEPS, FirstRun, RunStep, length_index
from hangcheck.races.log import PlannedPause

Plan = tuple[PlannedPause, ...]
"""The pauses of one run."""

_LONGEST_GAP = 0.35
"""With the margin, this many seconds still fit the pause of 0.4 s."""
_STEPS_AHEAD = 10 * NEARBY_STEPS
_STEPS_BEHIND = 5 * NEARBY_STEPS
_CUTTING_CALLS = {"fork", "kill", "terminate"}
"""These calls can leave a lock held for good, if another actor is inside a `with` just then."""


def _is_under_one_lock(previous: RunStep, step: RunStep) -> bool:
    if previous.visit.function != step.visit.function:
        return False
    withs = previous.effects.enclosing_withs
    if previous.effects.with_items:
        withs |= {previous.visit.line}
    return not withs.isdisjoint(step.effects.enclosing_withs)


def _score_between_lines(previous: RunStep, step: RunStep) -> float:
    """Score the window between two steps of one actor."""
    first = previous.effects
    second = step.effects
    score = 0.0
    if second.waits:
        score += 2
    if second.written & step.shared or second.mutates:
        score += 1.5
    if first.is_test and previous.shared:  # The test's answer may be stale by the next step.
        score += 3
    if first.hands_over:
        score += 2
    if first.with_items and second.with_items:  # One lock, and then the next.
        score += 2
    if previous.shared & step.shared:
        score += 1
    if previous.visit.function == step.visit.function:
        score += 0.5
    matters_under_lock = second.with_items or second.awaits or first.hands_over
    if _is_under_one_lock(previous, step) and not matters_under_lock:  # Little can get in there.
        score -= 2.5
    if "join" in second.calls and not first.is_test:  # The actor was about to wait anyway.
        score -= 4
    if "start" in first.calls:
        score -= 2
    return score


def _score_inside_line(step: RunStep, place_index: int) -> float:
    """Score the window at one of the places inside a line."""
    effects = step.effects
    next_action = step.visit.next_actions[place_index]
    if next_action == "suspend":  # Other tasks' timers run out meanwhile, so all wake in one round.
        return 3 if "sleep" in effects.calls else 2
    if next_action == "return":
        return 2 if effects.hands_over else -1
    score = 0
    if effects.is_test:
        score += 1
    if effects.waits:
        score += 1
    if effects.hands_over:  # In `self.job = pool.submit(...)`, the job may run before the store.
        score += 3 if next_action == "store" else 1
    if place_index < effects.with_items:  # This place lies between two items of a `with`.
        score += 2
    return score


class _WindowFinder:
    def __init__(self, run: FirstRun) -> None:
        self._run = run
        self._steps = run.meetings
        self._cutting_steps = [step for step in self._steps if step.effects.calls & _CUTTING_CALLS]

    def scored_plans(self) -> Iterator[tuple[Plan, float]]:
        latest_by_actor: dict[tuple[int, str], RunStep] = {}
        for index, step in enumerate(self._steps):
            previous = latest_by_actor.get(step.visit.actor)
            latest_by_actor[step.visit.actor] = step
            total = self._run.total_arrivals(step)
            if step.arrival in (1, 2, total - 1, total):  # Only a loop's ends are tried.
                yield from self._plans_at(index, previous)

    def _plans_at(self, index: int, previous: RunStep | None) -> Iterator[tuple[Plan, float]]:
        """Yield the plans for one step. `previous` is the same actor's step before it."""
        step = self._steps[index]
        is_first = step.arrival == 1
        is_last = step.arrival == self._run.total_arrivals(step)
        score = _score_between_lines(previous, step) if previous else 1.0
        if not is_first:
            score -= 1.5 if is_last else 3

        # The pause lasts until the next steps of the rivals, who touch the same names, are over.
        names = step.shared | previous.shared if previous else step.shared
        ahead = self._steps[index : index + _STEPS_AHEAD]
        by_others = [each for each in ahead if each.visit.actor != step.visit.actor]
        by_rivals = [each for each in by_others if each.shared & names]
        last_awaited = (by_rivals or by_others or [step])[:NEARBY_STEPS][-1]
        seconds = _seconds_to_outlast(step, last_awaited)
        if by_rivals:
            yield (step.pause(seconds),), score + 2
        else:
            yield (step.pause(seconds),), score if by_others else score - 1.5

        if self._could_be_cut_short(step):
            until_the_end = _seconds_to_outlast(step, self._run.steps[-1])
            yield (step.pause(until_the_end),), 5 if is_last else 4

        inner_bonus = 1 if by_rivals else 0
        if not (is_first or is_last):
            inner_bonus -= 2
        for place_index in range(1, len(step.visit.places)):
            inner_score = _score_inside_line(step, place_index) + inner_bonus
            yield (step.pause(seconds, place_index),), inner_score

        if previous and (plan := self._plan_to_hold_rival_back(index, previous, names)):
            yield plan, score + 0.5

    def _could_be_cut_short(self, step: RunStep) -> bool:
        """Return True if the step is inside a `with`, and another actor later forks or kills."""
        return bool(step.effects.enclosing_withs) and any(
            other.visit.time > step.visit.time and other.visit.actor != step.visit.actor
            for other in self._cutting_steps
        )

    def _plan_to_hold_rival_back(self, index: int, previous: RunStep, names: set[str]) -> Plan:
        """If a rival wrote these names before the window opened, delay it into the window."""
        step = self._steps[index]
        for rival_index in reversed(range(max(0, index - _STEPS_BEHIND), index)):
            rival = self._steps[rival_index]
            if rival.visit.actor != step.visit.actor and rival.effects.written & names:
                break
        else:
            return ()
        if rival.visit.time >= previous.visit.time:
            return ()
        rival = self._start_of_action(rival_index, names)
        delay = step.visit.time - rival.visit.time + 0.008
        # The window must stay open for longer than the rival's pause, which is rounded up.
        return rival.pause(delay), step.pause(seeds.LENGTHS[length_index(delay)] + MARGIN)

    def _start_of_action(self, index: int, names: set[str]) -> RunStep:
        """Go back from a step past the locks that its actor took for it, and its related writes.

        A rival that was paused inside its lock would keep the other actor out of the window.
        """
        step = self._steps[index]
        for earlier in reversed(self._steps[max(0, index - NEARBY_STEPS) : index]):
            if earlier.visit.actor != step.visit.actor:
                continue
            is_above = (
                earlier.visit.function == step.visit.function
                and earlier.visit.line < step.visit.line
            )
            is_its_lock = earlier.visit.line in step.effects.enclosing_withs
            if not is_above or not (is_its_lock or earlier.effects.written & names):
                break
            step = earlier
        return step


def _seconds_to_outlast(step: RunStep, later: RunStep) -> float:
    return min(later.visit.time - step.visit.time, _LONGEST_GAP) + MARGIN


def ranked_plans(run: FirstRun) -> list[Plan]:
    """Return a plan for each window, the likeliest to show a race first."""
    scores = dict(_WindowFinder(run).scored_plans())
    # Each further plan for one place loses points, so that every place gets its turn.
    plans_at_place = Counter[int]()
    for plan in sorted(scores, key=lambda plan: -scores[plan]):
        place, _, _ = plan[-1]
        scores[plan] -= 3 * plans_at_place[place]
        plans_at_place[place] += 1
    return sorted(scores, key=lambda plan: -scores[plan])
