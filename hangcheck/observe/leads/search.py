"""Collect the leads of one snapshot."""

import ast
import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable

from hangcheck.model import paths
from hangcheck.model.leads import Leads, Match, Need, Statement
from hangcheck.model.snapshot import Frame, Process, Snapshot
from hangcheck.observe import ownership
from hangcheck.observe.cpython.usage import Usage
from hangcheck.observe.files import Files
from hangcheck.observe.inspection import Inspector
from hangcheck.observe.leads import suppliers
from hangcheck.observe.leads.code import Code
from hangcheck.observe.leads.needs import Awaited, awaited_by_line, awaited_by_loops
from hangcheck.observe.leads.position import header_nodes
from hangcheck.observe.leads.suppliers import Found
from hangcheck.observe.source.syntax import FUNCTIONS
from hangcheck.scene.actors import is_outside_python, package

_MOST_FRAMES, _MOST_STATEMENTS, _MOST_SUPPLIERS, _MOST_CALLERS = 6, 150, 20, 8
_DEEPEST_CALLER, _MOST_PROCESSES = 4, 16
_BEST_FIRST: list[Match] = ["same name", "related name", "any"]


def add_leads(
    snapshot: Snapshot,
    stacks: list[tuple[Process, list[Frame]]],
    modules: dict[str, str],
    files: Files,
    inspector: Inspector,
) -> None:
    """The stacks that matter most come first. `modules` has the file of each loaded module."""
    frames = [(process, frame) for process, stack in stacks for frame in _waiting(stack)]
    pids = list(dict.fromkeys(process.pid for process, _ in stacks if process.python))
    with contextlib.ExitStack() as opened:
        usages = [opened.enter_context(inspector.usage(p, files)) for p in pids[:_MOST_PROCESSES]]
        code = Code(files, _searched_files([frame for _, frame in frames], modules, files))
        is_all = bool(modules) and not _has_changed(snapshot, frames, files)
        search = _Search(code, list(filter(None, usages)) if is_all else [], is_all)
        for process, frame in {(f.file, f.line): (p, f) for p, f in frames}.values():
            search.add_needs(process, frame)
        search.add_callers()
    snapshot.leads = search.leads
    _name_distributions(snapshot, files)


def _has_changed(snapshot: Snapshot, frames: list[tuple[Process, Frame]], files: Files) -> bool:
    """Whether the user has edited a file since the program read it, so that lines no longer fit."""
    for file in {files.find(files.absolute(frame.file)) for _, frame in frames if frame.user}:
        with contextlib.suppress(OSError):
            # A process's start is known only roughly, and a file may be written just before it.
            if os.stat(file).st_mtime > snapshot.processes[0].started + 2:
                return True
    return False


def _waiting(stack: list[Frame]) -> list[Frame]:
    """The frames that may say what is awaited. Those that only called the user's code do not."""
    frames = list(filter(is_outside_python, stack))
    own = [index for index, frame in enumerate(frames) if frame.user]
    if own:
        return frames[: own[-1] + 1][:_MOST_FRAMES]
    # The packages further out have only started this one, as a test runner does.
    return [frame for frame in frames if package(frame) == package(frames[0])][:_MOST_FRAMES]


def _searched_files(frames: list[Frame], modules: dict[str, str], files: Files) -> list[str]:
    packages = set(map(package, frames))
    loaded = (files.bare_frame(file) for file in modules.values() if file.endswith(".py"))
    others = [frame for frame in loaded if frame.user or package(frame) in packages - {""}]
    return list(dict.fromkeys(f.file for f in (*frames, *sorted(others, key=package))))


def _name_distributions(snapshot: Snapshot, files: Files) -> None:
    places = {
        package(frame): frame
        for process in snapshot.processes
        for each in (*process.threads_and_tasks, *process.deaths)
        for frame in each.frames
        if paths.site_of(frame.file) and frame.module
    }
    snapshot.system.distributions = {
        name: ownership.distribution_of(files.find(paths.site_of(frame.file)), frame.module)
        for name, frame in places.items()
    }


class _Search:
    def __init__(self, code: Code, usages: list[Usage], has_all_files: bool) -> None:
        self._code, self._usages, self._has_all_files = code, usages, has_all_files
        self.leads = Leads()
        self._indexes: dict[ast.AST, int] = {}
        self._found: list[tuple[Found, int]] = []
        """For each statement of the leads: where it is, and how many calls from a supplier."""
        self._aliases: dict[int, dict[int, set[str]]] = {}

    def add_needs(self, process: Process, frame: Frame) -> None:
        for position in self._code.at(frame.file, frame.line)[-1:]:
            needs = [*awaited_by_line(position), *awaited_by_loops(self._code, position)]
            for awaited in {(ast.unparse(a.node), a.methods): a for a in needs[::-1]}.values():
                self._add_need(process, frame, awaited)

    def _add_need(self, process: Process, frame: Frame, awaited: Awaited) -> None:
        text = ast.unparse(awaited.node)
        aliases = self._names_by_object(process).get(frame.refs.get(text, 0), set())
        found = list(suppliers.suppliers(self._code, awaited, aliases))
        found.sort(key=lambda each: _BEST_FIRST.index(each[1]))
        if found and found[0][1] != "any":
            # A variable may be any object, but an attribute with another name is another one.
            found = [(f, match) for f, match in found if match != "any" or f.action.count(".") == 1]
        need = Need(frame.file, frame.line, text, list(awaited.methods), awaited.loop)
        need.is_unnamed = self._has_all_files and not self._code.has_in_own_files(awaited.methods)
        for each, match in found[:_MOST_SUPPLIERS]:
            # A poor match is not followed as far as a good one.
            for index in self._add([each], depth=2 * (match == "any")):
                need.suppliers.setdefault(index, match)
        self.leads.needs.append(need)

    def _names_by_object(self, process: Process) -> dict[int, set[str]]:
        if process.pid not in self._aliases:
            names = self._aliases[process.pid] = defaultdict(set)
            stacks = (party.frames for party in process.threads_and_tasks)
            for refs in (process.globals, *(frame.refs for stack in stacks for frame in stack)):
                for text, key in refs.items():
                    names[key].add(text.rpartition(".")[2].partition("[")[0])
            for each in names.values():
                each.discard("self")
        return self._aliases[process.pid]

    def add_callers(self) -> None:
        """Follow each supplier up to its callers, and those on for as long as they did not run."""
        known: dict[ast.AST, list[int]] = {}
        # Both lists grow as they are walked, so the nearest callers are added first.
        for statement, (found, depth) in zip(self.leads.statements, self._found, strict=True):
            if depth < _DEEPEST_CALLER and (depth < 2 or not statement.was_called):
                if (function := found.position.scope) not in known:
                    callers = itertools.islice(suppliers.callers(self._code, found), _MOST_CALLERS)
                    known[function] = self._add(callers, depth + 1)
                statement.callers = known[function]

    def _add(self, found: Iterable[Found], depth: int) -> list[int]:
        indexes = []
        for each in found:
            node = each.position.statement
            has_room = len(self._found) < _MOST_STATEMENTS and self._code.has_time
            if node not in self._indexes and has_room:
                self._indexes[node] = len(self._found)
                self._found.append((each, depth))
                self.leads.statements.append(self._statement(each))
            indexes += [self._indexes[node]] if node in self._indexes else []
        return indexes

    def _statement(self, found: Found) -> Statement:
        file, position, action, hands_on = found
        files, line, bypasses = self._code.files, position.lines.start, position.bypasses()
        module, source = files.bare_frame(file).module, files.source(file)
        statement = Statement(file, line, position.function, module, action=action)
        statement.span = (1, len(source.lines))
        statement.bypasses, statement.hands_on = bypasses, hands_on
        shown = [line]
        for bypass in bypasses[:1]:  # An exit is shown with the test above it.
            is_block = bypass.keyword in ("if", "except", "case")
            shown += [bypass.line] if is_block else [bypass.line - 1, bypass.line]
        statement.lines = {number: source.line(number) for number in sorted(shown)}
        if isinstance(function := position.scope, FUNCTIONS):
            first = min(node.lineno for node in (function, *function.decorator_list))
            path, file = tuple(position.function.split(".")), files.absolute(file)
            statement.span = (first, function.end_lineno or first)
            lines = position.lines
            answers = [
                each for usage in self._usages for each in usage.of(file, path, first, lines)
            ]
            statement.was_called = _in_any([answer.was_called for answer in answers])
            # A lambda's or a generator's code is not run by the statement that makes it.
            nodes = header_nodes(position.statement)
            if not any(isinstance(node, ast.Lambda | ast.GeneratorExp) for node in nodes):
                statement.has_run = _in_any([answer.has_run for answer in answers])
        return statement


def _in_any(answers: list[bool | None]) -> bool | None:
    """Whether something happened in any copy of a module; None if one of them cannot tell."""
    return True if any(answers) else None if None in answers or not answers else False
