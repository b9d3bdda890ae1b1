"""Guess which statements the hang depends on: a backward slice from the kept statements.

All the other statements can mostly go in one trial. A statement is relevant if:

- it is kept, or holds a relevant statement;
- it assigns a variable or attribute that a relevant statement reads, or changes such an object;
- it may call a function in which a relevant statement has an effect, or start a thread that does;
- it returns, raises, jumps or waits in a function that is relevant.

The slice knows little of aliases, and nothing of what libraries do. If it misses a statement, that
trial fails, and the search finds the statement by halving.
"""

import ast
from collections.abc import Collection
from dataclasses import dataclass, field

from hangcheck.experiments.reduce import syntax
from hangcheck.experiments.reduce.facts import RunFacts
from hangcheck.experiments.reduce.syntax import number_of
from hangcheck.experiments.reduce.usage import UsageIndex, Variable

_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue, ast.Yield, ast.YieldFrom)
_DECLARATIONS = (ast.Global, ast.Nonlocal)


@dataclass
class _StatementSummary:
    """The things that one statement touches, not counting the statements inside it."""

    scope: ast.AST
    reads: set[Variable] = field(default_factory=set)
    hands_on: set[Variable] = field(default_factory=set)
    """The variables that are read for later use, as `work` is in `Thread(target=work)`."""
    assigns: set[Variable] = field(default_factory=set)
    used_types: set[str] = field(default_factory=set)
    """The library's types on which the statement calls a method or opens a `with`."""
    changed_objects: set[str] = field(default_factory=set)
    """The names and the library's types of the objects that the statement may change."""
    steers: bool = False
    """True if the statement decides where its function goes on, or when."""


def _is_own_method(method: ast.Attribute, usage: UsageIndex, facts: RunFacts) -> bool:
    """Return False for `thread.start`, even if another class of the program has a `start`."""
    definition = usage.definition_named_by(method)
    owner = usage.scope_of(definition) if definition else None
    types = facts.types_of(method.value)
    return isinstance(owner, ast.ClassDef) and types <= {f"__main__.{owner.name}"}


def _changed_objects(statement: ast.stmt, usage: UsageIndex, facts: RunFacts) -> set[str]:
    """Return `rows` for `rows.append(x)` or `rows[0] = x`, and `os` for `os.environ[k] = v`."""
    nodes = syntax.header_nodes(statement)
    objects = [n.value for n in nodes if isinstance(n, ast.Subscript) and not syntax.is_read(n)]
    call = statement.value if isinstance(statement, ast.Expr) else None
    if isinstance(call, ast.Await):
        call = call.value
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
        if not _is_own_method(call.func, usage, facts):  # Such a method's statements speak for it.
            objects.append(call.func.value)
    changed: set[str] = set()
    for node in objects:
        changed |= facts.library_types_of(node)
        while isinstance(node, ast.Subscript):
            node = node.value
        if node in usage.variable_at:
            changed.add(usage.variable_at[node].name)
        changed |= usage.imported_names.intersection(
            getattr(n, "id", "") for n in syntax.walk(node)
        )
    return changed


def _is_called_at_once(node: ast.AST, usage: UsageIndex) -> bool:
    """Return True for `work` in `work()`. A subclass, such as a thread's, does its work later."""
    is_subclass = getattr(usage.definition_named_by(node), "bases", None)
    return getattr(usage.parents[node], "func", None) is node and not is_subclass


def _summarise(statement: ast.stmt, usage: UsageIndex, facts: RunFacts) -> _StatementSummary:
    summary = _StatementSummary(usage.scope_of(statement))
    summary.changed_objects = _changed_objects(statement, usage, facts)
    for node in syntax.header_nodes(statement):
        if node in usage.variable_at:
            variables = summary.reads if syntax.is_read(node) else summary.assigns
            variables.add(usage.variable_at[node])
            if syntax.is_read(node) and not _is_called_at_once(node, usage):
                summary.hands_on.add(usage.variable_at[node])
        elif isinstance(node, syntax.Definition):
            summary.assigns.add(usage.variable_of(node))
        elif isinstance(node, ast.withitem):
            summary.used_types |= facts.library_types_of(node.context_expr)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            summary.used_types |= facts.library_types_of(node.func.value)
        if isinstance(node, (*_JUMPS, *_DECLARATIONS)) or syntax.is_wait(node):
            summary.steers = True
    return summary


class _BackwardSlice:
    def __init__(self, usage: UsageIndex, facts: RunFacts) -> None:
        self._usage = usage
        self._summaries: dict[ast.AST, _StatementSummary] = {
            statement: _summarise(statement, usage, facts) for statement in usage.statements
        }
        self.relevant: set[ast.AST] = {usage.tree}
        self._needed_variables: set[Variable] = set()
        self._needed_objects: set[str] = set()
        self._effective_functions: set[Variable] = set()
        """The functions whose calls matter for their effect, and the variables that hold them."""

    def add(self, statement: ast.AST, has_effect: bool) -> None:
        """Add a statement and those around it. One that `has_effect` matters to its callers too."""
        node = statement
        while node is not self._usage.tree:
            if node not in self.relevant and (summary := self._summaries.get(node)):
                self._needed_variables |= summary.reads
                self._needed_objects |= {variable.name for variable in summary.reads}
                self._needed_objects |= summary.used_types
            self.relevant.add(node)
            node = self._usage.parents[node]
        function = self._summaries[statement].scope
        if has_effect and isinstance(function, syntax.Definition):
            self._effective_functions.add(self._usage.variable_of(function))
            owner = self._usage.scope_of(function)
            if isinstance(owner, ast.ClassDef) and self._is_called_unnamed(function):
                self._effective_functions.add(self._usage.variable_of(owner))

    def _is_called_unnamed(self, method: syntax.Definition) -> bool:
        """Return True for a method such as `__init__`, or the `run` of a thread."""
        return (
            method.name.startswith("__") or not self._usage.reads[self._usage.variable_of(method)]
        )

    def _has_needed_effect(self, summary: _StatementSummary) -> bool:
        assigned = summary.assigns & self._needed_variables
        return (
            any(variable.scope is not summary.scope for variable in assigned)
            or not summary.changed_objects.isdisjoint(self._needed_objects)
            or not summary.reads.isdisjoint(self._effective_functions)
        )

    def _is_needed_in_its_scope(self, statement: ast.AST, summary: _StatementSummary) -> bool:
        if not summary.assigns.isdisjoint(self._needed_variables):
            return True
        if summary.scope not in self.relevant:
            return False
        if isinstance(statement, syntax.Function) and isinstance(summary.scope, ast.ClassDef):
            return self._is_called_unnamed(statement)
        return summary.steers

    def complete(self) -> None:
        """Add statements until no rule finds another."""
        size_before = None
        while size_before != (size := (len(self.relevant), len(self._effective_functions))):
            size_before = size
            for statement, summary in reversed(self._summaries.items()):
                if not summary.hands_on.isdisjoint(self._effective_functions):
                    self._effective_functions |= summary.assigns
                if self._has_needed_effect(summary):
                    self.add(statement, has_effect=True)
                elif self._is_needed_in_its_scope(statement, summary):
                    self.add(statement, has_effect=False)


def irrelevant_statements(
    usage: UsageIndex, facts: RunFacts, needed: Collection[int]
) -> list[ast.stmt]:
    """Return the outermost statements on which those with the `needed` numbers seem not to depend.

    Definitions and imports are left out, since `tidy.py` removes those that are no longer used.
    """
    backward_slice = _BackwardSlice(usage, facts)
    for statement in usage.statements:
        if number_of(statement) in needed:
            backward_slice.add(statement, has_effect=True)
    backward_slice.complete()
    return [
        statement
        for statement in usage.statements
        if statement not in backward_slice.relevant
        and usage.parents[statement] in backward_slice.relevant
        and not isinstance(usage.parents[statement], ast.ClassDef)
        and not isinstance(statement, syntax.Definition | ast.Import | ast.ImportFrom | ast.Pass)
    ]
