"""A hang as the edits see it: the report's chain, with each of the user's frames in its source."""

import ast
import os
from dataclasses import dataclass
from typing import NamedTuple

from hangcheck.experiments.cure.source import EditableFile, MethodCall, last_name, methods_named
from hangcheck.experiments.reduce import syntax
from hangcheck.experiments.trials import chain_actors
from hangcheck.model.report import Report
from hangcheck.model.snapshot import Frame, Process, Task, Thread


class SourceFrame(NamedTuple):
    """A frame of the user's, and the statement that it is in."""

    source: EditableFile
    statement: ast.stmt
    frame: Frame

    def method_calls(self, *methods: str) -> list[MethodCall]:
        """Return the calls of these methods in the statement itself, and not in its body."""
        found = self.source.method_calls(*methods, inside=self.statement)
        return [call for call in found if call.statement is self.statement]


@dataclass
class ChainActor:
    """A thread or task of the report's chain."""

    process: Process
    thread_or_task: Thread | Task
    frames: list[SourceFrame]
    """The actor's frames in the files that may be edited, the innermost first."""

    def runs_in(self, module: str) -> bool:
        """Return True if any frame of the actor is in this module, or in one below it."""
        frames = self.thread_or_task.frames
        return any(f"{frame.module}.".startswith(f"{module}.") for frame in frames)


class LocatedHang:
    """A report's hang, together with the statements of the user's files at which it happens."""

    def __init__(self, report: Report, sources: dict[str, EditableFile], folder: str = "") -> None:
        """`sources` are the files that may be edited, by their paths below `folder`."""
        assert report.diagnosis
        self.report = report
        self.diagnosis = report.diagnosis
        self.kind = report.diagnosis.kind
        self.sources = sources
        self._folder = folder
        self.actors = [
            ChainActor(process, actor, list(filter(None, map(self._locate, actor.frames))))
            for process, actor in chain_actors(report)
        ]
        self.frames = [frame for actor in self.actors for frame in actor.frames]
        self.waits = [actor.frames[0] for actor in self.actors if actor.frames]
        """The innermost of the user's frames, for each actor that has one."""
        nodes = [node for wait in self.waits for node in syntax.header_nodes(wait.statement)]
        self.waiting_methods = methods_named(nodes)
        """The methods that the waiting statements name. A `with` counts as `acquire`."""
        if any(isinstance(node, ast.withitem) for node in nodes):
            self.waiting_methods.add("acquire")
        self.awaited_names = set(map(last_name, nodes)) - {""}
        """The variables and attributes that the waiting statements name."""

    def runs_in(self, module: str) -> bool:
        return any(actor.runs_in(module) for actor in self.actors)

    def source_of(self, file: str) -> EditableFile | None:
        return self.sources.get(os.path.normpath(file.removeprefix(f"{self._folder}/")))

    @property
    def uneditable_file(self) -> str:
        """The first of the user's files on the chain that is not among the sources, if any."""
        frames = (frame for actor in self.actors for frame in actor.thread_or_task.frames)
        files = (frame.file for frame in frames if frame.user and not self.source_of(frame.file))
        return next(files, "").removeprefix(f"{self._folder}/")

    def _locate(self, frame: Frame) -> SourceFrame | None:
        source = self.source_of(frame.file)
        statement = source and source.statement_at(frame.line)
        return SourceFrame(source, statement, frame) if source and statement else None

    def _is_suspected(self, call: MethodCall) -> bool:
        """Return True if one of the verdict's suspects lies in the same function as the call."""
        source = call.source
        suspects = (each for each in self.diagnosis.suspects if self.source_of(each.file) is source)
        statements = filter(None, (source.statement_at(each.line) for each in suspects))
        return call.scope in map(source.scope_of, statements)

    def method_calls(self, *methods: str) -> list[MethodCall]:
        """Return the project's calls of these methods, the likeliest to matter first.

        One object has many names, so a name only ranks the calls. The trials decide.
        """

        def rank(call: MethodCall) -> tuple[bool, bool]:
            return self._is_suspected(call), call.receiver_name in self.awaited_names

        calls = [call for source in self.sources.values() for call in source.method_calls(*methods)]
        return sorted(calls, key=rank, reverse=True)
