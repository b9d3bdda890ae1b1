"""Find what ends a loop, and what paces it.

    while not job.done:         # The loop waits for its exit test, as a thread waits for a lock.
        time.sleep(1)           # The loop is paced: it pauses on a timer each time round.

The diagnosis treats a loop's test as a resource, so it needs the expressions which that test reads.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hangcheck.model.snapshot import Loop
from hangcheck.observe.source import motion
from hangcheck.observe.source.syntax import access_path, callee_name, lines_of, nodes_in_scope

_LONGEST_TEST = 100
_PROCESS_STARTERS = ("system", "popen", "Popen", "run", "call", "check_call", "check_output")
_CLASSES_THAT_CATCH_CANCELLATION = ("BaseException", "CancelledError")


class WhileLoopFacts(NamedTuple):
    loop: Loop
    motion_names: set[str]
    """The variables whose changes in this loop are no progress."""
    exit_expressions: list[str]
    """The expressions in the tests that can end the loop."""


def _can_jump_out(node: ast.AST) -> bool:
    return any(
        isinstance(each, ast.Break | ast.Return | ast.Raise) for each in nodes_in_scope(node)
    )


def _is_endless(node: ast.While) -> bool:
    return isinstance(node.test, ast.Constant) and not _can_jump_out(node)


def _is_timed_pause(node: ast.AST) -> bool:
    """A `wait` with an argument has a time limit, and so serves as a sleep."""
    has_arguments = isinstance(node, ast.Call) and bool(node.args or node.keywords)
    return callee_name(node) == "sleep" or (callee_name(node) == "wait" and has_arguments)


def exit_tests(node: ast.While) -> list[ast.expr]:
    """Return the loop's own test, and those of the `if` statements by which it can be left."""
    branches = (each for each in nodes_in_scope(node) if isinstance(each, ast.If))
    return [node.test, *(branch.test for branch in branches if _can_jump_out(branch))]


def describe_while(node: ast.While) -> WhileLoopFacts:
    inside = list(nodes_in_scope(node))
    clock_variables = motion.clock_variables(inside)
    tests = [test for test in exit_tests(node) if not isinstance(test, ast.Constant)]
    timed_tests = [test for test in tests if motion.reads_clock(test, clock_variables)]
    other_tests = (ast.unparse(test) for test in tests if test not in timed_tests)
    loop = Loop(
        node.lineno,
        clocked=bool(timed_tests),
        endless=_is_endless(node),
        paced=any(map(_is_timed_pause, inside)),
        test=next((text for text in other_tests if len(text) <= _LONGEST_TEST), ""),
        starts_processes=any(callee_name(each) in _PROCESS_STARTERS for each in inside),
    )
    # A loop that waits for nothing, or goes on while a call has more to give, counts its work.
    awaits_nothing = tests == timed_tests and not _can_jump_out(node)
    counts_work = awaits_nothing or _drains_a_source(node, tests)
    motion_names = clock_variables | motion.names_in_loop(node, counts_work)
    motion_names |= _collected_by_cursor(node, tests)
    parts_of_tests = (part for test in tests for part in ast.walk(test))
    expressions = [ast.unparse(part) for part in parts_of_tests if access_path(part)]
    return WhileLoopFacts(loop, motion_names, expressions)


def describe_endless_for(node: ast.For) -> Loop:
    """Describe a `for` over `itertools.count` or `cycle`, which is a `while True` in effect."""
    is_paced = any(map(_is_timed_pause, nodes_in_scope(node)))
    return Loop(node.lineno, endless=not _can_jump_out(node), paced=is_paced)


def _drains_a_source(node: ast.While, tests: list[ast.expr]) -> bool:
    """Return True for a loop such as `while jobs.pop():`, or one with `if not take(): break`."""
    if isinstance(node.test, ast.Call | ast.Await | ast.NamedExpr):
        return True
    inner_tests = (test for test in tests if test is not node.test)
    return any(isinstance(t, ast.UnaryOp) and isinstance(t.op, ast.Not) for t in inner_tests)


def _collected_by_cursor(node: ast.While, tests: list[ast.expr]) -> set[str]:
    """Return what a loop merely collects, if it asks for each round with the last round's answer.

        while cursor:
            page = fetch(cursor)
            rows.extend(page)       # `rows` grows even when the pages come round in a circle.
            cursor = page.next

    Once such a cursor repeats, the loop goes round for ever, however much it piles up.
    """
    inputs: dict[str, set[str]] = defaultdict(set)
    for target, value in _data_flows(node):
        for name in _variables_in(target):
            inputs[name] |= _variables_in(value)
    deciding = _with_all_inputs(inputs, {name for test in tests for name in _variables_in(test)})
    # A cursor is worked out from itself by way of another variable, which `n = n + step` is not.
    assigned = deciding & inputs.keys()
    if not any(name in _with_all_inputs(inputs, inputs[name] - {name}) for name in assigned):
        return set()
    collected = set()
    for each in nodes_in_scope(node):
        match each:
            case ast.AugAssign(ast.Name(name)):
                collected.add(name)
            case ast.Call(ast.Attribute(ast.Name(name), "append" | "extend")):
                collected.add(name)
    return collected - deciding


def _data_flows(node: ast.While) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Yield each place to which a value goes, with that value.

    A method's arguments go into its receiver, as a request goes into its connection.
    """
    for each in nodes_in_scope(node):
        match each:
            case ast.Assign([target, *_], value) | ast.withitem(value, ast.expr() as target):
                yield target, value
            case ast.Expr(ast.Call(ast.Attribute(receiver), arguments)):
                yield from ((receiver, argument) for argument in arguments)


def _variables_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _with_all_inputs(inputs: Mapping[str, set[str]], names: set[str]) -> set[str]:
    """Return these variables, and all that they are worked out from in any number of steps."""
    while more := {each for name in names for each in inputs.get(name, ())} - names:
        names = names | more
    return names


def swallowing_lines(node: ast.While) -> list[range]:
    """Return the parts of a loop in which a task's cancellation is caught, and the loop goes on."""
    parts = []
    for statement in (each for each in nodes_in_scope(node) if isinstance(each, ast.Try)):
        handler = next(filter(_catches_cancellation, statement.handlers), None)
        if handler and not _can_jump_out(handler):
            parts.append(range(statement.lineno, lines_of(handler).stop))
    return parts


def _catches_cancellation(handler: ast.ExceptHandler) -> bool:
    if handler.type is None:
        return True
    return any(name in ast.unparse(handler.type) for name in _CLASSES_THAT_CATCH_CANCELLATION)


def _is_heartbeat(node: ast.While) -> bool:
    """A heartbeat is a `while True` around a sleep, which awaits nothing else."""
    inside = list(nodes_in_scope(node))
    sleeps = any(callee_name(each) == "sleep" for each in inside)
    awaited = {callee_name(each.value) for each in inside if isinstance(each, ast.Await)}
    return _is_endless(node) and sleeps and awaited <= {"sleep"}


def motion_names_in_file(tree: ast.AST) -> set[str]:
    """Return the attributes, keys and globals of a file whose changes are mere motion."""
    loops = (node for node in ast.walk(tree) if isinstance(node, ast.While))
    heartbeats = list(filter(_is_heartbeat, loops))
    return motion.heartbeat_attributes(tree, heartbeats) | motion.logged_counters(tree)
