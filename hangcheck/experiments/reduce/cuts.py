"""Turn edits into a cut: a tree that is worth a trial. Nothing here runs the program.

Making a tree costs far less than a trial does. So each edit is applied and tidied first, and is
refused if the result is sure to fail.
"""

import ast
import warnings
from collections.abc import Collection
from typing import NamedTuple

from hangcheck.experiments.reduce import edits, syntax, tidy
from hangcheck.experiments.reduce.edits import Edit
from hangcheck.experiments.reduce.facts import RunFacts
from hangcheck.experiments.reduce.lessons import FailedEdits


class Cut(NamedTuple):
    tree: ast.Module
    source: str
    nodes: set[int]
    """The numbers of all the tree's nodes."""
    edits: list[Edit]
    """The edits that have made this tree from the last one that was known to hang."""

    @classmethod
    def of(cls, tree: ast.Module, edits: list[Edit]) -> "Cut":
        return cls(
            tree, syntax.to_source(tree), set(map(syntax.number_of, syntax.walk(tree))), edits
        )

    def can_take(self, edit: Edit) -> bool:
        return not self.nodes.isdisjoint(edit.nodes)


class CutMaker:
    def __init__(self, kept: Collection[int], failed: FailedEdits) -> None:
        self._kept = kept
        self._failed = failed
        self._bound_names: set[str] = set()
        self._defined_attributes: set[str] = set()
        self.facts = RunFacts()
        self.removes_unused_code = True
        self.refused: set[Edit] = set()
        """The edits that did nothing, or were sure to fail. A later tree may take them."""

    def note_names_in(self, tree: ast.Module) -> None:
        """Note what the tree to be cut defines, so that a cut which takes it away is noticed."""
        self._bound_names = set(map(syntax.name_bound_by, syntax.walk(tree)))
        self._defined_attributes = syntax.attributes_defined_in(tree)

    def extend(self, cut: Cut, group: list[Edit]) -> Cut:
        """Add as many of the edits to a cut as it can take, and note the others as refused."""
        group = list(filter(cut.can_take, group))
        if not group:
            return cut
        if extended := self._with_edits(cut, group):
            return extended
        if len(group) == 1:
            self.refused.add(group[0])
            return cut
        half = len(group) // 2
        return self.extend(self.extend(cut, group[:half]), group[half:])

    def _with_edits(self, cut: Cut, group: list[Edit]) -> Cut | None:
        tree = syntax.clone(cut.tree)
        if not edits.apply_edits(tree, group, self._kept):
            return None
        if not tidy.remove_orphans(tree, self._orphans_in, self._kept):
            return None
        if self.removes_unused_code:
            tidy.remove_unused_code(tree, self._kept)
        try:
            extended = Cut.of(syntax.number_nodes(tree), [*cut.edits, *group])
            with warnings.catch_warnings(action="ignore"):
                compile(extended.source, "<trial>", "exec")
        except (SyntaxError, ValueError, IndexError, AttributeError, TypeError):
            return None  # The edits have left a tree that is no Python, such as an empty `with`.
        if extended.source == cut.source or not extended.nodes.issuperset(self._kept):
            return None
        if all(edit.only_removes for edit in group):
            if self._failed.loses_necessary_statement(cut.nodes, extended.nodes):
                return None
        return extended

    def _orphans_in(self, tree: ast.Module) -> list[ast.AST]:
        """Return the statements that would raise a NameError or an AttributeError."""
        watched_names = self._bound_names - syntax.PREDEFINED_NAMES
        uses = syntax.name_uses(tree)
        orphans = [use.statement for use in uses if not use.scope and use.node.id in watched_names]
        if lost_attributes := self._defined_attributes - syntax.attributes_defined_in(tree):
            for statement in syntax.statements(tree):
                for node in syntax.header_nodes(statement):
                    if isinstance(node, ast.Attribute) and node.attr in lost_attributes:
                        # A library's object may well have an attribute of the same name.
                        if self.facts.is_own_object(node.value):
                            orphans.append(statement)
        return orphans
