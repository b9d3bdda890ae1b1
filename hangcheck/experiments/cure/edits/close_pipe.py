"""Close or flush the writing end of a pipe, whose reader waits for data or for the end of it."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang, SourceFrame
from hangcheck.experiments.cure.source import EditableFile

NAME = "a closed or flushed pipe"
KINDS = ("pipe-deadlock", "dead-worker", "orphaned-wait")


def _finish_childs_input(wait: SourceFrame) -> Iterator[Draft]:
    """Flush or close the standard input to which the function has written before it waits."""
    source, statement, _ = wait
    writes = source.method_calls("write", "writelines", inside=source.scope_of(statement))
    for write in reversed(writes):
        if write.receiver_name == "stdin" and write.node.lineno < statement.lineno:
            for method in ("flush", "close"):
                call = f"{write.receiver}.{method}()"
                draft = Draft(source, f"call `{call}` before line {statement.lineno}")
                draft.add_before(statement, call)
                yield draft


def _close_parents_copy(source: EditableFile) -> Iterator[Draft]:
    """Close the end of a `multiprocessing` pipe that a child was given, once it has started.

    While the parent has that end open too, its reads see no end of file when the child dies.
    """
    for pipe in source.calls_to("Pipe"):
        creation = source.parents[pipe]
        if not isinstance(creation, ast.Assign) or not isinstance(creation.targets[0], ast.Tuple):
            continue
        scope = source.scope_of(creation)
        starts = source.method_calls("start", inside=scope)
        start = next((call for call in starts if call.node.lineno > creation.lineno), None)
        if start is None:
            continue
        ends = set(map(source.text, creation.targets[0].elts))
        children = [call for call in source.calls_to("Process") if source.scope_of(call) is scope]
        given_to_children = {ast.unparse(node) for child in children for node in ast.walk(child)}
        for end in sorted(ends & given_to_children):
            draft = Draft(source, f"close the parent's copy of `{end}` once the child has started")
            draft.add_after(start.statement, f"{end}.close()")
            yield draft


def propose(hang: LocatedHang) -> Iterator[Draft]:
    for wait in hang.waits:
        yield from _finish_childs_input(wait)
    if hang.runs_in("multiprocessing.connection"):
        for source in hang.sources.values():
            yield from _close_parents_copy(source)
