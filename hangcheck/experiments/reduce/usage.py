"""Index how one tree uses its variables and values, to foresee what an edit would do.

A trial is the cost of a reduction, so an edit is proposed only if it can succeed and would gain
something. The answers here are guesses, which go by the spelling of attributes and functions. A
wrong one wastes a trial or leaves a line in the result, but cannot change the hang.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hangcheck.experiments.reduce import syntax

_REMOVABLE_WRITERS = ast.Assign | ast.AugAssign | syntax.Definition
_WORTH_OF_UNUSED_NAME = 0.5


class Variable(NamedTuple):
    """A variable of a scope. With no scope, this stands for that attribute of any object."""

    scope: ast.AST | None
    name: str


class UsageIndex:
    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree
        self.nodes = syntax.walk(tree)
        self.statements = [node for node in self.nodes if isinstance(node, ast.stmt)]
        self.parents = {child: node for node in self.nodes for child in syntax.children(node)}
        self.variable_at: dict[ast.AST, Variable] = {
            use.node: Variable(
                None if isinstance(use.scope, ast.ClassDef) else use.scope, use.node.id
            )
            for use in syntax.name_uses(tree)
            if use.scope
        }
        """The variable for which each name or attribute stands. A builtin has none."""
        self.definitions: dict[str, syntax.Definition] = {}
        self.imported_names: set[str] = set()
        for node in self.nodes:
            if isinstance(node, ast.Attribute):
                self.variable_at[node] = Variable(None, node.attr)
            elif isinstance(node, syntax.Definition):
                self.definitions[node.name] = node
            elif isinstance(node, ast.alias):
                self.imported_names.add(syntax.name_bound_by(node))
        self.reads: dict[Variable, list[ast.AST]] = defaultdict(list)
        self.writers: dict[Variable, list[ast.stmt]] = defaultdict(list)
        """The statements that assign or define each variable."""
        for statement in self.statements:
            if isinstance(statement, syntax.Definition):
                self.writers[self.variable_of(statement)].append(statement)
            for node in syntax.header_nodes(statement):
                if (variable := self.variable_at.get(node)) and syntax.is_read(node):
                    self.reads[variable].append(node)
                elif variable:
                    self.writers[variable].append(statement)

    def scope_of(self, node: ast.AST) -> ast.AST:
        """Return the function, class or module in which a node lies."""
        parent = self.parents[node]
        while not isinstance(parent, syntax.Definition | ast.Module):
            parent = self.parents[parent]
        return parent

    def variable_of(self, definition: syntax.Definition) -> Variable:
        scope = self.scope_of(definition)
        return Variable(None if isinstance(scope, ast.ClassDef) else scope, definition.name)

    def definition_named_by(self, node: ast.AST) -> syntax.Definition | None:
        """Return the program's function, method or class for which a name or attribute stands."""
        variable = self.variable_at.get(node)
        definition = self.definitions.get(variable.name) if variable else None
        return definition if definition and self.variable_of(definition) == variable else None

    def lines_freed_by(self, removed: Iterable[ast.AST]) -> float:
        """Estimate how many lines could go, in the end, if these nodes went.

        A variable's assignments go with its last read, and then perhaps those of the variables that
        they read. A definition that still has other uses counts in part.
        """
        pending = list(removed)
        gone = set(pending)
        lines = 0.0
        for node in pending:  # The list grows by the nodes of the statements that are freed.
            if isinstance(node, ast.stmt):
                lines += 1
            if not (variable := self.variable_at.get(node)) or not syntax.is_read(node):
                continue
            if not gone.issuperset(self.reads[variable]):
                if definition := self.definition_named_by(node):
                    lines += min(1, len(definition.body) / len(self.reads[variable]))
                continue
            writers = self.writers[variable]
            removable = [each for each in writers if isinstance(each, _REMOVABLE_WRITERS)]
            for writer in removable:
                freed = [each for each in syntax.walk(writer) if each not in gone]
                gone.update(freed)
                pending += freed
            # A parameter, an import or a loop's variable takes no line, but may let one go later.
            if variable.scope and not removable and gone.isdisjoint(writers):
                if self._is_bound_outside(variable, gone):
                    lines += _WORTH_OF_UNUSED_NAME
        return lines

    def _is_bound_outside(self, variable: Variable, nodes: set[ast.AST]) -> bool:
        return variable.scope not in nodes and not any(
            self.variable_at.get(node) == variable and not syntax.is_read(node) for node in nodes
        )
