"""Take two nested locks together and in one order, where actors take them in opposite orders."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.source import EditableFile

NAME = "one lock order"
KINDS = ("lock-cycle",)
_With = ast.With | ast.AsyncWith


def _nested_locks(hang: LocatedHang) -> Iterator[tuple[EditableFile, _With, _With]]:
    """Yield each `with` around a blocked one, and the blocked one. `with a, b:` is both."""
    for source, inner, _ in hang.frames:
        if not isinstance(inner, _With):
            continue
        for outer in source.enclosing(inner):
            if isinstance(outer, _With) and type(outer) is type(inner):
                if len({*outer.items, *inner.items}) == 2:
                    yield source, outer, inner


def _take_together(source: EditableFile, outer: _With, inner: _With, by_id: bool) -> Draft:
    """Take both locks in the outer `with`: in the order of their ids, or else the inner first."""
    held_item = outer.items[0]
    wanted_item = inner.items[-1]
    held = source.text(held_item.context_expr)
    wanted = source.text(wanted_item.context_expr)
    if by_id:
        draft = Draft(source, f"take `{held}` and `{wanted}` in the order of their ids")
        both = f"{source.unused_name('first_lock')}, {source.unused_name('second_lock')}"
        draft.add_before(outer, f"{both} = sorted(({held}, {wanted}), key=id)")
        if held_item.optional_vars or wanted_item.optional_vars:
            draft.is_possible = False
    else:
        draft = Draft(source, f"take `{wanted}` before `{held}` at line {outer.lineno}")
        target = wanted_item.optional_vars
        both = f"{wanted} as {source.text(target)}, {held}" if target else f"{wanted}, {held}"
    draft.replace(held_item.context_expr, both)
    if outer is inner:  # The second item is now there twice, so the old one goes.
        end_of_first = held_item.optional_vars or held_item.context_expr
        end_of_second = wanted_item.optional_vars or wanted_item.context_expr
        if end_of_first.lineno != end_of_second.end_lineno:
            draft.is_possible = False
        columns = end_of_first.end_col_offset or 0, end_of_second.end_col_offset or 0
        draft.splice(end_of_first.lineno, *columns, "")
    else:
        draft.unwrap(inner)
    return draft


def propose(hang: LocatedHang) -> Iterator[Draft]:
    nests = list(_nested_locks(hang))
    for nest in nests:
        # Where the actors run the same code, only the objects can give an order.
        yield _take_together(*nest, by_id=nests.count(nest) > 1)
