"""Say what each pause let happen."""

import os

from hangcheck.agent._hangcheck_probe import seeds
from hangcheck.model import paths
from hangcheck.model.diagnosis import Place
from hangcheck.model.races import Pause, Shaking
from hangcheck.observe.files import Files
from hangcheck.races.log import Log, Paused, Visit
from hangcheck.races.statements import CHANGES, GIVES, Statement, statements

_VERBS = {
    "notify": "notifies", "notify_all": "notifies", "set": "sets `{}`", "clear": "clears `{}`",
    "put": "puts into `{}`", "get": "takes from `{}`", "wait": "waits for `{}`", "fork": "forks",
    "start": "starts `{}`", "close": "closes `{}`", "shutdown": "shuts `{}` down",
    "cancel": "cancels `{}`", "acquire": "takes `{}`", "submit": "submits a job",
}  # fmt: skip
_MOST_PAUSES = 50


def _name(visit: Visit) -> str:
    return "the main code" if visit.function == "<module>" else f"`{visit.function}`"


class _Teller:
    def __init__(self, log: Log, files: Files) -> None:
        self._log, self._files = log, files
        self._texts: dict[str, dict[int, Statement]] = {}

    def _statement(self, visit: Visit) -> Statement:
        if visit.file not in self._texts:
            self._texts[visit.file] = statements(self._files.source(visit.file).lines)
        return self._texts[visit.file][visit.line]

    def _deed(self, visit: Visit, at: Visit) -> str:
        statement = self._statement(visit)
        subject = min(statement.written or statement.subjects, default="it")
        verbs = [_VERBS[call].format(subject) for call in sorted(statement.calls) if call in _VERBS]
        verb = f"takes `{subject}`" if statement.enters else "".join(verbs[:1])
        verb = verb or (f"changes `{subject}`" if statement.written else "runs")
        is_twin = visit.function == at.function != "<module>"
        where = (
            f"line {visit.line}"
            if visit.file == at.file
            else paths.at(os.path.basename(visit.file), visit.line)
        )
        return f"{'another ' * is_twin}{_name(visit)} {verb} ({where})"

    def _intruder(self, paused: Paused, near: set[str]) -> str:
        """Describe the most telling thing that another actor did during the pause, if any."""
        at, until, visits = paused.at, paused.until or paused.at.time, self._log.visits
        meanwhile = [v for v in visits if at.time < v.time < until and v.actor != at.actor]
        newcomers = {v.actor[0] for v in meanwhile} - {
            v.actor[0] for v in visits if v.time <= at.time
        }
        if (
            newcomers
            and self._statement(at).inside
            and any(v.actor[0] in newcomers and self._statement(v).enters for v in meanwhile)
        ):
            return "a child is forked"

        def weight(visit: Visit) -> int:
            statement = self._statement(visit)
            calls = statement.calls - {"start"}
            acts = 3 if calls & GIVES else 2 if calls & (CHANGES | {"get"}) else 0
            return 4 * bool(statement.written & near) + acts + bool(statement.enters)

        best = max(meanwhile, key=weight, default=None)
        return self._deed(best, at) if best and weight(best) else ""

    def pause(self, paused: Paused) -> Pause:
        at = paused.at
        earlier = (
            v for v in reversed(self._log.visits) if v.actor == at.actor and v.time < at.time
        )
        before = next((v for v in earlier if (v.file, v.function) == (at.file, at.function)), None)
        if at.sorts[paused.step] in ("return", "suspend"):
            where = f"right after line {at.line}"
        elif paused.step:
            where = f"in the middle of line {at.line}"
        elif before and before.line != at.line:
            where = f"between line {before.line} and line {at.line}"
        else:
            where = f"before line {at.line}"
        near = self._statement(at).subjects | (
            self._statement(before).subjects if before else set()
        )
        seconds = paused.until - at.time if paused.until else seeds.LENGTHS[paused.pause[2]]
        if deed := self._intruder(paused, near):
            words = f"{deed} {where} of {_name(at)}"
        else:
            words = f"{_name(at)} loses {seconds * 1000:.0f} ms {where}"
        frame = self._files.frame(at.file, at.line, at.function)
        place = Place(frame.file, frame.line, frame.function, frame.source)
        return Pause(place, round(seconds, 3), words, seeds.spell([paused.pause]))


def shaking(seed: str, log: Log, files: Files) -> Shaking:
    teller, first = _Teller(log, files), {p.pause: p for p in reversed(log.pauses)}
    made = sorted(first.values(), key=lambda paused: paused.at.time)
    return Shaking(seed, [teller.pause(paused) for paused in made[:_MOST_PAUSES]])
