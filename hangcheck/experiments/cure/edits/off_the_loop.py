"""Make a blocking call in a thread, where a coroutine blocks the event loop that the call needs."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.reduce import syntax
from hangcheck.model.snapshot import Thread

NAME = "a blocking call off the loop"
KINDS = ("callback-deadlock", "self-deadlock", "lock-cycle", "orphaned-wait", "busy-loop")
_CAVEAT = "check that the call is safe in another thread"


def propose(hang: LocatedHang) -> Iterator[Draft]:
    threads = (actor for actor in hang.actors if isinstance(actor.thread_or_task, Thread))
    loop_threads = (thread for thread in threads if thread.runs_in("asyncio"))
    for source, statement, _ in (frame for thread in loop_threads for frame in thread.frames):
        if not isinstance(source.scope_of(statement), ast.AsyncFunctionDef):
            continue
        for call in (node for node in syntax.header_nodes(statement) if isinstance(node, ast.Call)):
            parent = source.parents[call]
            if isinstance(parent, ast.Await):
                continue
            function = source.text(call.func)
            draft = Draft(source, f"call `{function}` of line {call.lineno} in a thread", _CAVEAT)
            arguments = [*map(source.text, call.args), *map(ast.unparse, call.keywords)]
            words = ", ".join([function, *arguments])
            awaited = f"await {draft.import_name('asyncio.to_thread')}({words})"
            draft.replace(call, awaited if isinstance(parent, ast.stmt) else f"({awaited})")
            yield draft
        return  # The coroutines further out only await this one.
