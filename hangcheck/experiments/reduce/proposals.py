"""Find the edits that may make a program smaller, and leave out those that are sure to fail.

Each public method of `EditProposals` finds one sort of edit, and `search.py` has their order. The
edits are found anew for each smaller tree, since a cut changes what is needed. An edit's *gain* is
the number of lines that it may free, as `usage.py` estimates it.
"""

import ast
import functools
import re
from collections.abc import Collection, Iterator

from hangcheck.experiments.reduce import calls, items, relevance, syntax
from hangcheck.experiments.reduce.edits import Edit, frozen_nodes
from hangcheck.experiments.reduce.facts import RunFacts
from hangcheck.experiments.reduce.inline import statement_at
from hangcheck.experiments.reduce.nones import would_raise_on_none
from hangcheck.experiments.reduce.syntax import number_of
from hangcheck.experiments.reduce.usage import UsageIndex, Variable
from hangcheck.model.names import actor_key
from hangcheck.model.report import Report

_LACKING_ATTRIBUTE = re.compile(r"(\w+)=\.\.\.")  # This is how `recorder.py` writes one.
_LONGEST_CONSTANT = 40
_LARGE_EXPRESSION = 20
"""An expression of this many nodes is worth a trial even if no line would go with it."""
_LARGE_GAIN = 4
"""An edit that may free this many lines is tried early."""


def _parameter_names(scope: ast.AST | None) -> set[str]:
    nodes = syntax.walk(scope.args) if isinstance(scope, syntax.Function) else []
    return set(map(syntax.name_bound_by, nodes))


def empty_bystanders(tree: ast.Module, hung: Report) -> list[Edit]:
    """Empty each function that was running only in actors which are no part of the hang."""
    assert hung.diagnosis and hung.snapshot
    on_chain = {link.actor for link in hung.diagnosis.chain}
    functions = [node for node in syntax.statements(tree) if isinstance(node, syntax.Function)]
    function_of = {node: each for each in functions for node in syntax.nodes_in_scope(each)}
    of_chain: set[ast.AST] = set()
    of_bystanders: set[ast.AST] = set()
    for process in hung.snapshot.processes:
        for actor in process.threads_and_tasks:
            running = of_chain if actor_key(process, actor) in on_chain else of_bystanders
            for frame in actor.frames:
                statement = statement_at(tree, frame.file, frame.line) if frame.user else None
                if statement in function_of:
                    running.add(function_of[statement])
    unneeded = (each for each in functions if each in of_bystanders - of_chain)
    return [Edit.dropping(*function.body) for function in unneeded]


class EditProposals:
    """The edits for one tree.

    `kept` numbers the statements that no edit may change, and `necessary` those that a trial has
    shown to be needed.
    """

    def __init__(
        self, tree: ast.Module, facts: RunFacts, kept: Collection[int], necessary: Collection[int]
    ) -> None:
        self._tree = tree
        self._facts = facts
        self._kept = kept
        self._necessary = necessary
        self.usage = UsageIndex(tree)
        frozen = frozen_nodes(tree, kept)
        self._changeable = [node for node in self.usage.nodes if number_of(node) not in frozen]
        self._expressions = [
            node
            for node in self._changeable
            if isinstance(node, ast.expr) and not isinstance(node, ast.Constant | ast.Starred)
            if syntax.is_read(node)
        ]
        self._droppable = [
            statement
            for statement in self.usage.statements
            if not isinstance(statement, ast.Pass | ast.Import | ast.ImportFrom)
            if not any(number_of(inner) in kept for inner in syntax.statements(statement))
        ]

    def drop_what_never_ran(self) -> Iterator[Edit]:
        """Drop the bodies of functions that were never called, and branches never taken."""
        for statement in self._droppable:
            is_outermost = number_of(self.usage.parents[statement]) not in self._facts.never_ran
            if number_of(statement) in self._facts.never_ran and is_outermost:
                # A `yield` makes its function a generator, whether or not it is reached.
                nodes = syntax.walk(statement)
                if not any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes):
                    yield Edit.dropping(statement)

    def drop_what_is_irrelevant(self) -> Iterator[Edit]:
        """Drop all that lies outside the slice from the kept and the necessary statements."""
        needed = {*self._kept, *self._necessary}
        return map(Edit.dropping, relevance.irrelevant_statements(self.usage, self._facts, needed))

    def insert_constants(self) -> Iterator[Edit]:
        """Replace each attribute or item that had one short, plain value throughout by that value.

        This leaves the fields of namespaces unread, so those are dropped too.
        """
        for node in self._expressions:
            if isinstance(node, ast.Attribute | ast.Subscript):
                value = self._facts.only_value_of(node)
                if 0 < len(value) < _LONGEST_CONSTANT:
                    if isinstance(syntax.parse_expression(value), ast.Constant):
                        yield Edit.replacing(node, value)
            elif isinstance(node, ast.Call) and syntax.makes_namespace(node):
                for keyword in node.keywords:
                    if not self.usage.reads[Variable(None, keyword.arg or "")]:
                        yield Edit.dropping(keyword)

    def _gain_of_replacing(self, node: ast.expr) -> float:
        parent = self.usage.parents[node]
        if isinstance(parent, ast.Expr):  # To drop the statement is the same, and more.
            return 0
        gain = self.usage.lines_freed_by(syntax.walk(node))
        return gain + 1 if isinstance(parent, ast.If) else gain

    def _is_usable(self, value: str) -> bool:
        """Return False for no value, and for a namespace that lacks an attribute which is read."""
        lacking = _LACKING_ATTRIBUTE.findall(value)
        return bool(value) and not any(self.usage.reads[Variable(None, name)] for name in lacking)

    def _recorded_values(self, node: ast.expr) -> list[str]:
        """Return the last and the first value of an expression, if one could stand in for it."""
        values = list(filter(self._is_usable, self._facts.values.get(number_of(node), ())))
        parent = self.usage.parents[node]
        # A namespace lacks some of its object's attributes, and what is put in a literal is lost.
        if isinstance(parent, ast.Attribute | ast.Subscript) and node is parent.value:
            is_statement = isinstance(self.usage.parents[self.usage.parents[parent]], ast.Expr)
            if is_statement or not syntax.is_read(parent) or self._facts.is_own_object(node):
                return []
        return list(dict.fromkeys([*values[-1:], *values[:1]]))

    def _replacements(self) -> Iterator[tuple[float, Edit]]:
        """Yield each edit that replaces an expression by None or by a value, with its gain."""
        for node in self._expressions:
            gain = self._gain_of_replacing(node)
            parent = self.usage.parents[node]
            is_large = len(syntax.walk(node)) >= _LARGE_EXPRESSION
            if isinstance(parent, ast.List | ast.Set | ast.Dict):
                is_worth_none = gain >= _LARGE_GAIN  # Any other such element is dropped in the end.
            else:
                is_worth_none = gain > 0 or (is_large and not isinstance(parent, ast.Expr))
            if is_worth_none and not would_raise_on_none(node, self.usage):
                yield gain, Edit.replacing(node, "None")
            if gain >= 1:
                values = self._recorded_values(node)
                for value in values if gain >= _LARGE_GAIN else values[:1]:
                    yield gain, Edit.replacing(node, value)

    def _is_only_source(self, statement: ast.stmt) -> bool:
        """Return True if a statement alone assigns or defines something that is read."""
        if isinstance(statement, syntax.Definition):
            if getattr(self.usage.parents[statement], "bases", None):
                return False  # A base class may have the same method.
            variables = [self.usage.variable_of(statement)]
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = (node for node in syntax.walk(statement) if not syntax.is_read(node))
            variables = list(filter(None, map(self.usage.variable_at.get, targets)))
        else:
            return False
        return any(
            self.usage.reads[variable] and len(self.usage.writers[variable]) == 1
            for variable in variables
            if variable.name not in _parameter_names(variable.scope)
        )

    def _is_pointless_to_drop(self, statement: ast.stmt) -> bool:
        """Return True if dropping a statement must fail, or if other edits do the same."""
        parent = self.usage.parents[statement]
        if isinstance(parent, ast.If | ast.For | ast.AsyncFor) and parent.body == [statement]:
            return not parent.orelse and number_of(parent) not in self._kept
        if isinstance(statement, ast.Return) and statement.value:
            return would_raise_on_none(statement.value, self.usage)
        # The class's calls would still pass the arguments, which `restructure` removes first.
        if isinstance(statement, syntax.Function) and statement.name == "__init__":
            return len(statement.args.args) > 1
        return isinstance(statement, ast.AnnAssign) and statement.value is None

    def _drops(self) -> Iterator[tuple[float, Edit]]:
        for statement in reversed(self._droppable):
            if not self._is_pointless_to_drop(statement) and not self._is_only_source(statement):
                yield self.usage.lines_freed_by(syntax.walk(statement)), Edit.dropping(statement)

    @functools.cached_property
    def _guesses(self) -> list[tuple[float, Edit]]:
        """The edits that may well change what the program does, with the largest gain first."""
        guesses = [*self._drops(), *self._replacements(), *self._lifts_of_parts()]
        return sorted(guesses, key=lambda guess: guess[0], reverse=True)

    def guess_large_cuts(self) -> Iterator[Edit]:
        return (edit for gain, edit in self._guesses if gain >= _LARGE_GAIN)

    def guess_small_cuts(self) -> Iterator[Edit]:
        return (edit for gain, edit in self._guesses if gain < _LARGE_GAIN)

    def insert_steady_values(self) -> Iterator[Edit]:
        """Replace an expression that always had the same plain value, the outer ones first."""
        for node in self._expressions:
            value = self._facts.only_value_of(node)
            if value and syntax.NAMESPACE not in value and self._recorded_values(node):
                if self._gain_of_replacing(node):
                    yield Edit.replacing(node, value)

    def drop_sources(self) -> Iterator[Edit]:
        """Drop the only assignment or definition of something, and so all its uses at once.

        Most of these go by themselves once their last use has gone. But some uses can only go
        together, as an `acquire` and its `release` do.
        """
        for statement in reversed(self._droppable):
            if self._is_only_source(statement) and not self._is_pointless_to_drop(statement):
                if not isinstance(self.usage.parents[statement], ast.ClassDef):
                    yield Edit.dropping(statement)

    def restructure(self) -> Iterator[Edit]:
        """Drop unused parameters, inline functions, take classes apart and fold variables."""
        for statement in self.usage.statements:
            if isinstance(statement, syntax.Definition):
                for name in calls.unused_parameters(self._tree, statement):
                    yield Edit("parameter", (number_of(statement),), name)
                if not statement.name.startswith("__"):
                    yield Edit("inline", (number_of(statement),))
        for statement in self.usage.statements:
            if isinstance(statement, ast.Assign) and number_of(statement) not in self._kept:
                if syntax.makes_namespace(statement.value):
                    yield Edit("unpack", (number_of(statement),))
                yield Edit("fold", (number_of(statement),))

    def _binds_used_variable(self, statement: ast.stmt) -> bool:
        """Return True if only this loop or `with ... as` assigns a variable that is read."""
        targets = [item.optional_vars for item in getattr(statement, "items", ())]
        targets.append(getattr(statement, "target", None))
        nodes = (node for target in targets if target for node in syntax.walk(target))
        variables = filter(None, map(self.usage.variable_at.get, nodes))
        return any(
            self.usage.reads[variable] and self.usage.writers[variable] == [statement]
            for variable in variables
        )

    def lift_blocks(self) -> Iterator[Edit]:
        """Replace an `if`, a loop, a `with` or a `try` by its body or by its `else`."""
        for statement in self.usage.statements:
            if isinstance(statement, syntax.Definition) or number_of(statement) in self._kept:
                continue
            for field in ("body", "orelse"):
                if getattr(statement, field, None) and not self._binds_used_variable(statement):
                    yield Edit("lift", (number_of(statement),), field)

    def _could_stand_in(self, part: ast.AST, whole: ast.expr) -> bool:
        if isinstance(self.usage.parents[whole], ast.Expr):  # Only the part's effects would count.
            return any(isinstance(node, ast.Call) for node in syntax.walk(part))
        whole_types = self._facts.types_of(whole)
        part_types = self._facts.types_of(part)
        # A generator that filters its argument can often be replaced by whatever that is.
        may_be_filter = "builtins.generator" in whole_types | part_types
        return not whole_types or may_be_filter or not whole_types.isdisjoint(part_types)

    def _lifts_of_parts(self) -> Iterator[tuple[float, Edit]]:
        """Replace an expression by an argument or operand, as `clean(rows)` by `rows`."""
        for node in self._expressions:
            if isinstance(node, ast.Call):
                parts: list[ast.AST] = list(node.args)
            elif isinstance(node, ast.BinOp | ast.BoolOp | ast.IfExp | ast.Subscript | ast.Await):
                parts = syntax.children(node)
            else:
                continue
            for part in parts:
                if isinstance(part, ast.expr) and not isinstance(part, ast.Constant | ast.Starred):
                    removed = set(syntax.walk(node)).difference(syntax.walk(part))
                    gain = self.usage.lines_freed_by(removed)
                    if gain >= _LARGE_GAIN or (gain and self._could_stand_in(part, node)):
                        yield gain, Edit("lift", (number_of(node), number_of(part)))

    def drop_items(self) -> Iterator[Edit]:
        for node in self._changeable:
            yield from items.drop_items_of(node, self.usage)
