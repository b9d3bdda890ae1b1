"""Find the edits that may make a program smaller. `kept` numbers the statements that must stay."""

import ast
from collections.abc import Collection, Iterator

from hangcheck.experiments.reduce import calls, syntax
from hangcheck.experiments.reduce.edits import Edit, frozen_nodes
from hangcheck.experiments.reduce.facts import RunFacts
from hangcheck.experiments.reduce.inline import statement_at
from hangcheck.experiments.reduce.syntax import number_of
from hangcheck.model.names import actor_key
from hangcheck.model.report import Report

_LIST_FIELDS = (
    "keywords", "args", "elts", "decorator_list", "bases", "handlers", "items", "values", "ifs",
)  # fmt: skip
_LONGEST_CONSTANT = 40
_MOST_SINGLE_ITEMS = 12


def _contains_kept(node: ast.AST, kept: Collection[int]) -> bool:
    return any(number_of(each) in kept for each in syntax.statements(node))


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
    return [Edit("drop", tuple(map(number_of, function.body))) for function in unneeded]


def drop_what_never_ran(tree: ast.Module, facts: RunFacts, kept: Collection[int]) -> list[Edit]:
    """Drop the bodies of functions that were never called, and branches that were never taken."""
    edits, inside_idle = [], set()
    for statement in syntax.statements(tree):
        if number_of(statement) in facts.ran or _contains_kept(statement, kept):
            continue
        # A `yield` makes its function a generator, whether or not it is reached.
        has_yield = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in ast.walk(statement))
        if statement not in inside_idle and not has_yield and not isinstance(statement, ast.Pass):
            edits.append(Edit("drop", (number_of(statement),)))
        inside_idle.update(syntax.statements(statement))
    return edits


def insert_constants(tree: ast.Module, facts: RunFacts, kept: Collection[int]) -> list[Edit]:
    """Replace each attribute or item that had one short, plain value throughout by that value."""
    frozen = frozen_nodes(tree, kept)
    edits = []
    for node in ast.walk(tree):
        if not isinstance(node, ast.Attribute | ast.Subscript) or number_of(node) in frozen:
            continue
        value, *others = set(facts.values.get(number_of(node), [""]))
        if not others and 0 < len(value) < _LONGEST_CONSTANT:
            if isinstance(syntax.parse_expression(value), ast.Constant):
                edits.append(Edit("value", (number_of(node),), value))
    return edits


def drop_statements(tree: ast.Module, kept: Collection[int]) -> Iterator[Edit]:
    """Drop the largest statements first, and else the last, so that uses go before definitions."""
    droppable = [
        statement
        for statement in syntax.statements(tree)
        if not isinstance(statement, ast.Pass | ast.Import | ast.ImportFrom)
        and not _contains_kept(statement, kept)
    ]
    droppable.sort(key=lambda each: (len(syntax.statements(each)), number_of(each)), reverse=True)
    for statement in droppable:
        yield Edit("drop", (number_of(statement),))


def lift_blocks(tree: ast.Module, kept: Collection[int]) -> Iterator[Edit]:
    """Replace an `if`, a loop, a `with` or a `try` by its body or by its `else`."""
    for statement in syntax.statements(tree):
        if not isinstance(statement, syntax.Definition) and number_of(statement) not in kept:
            for field in ("body", "orelse"):
                if getattr(statement, field, None):
                    yield Edit("lift", (number_of(statement),), field)


def simplify_expressions(
    tree: ast.Module, facts: RunFacts, kept: Collection[int]
) -> Iterator[Edit]:
    """Replace each expression, the outer ones first, by None, a value that it had, or a part."""
    frozen = frozen_nodes(tree, kept)
    nodes = list(ast.walk(tree))
    never_none = {node.func for node in nodes if isinstance(node, ast.Call)}
    never_none |= {node.value for node in nodes if isinstance(node, ast.Expr | ast.Attribute)}
    for node in nodes:
        if not isinstance(node, ast.expr) or isinstance(node, ast.Constant):
            continue
        if number_of(node) in frozen or not syntax.is_read(node):
            continue
        recorded = [text for text in facts.values.get(number_of(node), ()) if text]
        values = [*recorded[-1:], *recorded[:1]]
        if node not in never_none:
            values.insert(0, "None")
        yield from (Edit("value", (number_of(node),), text) for text in dict.fromkeys(values))
        if not isinstance(node, ast.Attribute | ast.Lambda | ast.JoinedStr):
            for part in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
                if isinstance(part, ast.expr) and not isinstance(part, ast.Constant | ast.Starred):
                    yield Edit("lift", (number_of(node), number_of(part)))


def drop_items(tree: ast.Module, kept: Collection[int]) -> Iterator[Edit]:
    """Drop arguments, elements, decorators and the like: a whole list, each half, each item."""
    frozen = frozen_nodes(tree, kept)
    for node in ast.walk(tree):
        if number_of(node) in frozen or isinstance(node, ast.arguments | ast.JoinedStr):
            continue
        for field in _LIST_FIELDS:
            items = getattr(node, field, None)
            numbers = tuple(map(number_of, items)) if isinstance(items, list) else ()
            if field == "args":  # An argument that moved up would go to another parameter.
                groups = [numbers[first:] for first in range(len(numbers))]
            else:
                half = len(numbers) // 2
                groups = [numbers, numbers[:half], numbers[half:]]
                groups += [(number,) for number in numbers[:_MOST_SINGLE_ITEMS]]
            yield from (Edit("drop", group) for group in dict.fromkeys(groups) if group)


def restructure(tree: ast.Module, kept: Collection[int]) -> Iterator[Edit]:
    """Inline functions, take classes apart, drop unused parameters and fold variables."""
    statements = syntax.statements(tree)
    for statement in statements:
        if isinstance(statement, syntax.Definition):
            yield Edit("inline", (number_of(statement),))
            for name in calls.unused_parameters(tree, statement):
                yield Edit("parameter", (number_of(statement),), name)
    for statement in statements:
        if isinstance(statement, ast.Assign) and number_of(statement) not in kept:
            yield Edit("unpack", (number_of(statement),))
            yield Edit("fold", (number_of(statement),))
