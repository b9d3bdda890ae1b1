"""Say what each pause of a seed let happen, in words that follow "hangs when".

For example: `post` notifies (line 14) between line 6 and line 7 of `read`.
"""

import os

from hangcheck.agent._hangcheck_probe import seeds
from hangcheck.model import paths
from hangcheck.model.diagnosis import Place
from hangcheck.model.races import Pause, Shaking
from hangcheck.observe.files import Files
from hangcheck.races.log import Log, LoggedPause, Visit
from hangcheck.races.statements import HANDOVER_METHODS, LineEffects, effects_by_line

_VERBS = {
    "notify": "notifies", "notify_all": "notifies", "set": "sets `{}`", "clear": "clears `{}`",
    "put": "puts into `{}`", "get": "takes from `{}`", "wait": "waits for `{}`", "fork": "forks",
    "start": "starts `{}`", "close": "closes `{}`", "shutdown": "shuts `{}` down",
    "cancel": "cancels `{}`", "acquire": "takes `{}`", "submit": "submits a job",
}  # fmt: skip
_MOST_PAUSES = 50


def _function_name(visit: Visit) -> str:
    return "the main code" if visit.function == "<module>" else f"`{visit.function}`"


def _verb_phrase(effects: LineEffects) -> str:
    name = min(effects.written or effects.touched, default="it")
    if effects.with_items:
        return f"takes `{name}`"
    if known_calls := effects.calls & _VERBS.keys():
        return _VERBS[min(known_calls)].format(name)
    return f"changes `{name}`" if effects.written else "runs"


def _interest(effects: LineEffects, nearby_names: set[str]) -> int:
    """Rate how likely a line is to be what disturbed the paused actor. 0 means not at all."""
    interest = 0
    if effects.written & nearby_names:
        interest += 4
    if (effects.calls - {"start"}) & HANDOVER_METHODS:
        interest += 3
    elif effects.mutates or "get" in effects.calls:
        interest += 2
    if effects.with_items:
        interest += 1
    return interest


def _where_paused(pause: LoggedPause, previous: Visit | None) -> str:
    line = pause.visit.line
    if pause.visit.next_actions[pause.place_index] in ("return", "suspend"):
        return f"right after line {line}"
    if pause.place_index:
        return f"in the middle of line {line}"
    if previous and previous.line != line:
        return f"between line {previous.line} and line {line}"
    return f"before line {line}"


class _PauseNarrator:
    def __init__(self, log: Log, files: Files) -> None:
        self._visits = log.visits
        self._files = files
        self._effects_by_file: dict[str, dict[int, LineEffects]] = {}

    def _effects(self, visit: Visit) -> LineEffects:
        if visit.file not in self._effects_by_file:
            lines = self._files.source(visit.file).lines
            self._effects_by_file[visit.file] = effects_by_line(lines)
        return self._effects_by_file[visit.file][visit.line]

    def _previous_in_function(self, paused: Visit) -> Visit | None:
        for visit in reversed(self._visits):
            if visit.actor == paused.actor and visit.time < paused.time:
                if (visit.file, visit.function) == (paused.file, paused.function):
                    return visit
        return None

    def _describe_visit(self, visit: Visit, paused: Visit) -> str:
        actor = _function_name(visit)
        if visit.function == paused.function != "<module>":
            actor = f"another {actor}"
        if visit.file == paused.file:
            where = f"line {visit.line}"
        else:
            where = paths.at(os.path.basename(visit.file), visit.line)
        return f"{actor} {_verb_phrase(self._effects(visit))} ({where})"

    def _was_forked_inside_with(self, paused: Visit, meanwhile: list[Visit]) -> bool:
        """Return True if the pause was inside a `with`, and a new process came to a `with` too."""
        if not self._effects(paused).enclosing_withs:
            return False
        old_pids = {visit.pid for visit in self._visits if visit.time <= paused.time}
        return any(
            visit.pid not in old_pids and self._effects(visit).with_items for visit in meanwhile
        )

    def _describe_intrusion(self, pause: LoggedPause, nearby_names: set[str]) -> str:
        """Describe the most telling thing that another actor did during the pause, if any."""
        paused = pause.visit
        end = pause.resumed or paused.time
        meanwhile = [
            visit
            for visit in self._visits
            if paused.time < visit.time < end and visit.actor != paused.actor
        ]
        if self._was_forked_inside_with(paused, meanwhile):
            return "a child is forked"

        def interest(visit: Visit) -> int:
            return _interest(self._effects(visit), nearby_names)

        best = max(meanwhile, key=interest, default=None)
        return self._describe_visit(best, paused) if best and interest(best) else ""

    def describe(self, pause: LoggedPause) -> Pause:
        paused = pause.visit
        previous = self._previous_in_function(paused)
        where = _where_paused(pause, previous)
        nearby_names = set(self._effects(paused).touched)
        if previous:
            nearby_names |= self._effects(previous).touched
        _, _, length = pause.planned
        seconds = pause.resumed - paused.time if pause.resumed else seeds.LENGTHS[length]
        if intrusion := self._describe_intrusion(pause, nearby_names):
            words = f"{intrusion} {where} of {_function_name(paused)}"
        else:
            words = f"{_function_name(paused)} is delayed by {seconds * 1000:.0f} ms {where}"
        frame = self._files.frame(paused.file, paused.line, paused.function)
        place = Place(frame.file, frame.line, frame.function, frame.source)
        return Pause(place, round(seconds, 3), words, seeds.spell([pause.planned]))


def describe_pauses(seed: str, log: Log, files: Files) -> Shaking:
    """Describe the pauses of a run. A pause that was made several times is told the first time."""
    first_of_each = {pause.planned: pause for pause in reversed(log.pauses)}
    pauses = sorted(first_of_each.values(), key=lambda pause: pause.visit.time)
    narrator = _PauseNarrator(log, files)
    return Shaking(seed, [narrator.describe(pause) for pause in pauses[:_MOST_PAUSES]])
