"""Find the variables that change without the work getting any further. That is mere *motion*.

    while not ready():
        tries += 1                              # A counter that is only logged,
        pause = min(2 * pause, 5) + random()    # and a back-off with jitter.
        log.info("try %d", tries)
        sleep(pause)

A variable is judged by where its value goes, and never by its name. A value that decides anything,
or is passed to other code, is no mere motion: the `page` of `page += 1; fetch(page)` is progress.
"""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hangcheck.observe.source.syntax import FUNCTION_NODES, callee_name, nodes_in_scope

_CLOCK_FUNCTIONS = {
    "time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns",
    "process_time", "thread_time", "now", "utcnow", "default_timer",
}  # fmt: skip
_ARITHMETIC_FUNCTIONS = {
    "min", "max", "round", "int", "float", "random", "uniform", "randint", "next",
}  # fmt: skip
_JITTER_FUNCTIONS = {"random", "uniform"}
_OUTPUT_FUNCTIONS = {"print", "debug", "info", "warning", "error", "exception", "log", "write"}
_PAUSE_FUNCTIONS = {"sleep", "wait"}


class _NameAssignment(NamedTuple):
    statement: ast.Assign | ast.AugAssign
    name: str

    @property
    def is_counter(self) -> bool:
        """The statement changes its target by a constant, as `tries += 1` does."""
        is_in_place = isinstance(self.statement, ast.AugAssign)
        return is_in_place and isinstance(self.statement.value, ast.Constant)

    @property
    def is_arithmetic(self) -> bool:
        """The value only counts, doubles or jitters, and brings in nothing from outside."""
        for node in ast.walk(self.statement.value):
            if isinstance(node, ast.Await):
                return False
            if isinstance(node, ast.Call) and callee_name(node) not in _ARITHMETIC_FUNCTIONS:
                return False
        return True

    @property
    def is_jitter(self) -> bool:
        """The target is set anew by chance. A sum of random samples is work, and does not count."""
        if not isinstance(self.statement, ast.Assign):
            return False
        return any(callee_name(node) in _JITTER_FUNCTIONS for node in ast.walk(self.statement))


def _last_name(node: ast.AST) -> str:
    """Return "tries" for `tries`, for `self.tries` and for `state["tries"]`; else ""."""
    match node:
        case ast.Name(name) | ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
            return name
    return ""


def _assignments(nodes: Iterable[ast.AST]) -> Iterator[_NameAssignment]:
    for node in nodes:
        if isinstance(node, ast.Assign):
            yield from (_NameAssignment(node, _last_name(target)) for target in node.targets)
        elif isinstance(node, ast.AugAssign):
            yield _NameAssignment(node, _last_name(node.target))


def _counters(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.name for each in _assignments(nodes) if each.is_counter}


def _parts_of_calls(nodes: Iterable[ast.AST], functions: set[str]) -> list[ast.AST]:
    """Return all the nodes inside the calls of these functions."""
    return [part for node in nodes if callee_name(node) in functions for part in ast.walk(node)]


def reads_clock(node: ast.AST, variables: set[str]) -> bool:
    """Return True if an expression calls a clock, or reads one of these `clock_variables`."""
    return any(
        callee_name(part) in _CLOCK_FUNCTIONS or getattr(part, "id", "") in variables
        for part in ast.walk(node)
    )


def clock_variables(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the expressions that are assigned the time, or something worked out from it."""
    variables: set[str] = set()
    assignments = (node for node in nodes if isinstance(node, ast.Assign))
    for assignment in sorted(assignments, key=lambda node: node.lineno):
        if reads_clock(assignment.value, variables):
            variables |= {ast.unparse(target) for target in assignment.targets}
    return variables


def _is_dead_end(node: ast.AST) -> bool:
    """Return True if a value that goes here is only shown, or is the length of a pause."""
    if isinstance(node, ast.If):  # As in `if tries % 10 == 0: print(...)`
        contents = (getattr(each, "value", None) or each for each in (*node.body, *node.orelse))
        return all(callee_name(each) in _OUTPUT_FUNCTIONS for each in contents)
    return callee_name(node) in _OUTPUT_FUNCTIONS or callee_name(node) in _PAUSE_FUNCTIONS


def _names_that_matter(nodes: list[ast.AST], candidates: set[str]) -> set[str]:
    """Return the names whose values go anywhere but to a dead end or to one of the candidates."""
    dead_ends = [node for node in nodes if _is_dead_end(node)]
    dead_ends += [each.statement for each in _assignments(nodes) if each.name in candidates]
    in_dead_ends = {part for node in dead_ends for part in ast.walk(node)}
    loads = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load))
    return {_last_name(node) for node in loads if node not in in_dead_ends}


def _without_effect(nodes: list[ast.AST], candidates: set[str]) -> set[str]:
    """Keep the candidates that come only from arithmetic, and on which nothing else depends."""
    names = candidates - {each.name for each in _assignments(nodes) if not each.is_arithmetic}
    # Once a name turns out to matter, so does each that goes into it.
    while mattering := names & _names_that_matter(nodes, names):
        names -= mattering
    return names - {""}


def names_in_loop(loop: ast.While, counts_work: bool) -> set[str]:
    """Return the variables that are mere motion in one loop.

    In a loop that `counts_work`, a counter is a sign of that work, unless it counts errors.
    """
    nodes = list(nodes_in_scope(loop))
    handlers = (node for node in nodes if isinstance(node, ast.ExceptHandler))
    in_handlers = {part for handler in handlers for part in ast.walk(handler)}
    pause_lengths = set(map(_last_name, _parts_of_calls(nodes, _PAUSE_FUNCTIONS)))
    candidates = set()
    for each in _assignments(nodes):
        counts_tries = each.is_counter and (each.statement in in_handlers or not counts_work)
        if counts_tries or each.name in pause_lengths or each.is_jitter:
            candidates.add(each.name)
    # A variable that only the handling of errors reads, such as a list of them, is about tries too.
    loads = [
        each for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)
    ]
    read_outside_handlers = {load.id for load in loads if load not in in_handlers}
    read_only_in_handlers = {load.id for load in loads} - read_outside_handlers
    return _without_effect(nodes, candidates) | read_only_in_handlers


def retry_counters(loop: ast.While) -> set[str]:
    """Return the counters of a library's loop that go into no call. A limit may test them."""
    nodes = list(nodes_in_scope(loop))
    calls = (node for node in nodes if isinstance(node, ast.Call) and not _is_dead_end(node))
    arguments = (argument for call in calls for argument in call.args)
    return _counters(nodes) - {_last_name(part) for each in arguments for part in ast.walk(each)}


def logged_counters(tree: ast.AST) -> set[str]:
    """Return the attributes, keys and globals that count tries in a function which a loop calls.

    Such a counter is logged where it is counted, and nothing else in the file depends on it.
    """
    candidates: set[str] = set()
    for function in (node for node in ast.walk(tree) if isinstance(node, FUNCTION_NODES)):
        nodes = list(nodes_in_scope(function))
        if any(isinstance(node, ast.While) for node in nodes):
            continue  # The function's own loop tells more of what it counts.
        shown = _parts_of_calls(nodes, _OUTPUT_FUNCTIONS)
        candidates |= _counters(nodes) & set(map(_last_name, shown))
        for node in shown:  # As in `print(next(attempts))`
            if isinstance(node, ast.Call) and callee_name(node) == "next" and node.args:
                candidates.add(_last_name(node.args[0]))
    if not candidates:
        return set()
    # Plain assignments are left out, since a first value may be anything, such as `count()`.
    nodes = [node for node in ast.walk(tree) if not isinstance(node, ast.Assign)]
    return _without_effect(nodes, candidates)


def heartbeat_attributes(tree: ast.AST, heartbeats: list[ast.While]) -> set[str]:
    """Return the attributes in which heartbeats alone keep the time, or an unused count."""
    targets: set[ast.Attribute] = set()
    timestamps = set()
    for node in (node for loop in heartbeats for node in nodes_in_scope(loop)):
        match node:
            case ast.AugAssign(ast.Attribute() as target, _, ast.Constant()):
                targets.add(target)
            case ast.Assign([ast.Attribute() as target], value):
                if callee_name(value) in _CLOCK_FUNCTIONS:
                    targets.add(target)
                    timestamps.add(target.attr)
    if not targets:
        return set()
    harmless: set[ast.AST] = set(targets)
    for node in ast.walk(tree):
        if callee_name(node) in _OUTPUT_FUNCTIONS or getattr(node, "name", "") == "__init__":
            harmless.update(ast.walk(node))
    used_elsewhere = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node not in harmless:
            # Other code may read a timestamp, which is what it is for, but must not set it.
            if node.attr not in timestamps or isinstance(node.ctx, ast.Store):
                used_elsewhere.add(node.attr)
    return {target.attr for target in targets} - used_elsewhere
