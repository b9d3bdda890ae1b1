"""Learn, in one run, which statements of a program run and which values its expressions have.

The program is rewritten to call the functions of `recorder.py`, which write notes to a file:

    total = price    ->    _hangcheck_note_statement(7)
                           total = _hangcheck_note_value(9, price)
"""

import ast
import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from hangcheck.experiments.reduce import syntax
from hangcheck.model.secrets import secret_values
from hangcheck.render.redact import local_redactor

_RECORDED_EXPRESSIONS = (
    ast.Name,
    ast.Attribute,
    ast.Subscript,
    ast.Call,
    ast.BinOp,
    ast.Compare,
    ast.BoolOp,
    ast.IfExp,
    ast.JoinedStr,
    ast.ListComp,
    ast.DictComp,
)
_OWN_TYPES = ("__main__.", syntax.NAMESPACE)
_COMMON_TYPES = (*_OWN_TYPES, "builtins.")


@dataclass
class RunFacts:
    """The record of one run. Nodes are named by their numbers."""

    never_ran: set[int] = field(default_factory=set)
    """The statements that did not run. One that a later edit has made is not among them."""
    types: dict[int, set[str]] = field(default_factory=dict)
    """The types of each expression's values, such as `queue.Queue`."""
    values: dict[int, list[str]] = field(default_factory=dict)
    """Each expression's values in turn, as source text. One that has no such text is empty."""

    def only_value_of(self, node: ast.AST) -> str:
        """Return the one value that an expression had throughout, or else an empty string."""
        values = set(self.values.get(syntax.number_of(node), ()))
        return values.pop() if len(values) == 1 else ""

    def types_of(self, node: ast.AST) -> set[str]:
        return self.types.get(syntax.number_of(node), set())

    def library_types_of(self, node: ast.AST) -> set[str]:
        return {name for name in self.types_of(node) if not name.startswith(_COMMON_TYPES)}

    def is_own_object(self, node: ast.AST) -> bool:
        """Return True if an expression's values have only the attributes that the program gives."""
        types = self.types_of(node)
        return bool(types) and all(name.startswith(_OWN_TYPES) for name in types)


def _recorder_call(function: str, node: ast.AST, *arguments: ast.expr) -> ast.expr:
    number = ast.Constant(syntax.number_of(node))
    return ast.Call(ast.Name(function, ast.Load()), [number, *arguments], [])


def _nodes_to_leave_alone(tree: ast.Module) -> set[ast.AST]:
    """Return the called functions, and the parts of f-strings, patterns and annotations."""
    nodes: set[ast.AST] = set()
    for node in syntax.walk(tree):
        if isinstance(node, ast.Call):
            nodes.add(node.func)
        elif isinstance(node, ast.JoinedStr | ast.pattern):
            nodes.update(part for part in syntax.walk(node) if part is not node)
        elif isinstance(node, ast.AnnAssign):
            nodes.update(syntax.walk(node.annotation))
    return nodes


def recording_source(tree: ast.Module) -> str:
    """Return the source of a program that does the same as the tree, and takes notes."""
    tree = syntax.clone(tree)
    left_alone = _nodes_to_leave_alone(tree)
    future_imports = list(filter(syntax.is_future_import, tree.body))

    def with_recording(node: ast.AST) -> syntax.Replacement:
        if node in future_imports:
            return []  # These must stay above the recorder.
        if isinstance(node, ast.stmt):
            return [ast.Expr(_recorder_call("_hangcheck_note_statement", node)), node]
        if isinstance(node, _RECORDED_EXPRESSIONS) and syntax.is_read(node):
            if node not in left_alone:
                return _recorder_call("_hangcheck_note_value", node, node)
        return None

    syntax.rewrite(tree, with_recording)
    _docstring, *recorder = ast.parse(Path(__file__).with_name("recorder.py").read_text()).body
    return syntax.to_source(ast.Module([*future_imports, *recorder, *tree.body], []))


def read_notes(tree: ast.Module, notes: str, trial_folder: str) -> RunFacts:
    """Turn the recorder's notes of a tree's run into facts.

    A value may end up in the script that the user posts. So one that masking would change is not
    kept, nor is one that names the trial's temporary folder.
    """
    facts = RunFacts(never_ran=set(map(syntax.number_of, syntax.statements(tree))))
    redactor = local_redactor(secret_values(os.environ))
    for line in notes.splitlines():
        with contextlib.suppress(SyntaxError, ValueError, TypeError):
            number, *type_and_value = ast.literal_eval(line)
            facts.never_ran.discard(number)
            if type_and_value:
                type_name, text = type_and_value
                facts.types.setdefault(number, set()).add(type_name)
                is_safe = trial_folder not in text and redactor.text(text, code=True) == text
                facts.values.setdefault(number, []).append(text if is_safe else "")
    return facts
