"""Tell whether an edited program does the work at which the original hung.

The statements on the chain's stacks are counted, in one run of the original and one of the edit.
None may end less often after the edit, and the wait that hung must end more often. An end marker
that comes too early fails the first test, and a wait that is skipped or raises fails the second.
"""

import ast
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from hangcheck.experiments.cure.draft import Draft, first_after_preamble
from hangcheck.experiments.cure.hang import Hang, Stack
from hangcheck.experiments.cure.source import Source
from hangcheck.experiments.reduce import syntax
from hangcheck.model import paths
from hangcheck.model.snapshot import Task, Thread

_MOST_COUNTED = 10_000


class Line(NamedTuple):
    path: str
    number: int

    def __str__(self) -> str:
        return paths.at(self.path, self.number)


def goes_by_the_clock(actor: Thread | Task) -> bool:
    """Whether the actor does more, the longer the program hangs."""
    is_timed = isinstance(actor, Thread) and (not actor.syscall or actor.syscall.timed)
    return is_timed or any(frame.loop and frame.loop.paced for frame in actor.frames)


def _under_way(stack: Stack) -> list[tuple[Source, ast.stmt]]:
    """Return an actor's statements, but none that it repeats by the clock."""
    if not stack.spots or not goes_by_the_clock(stack.actor):
        return [(spot.source, spot.statement) for spot in stack.spots]
    source, statement, _ = stack.spots[-1]
    return [(source, [statement, *source.around(statement)][-1])]


def _counted(data: bytes, path: str, lines: dict[int, Line]) -> bytes:
    """Return a file that does the same, and notes when the statements on these lines end."""
    source = Source(path, data)
    keys: dict[ast.AST | None, Line] = {source.statement_at(n): key for n, key in lines.items()}

    def wrapped(node: ast.AST) -> ast.AST | None:
        if not isinstance(node, ast.stmt) or node not in keys:
            return None
        counter = syntax.expression(f"_HangcheckCount({str(keys[node])!r}, {_MOST_COUNTED})")
        return ast.With([ast.withitem(counter)], [node], lineno=0)

    start = source.tree.body.index(first_after_preamble(source.tree))
    tree = syntax.rewrite(source.tree, wrapped)
    tree.body[start:start] = ast.parse(Path(__file__).with_name("counter.py").read_text()).body[1:]
    return ast.unparse(ast.fix_missing_locations(tree)).encode()


class Work:
    def __init__(self, hang: Hang) -> None:
        self._hang = hang
        self._lines: set[Line] = set()
        self._must_end: set[Line] = set()
        blame = hang.diagnosis.blame
        # The blamed line need not be a wait. It may be a fork, which has ended already.
        blamed_waits = {
            spot.statement
            for spot in hang.waits
            if blame and (blame.file, blame.line) == (spot.frame.file, spot.frame.line)
        }
        for stack in hang.stacks:
            for source, statement in _under_way(stack):
                self._lines.add(line := Line(source.path, statement.lineno))
                is_awaited = statement in blamed_waits or stack is hang.stacks[0]
                # What blocks the exit has no one waiting for its result, and may never end.
                if is_awaited and hang.kind != "exit-blocked":
                    self._must_end.add(line)
                is_loop = isinstance(statement, ast.For | ast.AsyncFor | ast.While)
                if is_loop and not goes_by_the_clock(stack.actor):
                    self._lines.add(Line(source.path, next(syntax.blocks(statement))[0].lineno))

    def files(self, draft: Draft | None = None) -> dict[str, bytes]:
        """Return the files that a counting run replaces, with this edit or with none."""
        found = {draft.source.path: draft.data()} if draft else {}
        for path in {line.path for line in self._lines}:
            lines = {line.number: line for line in self._lines if line.path == path}
            if draft and draft.source.path == path:
                moved = draft.new_lines()
                lines = {moved[number]: line for number, line in lines.items() if number in moved}
            found[path] = _counted(found.get(path) or self._hang.sources[path].data, path, lines)
        return found

    def shortfall(self, draft: Draft, notes_before: str, notes_after: str) -> str:
        """Say what the edited program left undone, going by the notes of two counting runs."""
        before, after = Counter(notes_before.splitlines()), Counter(notes_after.splitlines())
        remaining = draft.new_lines()
        for line in sorted(self._lines):
            if line.path == draft.source.path and line.number not in remaining:
                continue
            was, now = before[str(line)], after[str(line)]
            if now < min(was, _MOST_COUNTED):
                return f"it skips work: {line} ran {now} times, and {was} times before the hang"
            if line in self._must_end and now <= was and now < _MOST_COUNTED:
                return f"it ends without getting past {line}"
        return ""
