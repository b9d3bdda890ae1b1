"""Find the statements that would end a wait, and the callers that would lead to them."""

import ast
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hangcheck.model.leads import Match
from hangcheck.observe.leads.code import SearchedCode
from hangcheck.observe.leads.names import last_name, related_names
from hangcheck.observe.leads.needs import Awaited
from hangcheck.observe.leads.position import Position, header_nodes
from hangcheck.observe.source.syntax import FUNCTION_NODES, local_variables

_MUTATING_METHODS = {
    "append", "appendleft", "add", "extend", "insert", "update", "pop", "popleft", "popitem",
    "remove", "discard", "clear",
}  # fmt: skip
_MOST_CALLS_IN_STATEMENT = 4
_COMMON_METHODS = ("get", "send", "cancel")
"""Dicts, sockets and timers have these methods too, so they count only on a name that fits."""


class FoundStatement(NamedTuple):
    file: str
    position: Position
    action: str
    """The part of the statement that matters, such as `job.done.set()`."""
    hands_on: bool = False
    """True if the statement only names a function, for other code to call."""


def find_suppliers(
    code: SearchedCode, awaited: Awaited, aliases: set[str]
) -> Iterator[tuple[FoundStatement, Match]]:
    """Yield each statement that would end the wait, with how well its object fits the awaited one.

    `aliases` are the names that memory shows for the very object that is awaited.
    """
    if not awaited.methods:
        yield from ((found, "same name") for found in _find_changes(code, awaited))
        return
    names = {last_name(awaited.node), *aliases}
    related = names | related_names(awaited.position, awaited.node)
    for method in awaited.methods:
        for file, position in code.statements_with(method, prefix="."):
            for owner in itertools.islice(_owners(position, method), _MOST_CALLS_IN_STATEMENT):
                found = FoundStatement(file, position, f"{ast.unparse(owner)}.{method}()")
                owner_names = related_names(position, owner)
                if _may_mean_the_same(awaited.position, position, owner):
                    if last_name(owner) in names:
                        yield found, "same name"
                        continue
                    owner_names.add(last_name(owner))
                if related & owner_names or _passes_call_to_base(found):
                    yield found, "related name"
                elif method not in _COMMON_METHODS and last_name(owner) != "self":
                    yield found, "any"


def _passes_call_to_base(found: FoundStatement) -> bool:
    """A subclass's `put` that calls `super().put()` is a part of any `put` on such an object."""
    function = found.position.function.rpartition(".")[2]
    return found.action == f"super().{function}()"


def _may_mean_the_same(waiter: Position, supplier: Position, owner: ast.expr) -> bool:
    """Return False if the supplier's name for its object cannot be the waiter's.

    That is so for another function's local variable, and for another class's `self`.
    """
    function = supplier.scope
    if not isinstance(owner, ast.Name) or not isinstance(function, FUNCTION_NODES):
        return True
    if owner.id == "self":
        return supplier.definitions[0] in waiter.path
    is_parameter = any(getattr(node, "arg", "") == owner.id for node in ast.walk(function.args))
    return is_parameter or function in waiter.path or owner.id not in local_variables(function)


def _owners(position: Position, method: str) -> Iterator[ast.expr]:
    """Yield the objects whose method the statement calls, or hands on to be called."""
    nodes = list(header_nodes(position.statement))
    with_arguments = {node.func for node in nodes if isinstance(node, ast.Call) and node.args}
    for node in nodes:
        if isinstance(node, ast.Attribute) and node.attr == method:
            # An event's `set` takes no value, unlike a context variable's or a gauge's.
            if not (method == "set" and node in with_arguments):
                yield node.value


def _find_changes(code: SearchedCode, awaited: Awaited) -> Iterator[FoundStatement]:
    """Yield the statements that assign what a loop tests, or change it in place."""
    name = last_name(awaited.node)
    is_attribute = isinstance(awaited.node, ast.Attribute)
    for file, position in code.statements_with(name, prefix="." if is_attribute else ""):
        scope = position.scope
        statement = position.statement
        is_in_function = isinstance(scope, FUNCTION_NODES)
        is_setting_up = not is_in_function or getattr(scope, "name", "") == "__init__"
        if is_setting_up and not _ends_loop(statement, awaited):
            continue  # This sets the first value, and not the awaited one.
        if is_in_function and not is_attribute and name in local_variables(scope):
            continue  # This is a local variable that happens to have the same name.
        if _ends_loop(statement, awaited) is False:
            continue
        if any(_is_change(node, name) for node in header_nodes(statement)):
            yield FoundStatement(file, position, ast.unparse(statement).partition("\n")[0])


def _is_change(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Attribute(owner, method, ast.Load()):
            return method in _MUTATING_METHODS and last_name(owner) == name
        case ast.Name() | ast.Attribute() | ast.Subscript():
            return not isinstance(node.ctx, ast.Load) and last_name(node) == name
    return False


def _ends_loop(statement: ast.AST, awaited: Awaited) -> bool | None:
    """For `while not stopped`, `stopped = True` gives True, and `stopped = False` gives False.

    The result is None if the source does not tell.
    """
    if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant):
        return None if awaited.ends_if is None else bool(statement.value.value) == awaited.ends_if
    return None


def find_callers(code: SearchedCode, callee: FoundStatement) -> Iterator[FoundStatement]:
    """Yield the statements that call the function around a statement, or hand it on."""
    function = callee.position.scope
    if not isinstance(function, FUNCTION_NODES) or function.name.endswith("__"):
        return  # Python calls a special method without its name being written.
    outer = callee.position.definitions[:-1]
    is_method = bool(outer) and isinstance(outer[-1], ast.ClassDef)
    is_inner_function = bool(outer) and not is_method
    prefix = "." if is_method else ""
    for file, position in code.statements_with(function.name, prefix, first_file=callee.file):
        is_out_of_sight = is_inner_function and outer[-1] not in position.path
        is_recursion = position.scope is function
        if is_out_of_sight or is_recursion:
            continue
        nodes = list(header_nodes(position.statement))
        for node in nodes:
            if isinstance(node, ast.Name | ast.Attribute) and last_name(node) == function.name:
                if not _names_other_function(node, position, callee.position):
                    is_called = any(getattr(each, "func", None) is node for each in nodes)
                    action = f"{ast.unparse(node)}()" if is_called else ast.unparse(node)
                    yield FoundStatement(file, position, action, hands_on=not is_called)
                    break


def _names_other_function(node: ast.expr, position: Position, callee: Position) -> bool:
    """Return True if a nearer definition has the callee's name.

    For `self.close` that is a method of the statement's own class. For a bare `close` it is a
    function that is defined in an enclosing function, or in the statement's module.
    """
    scopes: Sequence[ast.AST]
    if isinstance(node, ast.Name):
        scopes = [each for each in position.path if isinstance(each, (ast.Module, *FUNCTION_NODES))]
    elif isinstance(node, ast.Attribute) and last_name(node.value) == "self":
        scopes = [each for each in position.definitions if isinstance(each, ast.ClassDef)][-1:]
    else:
        return False
    members = (member for scope in reversed(scopes) for member in ast.iter_child_nodes(scope))
    same_named = (each for each in members if getattr(each, "name", "") == last_name(node))
    return next(same_named, callee.scope) is not callee.scope
