"""Helpers for syntax trees whose nodes keep their identity through copies and edits.

Each node carries a number, which `clone` copies. An edit names its nodes by these numbers, so an
edit that was found on one tree also fits the trees that are made from it.
"""

import ast
import builtins
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from hangcheck.observe.source.syntax import statements as statements

Node = TypeVar("Node", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
FunctionOrLambda = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Replacement = ast.AST | Sequence[ast.AST] | None

PREDEFINED_NAMES = frozenset({*vars(builtins), "__file__", "__class__", "__builtins__"})
"""The names that a script can use without binding them."""
BLOCK_FIELDS = ("body", "orelse", "finalbody")
NAMESPACE = "types.SimpleNamespace"
_WAITS = {"sleep", "wait", "join", "Barrier", "result", "acquire", "block_until_ready"}
_unused_numbers = itertools.count(1)


class NameUse(NamedTuple):
    """One place at which a variable is read, assigned or deleted."""

    node: ast.Name
    scope: ast.AST | None
    """The function, class or module that binds the name, or None if nothing in the tree does."""
    statement: ast.AST


def children(node: ast.AST) -> list[ast.AST]:
    """Return a node's children, but for those of no content, such as `Load` and `Add`."""
    found: list[ast.AST] = []
    for field in node._fields:
        value = getattr(node, field, None)
        if isinstance(value, list):
            found += [item for item in value if isinstance(item, ast.AST) and _has_content(item)]
        elif isinstance(value, ast.AST) and value._fields:
            found.append(value)
    return found


def _has_content(node: ast.AST) -> bool:
    return bool(node._fields) or isinstance(node, ast.stmt)


def walk(tree: ast.AST) -> list[ast.AST]:
    """Return a tree's nodes, the outer ones first. This is twice as fast as `ast.walk`."""
    nodes = [tree]
    for node in nodes:
        nodes += children(node)
    return nodes


def number_of(node: ast.AST) -> int:
    """Return the number that `number_nodes` gave the node, or 0 if it has none yet."""
    number: int = getattr(node, "number", 0)
    return number


def number_nodes(tree: Node) -> Node:
    """Give a new number to each node that has none, or that is a copy of another in the tree."""
    seen = {0}
    for node in walk(tree):
        if number_of(node) in seen:
            vars(node)["number"] = next(_unused_numbers)
        seen.add(number_of(node))
    return tree


def clone(tree: Node) -> Node:
    copy = type(tree).__new__(type(tree))
    attributes = vars(copy)
    attributes.update(vars(tree))
    for field in tree._fields:
        value = attributes.get(field)
        if isinstance(value, list):
            attributes[field] = [clone(v) if isinstance(v, ast.AST) else v for v in value]
        elif isinstance(value, ast.AST) and value._fields:
            attributes[field] = clone(value)
    return copy


def parse_expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def assignment(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value, lineno=0)


def blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """Yield the node's lists of statements: its body, its `else` and its `finally`."""
    for field in BLOCK_FIELDS:
        if isinstance(block := getattr(node, field, None), list) and block:
            yield block


def header_nodes(statement: ast.AST) -> Iterator[ast.AST]:
    """Yield a statement and its nodes, but not the statements inside it or their nodes."""
    yield statement
    for child in children(statement):
        if not isinstance(child, ast.stmt):
            yield from header_nodes(child)


def is_future_import(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"


def makes_namespace(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "SimpleNamespace"


def is_wait(node: ast.AST) -> bool:
    """Return True for a call that may order the program's actors in time, going by its name."""
    if not isinstance(node, ast.Call):
        return False
    if not isinstance(node.func, ast.Attribute):
        return getattr(node.func, "id", "") in _WAITS
    receiver = node.func.value
    joins_text = isinstance(receiver, ast.Constant) or getattr(receiver, "attr", "") == "path"
    return node.func.attr in _WAITS and not joins_text


def parameters_of(definition: Definition, is_method: bool) -> dict[str, ast.AST]:
    """Return a dataclass's fields, or a function's positional parameters without `self`."""
    if isinstance(definition, ast.ClassDef):
        fields = (each for each in definition.body if isinstance(each, ast.AnnAssign))
        return {ast.unparse(field.target): field for field in fields}
    parameters = definition.args.args[1:] if is_method else definition.args.args
    return {parameter.arg: parameter for parameter in parameters}


def attributes_defined_in(tree: ast.Module) -> set[str]:
    """Return the attributes that the program assigns, or gives to a class or a namespace."""
    names: set[str] = set()
    for node in walk(tree):
        if isinstance(node, ast.Attribute) and not is_read(node):
            names.add(node.attr)
        elif isinstance(node, ast.ClassDef):
            names |= names_bound_in(node)
        elif isinstance(node, ast.Call) and makes_namespace(node):
            names.update(keyword.arg or "" for keyword in node.keywords)
    return names


def is_read(node: ast.AST) -> bool:
    """Return False for the target of an assignment or a `del`, and True for any other node."""
    return not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


def name_bound_by(node: ast.AST) -> str:
    """Return the name that this very node binds, or an empty string if it binds none."""
    if isinstance(node, ast.Name):
        return "" if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.arg):
        return node.arg
    if isinstance(node, Definition | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
        return node.name or ""
    return ""


def nodes_in_scope(scope: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes below a scope. An inner function or class is yielded, but not entered."""
    for child in children(scope):
        yield child
        if not isinstance(child, FunctionOrLambda | ast.ClassDef):
            yield from nodes_in_scope(child)


def names_bound_in(scope: ast.AST) -> set[str]:
    """Return a scope's own variables. A module also owns whatever a function declares `global`."""
    nodes = list(nodes_in_scope(scope))
    names = set(map(name_bound_by, nodes)) - {""}
    if isinstance(scope, ast.Module):
        return names.union(
            *(node.names for node in statements(scope) if isinstance(node, ast.Global))
        )
    declarations = (node for node in nodes if isinstance(node, ast.Global | ast.Nonlocal))
    return names.difference(*(declaration.names for declaration in declarations))


def name_uses(tree: ast.AST) -> list[NameUse]:
    """Return each use of a variable in the tree, with the scope to which the variable belongs."""
    uses: list[NameUse] = []

    def visit(node: ast.AST, scopes: list[tuple[ast.AST, set[str]]], statement: ast.AST) -> None:
        if isinstance(node, ast.Name):
            owners = (scope for scope, names in reversed(scopes) if node.id in names)
            uses.append(NameUse(node, next(owners, None), statement))
            return
        if isinstance(node, ast.stmt):
            statement = node
        scopes_of_body = scopes
        if isinstance(node, FunctionOrLambda | ast.ClassDef):
            # A method does not see the variables of the class around it.
            scopes_of_body = [each for each in scopes if not isinstance(each[0], ast.ClassDef)]
            scopes_of_body.append((node, names_bound_in(node)))
        for field, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and child._fields:
                    visit(child, scopes_of_body if field == "body" else scopes, statement)

    visit(tree, [(tree, names_bound_in(tree))], tree)
    return uses


def rewrite(tree: Node, replacement_for: Callable[[ast.AST], Replacement]) -> Node:
    """Replace nodes in place, from the leaves up.

    `replacement_for` returns None to keep a node, another node to replace it, or a list to put in
    its place. An empty list removes the node, and a body that becomes empty gets a `pass`.
    """
    for field, value in ast.iter_fields(tree):
        if isinstance(value, ast.AST) and value._fields:
            new = replacement_for(rewrite(value, replacement_for))
            if new is not None:
                setattr(tree, field, new if isinstance(new, ast.AST) else None)
        elif isinstance(value, list) and value:
            items = _rewritten_list(value, replacement_for)
            needs_pass = field == "body" and not items and not isinstance(tree, ast.Module)
            setattr(tree, field, [ast.Pass()] if needs_pass else items)
    return tree


def _rewritten_list(
    items: list[object], replacement_for: Callable[[ast.AST], Replacement]
) -> list[object]:
    rewritten: list[object] = []
    for item in items:
        new = replacement_for(rewrite(item, replacement_for)) if isinstance(item, ast.AST) else None
        if new is None:
            rewritten.append(item)
        elif isinstance(new, ast.AST):
            rewritten.append(new)
        else:
            rewritten += new
    return rewritten


def replace_node(tree: ast.AST, old: ast.AST, new: Replacement) -> None:
    rewrite(tree, lambda node: new if node is old else None)


def remove_nodes(tree: ast.AST, nodes: Sequence[ast.AST]) -> None:
    unwanted = set(nodes)
    rewrite(tree, lambda node: [] if node in unwanted else None)


def to_source(tree: ast.Module) -> str:
    """Return the tree's source. Blank lines are left out, unless one could be inside a string."""
    text = ast.unparse(tree)
    if '"""' in text or "'''" in text:
        return f"{text}\n"
    return "".join(f"{line}\n" for line in text.split("\n") if line)


def statement_lines(tree: ast.Module, source: str) -> dict[int, int]:
    """Return the line of each statement in the tree's source, by the statement's number."""
    pairs = zip(statements(tree), statements(ast.parse(source)), strict=False)
    return {number_of(original): parsed.lineno for original, parsed in pairs}
