"""Take the mere spelling out of a syntax tree, and provide the ways to go through one.

A verdict must not depend on how the same thing is written. So `Normaliser` runs over the code
first, and the other modules ask `callee_name` what a call calls, and do not read that off the call.
"""

import ast
import builtins
import functools
from collections.abc import Iterator
from typing import NamedTuple

FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef)


class SubscriptStep(NamedTuple):
    key: str | int
    is_variable: bool
    """The key is the name of a variable, as in `locks[name]`, and not a constant."""


AccessPath = tuple[str | SubscriptStep, ...]
"""A variable's name, and then each attribute or subscript that is taken from it."""


def access_path(node: ast.AST) -> AccessPath | None:
    """Return None for any expression but one like `a.b[0].c`, which can be read from memory."""
    if isinstance(node, ast.Name):
        return (node.id,)
    if isinstance(node, ast.Attribute) and (head := access_path(node.value)):
        return (*head, node.attr)
    if isinstance(node, ast.Subscript) and (head := access_path(node.value)):
        if isinstance(node.slice, ast.Name):
            return (*head, SubscriptStep(node.slice.id, is_variable=True))
        if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str | int):
            return (*head, SubscriptStep(node.slice.value, is_variable=False))
    return None


def nodes_in_scope(root: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes below one, but for nested functions. The order is not that of the source."""
    pending = list(ast.iter_child_nodes(root))
    while pending:
        node = pending.pop()
        if not isinstance(node, FUNCTION_NODES):
            yield node
            pending += ast.iter_child_nodes(node)


def statements(tree: ast.AST) -> list[ast.stmt]:
    """Return a tree's statements, the outer ones first. This skips its many expressions."""
    nodes = [tree]
    for node in nodes:  # The list grows.
        for field in ("body", "handlers", "orelse", "finalbody", "cases"):
            if isinstance(block := getattr(node, field, None), list):
                nodes += block
    return [node for node in nodes if isinstance(node, ast.stmt)]


def lines_of(node: ast.stmt | ast.ExceptHandler) -> range:
    return range(node.lineno, (node.end_lineno or 0) + 1)


def callee_name(node: ast.AST) -> str:
    """Return the name that a called function has in its own library, such as "sleep".

    The result is empty for a function of the file's own, and for a node that is no call.
    """
    return str(vars(node).get("callee", ""))


@functools.lru_cache(maxsize=64)
def local_variables(root: ast.AST) -> frozenset[str]:
    """Return a function's local variables."""
    nodes = list(nodes_in_scope(root))
    names = {n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)}
    names |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    declared_outer = (node.names for node in nodes if isinstance(node, ast.Global | ast.Nonlocal))
    return frozenset(names.difference(*declared_outer))


class Normaliser(ast.NodeTransformer):
    """Gives each call its `callee_name`, past any alias, and turns `n = n + 1` into `n += 1`."""

    def __init__(self, file_statements: list[ast.stmt]) -> None:
        """Take the statements of a whole file. Any part of that file may then be visited."""
        self._original_names: dict[str, str] = {}
        """For each name that an import binds, the name that was imported."""
        self._defined_here: set[str] = set()
        for node in file_statements:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._original_names |= {each.asname or each.name: each.name for each in node.names}
            elif isinstance(node, (*FUNCTION_NODES, ast.ClassDef)):
                self._defined_here.add(node.name)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node.func:
            case ast.Name(name) if name in self._original_names:
                vars(node)["callee"] = self._original_names[name]
            case ast.Name(name) if name in vars(builtins) and name not in self._defined_here:
                vars(node)["callee"] = name
            case ast.Attribute(_, name):
                # A method is taken for a library's unless the file defines one of that name.
                path = access_path(node.func)
                is_from_import = path is not None and path[0] in self._original_names
                if is_from_import or name not in self._defined_here:
                    vars(node)["callee"] = name
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        match node:
            case ast.Assign([ast.Name() | ast.Attribute() as target], ast.BinOp(left, op, right)):
                target_path = access_path(target)
                for variable, step in ((left, right), (right, left)):
                    is_target = target_path is not None and access_path(variable) == target_path
                    if is_target and isinstance(step, ast.Constant):
                        return ast.copy_location(ast.AugAssign(target, op, step), node)
        return self.generic_visit(node)
