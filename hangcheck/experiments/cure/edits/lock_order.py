"""Take two nested locks together and in one order, where actors take them in opposite orders."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import Hang
from hangcheck.experiments.cure.source import Source

NAME = "one lock order"
KINDS = ("lock-cycle",)
With = ast.With | ast.AsyncWith


def _nested(hang: Hang) -> Iterator[tuple[Source, With, With]]:
    """Yield each `with` in which an actor is blocked, after a `with` around it."""
    for source, inner, _ in (spot for stack in hang.stacks for spot in stack.spots):
        if isinstance(inner, With):
            for outer in source.around(inner):
                if isinstance(outer, With) and type(outer) is type(inner):
                    if len(outer.items) == len(inner.items) == (2 if outer is inner else 1):
                        yield source, outer, inner


def _in_order(source: Source, outer: With, inner: With, is_sorted: bool) -> Draft:
    held, wanted = outer.items[0], inner.items[-1]
    first, second = source.text(wanted.context_expr), source.text(held.context_expr)
    if is_sorted:
        draft = Draft(source, f"take `{second}` and `{first}` in the order of their ids")
        names = f"{source.unused_name('first_lock')}, {source.unused_name('second_lock')}"
        draft.add_before(outer, f"{names} = sorted(({second}, {first}), key=id)")
        draft.is_possible &= not held.optional_vars and not wanted.optional_vars
    else:
        draft = Draft(source, f"take `{first}` before `{second}` at line {outer.lineno}")
        target = f" as {source.text(wanted.optional_vars)}" if wanted.optional_vars else ""
        names = f"{first}{target}, {second}"
    draft.replace(held.context_expr, names)
    if outer is inner:
        end = held.optional_vars or held.context_expr
        last = wanted.optional_vars or wanted.context_expr
        draft.is_possible &= end.lineno == last.end_lineno
        draft.splice(end.lineno, end.end_col_offset or 0, last.end_col_offset or 0, "")
    else:
        draft.unwrap(inner)
    return draft


def propose(hang: Hang) -> Iterator[Draft]:
    found = list(_nested(hang))
    for nest in found:
        # Where the actors run the same code, only the objects can give an order.
        yield _in_order(*nest, is_sorted=found.count(nest) > 1)
