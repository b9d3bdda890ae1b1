"""Make a blocking call in a thread, where a coroutine blocks the event loop that the call needs."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import Hang
from hangcheck.experiments.reduce import syntax
from hangcheck.model.snapshot import Thread

NAME = "a blocking call off the loop"
KINDS = ("callback-deadlock", "self-deadlock", "lock-cycle", "orphaned-wait", "busy-loop")
_CAVEAT = "check that the call is safe in another thread"


def propose(hang: Hang) -> Iterator[Draft]:
    loops = (s for s in hang.stacks if isinstance(s.actor, Thread) and s.runs_in("asyncio"))
    for source, statement, _ in (spot for stack in loops for spot in stack.spots):
        if not isinstance(source.scope(statement), ast.AsyncFunctionDef):
            continue
        for call in (node for node in syntax.header(statement) if isinstance(node, ast.Call)):
            parent = source.parents[call]
            if isinstance(parent, ast.Await):
                continue
            function = source.text(call.func)
            draft = Draft(source, f"call `{function}` of line {call.lineno} in a thread", _CAVEAT)
            arguments = [*map(source.text, call.args), *map(ast.unparse, call.keywords)]
            words = ", ".join([function, *arguments])
            awaited = f"await {draft.imported('asyncio.to_thread')}({words})"
            draft.replace(call, awaited if isinstance(parent, ast.stmt) else f"({awaited})")
            yield draft
        return  # The coroutines further out only await this one.
