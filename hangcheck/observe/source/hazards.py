"""What anywhere in the user's source could wake an actor by a way that no walk of the heap sees."""

import ast
from collections.abc import Iterator

from hangcheck.observe.source.file import SourceFile
from hangcheck.observe.source.scope import METHODS
from hangcheck.observe.source.syntax import called, own_nodes

RELEASES = ("release", "release_lock", "__exit__", "__aexit__", "_release_save", "_at_fork_reinit")

_HOOKS = (
    "addaudithook", "register_callback", "register_error", "set_asyncgen_hooks",
    # SQLite's, which keeps them out of sight
    "create_function", "create_aggregate", "create_collation", "create_window_function",
    "set_authorizer", "set_progress_handler", "set_trace_callback", "register_adapter",
    "register_converter",
)  # fmt: skip
_WAKING = {*METHODS, "write", "kill", "_exit", "call_soon_threadsafe"} - {"acquire"}
_WORDS = (*_HOOKS, "codecs", "__del__", "weakref")


def _paired(root: ast.AST) -> Iterator[ast.AST]:
    """The `release` calls that end a hold of their own function's."""
    taken: dict[str, int] = {}
    for node in sorted(own_nodes(root), key=lambda node: getattr(node, "lineno", 0)):
        match node:
            case ast.Expr(
                ast.Call(ast.Attribute(lock, "acquire"), [], [])
                | ast.Await(ast.Call(ast.Attribute(lock, "acquire"), [], []))
            ):
                taken[ast.unparse(lock)] = node.lineno
            case ast.If(ast.Call(ast.Attribute(lock, "acquire")), body):
                for call in (n for statement in body for n in ast.walk(statement)):
                    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
                        if ast.unparse(call.func.value) == ast.unparse(lock):
                            yield call.func
            case ast.Call(ast.Attribute(lock, "release") as method) if ast.unparse(lock) in taken:
                yield method


def has_stray_release(source: SourceFile) -> bool:
    """Whether a file's code could release a lock that another has taken."""
    if not any(word in line for line in source.lines for word in RELEASES):
        return not source.is_read
    paired = {node for root in source.roots for node in _paired(root)}
    return not source.roots or any(
        (isinstance(node, ast.Attribute) and node.attr in RELEASES and node not in paired)
        or (
            isinstance(node, ast.Constant)
            and str(node.value).split(".")[-1].strip("()") in RELEASES
        )
        for root in source.roots[:1]
        for node in ast.walk(root)
    )


def _wakes(function: ast.FunctionDef, tree: ast.AST, depth: int = 0) -> bool:
    """Whether the function ends a wait, or calls something that was handed to it."""
    own = {n.name: n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef)}
    given = {argument.arg for argument in function.args.args}
    for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        owner = getattr(getattr(call.func, "value", call.func), "id", "")
        if name in own and (depth > 3 or _wakes(own[name], tree, depth + 1)):
            return True
        if name not in own and (name in _WAKING or (owner in given and name != "close")):
            return True
    return False


def hidden_callback(source: SourceFile) -> str:
    """A callback that the interpreter keeps, and may call from any thread; else empty."""
    if not any(word in line for line in source.lines for word in _WORDS):
        return ""
    for tree in source.roots[:1]:
        has_codecs = any("codecs" in line for line in source.lines)
        for node in ast.walk(tree):
            name = called(node)
            if name in _HOOKS or (name == "register" and has_codecs):
                return f"the program has set a hook with {name}(), which any code may call"
            calls_back = name in ("ref", "proxy") and len(getattr(node, "args", ())) > 1
            if calls_back or (
                isinstance(node, ast.FunctionDef) and node.name == "__del__" and _wakes(node, tree)
            ):
                return "the program has a finaliser, which any collection may call"
    return ""
