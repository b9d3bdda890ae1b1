"""`repeat --against REPORT`: has an edit cured the hang in that report?"""

from dataclasses import dataclass
from typing import Any, Literal

from hangcheck.errors import HangcheckError
from hangcheck.experiments.repeat import Tally
from hangcheck.experiments.trials import Trial
from hangcheck.model.report import Report

Answer = Literal["cured", "still hangs", "another hang", "fails", "unsure"]

STALL = 10.0
"""The limit where none is given, so that there is an answer for a hang with no proof too."""
SEED_RUNS, _ENOUGH_FRESH_RUNS = 3, 17


@dataclass
class Question:
    fingerprint: str
    seed: str
    """That under which the report's run hung, if it needed any pause."""
    pauses: frozenset[str]
    seed_fits: bool = True
    """Each run under the seed has made all the pauses that it made for the report."""

    @classmethod
    def about(cls, report: Report, path: str) -> "Question":
        if not (report.diagnosis and report.diagnosis.fingerprint):
            raise HangcheckError(
                f"--against {path} has no hang with a fingerprint; make a new report with `run`"
            )
        pauses = frozenset(each.seed for each in report.shaking.pauses) if report.shaking else None
        seed = report.shaking.seed if report.shaking and pauses else ""
        return cls(report.diagnosis.fingerprint, seed, pauses or frozenset())

    def note_run_with_seed(self, trial: Trial) -> None:
        made = trial.report.shaking.pauses if trial.report.shaking else []
        self.seed_fits &= self.pauses <= {each.seed for each in made}

    def answer(self, tally: Tally, is_whole: bool) -> tuple[Answer, str]:
        """The answer, and a sentence that says why."""
        hangs = (g.report.diagnosis for g in tally.groups.values() if g.kind != "slow")
        if found := {diagnosis.fingerprint for diagnosis in hangs if diagnosis}:
            if self.fingerprint in found:
                return "still hangs", f"Not cured: hang {self.fingerprint} came back."
            return "another hang", "Not cured: it now hangs at another place, or in another way."
        if tally.results["crashed"]:
            return "fails", "Not cured: it no longer hangs, but it fails."
        if tally.results["slow"] or not is_whole:
            return "unsure", "Unsure: not every run came to its end."
        passed = f"all {tally.runs} runs passed" if tally.runs > 1 else "its one run passed"
        if self.seed_fits:
            return "cured", f"Cured: {passed}{', with the pauses of its seed' * bool(self.seed)}."
        stale = f"Seed {self.seed} no longer fits the code, so its runs show nothing."
        if (fresh := tally.runs - SEED_RUNS) < _ENOUGH_FRESH_RUNS:
            least = SEED_RUNS + _ENOUGH_FRESH_RUNS
            return "unsure", f"Unsure. {stale} Give -n {least} or more, to shake the new code."
        return "cured", f"{stale} Cured, as far as {fresh} runs with new pauses can tell."

    def data(self, answer: Answer) -> dict[str, Any]:
        fits = self.seed_fits if self.seed else None
        return {"fingerprint": self.fingerprint, "answer": answer, "seed_fits": fits}
