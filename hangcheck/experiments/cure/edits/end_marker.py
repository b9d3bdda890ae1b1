"""Send the end marker that a consumer waits for, or one for each of several consumers."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.edits import markers
from hangcheck.experiments.cure.hang import LocatedHang, SourceFrame
from hangcheck.experiments.cure.source import MethodCall

NAME = "an end marker"
KINDS = ("orphaned-wait", "exit-blocked")


def _waits_in(hang: LocatedHang, scope: ast.AST) -> list[SourceFrame]:
    return [wait for wait in hang.waits if wait.source.scope_of(wait.statement) is scope]


def _awaited_collections(hang: LocatedHang, scope: ast.AST) -> list[str]:
    """Return `workers` if a function waits in `for w in workers:` or in `gather(*workers)`."""
    collections: list[str] = []
    for wait in _waits_in(hang, scope):
        loops = [
            each for each in wait.source.enclosing(wait.statement) if isinstance(each, ast.For)
        ]
        gathered = (argument for call in wait.method_calls("gather") for argument in call.node.args)
        nodes = [loop.iter for loop in loops[:1]]
        nodes += [argument.value for argument in gathered if isinstance(argument, ast.Starred)]
        plain = (node for node in nodes if isinstance(node, ast.Name | ast.Attribute))
        collections += map(wait.source.text, plain)
    return collections


def _send_to_each_consumer(hang: LocatedHang, send: MethodCall) -> Iterator[Draft]:
    for consumers in _awaited_collections(hang, send.scope):
        draft = Draft(send.source, f"send an end marker for each of `{consumers}`")
        draft.wrap([send.statement], f"for _ in {consumers}:")
        yield draft


def _send_after_the_items(hang: LocatedHang, put: MethodCall, marker: str) -> Iterator[Draft]:
    """Send the marker before the producer's own wait, or else after its last item."""
    source = put.source
    waits = (wait.statement for wait in _waits_in(hang, put.scope))
    wait = next((each for each in waits if each.lineno > put.node.lineno), None)
    around_put = list(source.enclosing(put.node))
    around_wait = (
        [each for each in source.enclosing(wait) if each not in around_put] if wait else []
    )
    send = f"{put.receiver}.{put.method}({marker})"
    if isinstance(source.parents[put.node], ast.Await):
        send = f"await {send}"
    # One marker for each consumer is tried first, and then a single one.
    for consumers in [*_awaited_collections(hang, put.scope), None]:
        draft = Draft(source, f"send the end marker {marker} to `{put.receiver}` after its items")
        lines = [f"for _ in {consumers}:", draft.one_indent + send] if consumers else [send]
        if around_wait:
            draft.add_before(around_wait[-1], *lines)
        else:
            draft.add_after(around_put[-1], *lines)
        yield draft


def propose(hang: LocatedHang) -> Iterator[Draft]:
    sends = markers.sends(hang, "put", "put_nowait", "send")
    for send in sends:
        yield from _send_to_each_consumer(hang, send)
    last_puts = {(put.scope, put.receiver): put for put in hang.method_calls("put", "put_nowait")}
    for marker in markers.awaited(hang):
        for put in last_puts.values():
            if put not in sends:
                yield from _send_after_the_items(hang, put, marker)
