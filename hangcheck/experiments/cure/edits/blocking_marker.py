"""Wait for room in a bounded queue, where the end marker is dropped when the queue is full."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.edits import markers
from hangcheck.experiments.cure.hang import LocatedHang

NAME = "an end marker that waits for room"
KINDS = ("orphaned-wait", "dead-worker", "exit-blocked")


def propose(hang: LocatedHang) -> Iterator[Draft]:
    is_async = hang.runs_in("asyncio.queues")
    for call in markers.sends(hang, "put_nowait"):
        if is_async and not isinstance(call.scope, ast.AsyncFunctionDef):
            continue
        node = call.node
        draft = Draft(call.source, f"send the end marker of line {node.lineno} with `put`")
        if is_async:
            draft.splice(node.lineno, node.col_offset, node.col_offset, "await ")
        draft.rename(call.function, "put")
        yield draft
