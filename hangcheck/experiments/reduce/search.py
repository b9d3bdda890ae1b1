"""Try edits, several at a time, and keep those that leave the hang as it is."""

import ast
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from hangcheck.experiments.reduce import edits, syntax, tidy
from hangcheck.experiments.reduce.edits import Edit
from hangcheck.experiments.reduce.facts import Facts
from hangcheck.experiments.reduce.oracle import Oracle

_TIMING = re.compile(r"\b(?:sleep|wait|join|Barrier|result|acquire|block_until_ready)\(")
_TOGETHER = 4
_LUCK = 3
"""So many runs must hang once a wait has been cut, since the hang may then be a matter of luck."""


class _Trial(NamedTuple):
    group: list[Edit]
    tree: ast.Module
    base: ast.Module


def _halves(group: list[Edit]) -> list[list[Edit]]:
    half = len(group) // 2
    return [group[half:], group[:half]] if half else []


def size(tree: ast.Module) -> tuple[int, int]:
    text = syntax.source(tree)
    return text.count("\n"), len(text)


class Search:
    def __init__(
        self, oracle: Oracle, tree: ast.Module, jobs: int, tell: Callable[[str], None]
    ) -> None:
        self._oracle, self._jobs, self._tell = oracle, jobs, tell
        self.history = [tree]
        """The trees that have shown the hang, with the best one last."""
        self._known = {syntax.binds(node) for node in ast.walk(tree)}
        self._failed: set[str] = set()
        self._spent: set[Edit] = set()
        self._facts, self._tidies = Facts(), True
        self.pool = ThreadPoolExecutor(jobs)

    @property
    def best(self) -> ast.Module:
        return self.history[-1]

    def _made(self, group: list[Edit]) -> ast.Module | None:
        """None if it is not worth a trial."""
        tree, kept = syntax.clone(self.best), self._oracle.kept
        edits.apply(tree, group, kept)
        if not tidy.without_orphans(tree, self._known, kept):
            return None
        syntax.numbered(tidy.tidy(tree, kept) if self._tidies else tree)
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(text := syntax.source(tree), "<trial>", "exec")
        except (SyntaxError, ValueError, IndexError, AttributeError, TypeError):
            return None
        is_whole = kept <= {syntax.uid(node) for node in syntax.statements(tree)}
        return (
            tree
            if is_whole and text not in self._failed and text != syntax.source(self.best)
            else None
        )

    def _hangs(self, tree: ast.Module, base: ast.Module) -> bool:
        waits = [len(_TIMING.findall(syntax.source(each))) for each in (tree, base)]
        return all(self._oracle.report(tree) for _ in range(_LUCK if waits[0] < waits[1] else 1))

    def _keep(self, tree: ast.Module) -> None:
        self.history.append(tree)
        self._known |= {syntax.binds(node) for node in ast.walk(tree)}

    def _try(self, groups: Iterable[list[Edit]], must_gain: bool = False) -> None:
        """A group that fails is halved. One that succeeds on an older tree joins the next trial."""
        todo, running, proven = deque(groups), dict[Future[bool], _Trial](), list[Edit]()
        while todo or running or proven:
            while len(running) < self._jobs and (todo or proven):
                group, extra, proven = ([], proven, []) if proven else (todo.popleft(), [], proven)
                if len(group) == 1 and group[0] in self._spent:
                    continue
                if (tree := self._made(group + extra)) is None:
                    todo.extendleft(_halves(group + extra))
                elif extra or not must_gain or self._gains(tree):
                    trial = _Trial(group + extra, tree, self.best)
                    running[self.pool.submit(self._hangs, tree, self.best)] = trial
            for done in wait(running, 1, FIRST_COMPLETED).done:
                group, tree, base = running.pop(done)
                if not done.result():
                    self._failed.add(syntax.source(tree))
                    todo.extendleft(_halves(group))
                    self._spent.update(group * (len(group) == 1))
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

    def _each(self, found: Iterable[Edit], must_gain: bool = False) -> None:
        self._try(([edit] for edit in list(found)), must_gain)

    def _learn(self) -> None:
        """Drop what never ran. A rare hang's own path may not have, so it is left alone then."""
        kept = self._oracle.kept
        self._facts = self._oracle.facts(self.best) or Facts()
        if self._oracle.blamed in self._facts.ran:
            self._try(
                [[e for e in edits.never_ran(self.best, self._facts, kept) if e not in self._spent]]
            )
        if not self._oracle.is_bare:
            self._oracle.is_bare = self._oracle.report(self.best, is_bare=True) is not None

    def start(self) -> bool:
        """False if the program does not hang as one script."""
        kept = self._oracle.kept
        plain = tidy.tidy(tidy.without_hints(syntax.clone(self.best), kept), kept)
        if self._oracle.report(syntax.numbered(plain)):
            self._keep(plain)
        elif not any(self._oracle.report(self.best) for _ in range(_LUCK)):
            return False
        else:
            self._tidies = (
                self._oracle.report(syntax.numbered(tidy.tidy(syntax.clone(self.best), kept)))
                is not None
            )
        return True

    def _simplify(self) -> None:
        """Simplify functions until no edit fits. Most edits keep the hang, so a trial has many."""
        before = None
        while before is not self.best:
            before, found = self.best, edits.functions(self.best, self._oracle.kept)
            fitting = [e for e in found if e not in self._spent and self._made([e])]
            self._try(fitting[at : at + _TOGETHER] for at in range(0, len(fitting), _TOGETHER))

    def _round(self) -> None:
        kept = self._oracle.kept
        self._each(edits.expressions(self.best, self._facts, kept), must_gain=True)
        self._each(edits.drops(self.best, kept))
        self._simplify()
        self._each(edits.lifts(self.best, kept))
        self._each(edits.items(self.best, kept), must_gain=True)
        self._learn()
        self._simplify()

    def run(self, outsiders: list[Edit]) -> None:
        """Until a round gains nothing, though every edit has had another chance."""
        kept, last = self._oracle.kept, None
        self._learn()
        self._try([outsiders])
        self._try([edits.constants(self.best, self._facts, kept)])
        while last is None or size(self.best) < last:
            last, before = size(self.best), None
            while before is None or size(self.best) < before:
                before = size(self.best)
                self._round()
            self._spent = {edit for edit in self._spent if edit.sort != "drop"}
            self._each(edits.drops(self.best, kept))
            self._each(edits.items(self.best, kept))
