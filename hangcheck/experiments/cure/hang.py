"""A hang as the edits see it: the report's chain, with each of the user's frames in its source."""

import ast
import os
from dataclasses import dataclass
from typing import NamedTuple

from hangcheck.experiments.cure.source import MethodCall, Source, last_name, methods_named
from hangcheck.experiments.reduce import syntax
from hangcheck.experiments.trials import chain_actors
from hangcheck.model.report import Report
from hangcheck.model.snapshot import Frame, Process, Task, Thread


class Spot(NamedTuple):
    """A frame of the user's, and the statement that it is in."""

    source: Source
    statement: ast.stmt
    frame: Frame

    def calls(self, *methods: str) -> list[MethodCall]:
        """Return the calls of these methods in the statement itself, and not in its body."""
        found = self.source.calls(*methods, inside=self.statement)
        return [call for call in found if call.statement is self.statement]


@dataclass
class Stack:
    """An actor of the chain. Its spots come innermost first."""

    process: Process
    actor: Thread | Task
    spots: list[Spot]

    def runs_in(self, module: str) -> bool:
        return any(f"{frame.module}.".startswith(f"{module}.") for frame in self.actor.frames)


class Hang:
    def __init__(self, report: Report, sources: dict[str, Source], folder: str = "") -> None:
        """`sources` are the files that may be edited, by their paths below `folder`."""
        assert report.diagnosis
        self.report, self.diagnosis, self.kind = report, report.diagnosis, report.diagnosis.kind
        self.sources, self._folder = sources, folder
        self.stacks = [
            Stack(process, actor, [spot for spot in map(self._spot, actor.frames) if spot])
            for process, actor in chain_actors(report)
        ]
        self.waits = [stack.spots[0] for stack in self.stacks if stack.spots]
        """The innermost spot of each actor that has one."""
        nodes = [node for spot in self.waits for node in syntax.header(spot.statement)]
        self.waiting_methods = methods_named(nodes)
        """The methods that those spots name, with `acquire` for a `with`."""
        if any(isinstance(node, ast.withitem) for node in nodes):
            self.waiting_methods.add("acquire")
        self.awaited_names = set(map(last_name, nodes)) - {""}

    def source_of(self, file: str) -> Source | None:
        return self.sources.get(os.path.normpath(file.removeprefix(f"{self._folder}/")))

    def _spot(self, frame: Frame) -> Spot | None:
        source = self.source_of(frame.file)
        statement = source and source.statement_at(frame.line)
        return Spot(source, statement, frame) if source and statement else None

    def _is_suspected(self, call: MethodCall) -> bool:
        suspects = (s for s in self.diagnosis.suspects if self.source_of(s.file) is call.source)
        statements = filter(None, (call.source.statement_at(each.line) for each in suspects))
        return call.source.scope(call.node) in map(call.source.scope, statements)

    def calls(self, *methods: str) -> list[MethodCall]:
        """Return the project's calls of these methods, the likeliest to matter first.

        One object has many names, so a name only ranks the calls. The trials decide.
        """

        def rank(call: MethodCall) -> tuple[bool, bool]:
            return self._is_suspected(call), last_name(call.function.value) in self.awaited_names

        found = [call for source in self.sources.values() for call in source.calls(*methods)]
        return sorted(found, key=rank, reverse=True)
