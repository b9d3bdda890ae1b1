"""The names by which an object can be known in another function.

The search has no types to go by. So it takes `self.jobs` in one function and `pool.jobs` in another
for the same object, since both end in `jobs`.
"""

import ast

from hangcheck.observe.leads.position import Position, header_nodes
from hangcheck.observe.source.syntax import nodes_in_scope


def last_name(node: ast.AST) -> str:
    """Return `jobs` for `self.jobs`, for `self.jobs[key]` and for `self.jobs.pop()`."""
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
        case ast.Subscript(owner) | ast.Call(ast.Attribute(owner)) | ast.Await(owner):
            return last_name(owner)
    return ""


def _linked_expressions(node: ast.AST) -> list[tuple[ast.expr, ast.expr]]:
    """Return pairs in which the first expression is taken from the second, or is stored in it."""
    match node:
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value):
            return [(target, value), (value, target)]
        case ast.For(target, value) | ast.comprehension(target, value):
            return [(target, value)]
        case ast.Call(ast.Attribute(owner), arguments):
            return [(argument, owner) for argument in arguments]
    return []


def _name_through_call(node: ast.expr) -> str:
    """Return the last name, also where it is wrapped in a call such as `list(self.jobs)`."""
    name = last_name(node)
    if not name and isinstance(node, ast.Call) and node.args:
        return last_name(node.args[0])
    return name


def related_names(position: Position, variable: ast.AST) -> set[str]:
    """Return the names that a variable is taken from, or is stored in, within its function.

    For example, a waiter puts its future into `self._waiters`, and a supplier takes one out of
    there. The two variables have different names, but both are related to `_waiters`.
    """
    if not isinstance(variable, ast.Name):
        return set()
    names = set()
    for node in nodes_in_scope(position.scope):
        for one, other in _linked_expressions(node):
            if any(getattr(part, "id", "") == variable.id for part in header_nodes(one)):
                names.add(_name_through_call(other))
    return names - {"", "self"}
