"""Run a command under one seed after another, and shrink a seed that hangs."""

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
from hangcheck.races.aim import Aim

_CONFIRMATIONS, _MORE_SEEDS, _MORE_HANGS = 2, 10, 2


def _longer(pauses: list[tuple[int, int, int]], steps: int) -> list[tuple[int, int, int]]:
    return [(place, visit, min(n + steps, len(seeds.LENGTHS) - 1)) for place, visit, n in pauses]


class Shaker:
    """The first run makes no pause, and shows where the actors meet."""

    def __init__(self, runner: Runner, command: list[str]) -> None:
        self._runner, self._command = runner, command
        self._seeds: Iterator[str] | None = None
        self._lock = threading.Lock()

    def _try(self, seed: str, cpus: set[int] | None = None) -> Trial:
        return self._runner.run(self._command, cpus=cpus, shake=seed)

    def _learn(self, cpus: set[int] | None) -> Trial:
        with tempfile.TemporaryDirectory(prefix="hangcheck-") as folder:
            trial = self._runner.run(
                self._command, None, cpus, shake=seeds.NONE, predict=True, probe=folder
            )
            source = Files(files.working_folder(), self._runner.options.own)
            self._seeds = Aim(log.read(folder), source, int.from_bytes(os.urandom(4))).seeds()
        return trial

    def run(self, cpus: set[int] | None) -> Trial:
        with self._lock:
            if self._seeds is None:
                return self._learn(cpus)
            seed = next(self._seeds)
        return self._try(seed, cpus)

    def _same(self, report: Report, pauses: list[tuple[int, int, int]]) -> Report | None:
        trial = self._try(seeds.spell(pauses))
        return trial.report if trial.identity == Trial(report).identity else None

    def _further_seeds(self) -> Iterator[str]:
        """On a busy machine a short pause is easily missed, and so is any seed's single run."""
        if self._seeds is None:
            self._learn(None)
        found = list(itertools.islice(self._seeds or (), _MORE_SEEDS))
        for seed in found * 2:
            pauses = seeds.pauses_of(seed)
            yield seeds.spell(_longer(pauses, 2)) if pauses else seed

    def shrink(self, report: Report, doing: Callable[[str], None]) -> Report | None:
        """The same hang, with a short seed that brings it back each time, if one can be found.

        A run may hang by luck, whatever its seed. Then other seeds are tried.
        """
        more = map(self._try, self._further_seeds())
        same = (trial.report for trial in more if trial.identity == Trial(report).identity)
        hangs = itertools.chain([report], itertools.islice(same, _MORE_HANGS))
        return next(filter(None, (self._shrunk(each, doing) for each in hangs)), None)

    def _shrunk(self, report: Report, doing: Callable[[str], None]) -> Report | None:
        """With the fewest pauses, made long enough to be dependable."""
        assert report.shaking is not None
        pauses = [p for made in report.shaking.pauses for p in seeds.pauses_of(made.seed) or ()]
        doing(f"shrinking seed {report.shaking.seed}")
        for single in pauses if len(pauses) > 2 else ():
            if found := self._same(report, [single]):
                report, pauses = found, [single]
                break
        for pause in list(pauses):
            fewer = [each for each in pauses if each != pause]
            if fewer and (found := self._same(report, fewer)):
                report, pauses = found, fewer
        for more in range(3 if pauses else 1):
            again = [self._same(report, _longer(pauses, more)) for _ in range(_CONFIRMATIONS)]
            if all(again):
                return again[0]
        return None
