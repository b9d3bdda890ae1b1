"""Find end markers: the values at which a queue's consumer stops, and the calls that send them."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.hang import LocatedHang, SourceFrame
from hangcheck.experiments.cure.source import MethodCall, last_name
from hangcheck.experiments.reduce import syntax


def _compared_with_item(consumer: SourceFrame) -> Iterator[ast.expr]:
    """Yield what a consumer compares the item with, in `iter(get, X)` or in `item is X`."""
    header = list(syntax.header_nodes(consumer.statement))
    for node in header:
        if isinstance(node, ast.Call) and last_name(node.func) == "iter":
            yield from node.args[1:]
    items = set(map(syntax.name_bound_by, header)) - {""}
    for node in syntax.nodes_in_scope(consumer.source.scope_of(consumer.statement)):
        if isinstance(node, ast.Compare):
            item = node.left.target if isinstance(node.left, ast.NamedExpr) else node.left
            is_equality = isinstance(node.ops[0], ast.Is | ast.IsNot | ast.Eq | ast.NotEq)
            if is_equality and isinstance(item, ast.Name) and item.id in items:
                yield node.comparators[0]


def awaited(hang: LocatedHang) -> list[str]:
    """Return the markers that would stop a consumer of the chain, as source text."""
    consumers = hang.waits if hang.waiting_methods & {"get", "recv"} else []
    markers = (
        ast.unparse(marker) for consumer in consumers for marker in _compared_with_item(consumer)
    )
    return list(dict.fromkeys(markers))


def sends(hang: LocatedHang, *methods: str) -> list[MethodCall]:
    """Return the statements that send such a marker with one of these methods."""
    # The sender may spell `STOP` as `jobs.STOP`, so only the last names are compared.
    names = {marker.rpartition(".")[2] for marker in awaited(hang)}
    calls = (
        call for call in hang.method_calls(*methods) if call.is_whole_statement and call.node.args
    )
    return [call for call in calls if ast.unparse(call.node.args[0]).rpartition(".")[2] in names]
