"""Try edits, several at a time, and keep those that leave the hang as it is."""

import ast
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from hangcheck.experiments.reduce import edits, proposals, syntax, tidy
from hangcheck.experiments.reduce.edits import Edit
from hangcheck.experiments.reduce.facts import RunFacts
from hangcheck.experiments.reduce.oracle import Oracle

_TIMING = re.compile(r"\b(?:sleep|wait|join|Barrier|result|acquire|block_until_ready)\(")
_TOGETHER = 4
_LUCK = 3
"""So many runs must hang once a wait has been cut, since the hang may then be a matter of luck."""


class _RunningTrial(NamedTuple):
    group: list[Edit]
    tree: ast.Module
    base: ast.Module


def _halves(group: list[Edit]) -> list[list[Edit]]:
    half = len(group) // 2
    return [group[half:], group[:half]] if half else []


def size(tree: ast.Module) -> tuple[int, int]:
    text = syntax.to_source(tree)
    return text.count("\n"), len(text)


class CutSearch:
    def __init__(
        self, oracle: Oracle, tree: ast.Module, jobs: int, tell: Callable[[str], None]
    ) -> None:
        self._oracle, self._jobs, self._tell = oracle, jobs, tell
        self.history = [tree]
        """The trees that have shown the hang, with the best one last."""
        self._once_bound = {syntax.name_bound_by(node) for node in ast.walk(tree)}
        self._failed: set[str] = set()
        self._failed_edits: set[Edit] = set()
        self._facts, self._tidies = RunFacts(), True
        self._pool = ThreadPoolExecutor(jobs)

    @property
    def best(self) -> ast.Module:
        return self.history[-1]

    def _edited_tree(self, group: list[Edit]) -> ast.Module | None:
        """None if it is not worth a trial."""
        tree, kept = syntax.clone(self.best), self._oracle.kept
        edits.apply_edits(tree, group, kept)
        if not tidy.remove_orphans(tree, self._once_bound, kept):
            return None
        syntax.number_nodes(tidy.remove_unused_code(tree, kept) if self._tidies else tree)
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(text := syntax.to_source(tree), "<trial>", "exec")
        except (SyntaxError, ValueError, IndexError, AttributeError, TypeError):
            return None
        is_whole = kept <= {syntax.number_of(node) for node in syntax.statements(tree)}
        return (
            tree
            if is_whole and text not in self._failed and text != syntax.to_source(self.best)
            else None
        )

    def _hangs(self, tree: ast.Module, base: ast.Module) -> bool:
        waits = [len(_TIMING.findall(syntax.to_source(each))) for each in (tree, base)]
        return all(self._oracle.reproduce(tree) for _ in range(_LUCK if waits[0] < waits[1] else 1))

    def _keep(self, tree: ast.Module) -> None:
        self.history.append(tree)
        self._once_bound |= {syntax.name_bound_by(node) for node in ast.walk(tree)}

    def _try_groups(self, groups: Iterable[list[Edit]], must_gain: bool = False) -> None:
        """A group that fails is halved. One that succeeds on an older tree joins the next trial."""
        todo, running, proven = deque(groups), dict[Future[bool], _RunningTrial](), list[Edit]()
        while todo or running or proven:
            while len(running) < self._jobs and (todo or proven):
                group, extra, proven = ([], proven, []) if proven else (todo.popleft(), [], proven)
                if len(group) == 1 and group[0] in self._failed_edits:
                    continue
                if (tree := self._edited_tree(group + extra)) is None:
                    todo.extendleft(_halves(group + extra))
                elif extra or not must_gain or self._gains(tree):
                    trial = _RunningTrial(group + extra, tree, self.best)
                    running[self._pool.submit(self._hangs, tree, self.best)] = trial
            for done in wait(running, 1, FIRST_COMPLETED).done:
                group, tree, base = running.pop(done)
                if not done.result():
                    self._failed.add(syntax.to_source(tree))
                    todo.extendleft(_halves(group))
                    self._failed_edits.update(group * (len(group) == 1))
                elif base is self.best:
                    self._keep(tree)
                else:
                    proven += group
            self._tell(f"{size(self.best)[0]} lines after {self._oracle.trials} trials")

    def _gains(self, tree: ast.Module) -> bool:
        """Whether the tree beats the best: fewer lines, or fewer uses of its own definitions."""

        def weight(each: ast.Module) -> tuple[int, int]:
            own = {n.name for n in ast.walk(each) if isinstance(n, syntax.Definition)}
            names = (getattr(n, "id", None) or getattr(n, "attr", None) for n in ast.walk(each))
            return size(each)[0], sum(name in own for name in names)

        return weight(tree) < weight(self.best)

    def _try_each(self, found: Iterable[Edit], must_gain: bool = False) -> None:
        self._try_groups(([edit] for edit in list(found)), must_gain)

    def _learn(self) -> None:
        """Drop what never ran. A rare hang's own path may not have, so it is left alone then."""
        kept = self._oracle.kept
        self._facts = self._oracle.record_facts(self.best)
        if self._oracle.blamed in self._facts.ran:
            self._try_groups(
                [
                    [
                        e
                        for e in proposals.drop_what_never_ran(self.best, self._facts, kept)
                        if e not in self._failed_edits
                    ]
                ]
            )
        if not self._oracle.stands_alone:
            self._oracle.stands_alone = self._oracle.reproduce(self.best, alone=True) is not None

    def hangs_as_one_script(self) -> bool:
        """False if the program does not hang as one script."""
        kept = self._oracle.kept
        plain = tidy.remove_unused_code(
            tidy.remove_annotations(syntax.clone(self.best), kept), kept
        )
        if self._oracle.reproduce(syntax.number_nodes(plain)):
            self._keep(plain)
        elif not any(self._oracle.reproduce(self.best) for _ in range(_LUCK)):
            return False
        else:
            self._tidies = (
                self._oracle.reproduce(
                    syntax.number_nodes(tidy.remove_unused_code(syntax.clone(self.best), kept))
                )
                is not None
            )
        return True

    def _simplify(self) -> None:
        """Simplify functions until no edit fits. Most edits keep the hang, so a trial has many."""
        before = None
        while before is not self.best:
            before, found = self.best, proposals.restructure(self.best, self._oracle.kept)
            fitting = [e for e in found if e not in self._failed_edits and self._edited_tree([e])]
            self._try_groups(
                fitting[at : at + _TOGETHER] for at in range(0, len(fitting), _TOGETHER)
            )

    def _round(self) -> None:
        kept = self._oracle.kept
        self._try_each(proposals.simplify_expressions(self.best, self._facts, kept), must_gain=True)
        self._try_each(proposals.drop_statements(self.best, kept))
        self._simplify()
        self._try_each(proposals.lift_blocks(self.best, kept))
        self._try_each(proposals.drop_items(self.best, kept), must_gain=True)
        self._learn()
        self._simplify()

    def run(self, outsiders: list[Edit]) -> None:
        """Until a round gains nothing, though every edit has had another chance."""
        kept, last = self._oracle.kept, None
        self._learn()
        self._try_groups([outsiders])
        self._try_groups([proposals.insert_constants(self.best, self._facts, kept)])
        while last is None or size(self.best) < last:
            last, before = size(self.best), None
            while before is None or size(self.best) < before:
                before = size(self.best)
                self._round()
            self._failed_edits = {edit for edit in self._failed_edits if edit.action != "drop"}
            self._try_each(proposals.drop_statements(self.best, kept))
            self._try_each(proposals.drop_items(self.best, kept))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
