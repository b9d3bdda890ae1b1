"""`repeat --against REPORT`: has an edit cured the hang in that report?

If the hang needed a seed, the first runs repeat that seed. A seed names its pauses by the words of
their lines, so an edit can make it miss. Its runs then pass without showing anything, and the
answer rests on the runs with new seeds.
"""

from dataclasses import dataclass
from typing import Any, Literal

from hangcheck.errors import HangcheckError
from hangcheck.experiments.repeat import Tally
from hangcheck.experiments.trials import Trial
from hangcheck.model.report import Report

Answer = Literal["cured", "still hangs", "another hang", "fails", "unsure"]

DEFAULT_STALL = 10.0
"""The limit where none is given, so that there is an answer for a hang with no proof too."""
SEED_RUNS = 3
"""This many runs repeat the report's seed."""
_ENOUGH_FRESH_RUNS = 17  # With the seed's runs, that makes the 20 that `repeat` does by default.


def _pauses_made(report: Report) -> frozenset[str]:
    return (
        frozenset(pause.seed for pause in report.shaking.pauses) if report.shaking else frozenset()
    )


@dataclass
class Question:
    """The hang that should be gone."""

    fingerprint: str
    seed: str
    """The seed under which the report's run hung. It is empty if that run made no pause."""
    pauses: frozenset[str]
    seed_fits: bool = True
    """True while each run under the seed has made all the pauses that the report's run made."""

    @classmethod
    def about(cls, report: Report, path: str) -> "Question":
        if not (report.diagnosis and report.diagnosis.fingerprint):
            raise HangcheckError(
                f"--against {path} has no hang with a fingerprint; make a new report with `run`"
            )
        pauses = _pauses_made(report)
        seed = report.shaking.seed if report.shaking and pauses else ""
        return cls(report.diagnosis.fingerprint, seed, pauses)

    def note_run_with_seed(self, trial: Trial) -> None:
        if not self.pauses <= _pauses_made(trial.report):
            self.seed_fits = False

    def answer(self, tally: Tally, is_whole: bool) -> tuple[Answer, str]:
        """Return the answer, and a sentence that says why. `is_whole` is False after Ctrl-C."""
        hangs = (group.report.diagnosis for group in tally.groups.values() if group.kind != "slow")
        fingerprints = {diagnosis.fingerprint for diagnosis in hangs if diagnosis}
        if self.fingerprint in fingerprints:
            return "still hangs", f"Not cured: hang {self.fingerprint} came back."
        if fingerprints:
            return (
                "another hang",
                "Not cured: the program now hangs at another place, or in another way.",
            )
        if tally.results["crashed"]:
            return "fails", "Not cured: the program no longer hangs, but it fails."
        if tally.results["slow"] or not is_whole:
            return "unsure", "Unsure: not every run came to its end."
        if self.seed_fits:
            passed = f"all {tally.runs} runs passed" if tally.runs > 1 else "its one run passed"
            pauses = ", with the pauses of its seed" if self.seed else ""
            return "cured", f"Cured: {passed}{pauses}."
        stale = f"Seed {self.seed} no longer fits the code, so its runs show nothing."
        fresh_runs = tally.runs - SEED_RUNS
        if fresh_runs < _ENOUGH_FRESH_RUNS:
            least = SEED_RUNS + _ENOUGH_FRESH_RUNS
            return "unsure", f"Unsure. {stale} Give -n {least} or more, to shake the new code."
        return "cured", f"{stale} Cured, as far as {fresh_runs} runs with new pauses can tell."

    def data(self, answer: Answer) -> dict[str, Any]:
        """Return the fields for `--json`."""
        fits = self.seed_fits if self.seed else None
        return {"fingerprint": self.fingerprint, "answer": answer, "seed_fits": fits}
