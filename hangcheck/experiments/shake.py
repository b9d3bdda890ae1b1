"""Run a command under one seed after another, and shrink a seed under which it hangs.

A seed is a list of pauses (see `agent/_hangcheck_probe/seeds.py`). The first run makes no pause and
logs where the actors meet, and `races/aim.py` aims the later seeds at those places.
"""

import itertools
import os
import tempfile
import threading
from collections.abc import Callable, Iterator

from hangcheck import files
from hangcheck.agent._hangcheck_probe import seeds
from hangcheck.experiments.trials import Runner, Trial
from hangcheck.model.report import Report
from hangcheck.observe.files import Files
from hangcheck.races import log
from hangcheck.races.aim import SeedChooser, lengthened

_Pauses = list[tuple[int, int, int]]

_CONFIRMING_RUNS = 2
_MOST_LENGTHENINGS = 2
_MOST_OTHER_SEEDS = 10
_MOST_OTHER_HANGS = 2


def _is_same_hang(trial: Trial, report: Report) -> bool:
    return trial.kind_and_line == Trial(report).kind_and_line


class Shaker:
    def __init__(self, runner: Runner, command: list[str]) -> None:
        self._runner = runner
        self._command = command
        self._seeds: Iterator[str] | None = None
        """The seeds that are yet to be tried, or None before the first run."""
        self._lock = threading.Lock()

    def _run_with_seed(self, seed: str, cpus: set[int] | None = None) -> Trial:
        return self._runner.run(self._command, cpus=cpus, shake=seed)

    def _run_to_find_seeds(self, cpus: set[int] | None) -> Trial:
        with tempfile.TemporaryDirectory(prefix="hangcheck-") as folder:
            trial = self._runner.run(
                self._command, cpus=cpus, shake=seeds.NONE, predict=True, probe=folder
            )
            sources = Files(files.working_folder(), self._runner.options.own)
            self._seeds = SeedChooser(
                log.read(folder), sources, int.from_bytes(os.urandom(4))
            ).seeds()
        return trial

    def run(self, cpus: set[int] | None) -> Trial:
        """Run the command under the next seed. Parallel callers wait for the first run to end."""
        with self._lock:
            if self._seeds is None:
                return self._run_to_find_seeds(cpus)
            seed = next(self._seeds)
        return self._run_with_seed(seed, cpus)

    def shrink(self, report: Report, show_status: Callable[[str], None]) -> Report | None:
        """Return the same hang with a short seed that brings it back each time, if there is one.

        A run may have hung by luck, whatever its seed. Other seeds are then tried.
        """
        other_hangs = itertools.islice(self._same_hang_under_other_seeds(report), _MOST_OTHER_HANGS)
        for hang in itertools.chain([report], other_hangs):
            if dependable := self._shrink_seed_of(hang, show_status):
                return dependable
        return None

    def _same_hang_under_other_seeds(self, report: Report) -> Iterator[Report]:
        if self._seeds is None:
            self._run_to_find_seeds(None)
        other_seeds = list(itertools.islice(self._seeds or (), _MOST_OTHER_SEEDS))
        # On a busy machine a short pause easily misses, so each seed gets two ever longer tries.
        for steps, seed in itertools.product((2, 5), other_seeds):
            pauses = seeds.pauses_of(seed)
            trial = self._run_with_seed(seeds.spell(lengthened(pauses, steps)) if pauses else seed)
            if _is_same_hang(trial, report):
                yield trial.report

    def _reproduce(self, report: Report, pauses: _Pauses) -> Report | None:
        trial = self._run_with_seed(seeds.spell(pauses))
        return trial.report if _is_same_hang(trial, report) else None

    def _fewest_pauses(self, report: Report, pauses: _Pauses) -> _Pauses:
        """Try each pause alone, and failing that, leave out one after another."""
        if len(pauses) > 2:  # With two, leaving one out is the same as trying the other alone.
            for pause in pauses:
                if self._reproduce(report, [pause]):
                    return [pause]
        for pause in list(pauses):
            fewer = [each for each in pauses if each != pause]
            if fewer and self._reproduce(report, fewer):
                pauses = fewer
        return pauses

    def _shrink_seed_of(self, report: Report, show_status: Callable[[str], None]) -> Report | None:
        """Keep the fewest pauses, and lengthen them until every run hangs."""
        assert report.shaking is not None
        show_status(f"shrinking seed {report.shaking.seed}")
        made = [
            each for pause in report.shaking.pauses for each in seeds.pauses_of(pause.seed) or ()
        ]
        pauses = self._fewest_pauses(report, made)
        for steps in range(_MOST_LENGTHENINGS + 1 if pauses else 1):
            longer = lengthened(pauses, steps)
            reports = [self._reproduce(report, longer) for _ in range(_CONFIRMING_RUNS)]
            if all(reports):
                return reports[0]
        return None
