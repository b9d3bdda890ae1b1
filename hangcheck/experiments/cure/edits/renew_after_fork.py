"""Make a global pool, lock or client anew in a forked child, which lacks the threads behind it."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.source import EditableFile, last_name
from hangcheck.experiments.reduce import syntax

NAME = "a new object after the fork"
KINDS = ("fork-after-init",)


def _renew_in_child(source: EditableFile, creation: ast.stmt, name: str, value: ast.expr) -> Draft:
    caveat = f"a child no longer sees what its parent has put in `{name}`"
    draft = Draft(source, f"make `{name}` anew in each forked child", caveat)
    function = source.unused_name(f"_renew_{name.lstrip('_')}")
    definition = (
        f"def {function}():",
        f"{draft.one_indent}global {name}",
        f"{draft.one_indent}{name} = {source.text(value)}",
    )
    hook = f"{draft.import_name('os.register_at_fork')}(after_in_child={function})"
    draft.add_after(creation, "", "", *definition, "", "", hook)
    return draft


def propose(hang: LocatedHang) -> Iterator[Draft]:
    children = (actor for actor in hang.actors if actor.process.forked)
    for source, statement, _ in (frame for child in children for frame in child.frames):
        nodes = syntax.nodes_in_scope(source.scope_of(statement))
        receivers = (node.value for node in nodes if isinstance(node, ast.Attribute))
        used_names = set(map(last_name, [*receivers, *syntax.header_nodes(statement)]))
        used_globals = used_names & syntax.names_bound_in(source.tree)
        for creation in source.tree.body:
            if isinstance(creation, ast.Assign | ast.AnnAssign):
                name = source.assigned_name(creation)
                if isinstance(creation.value, ast.Call) and name in used_globals:
                    yield _renew_in_child(source, creation, name, creation.value)
