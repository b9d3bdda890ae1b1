"""Carry the pauses of a rare hang's seed over to each cut of the program.

A seed names the place of a pause by a checksum of its function's name and its line's words. Both
change when modules are inlined and code is cut. So each pause is tied to the number of its
statement, and the seed is spelled anew for each trial.
"""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from hangcheck.agent._hangcheck_probe import seeds
from hangcheck.experiments.reduce import syntax
from hangcheck.experiments.reduce.inline import statement_at
from hangcheck.model.report import Report

_MOST_STEPS = 5


class StatementPause(NamedTuple):
    """A pause at a statement. `seeds.py` explains the other fields."""

    statement: int
    step: int
    visit: int
    length: int


def pauses_in(hung: Report, tree: ast.Module) -> list[StatementPause]:
    """Return the pauses that the hung run made in the user's code."""
    pauses = []
    for pause in hung.shaking.pauses if hung.shaking else []:
        at = pause.place
        ((checksum, visit, length),) = seeds.pauses_of(pause.seed) or []
        # A report does not give the step, but only the right one reproduces the checksum.
        steps = (
            n for n in range(_MOST_STEPS) if seeds.place(at.function, at.source, n) == checksum
        )
        if statement := statement_at(tree, at.file, at.line):
            pauses.append(
                StatementPause(syntax.number_of(statement), next(steps, 0), visit, length)
            )
    return pauses


def _function_names(node: ast.AST, name: str = "<module>") -> Iterator[tuple[int, str]]:
    """Yield the number of each node, with the name of the function or class that it is in."""
    for child in ast.iter_child_nodes(node):
        yield syntax.number_of(child), name
        inner_name = child.name if isinstance(child, syntax.Definition) else name
        yield from _function_names(child, inner_name)


def spell_seed(pauses: list[StatementPause], tree: ast.Module, source: str) -> str:
    """Return the seed that makes these pauses, at their statements as they read in this source."""
    lines = source.split("\n")
    line_of = syntax.statement_lines(tree, source)
    function_of = dict(_function_names(tree))
    spelled = []
    for statement, step, visit, length in pauses:
        checksum = seeds.place(function_of[statement], lines[line_of[statement] - 1], step)
        spelled.append((checksum, visit, length))
    return seeds.spell(spelled)
