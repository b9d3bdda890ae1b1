"""Send the end marker that a consumer waits for, or one for each of several consumers."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.edits import markers
from hangcheck.experiments.cure.hang import Hang
from hangcheck.experiments.cure.source import MethodCall, Source

NAME = "an end marker"
KINDS = ("orphaned-wait", "exit-blocked")


def _crews(hang: Hang, source: Source, scope: ast.AST) -> list[str]:
    """Return the collections of workers that this function's wait goes through."""
    loops: list[ast.expr] = []
    for spot in (spot for spot in hang.waits if spot.source is source):
        if source.scope(spot.statement) is scope:
            loops += [s.iter for s in source.around(spot.statement) if isinstance(s, ast.For)][:1]
            gathered = (node for call in spot.calls("gather") for node in call.node.args)
            loops += [node.value for node in gathered if isinstance(node, ast.Starred)]
    return [source.text(node) for node in loops if isinstance(node, ast.Name | ast.Attribute)]


def _for_each_consumer(hang: Hang, send: MethodCall) -> Iterator[Draft]:
    for crew in _crews(hang, send.source, send.source.scope(send.node)):
        draft = Draft(send.source, f"send an end marker for each of `{crew}`")
        draft.wrap([send.statement], f"for _ in {crew}:")
        yield draft


def _after_the_items(hang: Hang, put: MethodCall, marker: str) -> Iterator[Draft]:
    """Send the marker before the producer's own wait, or else after its last item."""
    source, scope = put.source, put.source.scope(put.node)
    waits = (s.statement for s in hang.waits if s.source is source)
    waits = (statement for statement in waits if source.scope(statement) is scope)
    wait = next((each for each in waits if each.lineno > put.node.lineno), None)
    around_put = list(source.around(put.node))
    around_wait = [each for each in source.around(wait) if each not in around_put] if wait else []
    is_awaited = isinstance(source.parents[put.node], ast.Await)
    send = f"{'await ' * is_awaited}{put.receiver}.{put.method}({marker})"
    forms = [(f"for _ in {crew}:", send) for crew in _crews(hang, source, scope)]
    for *header, line in (*forms, (send,)):
        draft = Draft(source, f"send the end marker {marker} to `{put.receiver}` after its items")
        lines = (*header, draft.step * len(header) + line)
        if around_wait:
            draft.add_before(around_wait[-1], *lines)
        else:
            draft.add_after(around_put[-1], *lines)
        yield draft


def propose(hang: Hang) -> Iterator[Draft]:
    sends = markers.sends(hang, "put", "put_nowait", "send")
    for send in sends:
        yield from _for_each_consumer(hang, send)
    puts = hang.calls("put", "put_nowait")
    last_puts = {(put.source.scope(put.node), put.receiver): put for put in puts}
    for marker in markers.awaited(hang):
        for put in (put for put in last_puts.values() if put not in sends):
            yield from _after_the_items(hang, put, marker)
