"""Move a wait for a child below the statements that read what the child writes."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.source import EditableFile, methods_named
from hangcheck.experiments.reduce import syntax

NAME = "read before the wait"
KINDS = ("pipe-deadlock", "lock-cycle", "orphaned-wait")
_READS = {"get", "recv", "recv_bytes", "stdout", "stderr"}
# A reader that takes only what is there already would find too little before the child has ended.
_PEEKS = {"empty", "qsize", "poll", "get_nowait"}


def _move_below_each_reader(source: EditableFile, wait: ast.stmt) -> Iterator[Draft]:
    block = source.block_of(wait)
    for reader in block[block.index(wait) + 1 :]:
        methods = methods_named(ast.walk(reader))
        if methods & _PEEKS:
            return
        if methods & _READS and not isinstance(reader, syntax.Definition):
            change = f"move the wait of line {wait.lineno} below the read of line {reader.lineno}"
            draft = Draft(source, change)
            draft.remove(wait)
            if isinstance(reader, ast.Return):
                draft.add_finally([reader], wait)
            else:
                draft.copy_after(wait, reader)
            yield draft


def propose(hang: LocatedHang) -> Iterator[Draft]:
    for wait in hang.waits:
        if not wait.method_calls("wait", "join", "waitpid"):
            continue
        yield from _move_below_each_reader(wait.source, wait.statement)
        loop = wait.source.parents[wait.statement]
        if isinstance(loop, ast.For):  # A loop that joins each child moves as a whole.
            yield from _move_below_each_reader(wait.source, loop)
