"""Set an event, send an end marker or reach a barrier in a `finally`, however the function ends."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft, first_after_preamble
from hangcheck.experiments.cure.edits import markers
from hangcheck.experiments.cure.hang import Hang
from hangcheck.experiments.cure.source import MethodCall, last_name
from hangcheck.experiments.reduce import syntax

NAME = "a signal in a finally"
KINDS = ("orphaned-wait", "dead-worker", "exit-blocked", "busy-loop", "collective-mismatch")


def _signals(hang: Hang) -> list[MethodCall]:
    if hang.kind == "collective-mismatch":
        waits = hang.calls("wait", "barrier")
        return [call for call in waits if last_name(call.function.value) in hang.awaited_names]
    is_event_awaited = hang.kind == "busy-loop" or hang.waiting_methods & {"wait", "is_set"}
    sets = [call for call in hang.calls("set") if is_event_awaited and not call.node.args]
    return [*markers.sends(hang, "put", "put_nowait", "send"), *sets]


def propose(hang: Hang) -> Iterator[Draft]:
    for call in (call for call in _signals(hang) if call.is_whole_statement):
        source, scope = call.source, call.source.scope(call.node)
        change = f"call `{source.text(call.node)}` of line {call.node.lineno} in a `finally`"
        names = {node.id for node in ast.walk(call.node) if isinstance(node, ast.Name)}
        for last in source.around(call.node):
            block = source.block(last)
            start = block.index(first_after_preamble(scope)) if block is scope.body else 0
            body = block[start : block.index(last) + (last is not call.statement)]
            # The `finally` must not run before the variables that it uses have their values.
            binding = [
                n for n, each in enumerate(body) if names & syntax.bound(ast.Module([each], []))
            ]
            if body := body[max(binding, default=-1) + 1 :]:
                draft = Draft(source, change)
                draft.remove(call.statement)
                draft.add_finally(body, call.statement)
                yield draft
            if isinstance(source.parents[last], ast.For | ast.AsyncFor | ast.While):
                break  # Outside its loop, the signal would be given only once.
