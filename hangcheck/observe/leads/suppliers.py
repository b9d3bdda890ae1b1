"""The statements that would meet a need, and those that would lead to them."""

import ast
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from hangcheck.model.leads import Match
from hangcheck.observe.leads.code import Code
from hangcheck.observe.leads.names import last_name, related_names
from hangcheck.observe.leads.needs import Awaited
from hangcheck.observe.leads.position import Position, header_nodes
from hangcheck.observe.source.syntax import FUNCTIONS, bound

_CHANGES = {
    "append", "appendleft", "add", "extend", "insert", "update", "pop", "popleft", "popitem",
    "remove", "discard", "clear",
}  # fmt: skip
_MOST_IN_STATEMENT = 4
_COMMON = ("get", "send", "cancel")
"""Dicts, sockets and timers have these methods too, so they count only on the awaited name."""


class Found(NamedTuple):
    file: str
    position: Position
    action: str
    hands_on: bool = False


def suppliers(code: Code, awaited: Awaited, aliases: set[str]) -> Iterator[tuple[Found, Match]]:
    """`aliases` are the names that memory shows for the very object that is awaited."""
    names = {last_name(awaited.node), *aliases}
    if not awaited.methods:
        yield from ((found, "same name") for found in _changes(code, awaited))
        return
    related = names | related_names(awaited.position, awaited.node)
    for method in awaited.methods:
        for file, position in code.statements_with(method, before="."):
            for owner in itertools.islice(_owners(position, method), _MOST_IN_STATEMENT):
                found = Found(file, position, f"{ast.unparse(owner)}.{method}()")
                own = related_names(position, owner)
                if _is_visible_in(awaited.position, position, owner):
                    own.add(last_name(owner))
                    if last_name(owner) in names:
                        yield found, "same name"
                        continue
                # A subclass's `put` that passes the call on to its base is a part of any `put`.
                if related & own or found.action == f"super().{position.function.split('.')[-1]}()":
                    yield found, "related name"
                elif method not in _COMMON and last_name(owner) != "self":
                    yield found, "any"


def _is_visible_in(waiter: Position, supplier: Position, owner: ast.expr) -> bool:
    """Whether a name can mean to the waiter what it means here, unlike another function's local."""
    if not isinstance(owner, ast.Name) or not isinstance(function := supplier.scope, FUNCTIONS):
        return True
    if owner.id == "self":
        return supplier.definitions[0] in waiter.path
    is_parameter = any(getattr(node, "arg", "") == owner.id for node in ast.walk(function.args))
    return is_parameter or function in waiter.path or owner.id not in bound(function)


def _owners(position: Position, method: str) -> Iterator[ast.expr]:
    """The objects whose method the statement calls, or hands on to be called."""
    nodes = list(header_nodes(position.statement))
    with_arguments = {node.func for node in nodes if isinstance(node, ast.Call) and node.args}
    for node in nodes:
        if isinstance(node, ast.Attribute) and node.attr == method:
            # An event's `set` takes no value, unlike a context variable's or a gauge's.
            if not (method == "set" and node in with_arguments):
                yield node.value


def _changes(code: Code, awaited: Awaited) -> Iterator[Found]:
    """The statements that assign what a loop tests, or change it in place."""
    name = last_name(awaited.node)
    is_attribute = isinstance(awaited.node, ast.Attribute)
    for file, position in code.statements_with(name, before="." * is_attribute):
        scope, statement = position.scope, position.statement
        if not isinstance(scope, FUNCTIONS) or scope.name == "__init__":
            continue  # This sets the first value, and not the awaited one.
        if _keeps_loop_going(statement, awaited) or (not is_attribute and name in bound(scope)):
            continue
        if any(_is_change(node, name) for node in header_nodes(statement)):
            yield Found(file, position, ast.unparse(statement).partition("\n")[0])


def _is_change(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Attribute(owner, method, ast.Load()):
            return method in _CHANGES and last_name(owner) == name
        case ast.Name() | ast.Attribute() | ast.Subscript():
            return not isinstance(node.ctx, ast.Load) and last_name(node) == name
    return False


def _keeps_loop_going(statement: ast.AST, awaited: Awaited) -> bool:
    if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant):
        return awaited.ends_if is not None and bool(statement.value.value) != awaited.ends_if
    return False


def callers(code: Code, callee: Found) -> Iterator[Found]:
    """The statements that call the function around a statement, or hand it on to be called."""
    outer, function = callee.position.definitions[:-1], callee.position.scope
    if not isinstance(function, FUNCTIONS) or function.name.endswith("__"):
        return
    is_method = bool(outer) and isinstance(outer[-1], ast.ClassDef)
    for file, position in code.statements_with(function.name, "." * is_method, callee.file):
        is_out_of_sight = outer and not is_method and outer[-1] not in position.path
        if is_out_of_sight or position.scope is function:
            continue
        nodes = list(header_nodes(position.statement))
        for node in nodes:
            if isinstance(node, ast.Name | ast.Attribute) and last_name(node) == function.name:
                if not _is_on_other_class(node, position, callee.position):
                    is_called = any(getattr(each, "func", None) is node for each in nodes)
                    text = ast.unparse(node) + "()" * is_called
                    yield Found(file, position, text, hands_on=not is_called)
                    break


def _is_on_other_class(node: ast.expr, position: Position, callee: Position) -> bool:
    """Whether this is `self.close` in a class that has a `close` of its own, which is another."""
    classes = [each for each in position.definitions if isinstance(each, ast.ClassDef)]
    if not classes or not isinstance(node, ast.Attribute) or last_name(node.value) != "self":
        return False
    own = (each for each in classes[-1].body if getattr(each, "name", "") == node.attr)
    return next(own, callee.scope) is not callee.scope
