"""Choose which edits to try next, run their trials side by side, and keep each cut that hangs.

Trials are nearly all of the cost, so the search is built to need few of them:

- The edits that remove most and nearly always succeed come first, all in one trial.
- The other edits go in groups, which grow while they succeed and shrink when they fail.
- A group that fails is halved, until the edit at fault is found. `lessons.py` remembers that edit.
- After each cut the search starts again from the first stage, since less may now be needed.

New cuts are made from the *base*. When two trials from one base both succeed, their edits are put
together as the next base, with no trial: the next success confirms it anyway. Only if several cuts
fail in a row does the base get a trial of its own, and if it does not hang, the search goes back to
the best tree that did.
"""

import ast
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import NamedTuple

from hangcheck.experiments.reduce import syntax, tidy
from hangcheck.experiments.reduce.cuts import Cut, CutMaker
from hangcheck.experiments.reduce.edits import Edit
from hangcheck.experiments.reduce.lessons import FailedEdits
from hangcheck.experiments.reduce.oracle import Judgement, Oracle
from hangcheck.experiments.reduce.proposals import EditProposals

_LARGEST_GROUP = 8
_MOST_DOUBTFUL = 4
"""After so many failures in a row, a base that has not had a trial is given one."""
_SHARE_LEFT_BY_LARGE_SWEEP = 0.9
_RUNS_AGAINST_LUCK = 3
"""So many runs must hang once a wait has been cut, since the hang may then be a matter of luck."""


@dataclass(eq=False)
class _SearchStage:
    propose: Callable[[EditProposals], Iterable[Edit]]
    group_size: int | None
    """How many edits the next trial takes. None is for a sweep, which takes them all."""

    def note_result(self, has_hung: bool) -> None:
        if self.group_size and has_hung:
            self.group_size = min(2 * self.group_size, _LARGEST_GROUP)
        elif self.group_size:
            self.group_size = max(self.group_size // 2, 1)


class _RunningTrial(NamedTuple):
    cut: Cut
    base: Cut
    """The base from which the cut was made, which may have changed since."""
    stage: _SearchStage | None
    """None for the half of a group that has failed, and for the trial of the base itself."""

    @property
    def is_large_sweep(self) -> bool:
        is_sweep = self.stage is not None and self.stage.group_size is None
        return is_sweep and len(self.cut.nodes) < _SHARE_LEFT_BY_LARGE_SWEEP * len(self.base.nodes)


def _count_waits(tree: ast.Module) -> int:
    return sum(map(syntax.is_wait, syntax.walk(tree)))


class CutSearch:
    def __init__(
        self, oracle: Oracle, tree: ast.Module, jobs: int, show_status: Callable[[str], None]
    ) -> None:
        self._oracle = oracle
        self._jobs = jobs
        self._show_status = show_status
        self._pool = ThreadPoolExecutor(jobs)
        self._failed = FailedEdits()
        self._maker = CutMaker(oracle.kept, self._failed)
        self._stages = [
            _SearchStage(EditProposals.drop_what_never_ran, None),
            _SearchStage(EditProposals.drop_what_is_irrelevant, None),
            _SearchStage(EditProposals.insert_constants, None),
            _SearchStage(EditProposals.guess_large_cuts, 1),
            _SearchStage(EditProposals.insert_steady_values, _LARGEST_GROUP),
            _SearchStage(EditProposals.guess_small_cuts, 1),
            _SearchStage(EditProposals.restructure, _LARGEST_GROUP),
            _SearchStage(EditProposals.lift_blocks, 1),
            _SearchStage(EditProposals.drop_items, 1),
            _SearchStage(EditProposals.drop_sources, 1),
        ]
        self._running: dict[Future[Judgement], _RunningTrial] = {}
        self._halves: deque[list[Edit]] = deque()
        """The halves of groups that have failed."""
        self._doubtful: list[Edit] = []
        """The edits that have failed in a row on a base which has not had a trial of its own."""
        self._failed_sources: dict[str, Judgement] = {}
        self._recorded_source = ""
        """The source whose run gave the facts."""
        self.history = [tree]
        """The trees that have shown the hang, with the best one last."""
        self._set_base(tree)

    @property
    def best(self) -> ast.Module:
        return self.history[-1]

    def hangs_as_one_script(self) -> bool:
        """Run the script before any cut, and without its hints and unused code if it allows it."""
        kept = self._oracle.kept
        plain = tidy.remove_annotations(syntax.clone(self.best), kept)
        tidy.remove_unused_code(plain, kept)
        if self._oracle.reproduce(syntax.number_nodes(plain)):
            self.history.append(plain)
            self._set_base(plain)
            return True
        if not any(self._oracle.reproduce(self.best) for _ in range(_RUNS_AGAINST_LUCK)):
            return False
        tidied = syntax.number_nodes(tidy.remove_unused_code(syntax.clone(self.best), kept))
        self._maker.removes_unused_code = self._oracle.reproduce(tidied) is not None
        return True

    def run(self, bystander_edits: list[Edit]) -> None:
        """Cut until no edit is left that could succeed. The given edits are tried early on."""
        self._record_facts()
        self._stages.insert(1, _SearchStage(lambda _: bystander_edits, None))
        while True:
            best_before = self.best
            self._try_all_edits()
            if self.best is best_before:
                return
            # The tree has changed, so an edit that was refused or has failed may now succeed.
            self._failed.forget_outdated(self._base.nodes)
            self._record_facts()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _set_base(self, tree: ast.Module) -> None:
        self._base = Cut.of(tree, [])
        self._maker.note_names_in(tree)
        self._propose_anew()

    def _propose_anew(self) -> None:
        facts = self._maker.facts
        self._proposals = EditProposals(
            self._base.tree, facts, self._oracle.kept, self._failed.necessary
        )
        self._edits_by_stage: dict[_SearchStage, list[Edit]] = {}

    def _record_facts(self) -> None:
        """Run the base to learn what runs in it, and whether it still needs the project's files."""
        if self._recorded_source != self._base.source:
            self._recorded_source = self._base.source
            self._maker.facts = self._oracle.record_facts(self._base.tree)
            for statement in self._maker.facts.never_ran:  # It may have been needed while it ran.
                self._failed.forget(Edit("drop", (statement,)))
            if not self._oracle.stands_alone:
                report = self._oracle.reproduce(self._base.tree, alone=True)
                self._oracle.stands_alone = report is not None
        self._maker.refused.clear()
        self._propose_anew()

    def _try_all_edits(self) -> None:
        while True:
            while len(self._running) < self._jobs and (trial := self._next_trial()):
                if judgement := self._failed_sources.get(trial.cut.source):
                    self._note_failure(trial, judgement)
                else:
                    self._running[self._pool.submit(self._judge, trial)] = trial
            if not self._running:
                return
            for future in wait(self._running, 1, FIRST_COMPLETED).done:
                if finished := self._running.pop(future, None):  # Its base may have been given up.
                    self._note_result(finished, future.result())
            lines = self._base.source.count("\n")
            self._show_status(f"{lines} lines after {self._oracle.trials} trials")
            # With half of the program gone, other code may no longer run and values be steady.
            if 2 * lines <= self._recorded_source.count("\n"):
                self._record_facts()

    def _next_trial(self) -> _RunningTrial | None:
        """Return the trial to start now, or None if there is none before another has ended."""
        running = self._running.values()
        is_base_in_trial = any(not trial.cut.edits for trial in running)
        needs_trial = self._base.tree is not self.best and not is_base_in_trial
        if needs_trial and len(self._doubtful) >= _MOST_DOUBTFUL:
            return _RunningTrial(self._base, self._base, None)
        while self._halves:
            if (cut := self._maker.extend(self._base, self._halves.popleft())).edits:
                return _RunningTrial(cut, self._base, None)
        # A large sweep is about to change so much that any other trial would be wasted.
        if any(trial.is_large_sweep for trial in running):
            return None
        for stage in self._stages:
            if (cut := self._next_cut_of(stage)).edits:
                return _RunningTrial(cut, self._base, stage)
        return _RunningTrial(self._base, self._base, None) if needs_trial and not running else None

    def _is_untried(self, edit: Edit) -> bool:
        if edit in self._failed or edit in self._maker.refused:
            return False
        # If a trial that is under way removes the edit's nodes, its result comes first.
        return all(
            edit not in trial.cut.edits
            and (trial.cut.can_take(edit) or not trial.base.can_take(edit))
            for trial in self._running.values()
        )

    def _next_cut_of(self, stage: _SearchStage) -> Cut:
        if stage not in self._edits_by_stage:
            self._edits_by_stage[stage] = list(stage.propose(self._proposals))
        untried = list(filter(self._is_untried, self._edits_by_stage[stage]))
        if not stage.group_size:
            return self._maker.extend(self._base, untried)
        cut = self._base
        for edit in untried:
            cut = self._maker.extend(cut, [edit])
            if len(cut.edits) == stage.group_size:
                break
        return cut

    def _judge(self, trial: _RunningTrial) -> Judgement:
        """Run a cut. This is called in a thread of the pool."""
        has_lost_a_wait = _count_waits(trial.cut.tree) < _count_waits(trial.base.tree)
        for _ in range(_RUNS_AGAINST_LUCK if has_lost_a_wait else 1):
            if not (judgement := self._oracle.judge(trial.cut.tree)).report:
                break
        return judgement

    def _note_result(self, trial: _RunningTrial, judgement: Judgement) -> None:
        if trial.stage:
            trial.stage.note_result(has_hung=judgement.report is not None)
        if judgement.report:
            self._note_success(trial)
        else:
            self._note_failure(trial, judgement)

    def _note_success(self, trial: _RunningTrial) -> None:
        self._doubtful.clear()
        if trial.base is self._base:
            self.history.append(trial.cut.tree)
            self._set_base(trial.cut.tree)
            return
        if len(trial.cut.source) < len(syntax.to_source(self.best)):
            self.history.append(trial.cut.tree)
        if (merged := self._maker.extend(self._base, trial.cut.edits)).edits:
            self._set_base(merged.tree)

    def _note_failure(self, trial: _RunningTrial, judgement: Judgement) -> None:
        self._failed_sources[trial.cut.source] = judgement
        edits = trial.cut.edits
        if not edits:
            self._return_to_best()
            return
        if trial.base.tree not in self.history:
            self._doubtful += edits[:1]
        if len(edits) == 1:
            self._failed.add(edits[0], self._proposals.usage, judgement.crashed_at)
        else:
            half = len(edits) // 2
            self._halves.extendleft([edits[half:], edits[:half]])

    def _return_to_best(self) -> None:
        """Give up a base that does not hang, with all that its trials have seemed to show."""
        for edit in self._doubtful:
            self._failed.forget(edit)
        self._doubtful.clear()
        self._halves.clear()
        self._running.clear()
        self._set_base(self.best)
