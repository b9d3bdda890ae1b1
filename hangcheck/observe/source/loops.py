"""What ends a loop, what paces it, and what changes in it without being progress."""

import ast

from hangcheck.model.snapshot import Loop
from hangcheck.observe.source.syntax import (
    called,
    own_nodes,
    steps_of,
)

_CLOCKS = {
    "time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns",
    "process_time", "thread_time", "now", "utcnow", "default_timer",
}  # fmt: skip
_OUTPUT = {"print", "debug", "info", "warning", "error", "write"}


def _reads_clock(node: ast.AST, stamps: set[str]) -> bool:
    return any(called(n) in _CLOCKS or getattr(n, "id", "") in stamps for n in ast.walk(node))


def _leaves(node: ast.AST) -> bool:
    return any(isinstance(n, ast.Break | ast.Return | ast.Raise) for n in own_nodes(node))


def _is_endless(node: ast.While) -> bool:
    return isinstance(node.test, ast.Constant) and not _leaves(node)


def exit_tests(node: ast.While) -> list[ast.expr]:
    """The loop's own test, and those of the `if` statements by which it can be left."""
    return [node.test, *(n.test for n in own_nodes(node) if isinstance(n, ast.If) and _leaves(n))]


def study_while(node: ast.While) -> tuple[Loop, set[str], list[str]]:
    """The loop, its tallies and clock readings, and the expressions in its ways out."""
    inside = list(own_nodes(node))
    stamps: set[str] = set()
    for assign in sorted((n for n in inside if isinstance(n, ast.Assign)), key=lambda n: n.lineno):
        if _reads_clock(assign.value, stamps):
            stamps |= {ast.unparse(target) for target in assign.targets}
    exits = exit_tests(node)
    endless = _is_endless(node)
    printed = {id(m) for n in inside if called(n) in _OUTPUT for m in ast.walk(n)}
    read = {
        n.id
        for n in inside
        if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load) and id(n) not in printed
    }
    tallies = {
        n.target.id
        for n in inside
        if isinstance(n, ast.AugAssign)
        and isinstance(n.target, ast.Name)
        and isinstance(n.value, ast.Constant)
    }
    noise = stamps | (set() if endless else tallies - read)
    reads = (part for test in exits for part in ast.walk(test))
    texts = [ast.unparse(part) for part in reads if steps_of(part)]
    clocked = any(_reads_clock(test, stamps) for test in exits)
    return Loop(node.lineno, clocked, endless, any(map(_pauses, inside))), noise, texts


def _pauses(node: ast.AST) -> bool:
    has_limit = isinstance(node, ast.Call) and bool(node.args or node.keywords)
    return called(node) == "sleep" or (called(node) == "wait" and has_limit)


def study_cycle(node: ast.For) -> Loop:
    return Loop(node.lineno, endless=not _leaves(node), paced=any(map(_pauses, own_nodes(node))))


def _is_heartbeat(node: ast.AST) -> bool:
    """`while True` around a sleep, awaiting nothing else."""
    if not isinstance(node, ast.While) or not _is_endless(node):
        return False
    inside = list(own_nodes(node))
    awaited = {called(n.value) for n in inside if isinstance(n, ast.Await)}
    return any(called(n) == "sleep" for n in inside) and awaited <= {"sleep"}


def heartbeat_attributes(tree: ast.AST) -> set[str]:
    """Attributes in which heartbeats alone keep a clock reading, or a tally that nothing uses."""
    ticks: dict[ast.Attribute, bool] = {}
    for node in (n for loop in filter(_is_heartbeat, ast.walk(tree)) for n in own_nodes(loop)):
        match node:
            case ast.AugAssign(ast.Attribute() as target, _, ast.Constant()):
                ticks[target] = False
            case ast.Assign([ast.Attribute() as target], value) if called(value) in _CLOCKS:
                ticks[target] = True
    if not ticks:
        return set()
    stamps = {target.attr for target, is_stamp in ticks.items() if is_stamp}
    harmless: set[ast.AST] = set(ticks)
    for node in ast.walk(tree):
        if called(node) in _OUTPUT or getattr(node, "name", "") == "__init__":
            harmless.update(ast.walk(node))
    used = {
        n.attr
        for n in ast.walk(tree)
        if isinstance(n, ast.Attribute) and n not in harmless
        if n.attr not in stamps or isinstance(n.ctx, ast.Store)
    }
    return {target.attr for target in ticks} - used
