"""Find what, anywhere in a file, could wake an actor by a way that no walk of the heap sees.

There are two such hazards. A stray `release()` may open a lock that another's `with` block holds.
And the interpreter keeps some callbacks where a walk cannot find them. A hazard only withholds a
proof, so in doubt these checks say that there is one.
"""

import ast
from collections.abc import Iterable, Iterator

from hangcheck.observe.source.file import SourceFile
from hangcheck.observe.source.scope import SYNC_METHODS
from hangcheck.observe.source.syntax import callee_name, nodes_in_scope

RELEASE_METHODS = (
    "release", "release_lock", "__exit__", "__aexit__", "_release_save", "_at_fork_reinit",
)  # fmt: skip
"""The methods of the standard library's locks that can open one."""

_HOOK_SETTERS = (
    "addaudithook", "register_callback", "register_error", "set_asyncgen_hooks",
    # SQLite keeps the callbacks of these in its own memory.
    "create_function", "create_aggregate", "create_collation", "create_window_function",
    "set_authorizer", "set_progress_handler", "set_trace_callback", "register_adapter",
    "register_converter",
)  # fmt: skip
_WORDS_OF_CALLBACKS = (*_HOOK_SETTERS, "codecs", "__del__", "weakref")
_WAKING_CALLS = {*SYNC_METHODS, "write", "kill", "_exit", "call_soon_threadsafe"} - {"acquire"}
_DEEPEST_CALL = 3


def _mentions_any(source: SourceFile, words: Iterable[str]) -> bool:
    """Most files have none of the words, and need not be parsed."""
    return any(word in line for word in words for line in source.lines)


def _paired_releases(root: ast.AST) -> Iterator[ast.AST]:
    """Yield the `lock.release` of each call that follows a successful acquire in its function."""
    acquired: set[str] = set()
    for node in sorted(nodes_in_scope(root), key=lambda node: getattr(node, "lineno", 0)):
        match node:
            # With an argument, the call could return without the lock.
            case ast.Expr(
                ast.Call(ast.Attribute(lock, "acquire"), [], [])
                | ast.Await(ast.Call(ast.Attribute(lock, "acquire"), [], []))
            ):
                acquired.add(ast.unparse(lock))
            case ast.If(ast.Call(ast.Attribute(lock, "acquire")), body):
                yield from _methods_called_on(lock, body)
            case ast.Call(ast.Attribute(lock, "release") as method):
                if ast.unparse(lock) in acquired:
                    yield method


def _methods_called_on(receiver: ast.expr, statements: list[ast.stmt]) -> Iterator[ast.AST]:
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            if ast.unparse(node.func.value) == ast.unparse(receiver):
                yield node.func


def _names_release_in_string(node: ast.AST) -> bool:
    """A string may be given to `getattr` as "release", or to `exec` as "lock.release()"."""
    if not isinstance(node, ast.Constant):
        return False
    return str(node.value).rpartition(".")[2].strip("()") in RELEASE_METHODS


def has_stray_release(source: SourceFile) -> bool:
    """Return True if a file's code could release a lock that another actor has taken."""
    if not _mentions_any(source, RELEASE_METHODS):
        return not source.is_read
    if source.normalised_tree is None:
        return True
    paired = {node for root in source.scope_nodes for node in _paired_releases(root)}
    for node in ast.walk(source.normalised_tree):
        is_release = isinstance(node, ast.Attribute) and node.attr in RELEASE_METHODS
        if (is_release and node not in paired) or _names_release_in_string(node):
            return True
    return False


def _may_wake(function: ast.FunctionDef, tree: ast.AST, depth: int = 0) -> bool:
    """Return True if a function may end a wait, or calls something that was handed to it."""
    defined_here = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    parameters = {argument.arg for argument in function.args.args}
    for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        if name in defined_here:
            if depth > _DEEPEST_CALL or _may_wake(defined_here[name], tree, depth + 1):
                return True
            continue
        receiver = getattr(call.func, "value", call.func)
        may_be_callback = getattr(receiver, "id", "") in parameters and name != "close"
        if name in _WAKING_CALLS or may_be_callback:
            return True
    return False


def _is_finaliser_that_may_wake(node: ast.AST, tree: ast.AST) -> bool:
    """The callback of a weak reference could be anything, so each of those counts."""
    if isinstance(node, ast.Call):
        return callee_name(node) in ("ref", "proxy") and len(node.args) > 1
    return isinstance(node, ast.FunctionDef) and node.name == "__del__" and _may_wake(node, tree)


def hidden_callback(source: SourceFile) -> str:
    """Describe a callback that the interpreter may call on any thread. Return "" if none."""
    tree = source.normalised_tree if _mentions_any(source, _WORDS_OF_CALLBACKS) else None
    if tree is None:
        return ""
    uses_codecs = _mentions_any(source, ["codecs"])
    for node in ast.walk(tree):
        name = callee_name(node)
        if name in _HOOK_SETTERS or (name == "register" and uses_codecs):
            return f"the program sets a hook with {name}(), which any thread may run"
        if _is_finaliser_that_may_wake(node, tree):
            return "the program has a finaliser, which a garbage collection may run on any thread"
    return ""
