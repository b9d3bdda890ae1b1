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
from hangcheck.experiments.cure.hang import ChainActor, LocatedHang
from hangcheck.experiments.cure.source import EditableFile
from hangcheck.experiments.reduce import syntax
from hangcheck.model import paths
from hangcheck.model.snapshot import Task, Thread

_MOST_COUNTED = 10_000


class CountedLine(NamedTuple):
    """The first line of a counted statement, as numbered in the original file."""

    path: str
    number: int

    def __str__(self) -> str:
        return paths.at(self.path, self.number)


def goes_by_the_clock(actor: Thread | Task) -> bool:
    """Return True if the actor does more, the longer the program hangs, as one that polls does."""
    is_timed = isinstance(actor, Thread) and (not actor.syscall or actor.syscall.timed)
    return is_timed or any(frame.loop and frame.loop.paced for frame in actor.frames)


def _statements_under_way(actor: ChainActor) -> list[tuple[EditableFile, ast.stmt]]:
    """Return the statements on an actor's stack, but none that it repeats by the clock."""
    if actor.frames and goes_by_the_clock(actor.thread_or_task):
        source, statement, _ = actor.frames[-1]
        return [(source, source.outermost(statement))]
    return [(frame.source, frame.statement) for frame in actor.frames]


def _last_to_end(source: EditableFile, line: int) -> ast.stmt | None:
    """In `start(); wait()` any statement may be the one that hung, so the last one is counted."""
    if (first := source.statement_at(line)) is None:
        return None
    on_line = (each for each in syntax.statements(source.tree) if each.lineno == first.lineno)
    # Of a block and its last statement, which end together, `max` keeps the block.
    return max([first, *on_line], key=lambda each: (each.end_lineno, each.end_col_offset))


def _with_counters(data: bytes, path: str, lines: dict[int, CountedLine]) -> bytes:
    """Return a file that does the same, and notes when the statements on these lines end."""
    source = EditableFile(path, data)
    counted = {_last_to_end(source, number): line for number, line in lines.items()}

    def with_counter(node: ast.AST) -> ast.AST | None:
        if not isinstance(node, ast.stmt) or node not in counted:
            return None
        call = f"_HangcheckCount({str(counted[node])!r}, {_MOST_COUNTED})"
        return ast.With([ast.withitem(syntax.parse_expression(call))], [node], lineno=0)

    start = source.tree.body.index(first_after_preamble(source.tree))
    tree = syntax.rewrite(source.tree, with_counter)
    _docstring, *counter = ast.parse(Path(__file__).with_name("counter.py").read_text()).body
    tree.body[start:start] = counter
    return ast.unparse(ast.fix_missing_locations(tree)).encode()


class WorkCounter:
    def __init__(self, hang: LocatedHang) -> None:
        self._hang = hang
        self._lines: set[CountedLine] = set()
        self._must_end: set[CountedLine] = set()
        """The counted lines that must end more often than they did before the hang."""
        blame = hang.diagnosis.blame
        # The blamed line need not be a wait. It may be a fork, which has ended already.
        blamed_waits = {
            wait.statement
            for wait in hang.waits
            if blame and (blame.file, blame.line) == (wait.frame.file, wait.frame.line)
        }
        for actor in hang.actors:
            for source, statement in _statements_under_way(actor):
                self._lines.add(line := CountedLine(source.path, statement.lineno))
                is_awaited = statement in blamed_waits or actor is hang.actors[0]
                # Whatever blocks the exit has no one waiting for its result, and may never end.
                if is_awaited and hang.kind != "exit-blocked":
                    self._must_end.add(line)
                # The first statement of a loop's body counts the loop's rounds.
                if isinstance(statement, ast.For | ast.AsyncFor | ast.While):
                    if not goes_by_the_clock(actor.thread_or_task):
                        self._lines.add(CountedLine(source.path, statement.body[0].lineno))

    def counting_files(self, draft: Draft | None = None) -> dict[str, bytes]:
        """Return the files that a counting run replaces, with this edit or with none."""
        replaced = {draft.source.path: draft.data()} if draft else {}
        for path in {line.path for line in self._lines}:
            lines = {line.number: line for line in self._lines if line.path == path}
            if draft and draft.source.path == path:
                moved = draft.new_line_numbers()
                lines = {moved[number]: line for number, line in lines.items() if number in moved}
            data = replaced.get(path) or self._hang.sources[path].data
            replaced[path] = _with_counters(data, path, lines)
        return replaced

    def shortfall(self, draft: Draft, notes_before: str, notes_after: str) -> str:
        """Say what the edited program left undone, going by the notes of two counting runs."""
        counts_before = Counter(notes_before.splitlines())
        counts_after = Counter(notes_after.splitlines())
        remaining = draft.new_line_numbers()
        for line in sorted(self._lines):
            if line.path == draft.source.path and line.number not in remaining:
                continue
            before = counts_before[str(line)]
            after = counts_after[str(line)]
            if after >= _MOST_COUNTED:
                continue
            if after < before:
                counts = f"{line} ran {after} times, and {before} times before the hang"
                return f"the program skips work: {counts}"
            if after == before and line in self._must_end:
                return f"the program ends without getting past {line}"
        return ""
