"""Propose to drop the items of lists: arguments, elements, decorators, handlers and the like.

These edits seldom remove a line, but they make the result easier to read, and a shorter list of
data may leave other code unused. An item is left alone if its place is counted: dropping it from
`a, b = 1, 2`, or from a call of the program's own function, could only raise an error.
"""

import ast
from collections.abc import Iterator

from hangcheck.experiments.reduce import syntax
from hangcheck.experiments.reduce.edits import Edit
from hangcheck.experiments.reduce.nones import would_raise_on_none
from hangcheck.experiments.reduce.usage import UsageIndex

_CLAUSE_FIELDS = ("decorator_list", "bases", "handlers", "items", "ifs")
_FEWEST_ITEMS_TO_HALVE = 4


def _passes_to_own_function(call: ast.AST, usage: UsageIndex) -> bool:
    """Return True for `work(a)`, `pool.submit(work, a)` and `Thread(target=work, args=[a])`."""
    if not isinstance(call, ast.Call):
        return False
    named = [call.func, *call.args[:1], *(keyword.value for keyword in call.keywords)]
    return any(map(usage.definition_named_by, named))


def _drop_arguments(call: ast.Call, usage: UsageIndex) -> Iterator[Edit]:
    if syntax.makes_namespace(call):
        return  # Its unread fields go with the constants, and the others are needed.
    is_for_own_function = _passes_to_own_function(call, usage)
    for keyword in call.keywords:
        is_sequence = isinstance(keyword.value, ast.Tuple | ast.List) and keyword.value.elts
        names_function = usage.definition_named_by(keyword.value)
        if not (is_for_own_function and is_sequence) and not names_function:
            yield Edit.dropping(keyword)
    if not call.args:
        return
    # Only the last can go, since an argument that moved up would go to another parameter.
    last = call.args[-1]
    callee = usage.definition_named_by(call.func)
    if isinstance(callee, syntax.Function):
        may_be_optional = bool(callee.args.defaults or callee.args.vararg)
    else:
        may_be_optional = not is_for_own_function
    is_constant = isinstance(last, ast.Constant)
    if may_be_optional and (is_constant or usage.lines_freed_by(syntax.walk(last))):
        if not would_raise_on_none(last, usage):
            yield Edit.dropping(last)


def _drop_elements(
    display: ast.expr, elements: list[ast.expr], usage: UsageIndex
) -> Iterator[Edit]:
    parent = usage.parents[display]
    if isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple | ast.List):
        return
    if isinstance(parent, ast.keyword) and _passes_to_own_function(usage.parents[parent], usage):
        return
    is_long = len(elements) >= _FEWEST_ITEMS_TO_HALVE
    if is_long:
        half = len(elements) // 2
        yield Edit.dropping(*elements[half:])
        yield Edit.dropping(*elements[:half])
    for element in reversed(elements):
        if not is_long or usage.lines_freed_by(syntax.walk(element)):
            yield Edit.dropping(element)


def drop_items_of(node: ast.AST, usage: UsageIndex) -> Iterator[Edit]:
    if isinstance(node, ast.Call):
        yield from _drop_arguments(node, usage)
    elif isinstance(node, ast.Dict | ast.BoolOp):
        yield from _drop_elements(node, node.values, usage)
    elif isinstance(node, ast.List | ast.Tuple | ast.Set) and syntax.is_read(node):
        yield from _drop_elements(node, node.elts, usage)
    for field in _CLAUSE_FIELDS:
        yield from map(Edit.dropping, getattr(node, field, ()))
