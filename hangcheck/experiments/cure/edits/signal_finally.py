"""Set an event, send an end marker or reach a barrier in a `finally`, however the function ends."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft, first_after_preamble
from hangcheck.experiments.cure.edits import markers
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.source import MethodCall
from hangcheck.experiments.reduce import syntax

NAME = "a signal in a finally"
KINDS = ("orphaned-wait", "dead-worker", "exit-blocked", "busy-loop", "collective-mismatch")


def _signals(hang: LocatedHang) -> list[MethodCall]:
    """Return the calls that could end the hang's wait."""
    if hang.kind == "collective-mismatch":
        waits = hang.method_calls("wait", "barrier")
        return [call for call in waits if call.receiver_name in hang.awaited_names]
    signals = markers.sends(hang, "put", "put_nowait", "send")
    if hang.kind == "busy-loop" or hang.waiting_methods & {"wait", "is_set"}:
        signals += [call for call in hang.method_calls("set") if not call.node.args]
    return signals


def _statements_to_guard(signal: MethodCall, last: ast.stmt) -> list[ast.stmt]:
    """Return the statements of a block that lead up to the signal, which `last` is or holds."""
    block = signal.source.block_of(last)
    start = block.index(first_after_preamble(signal.scope)) if block is signal.scope.body else 0
    end = block.index(last) if last is signal.statement else block.index(last) + 1
    # The `finally` must not run before the variables that it uses have their values.
    variables = {node.id for node in ast.walk(signal.node) if isinstance(node, ast.Name)}
    for index in reversed(range(start, end)):
        if variables & syntax.names_bound_in(ast.Module([block[index]], [])):
            return block[index + 1 : end]
    return block[start:end]


def propose(hang: LocatedHang) -> Iterator[Draft]:
    for signal in (call for call in _signals(hang) if call.is_whole_statement):
        source = signal.source
        change = f"call `{source.text(signal.node)}` of line {signal.node.lineno} in a `finally`"
        for last in source.enclosing(signal.node):
            if guarded := _statements_to_guard(signal, last):
                draft = Draft(source, change)
                draft.remove(signal.statement)
                draft.add_finally(guarded, signal.statement)
                yield draft
            if isinstance(source.parents[last], ast.For | ast.AsyncFor | ast.While):
                break  # Outside its loop, the signal would be given only once.
