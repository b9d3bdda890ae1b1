"""Collect the leads of one snapshot: its needs, their suppliers, and those suppliers' callers.

`model/leads.py` describes the result, and `causes/suspects/` weighs it.
"""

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
from hangcheck.observe.cpython.usage import RunCounters
from hangcheck.observe.files import Files
from hangcheck.observe.inspection import Inspector
from hangcheck.observe.leads.code import SearchedCode
from hangcheck.observe.leads.needs import Awaited, awaited_by_line, awaited_by_loops
from hangcheck.observe.leads.position import header_nodes
from hangcheck.observe.leads.suppliers import FoundStatement, find_callers, find_suppliers
from hangcheck.observe.source.syntax import FUNCTION_NODES
from hangcheck.scene.actors import is_outside_python, package

_MOST_PROCESSES = 16
_MOST_FRAMES_PER_STACK = 6
_MOST_SUPPLIERS_PER_NEED = 20
_MOST_CALLERS_PER_FUNCTION = 8
_MOST_STATEMENTS = 150
# A statement's depth is the number of calls between it and a supplier.
_DEEPEST_CALLER = 4
_ALWAYS_FOLLOWED_DEPTH = 2
"""From this depth on, only a function that is not known to have run is followed to its callers."""
_POOR_MATCH_DEPTH = 2
"""A supplier on just any object starts at this depth, so it is not followed as far."""
_START_TIME_SLACK = 2
"""A process's start is known only roughly, and a file may be written seconds before it."""
_BEST_MATCH_FIRST: list[Match] = ["same name", "related name", "any"]


def add_leads(
    snapshot: Snapshot,
    stacks: list[tuple[Process, list[Frame]]],
    modules: dict[str, str],
    files: Files,
    inspector: Inspector,
) -> None:
    """Fill in `snapshot.leads`, and the distribution of each package on the snapshot's stacks.

    The stacks that matter most should come first. `modules` has the file of each loaded module.
    """
    frames = [(process, frame) for process, stack in stacks for frame in _waiting_frames(stack)]
    pids = list(dict.fromkeys(process.pid for process, _ in stacks if process.python))
    with contextlib.ExitStack() as opened:
        usages = [
            opened.enter_context(inspector.open_usage(p, files)) for p in pids[:_MOST_PROCESSES]
        ]
        code = SearchedCode(files, _files_to_search([frame for _, frame in frames], modules, files))
        # To claim that something is never called, all the source must be known and up to date.
        has_all_source = bool(modules) and not _was_edited_since_start(snapshot, frames, files)
        trusted_usages = list(filter(None, usages)) if has_all_source else []
        search = _LeadsSearch(code, trusted_usages, has_all_source)
        one_per_line = {(frame.file, frame.line): (process, frame) for process, frame in frames}
        for process, frame in one_per_line.values():
            search.add_needs(process, frame)
        search.add_callers()
    snapshot.leads = search.leads
    _name_distributions(snapshot, files)


def _was_edited_since_start(
    snapshot: Snapshot, frames: list[tuple[Process, Frame]], files: Files
) -> bool:
    """Return True if the user has edited one of these files, whose lines may then not fit."""
    for file in {
        files.openable_path(files.absolute(frame.file)) for _, frame in frames if frame.user
    }:
        with contextlib.suppress(OSError):
            if os.stat(file).st_mtime > snapshot.processes[0].started + _START_TIME_SLACK:
                return True
    return False


def _waiting_frames(stack: list[Frame]) -> list[Frame]:
    """Return the frames that may say what is awaited. One that only led to the user's does not."""
    frames = list(filter(is_outside_python, stack))
    user_indexes = [index for index, frame in enumerate(frames) if frame.user]
    if user_indexes:
        frames = frames[: user_indexes[-1] + 1]
    else:  # The packages further out have only started the innermost one, as a test runner does.
        frames = [frame for frame in frames if package(frame) == package(frames[0])]
    return frames[:_MOST_FRAMES_PER_STACK]


def _files_to_search(frames: list[Frame], modules: dict[str, str], files: Files) -> list[str]:
    """Return the frames' own files, then the user's others, then the rest of their packages."""
    packages = set(map(package, frames)) - {""}
    loaded = (files.bare_frame(file) for file in modules.values() if file.endswith(".py"))
    others = [frame for frame in loaded if frame.user or package(frame) in packages]
    others.sort(key=package)  # The user's files have no package, and so come first.
    return list(dict.fromkeys(frame.file for frame in (*frames, *others)))


def _name_distributions(snapshot: Snapshot, files: Files) -> None:
    frame_by_package = {
        package(frame): frame
        for process in snapshot.processes
        for each in (*process.threads_and_tasks, *process.deaths)
        for frame in each.frames
        if paths.site_of(frame.file) and frame.module
    }
    snapshot.system.distributions = {
        name: ownership.distribution_of(
            files.openable_path(paths.site_of(frame.file)), frame.module
        )
        for name, frame in frame_by_package.items()
    }


def _is_on_plain_variable(found: FoundStatement) -> bool:
    """Return True for `done.set()`, and False for `self.done.set()`."""
    return found.action.count(".") == 1


def _in_any_copy(answers: list[bool | None]) -> bool | None:
    """Return whether something happened in any copy of a module, or None if that is not known."""
    if any(answers):
        return True
    return None if None in answers or not answers else False


class _LeadsSearch:
    def __init__(self, code: SearchedCode, usages: list[RunCounters], has_all_source: bool) -> None:
        """Each of the `usages` tells which code has run in one process."""
        self.leads = Leads()
        self._code = code
        self._usages = usages
        self._has_all_source = has_all_source
        self._index_by_node: dict[ast.AST, int] = {}
        self._found_with_depth: list[tuple[FoundStatement, int]] = []
        """This has one entry for each of `leads.statements`."""
        self._names_by_pid: dict[int, dict[int, set[str]]] = {}

    def add_needs(self, process: Process, frame: Frame) -> None:
        positions = self._code.statements_at(frame.file, frame.line)
        if not positions:
            return
        innermost = positions[-1]
        needs = [*awaited_by_line(innermost), *awaited_by_loops(self._code, innermost)]
        # Of equal needs the first is kept, which is the line's own or the innermost loop's.
        distinct = {(ast.unparse(each.node), each.methods): each for each in reversed(needs)}
        for awaited in distinct.values():
            self._add_need(process, frame, awaited)

    def _add_need(self, process: Process, frame: Frame, awaited: Awaited) -> None:
        expression = ast.unparse(awaited.node)
        aliases = self._names_by_object(process).get(frame.refs.get(expression, 0), set())
        suppliers = list(find_suppliers(self._code, awaited, aliases))
        suppliers.sort(key=lambda supplier: _BEST_MATCH_FIRST.index(supplier[1]))
        if any(match != "any" for _, match in suppliers):
            # A variable may be any object, but an attribute with another name is another one.
            suppliers = [
                (found, match)
                for found, match in suppliers
                if match != "any" or _is_on_plain_variable(found)
            ]
        need = Need(frame.file, frame.line, expression, list(awaited.methods), awaited.loop)
        need.is_unnamed = self._has_all_source and not self._code.user_may_call(awaited.methods)
        for found, match in suppliers[:_MOST_SUPPLIERS_PER_NEED]:
            depth = _POOR_MATCH_DEPTH if match == "any" else 0
            for index in self._add_statements([found], depth):
                need.suppliers.setdefault(index, match)
        self.leads.needs.append(need)

    def _names_by_object(self, process: Process) -> dict[int, set[str]]:
        """Return, for each object that a process's frames and globals refer to, its last names."""
        if process.pid not in self._names_by_pid:
            names = self._names_by_pid[process.pid] = defaultdict(set)
            stacks = (each.frames for each in process.threads_and_tasks)
            for refs in (process.globals, *(frame.refs for stack in stacks for frame in stack)):
                for expression, key in refs.items():
                    name = expression.rpartition(".")[2].partition("[")[0]
                    if name != "self":
                        names[key].add(name)
        return self._names_by_pid[process.pid]

    def add_callers(self) -> None:
        """Follow each supplier up to its callers, and those on for as long as they did not run."""
        callers_by_function: dict[ast.AST, list[int]] = {}
        # Both lists grow as they are walked, so the nearest callers are added first.
        pairs = zip(self.leads.statements, self._found_with_depth, strict=True)
        for statement, (found, depth) in pairs:
            is_worth_following = depth < _ALWAYS_FOLLOWED_DEPTH or not statement.was_called
            if depth >= _DEEPEST_CALLER or not is_worth_following:
                continue
            function = found.position.scope
            if function not in callers_by_function:
                callers = find_callers(self._code, found)
                callers = itertools.islice(callers, _MOST_CALLERS_PER_FUNCTION)
                callers_by_function[function] = self._add_statements(callers, depth + 1)
            statement.callers = callers_by_function[function]

    def _add_statements(self, statements: Iterable[FoundStatement], depth: int) -> list[int]:
        """Add the statements that are new, while there is room, and return the indexes of all."""
        indexes = []
        for found in statements:
            node = found.position.statement
            has_room = len(self._found_with_depth) < _MOST_STATEMENTS and self._code.has_time
            if node not in self._index_by_node and has_room:
                self._index_by_node[node] = len(self._found_with_depth)
                self._found_with_depth.append((found, depth))
                self.leads.statements.append(self._describe(found))
            if node in self._index_by_node:
                indexes.append(self._index_by_node[node])
        return indexes

    def _describe(self, found: FoundStatement) -> Statement:
        file, position, action, hands_on = found
        line = position.lines.start
        module = self._code.files.bare_frame(file).module
        source = self._code.files.source(file)
        statement = Statement(file, line, position.function, module, action=action)
        statement.hands_on = hands_on
        statement.bypasses = position.bypasses()
        shown = [line]
        if statement.bypasses:
            nearest = statement.bypasses[0]
            shown.append(nearest.line)
            if nearest.keyword not in ("if", "except", "case"):
                shown.append(nearest.line - 1)  # An exit is shown with the test above it.
        statement.lines = {number: source.line(number) for number in sorted(shown)}
        function = position.scope
        if isinstance(function, FUNCTION_NODES):
            first_line = min(node.lineno for node in (function, *function.decorator_list))
            statement.span = (first_line, function.end_lineno or first_line)
            self._add_usage(statement, found)
        else:
            statement.span = (1, len(source.lines))
        return statement

    def _add_usage(self, statement: Statement, found: FoundStatement) -> None:
        """Ask each process whether the function was called, and whether the statement has run."""
        file = self._code.files.absolute(found.file)
        names = tuple(statement.function.split("."))
        first_line, _ = statement.span
        lines = found.position.lines
        answers = [
            each
            for usage in self._usages
            for each in usage.evidence_for(file, names, first_line, lines)
        ]
        statement.was_called = _in_any_copy([answer.was_called for answer in answers])
        # A lambda's or a generator's code is not run by the statement that makes it.
        nodes = header_nodes(found.position.statement)
        if not any(isinstance(node, ast.Lambda | ast.GeneratorExp) for node in nodes):
            statement.has_run = _in_any_copy([answer.has_run for answer in answers])
