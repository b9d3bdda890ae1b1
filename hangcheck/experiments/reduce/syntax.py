"""Syntax trees whose nodes keep their identity through copies and edits."""

import ast
import builtins
import itertools
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

N = TypeVar("N", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Scope = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
GIVEN = frozenset({*vars(builtins), "__file__", "__class__", "__builtins__"})
_BLOCKS = ("body", "orelse", "finalbody")
_numbers = itertools.count(1)


def uid(node: ast.AST) -> int:
    number: int = vars(node).get("uid", 0)
    return number


def numbered(tree: N) -> N:
    """Number the nodes that have no number, or one that another has."""
    seen = {0}
    for node in ast.walk(tree):
        if node._fields or isinstance(node, ast.stmt):
            if uid(node) in seen:
                vars(node)["uid"] = next(_numbers)
            seen.add(uid(node))
    return tree


def clone(tree: N) -> N:
    copy: N = pickle.loads(pickle.dumps(tree))
    return copy


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value, lineno=0)


def blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for field in _BLOCKS:
        if isinstance(block := getattr(node, field, None), list) and block:
            yield block


def header(statement: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a statement, without those of the statements inside it."""
    yield statement
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, ast.stmt):
            yield from header(child)


def statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def binds(node: ast.AST) -> str:
    """The name that this very node binds; empty if none."""
    if isinstance(node, ast.Name):
        return "" if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.arg):
        return node.arg
    kinds = Definition | ast.ExceptHandler | ast.MatchAs | ast.MatchStar
    return (node.name or "") if isinstance(node, kinds) else ""


def in_scope(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes below it, down to and with the functions and classes that it defines."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, Scope | ast.ClassDef):
            yield from in_scope(child)


def bound(scope: ast.AST) -> set[str]:
    nodes = list(in_scope(scope))
    outer = {x for n in nodes if isinstance(n, ast.Global | ast.Nonlocal) for x in n.names}
    names = set(filter(None, map(binds, nodes)))
    if isinstance(scope, ast.Module):
        return names | {x for n in ast.walk(scope) if isinstance(n, ast.Global) for x in n.names}
    return names - outer


def uses(tree: ast.AST) -> Iterator[tuple[ast.Name, ast.AST | None, ast.AST]]:
    """Yield each use of a name, the scope that binds the name (or None), and its statement."""

    def walk(
        node: ast.AST, scopes: list[tuple[ast.AST, set[str]]], at: ast.AST
    ) -> Iterator[tuple[ast.Name, ast.AST | None, ast.AST]]:
        at = node if isinstance(node, ast.stmt) else at
        if isinstance(node, ast.Name):
            yield node, next((s for s, names in reversed(scopes) if node.id in names), None), at
        inner = scopes
        if isinstance(node, Scope | ast.ClassDef):
            inner = [each for each in scopes if not isinstance(each[0], ast.ClassDef)]
            inner.append((node, bound(node)))
        for field, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and child._fields:
                    yield from walk(child, inner if field == "body" else scopes, at)

    return walk(tree, [(tree, bound(tree))], tree)


def rewrite(tree: N, change: Callable[[ast.AST], ast.AST | Sequence[ast.AST] | None]) -> N:
    """In place, from the leaves up. `change` gives None to keep a node, and a list to splice."""
    for field, value in ast.iter_fields(tree):
        if isinstance(value, ast.AST):
            new = change(rewrite(value, change))
            if new is not None:
                setattr(tree, field, new if isinstance(new, ast.AST) else None)
        elif isinstance(value, list) and value:
            items: list[object] = []
            for item in value:
                new = change(rewrite(item, change)) if isinstance(item, ast.AST) else None
                items += [item] if new is None else [new] if isinstance(new, ast.AST) else new
            needs_body = field == "body" and not items and not isinstance(tree, ast.Module)
            setattr(tree, field, [ast.Pass()] if needs_body else items)
    return tree


def source(tree: ast.Module) -> str:
    """With no blank lines, but for those inside strings."""
    text = ast.unparse(ast.fix_missing_locations(tree))
    tight = "".join(f"{line}\n" for line in text.split("\n") if line)
    has_long_strings = '"""' in text or "'''" in text
    return f"{text}\n" if has_long_strings else tight


def lines_of(tree: ast.Module, text: str) -> dict[int, int]:
    """The line of each statement in the tree's source, by its number."""
    pairs = zip(statements(tree), statements(ast.parse(text)), strict=False)
    return {uid(own): parsed.lineno for own, parsed in pairs}
