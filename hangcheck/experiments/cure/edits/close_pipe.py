"""Close or flush the writing end of a pipe, whose reader waits for data or for the end of it."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import Hang, Spot
from hangcheck.experiments.cure.source import Source, last_name

NAME = "a closed or flushed pipe"
KINDS = ("pipe-deadlock", "dead-worker", "orphaned-wait")


def _child_input(spot: Spot) -> Iterator[Draft]:
    """Flush or close the standard input to which the function has written before it waits."""
    source = spot.source
    writes = source.calls("write", "writelines", inside=source.scope(spot.statement))
    for write in reversed(writes):
        if last_name(write.function.value) == "stdin" and write.node.lineno < spot.statement.lineno:
            for method in ("flush", "close"):
                call = f"{write.receiver}.{method}()"
                draft = Draft(source, f"call `{call}` before line {spot.statement.lineno}")
                draft.add_before(spot.statement, call)
                yield draft


def _parents_copy(source: Source) -> Iterator[Draft]:
    """Close the end of a `multiprocessing` pipe that a child was given, once it has started."""
    for pipe in source.calls_of("Pipe"):
        made = source.parents[pipe]
        if not isinstance(made, ast.Assign) or not isinstance(made.targets[0], ast.Tuple):
            continue
        ends = set(map(source.text, made.targets[0].elts))
        scope = source.scope(made)
        children = [call for call in source.calls_of("Process") if source.scope(call) is scope]
        given = {ast.unparse(node) for child in children for node in ast.walk(child)}
        starts = [c for c in source.calls("start", inside=scope) if c.node.lineno > made.lineno]
        for end in sorted(ends & given) if starts else ():
            draft = Draft(source, f"close the parent's copy of `{end}` once the child has started")
            draft.add_after(starts[0].statement, f"{end}.close()")
            yield draft


def propose(hang: Hang) -> Iterator[Draft]:
    for spot in hang.waits:
        yield from _child_input(spot)
    if any(stack.runs_in("multiprocessing.connection") for stack in hang.stacks):
        for source in hang.sources.values():
            yield from _parents_copy(source)
