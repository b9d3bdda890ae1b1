"""What ends a loop, and what paces it."""

import ast
from collections.abc import Iterator

from hangcheck.model.snapshot import Loop
from hangcheck.observe.source import motion
from hangcheck.observe.source.syntax import called, own_nodes, steps_of

_LONGEST_TEST = 100
_STARTERS = ("system", "popen", "Popen", "run", "call", "check_call", "check_output")
_CATCH_ALLS = ("BaseException", "CancelledError")


def _leaves(node: ast.AST) -> bool:
    return any(isinstance(n, ast.Break | ast.Return | ast.Raise) for n in own_nodes(node))


def _is_endless(node: ast.While) -> bool:
    return isinstance(node.test, ast.Constant) and not _leaves(node)


def exit_tests(node: ast.While) -> list[ast.expr]:
    """The loop's own test, and those of the `if` statements by which it can be left."""
    return [node.test, *(n.test for n in own_nodes(node) if isinstance(n, ast.If) and _leaves(n))]


def study_while(node: ast.While) -> tuple[Loop, set[str], list[str]]:
    """The loop, the names that are mere motion in it, and the expressions in its ways out."""
    inside = list(own_nodes(node))
    stamps, endless = motion.clock_readings(inside), _is_endless(node)
    exits = [test for test in exit_tests(node) if not isinstance(test, ast.Constant)]
    timed = [test for test in exits if motion.reads_clock(test, stamps)]
    reads = (part for test in exits for part in ast.walk(test))
    texts = [ast.unparse(part) for part in reads if steps_of(part)]
    loop = Loop(node.lineno, bool(timed), endless, any(map(_pauses, inside)))
    loop.starts_processes = any(called(each) in _STARTERS for each in inside)
    tests = (ast.unparse(test) for test in exits if test not in timed)
    loop.test = next((text for text in tests if len(text) <= _LONGEST_TEST), "")
    # A loop that waits for nothing, or goes on for as long as a call has more to give, does work.
    is_timeboxed = exits == timed and not _leaves(node)
    counts_work = is_timeboxed or _drains(node, exits)
    noise = stamps | motion.in_loop(node, counts_work) | _collected_in_cycle(node, exits)
    return loop, noise, texts


def _drains(node: ast.While, exits: list[ast.expr]) -> bool:
    """As in `while jobs.pop():`, or `if not take(): break`."""
    if isinstance(node.test, ast.Call | ast.Await | ast.NamedExpr):
        return True
    inner = (test for test in exits if test is not node.test)
    return any(isinstance(t, ast.UnaryOp) and isinstance(t.op, ast.Not) for t in inner)


def _collected_in_cycle(node: ast.While, exits: list[ast.expr]) -> set[str]:
    """What a loop merely collects, if each round is asked for with the answer of the one before.

    Once such a cursor repeats, the loop goes round for ever, however much it piles up.
    """
    sources: dict[str, set[str]] = {}
    for target, value in _flows(node):
        for name in _variables(target):
            sources.setdefault(name, set()).update(_variables(value))
    deciding = _upstream(sources, {name for test in exits for name in _variables(test)})
    if not any(
        name in _upstream(sources, sources[name] - {name}) for name in deciding & {*sources}
    ):
        return set()
    found = set()
    for each in own_nodes(node):
        match each:
            case ast.AugAssign(ast.Name(name)) | ast.Call(
                ast.Attribute(ast.Name(name), "append" | "extend")
            ):
                found.add(name)
    return found - deciding


def _flows(node: ast.While) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Each place to which a value goes, with that value. A request goes into its connection."""
    for each in own_nodes(node):
        match each:
            case ast.Assign([target, *_], value) | ast.withitem(value, ast.expr() as target):
                yield target, value
            case ast.Expr(ast.Call(ast.Attribute(owner), arguments)):
                yield from ((owner, argument) for argument in arguments)


def _variables(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _upstream(sources: dict[str, set[str]], names: set[str]) -> set[str]:
    """These variables, and all that they are worked out from."""
    while more := {each for name in names for each in sources.get(name, ())} - names:
        names = names | more
    return names


def _pauses(node: ast.AST) -> bool:
    has_limit = isinstance(node, ast.Call) and bool(node.args or node.keywords)
    return called(node) == "sleep" or (called(node) == "wait" and has_limit)


def study_cycle(node: ast.For) -> Loop:
    return Loop(node.lineno, endless=not _leaves(node), paced=any(map(_pauses, own_nodes(node))))


def swallowing_lines(node: ast.While) -> list[range]:
    """The parts of a loop in which a cancellation is caught, and the loop goes on."""
    found = []
    for block in (each for each in own_nodes(node) if isinstance(each, ast.Try)):
        catchers = (each for each in block.handlers if _catches_cancellation(each))
        if (handler := next(catchers, None)) and not _leaves(handler):
            found.append(range(block.lineno, (handler.end_lineno or 0) + 1))
    return found


def _catches_cancellation(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or any(name in ast.unparse(handler.type) for name in _CATCH_ALLS)


def _is_heartbeat(node: ast.While) -> bool:
    """`while True` around a sleep, awaiting nothing else."""
    inside = list(own_nodes(node))
    awaited = {called(n.value) for n in inside if isinstance(n, ast.Await)}
    return _is_endless(node) and any(called(n) == "sleep" for n in inside) and awaited <= {"sleep"}


def idle_names(tree: ast.AST) -> set[str]:
    """The attributes, keys and globals of a file whose changes are mere motion."""
    loops = (node for node in ast.walk(tree) if isinstance(node, ast.While))
    return motion.in_heartbeats(tree, list(filter(_is_heartbeat, loops))) | motion.in_file(tree)
