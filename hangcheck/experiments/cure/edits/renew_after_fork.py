"""Make a global pool, lock or client anew in a forked child, which lacks the threads behind it."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import Hang
from hangcheck.experiments.cure.source import last_name
from hangcheck.experiments.reduce import syntax

NAME = "a new object after the fork"
KINDS = ("fork-after-init",)


def propose(hang: Hang) -> Iterator[Draft]:
    for spot in (spot for stack in hang.stacks if stack.process.forked for spot in stack.spots):
        source, scope = spot.source, spot.source.scope(spot.statement)
        receivers = (n.value for n in syntax.in_scope(scope) if isinstance(n, ast.Attribute))
        used = {*map(last_name, receivers), *map(last_name, syntax.header(spot.statement))}
        for made in source.tree.body:
            if not isinstance(made, ast.Assign | ast.AnnAssign):
                continue
            name = source.assigned_name(made)
            if isinstance(made.value, ast.Call) and name in used & syntax.bound(source.tree):
                caveat = f"a child no longer sees what its parent has put in `{name}`"
                draft = Draft(source, f"make `{name}` anew in each forked child", caveat)
                function = source.unused_name(f"_renew_{name.lstrip('_')}")
                body = (f"global {name}", f"{name} = {source.text(made.value)}")
                hook = f"{draft.imported('os.register_at_fork')}(after_in_child={function})"
                lines = (f"def {function}():", *(draft.step + line for line in body))
                draft.add_after(made, "", "", *lines, "", "", hook)
                yield draft
