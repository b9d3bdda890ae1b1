"""The names by which an object can be known in another function."""

import ast

from hangcheck.observe.leads.position import Position, header_nodes
from hangcheck.observe.source.syntax import own_nodes


def last_name(node: ast.AST) -> str:
    """`jobs` for `self.jobs`, for `self.jobs[key]` and for `self.jobs.pop()`."""
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
        case ast.Subscript(owner) | ast.Call(ast.Attribute(owner)) | ast.Await(owner):
            return last_name(owner)
    return ""


def related_names(position: Position, node: ast.AST) -> set[str]:
    """For a variable: the attributes that it is taken from, or is stored in, in its function.

    A waiter puts its future into `self._waiters`, and a supplier takes one out of there.
    """
    if not isinstance(node, ast.Name):
        return set()
    found = set()
    for statement in own_nodes(position.scope):
        match statement:
            case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value):
                pairs = [(target, value), (value, target)]
            case ast.For(target, value) | ast.comprehension(target, value):
                pairs = [(target, value)]
            case ast.Call(ast.Attribute(owner), arguments):
                pairs = [(argument, owner) for argument in arguments]
            case _:
                continue
        for one, other in pairs:
            if any(getattr(part, "id", "") == node.id for part in header_nodes(one)):
                is_wrapped = isinstance(other, ast.Call) and not last_name(other) and other.args
                found.add(last_name(other.args[0] if is_wrapped else other))  # type: ignore[attr-defined]
    return found - {"", "self"}
