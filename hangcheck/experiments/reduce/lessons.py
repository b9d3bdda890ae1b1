"""Remember the edits that have failed, so that no trial is spent on learning the same twice.

A failure holds only in its context. `rows = load()` is needed while `rows[0]` would raise without
it, and no longer once that has gone too. So each failure is kept with the nodes that it may have
depended on, and is forgotten when one of those has gone.
"""

import ast
from collections.abc import Collection

from hangcheck.experiments.reduce import syntax
from hangcheck.experiments.reduce.edits import Edit
from hangcheck.experiments.reduce.syntax import number_of
from hangcheck.experiments.reduce.usage import UsageIndex


def _other_users_of_its_variables(statement: ast.stmt, usage: UsageIndex) -> set[int]:
    """Return the statements that act on or test a variable of this one, as `release` does."""
    variables = filter(None, map(usage.variable_at.get, syntax.header_nodes(statement)))
    shared = {each for each in variables if each.name not in ("self", *usage.imported_names)}
    return {
        number_of(other)
        for other in set(usage.statements).difference(syntax.statements(statement))
        if not isinstance(other, ast.Assign | syntax.Definition)
        if not shared.isdisjoint(map(usage.variable_at.get, syntax.header_nodes(other)))
    }


class FailedEdits:
    def __init__(self) -> None:
        self._contexts: dict[Edit, set[int]] = {}
        """The numbers of the nodes that each failure may have depended on."""
        self.necessary: dict[int, set[int]] = {}
        """The statements that could not be dropped, each with the context of that failure."""
        self._computed_nodes: set[int] = set()
        """The expressions for which no value of an earlier recording could stand in."""

    def __contains__(self, edit: Edit) -> bool:
        is_hopeless = edit.inserts_recorded_value and edit.nodes[0] in self._computed_nodes
        return is_hopeless or edit in self._contexts

    def add(self, edit: Edit, usage: UsageIndex, crashed_at: int) -> None:
        """Note that an edit has failed by itself, with an exception at that statement or none."""
        statements = {number_of(statement): statement for statement in usage.statements}
        is_single_drop = edit.action == "drop" and len(edit.nodes) == 1
        dropped = statements.get(edit.nodes[0]) if is_single_drop else None
        context: set[int] = set()
        if crashed_at in statements:
            context = set(map(number_of, syntax.header_nodes(statements[crashed_at])))
        elif dropped:
            context = _other_users_of_its_variables(dropped, usage)
        self._contexts[edit] = context
        if dropped:
            self.necessary[number_of(dropped)] = context

    def forget(self, edit: Edit) -> None:
        self._contexts.pop(edit, None)
        if edit.action == "drop":
            self.necessary.pop(edit.nodes[0], None)

    def forget_outdated(self, nodes: set[int]) -> None:
        """Give another chance to each edit whose context is not wholly among these nodes."""
        for edit, context in list(self._contexts.items()):
            if not context <= nodes:
                self.forget(edit)
            elif edit.inserts_recorded_value:
                self._computed_nodes.add(edit.nodes[0])

    def loses_necessary_statement(self, before: Collection[int], after: set[int]) -> bool:
        """Return True if a cut removes a necessary statement, and leaves what made it so."""
        return any(
            number in before and number not in after and context <= after
            for number, context in self.necessary.items()
        )
