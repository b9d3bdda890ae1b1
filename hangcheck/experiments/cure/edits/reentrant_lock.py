"""Make a lock re-entrant, where a thread waits for one that it holds itself."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.source import EditableFile
from hangcheck.model.snapshot import Thread

NAME = "a re-entrant lock"
KINDS = ("self-deadlock",)


def _lock_classes(source: EditableFile) -> Iterator[ast.Name | ast.Attribute]:
    """Yield each place that makes a thread's or a process's lock, or names a factory of them."""
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Name | ast.Attribute):
            dotted = source.dotted_name(node)
            is_used = isinstance(source.parents[node], ast.Call | ast.keyword)
            if is_used and dotted.endswith(".Lock") and not dotted.startswith("asyncio."):
                yield node


def propose(hang: LocatedHang) -> Iterator[Draft]:
    # The holder may be another task of the same thread, which an RLock would wrongly let in.
    actors = (actor.thread_or_task for actor in hang.actors)
    threads = (actor for actor in actors if isinstance(actor, Thread))
    if not any(frame.holds for thread in threads for frame in thread.frames):
        return
    locks = [(source, node) for source in hang.sources.values() for node in _lock_classes(source)]
    # A lock with the same name as the awaited one is tried first.
    locks.sort(key=lambda each: each[0].assigned_name(each[1]) not in hang.awaited_names)
    for source, node in locks:
        draft = Draft(source, f"make the lock of line {node.lineno} an RLock")
        if isinstance(node, ast.Attribute):
            draft.rename(node, "RLock")
        else:
            draft.replace(
                node, draft.import_name(source.dotted_name(node).removesuffix("Lock") + "RLock")
            )
        yield draft
