"""An edit that makes a program smaller, and how it is applied. `proposals.py` finds the edits.

An edit names its nodes by number. So it also fits a tree that other edits have changed since it
was found, which lets trials run side by side.
"""

import ast
from collections.abc import Collection
from typing import Literal, NamedTuple

from hangcheck.experiments.reduce import calls, records, syntax
from hangcheck.experiments.reduce.syntax import number_of

Action = Literal[
    "drop",  # Take the nodes out of their lists.
    "lift",  # Replace the first node by the second, or by its block that `detail` names.
    "value",  # Replace the node by the expression in `detail`.
    "inline",  # Move a function to its only caller, or dissolve a class.
    "fold",  # Put an assignment's value where its variable is used.
    "parameter",  # Remove the definition's parameter that `detail` names.
    "unpack",  # Turn the attributes of an assigned namespace into variables.
]
_MODULES_OF_RECORDED_VALUES = ("io", "types")


class Edit(NamedTuple):
    action: Action
    nodes: tuple[int, ...]
    detail: str = ""

    @classmethod
    def dropping(cls, *nodes: ast.AST) -> "Edit":
        return cls("drop", tuple(map(number_of, nodes)))

    @classmethod
    def replacing(cls, node: ast.AST, source: str) -> "Edit":
        return cls("value", (number_of(node),), source)

    @property
    def inserts_recorded_value(self) -> bool:
        return self.action == "value" and self.detail != "None"

    @property
    def only_removes(self) -> bool:
        """True if the edit puts in nothing that could do the work of what it removes."""
        return self.action in ("drop", "value") and not self.inserts_recorded_value


def frozen_nodes(tree: ast.Module, kept: Collection[int]) -> set[int]:
    """Return the numbers of the kept statements' own nodes, which no edit may change."""
    statements = (each for each in syntax.statements(tree) if number_of(each) in kept)
    return {number_of(node) for each in statements for node in syntax.header_nodes(each)}


def _drop_nodes(tree: ast.Module, numbers: set[int]) -> None:
    for node in syntax.walk(tree):
        if isinstance(node, ast.Dict):  # A key goes with its value.
            pairs = zip(node.keys, node.values, strict=True)
            node.keys = [key for key, value in pairs if number_of(value) not in numbers]
    syntax.rewrite(tree, lambda node: [] if number_of(node) in numbers else None)


def _restructure(tree: ast.Module, edit: Edit, node: ast.AST, frozen: Collection[int]) -> None:
    """Apply an edit that changes a definition or an assignment together with its uses."""
    if isinstance(node, ast.Assign):
        if edit.action == "fold":
            calls.fold_assignment(tree, node, frozen)
        else:
            records.unpack_namespace(tree, node, frozen)
    elif isinstance(node, syntax.Definition):
        if edit.action == "parameter":
            calls.drop_parameter(tree, node, edit.detail, frozen)
        elif isinstance(node, ast.ClassDef):
            records.dissolve_class(tree, node, frozen)
        else:
            calls.inline_function(tree, node, frozen)


def apply_edits(tree: ast.Module, edits: list[Edit], kept: Collection[int]) -> bool:
    """Change the tree in place, and return False if none of the edits fits it."""
    nodes_before = syntax.walk(tree)
    nodes = {number_of(node): node for node in nodes_before}
    replacements: dict[int, syntax.Replacement] = {}
    dropped: set[int] = set()
    for edit in edits:
        first = edit.nodes[0]
        if edit.action == "drop":
            dropped.update(edit.nodes)
        elif not all(number in nodes for number in edit.nodes):
            continue
        elif edit.action == "value":
            replacements[first] = syntax.parse_expression(edit.detail)
            for module in _MODULES_OF_RECORDED_VALUES:
                if f"{module}." in edit.detail:
                    tree.body.append(ast.Import([ast.alias(module)]))  # `tidy` moves it to the top.
        elif edit.action == "lift" and edit.detail:
            replacements[first] = getattr(nodes[first], edit.detail)
        elif edit.action == "lift":
            replacements[first] = nodes[edit.nodes[1]]
        elif nodes[first] in syntax.statements(tree):  # An earlier edit may have removed it.
            _restructure(tree, edit, nodes[first], frozen_nodes(tree, kept))
    if replacements:
        syntax.rewrite(tree, lambda node: replacements.get(number_of(node)))
    if dropped:
        _drop_nodes(tree, dropped)
    return syntax.walk(tree) != nodes_before
