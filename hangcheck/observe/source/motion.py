"""The variables that change without the work getting any further.

    while not ready():
        tries += 1                              # A tally that is only logged,
        pause = min(2 * pause, 5) + random()    # and a back-off with jitter.
        log.info("try %d", tries)
        sleep(pause)

A value that decides anything, or is passed to other code, is no mere motion: `page += 1` is not.
"""

import ast
from collections.abc import Iterable, Iterator

from hangcheck.observe.source.syntax import FUNCTIONS, called, own_nodes

_CLOCKS = {
    "time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns",
    "process_time", "thread_time", "now", "utcnow", "default_timer",
}  # fmt: skip
_ARITHMETIC = {"", "min", "max", "round", "int", "float", "random", "uniform", "randint", "next"}
_OUTPUT = {"print", "debug", "info", "warning", "error", "exception", "log", "write"}
_PAUSES = {"sleep", "wait"}


def reads_clock(node: ast.AST, stamps: set[str]) -> bool:
    return any(called(n) in _CLOCKS or getattr(n, "id", "") in stamps for n in ast.walk(node))


def clock_readings(nodes: Iterable[ast.AST]) -> set[str]:
    """The expressions that are assigned the time, or something that is worked out from it."""
    stamps: set[str] = set()
    for assign in sorted((n for n in nodes if isinstance(n, ast.Assign)), key=lambda n: n.lineno):
        if reads_clock(assign.value, stamps):
            stamps |= {ast.unparse(target) for target in assign.targets}
    return stamps


def _name(node: ast.AST) -> str:
    """`tries` for `tries`, for `self.tries` and for `state["tries"]`."""
    match node:
        case ast.Name(name) | ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
            return name
    return ""


def _steps(nodes: Iterable[ast.AST]) -> Iterator[tuple[ast.stmt, str, bool]]:
    """Each assignment, with its target's name and whether it only counts, doubles or jitters."""
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AugAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            calls = (part for part in ast.walk(node.value) if isinstance(part, ast.Call))
            is_plain = all(called(call) in _ARITHMETIC - {""} for call in calls)
            is_plain &= not any(isinstance(part, ast.Await) for part in ast.walk(node.value))
            yield from ((node, _name(target), is_plain) for target in targets)


def _is_harmless(node: ast.AST) -> bool:
    """Whether a value that goes here changes nothing: it is shown, or is the length of a pause."""
    if isinstance(node, ast.If):
        values = (getattr(each, "value", None) or each for each in (*node.body, *node.orelse))
        return all(called(value) in _OUTPUT for value in values)
    return called(node) in _OUTPUT | _PAUSES


def _used(nodes: list[ast.AST], candidates: set[str]) -> set[str]:
    """The names whose values go anywhere but to the output, to a pause, or to a candidate."""
    ends = [node for node in nodes if _is_harmless(node)]
    ends += [statement for statement, name, _ in _steps(nodes) if name in candidates]
    harmless = {part for node in ends for part in ast.walk(node)}
    loads = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load))
    return {_name(node) for node in loads if node not in harmless}


def _idle_names(nodes: list[ast.AST], counted: set[str]) -> set[str]:
    """These tallies and whatever is worked out like one, less those that something depends on."""
    steps = list(_steps(nodes))
    names = counted - {name for _, name, is_plain in steps if not is_plain}
    while used := names & _used(nodes, names):
        names -= used
    return names - {""}


def in_loop(loop: ast.While, counts_work: bool) -> set[str]:
    """If the loop `counts_work`, its tallies are signs of that, unless they count errors."""
    nodes = list(own_nodes(loop))
    failing = {n for each in nodes if isinstance(each, ast.ExceptHandler) for n in ast.walk(each)}
    steps = [(statement, name) for statement, name, _ in _steps(nodes)]
    tallies = {n for s, n in steps if _counts(s) and (s in failing or not counts_work)}
    pauses = (part for node in nodes if called(node) in _PAUSES for part in ast.walk(node))
    lengths = set(map(_name, pauses)) | {n for s, n in steps if _is_random(s)}
    counted = _idle_names(nodes, (tallies | lengths) & {name for _, name in steps})
    # What only the handling of an error reads, such as a list of errors, is about the tries too.
    loads = [
        node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    ]
    return counted | {n.id for n in loads} - {n.id for n in loads if n not in failing}


def tries_in(loop: ast.While) -> set[str]:
    """The tallies of a library's loop that go into no call, though a limit may test them."""
    nodes = list(own_nodes(loop))
    calls = (node for node in nodes if isinstance(node, ast.Call) and not _is_harmless(node))
    passed = {
        _name(part) for call in calls for argument in call.args for part in ast.walk(argument)
    }
    return {name for statement, name, _ in _steps(nodes) if _counts(statement)} - passed


def _counts(statement: ast.AST) -> bool:
    return isinstance(statement, ast.AugAssign) and isinstance(statement.value, ast.Constant)


def _is_random(statement: ast.AST) -> bool:
    """Whether a value is nothing but chance, as jitter is, and no sample that is worked with."""
    names = {called(part) for part in ast.walk(statement)}
    return not names.isdisjoint({"random", "uniform"}) and isinstance(statement, ast.Assign)


def in_file(tree: ast.AST) -> set[str]:
    """The attributes, keys and globals that count tries: each is logged where it is counted."""
    counted: set[str] = set()
    for function in (node for node in ast.walk(tree) if isinstance(node, FUNCTIONS)):
        nodes = list(own_nodes(function))
        if any(isinstance(node, ast.While) for node in nodes):
            continue  # Its own loop tells more of what it counts.
        shown = [part for node in nodes if called(node) in _OUTPUT for part in ast.walk(node)]
        counted |= {n for s, n, _ in _steps(nodes) if _counts(s)} & set(map(_name, shown))
        counted |= {_name(n.args[0]) for n in shown if isinstance(n, ast.Call) and _draws(n)}
    if not counted:
        return set()
    # A first value may be anything, such as `itertools.count()`.
    nodes = [node for node in ast.walk(tree) if not isinstance(node, ast.Assign)]
    return _idle_names(nodes, counted)


def _draws(call: ast.Call) -> bool:
    return called(call) == "next" and bool(call.args)


def in_heartbeats(tree: ast.AST, heartbeats: list[ast.While]) -> set[str]:
    """Attributes in which heartbeats alone keep a clock reading, or a tally that nothing uses."""
    ticks: dict[ast.Attribute, bool] = {}
    for node in (n for loop in heartbeats for n in own_nodes(loop)):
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
