"""Give a job's own jobs another thread pool, where it waits for them in a slot of the same one."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import Hang

NAME = "a pool for the inner jobs"
KINDS = ("pool-starvation", "self-deadlock", "callback-deadlock")
_CAVEAT = "the first pool's size no longer limits the inner jobs"


def propose(hang: Hang) -> Iterator[Draft]:
    workers = (stack for stack in hang.stacks if stack.runs_in("concurrent.futures.thread"))
    for source, wait, _ in (spot for stack in workers for spot in stack.spots):
        scope = source.scope(wait)
        submits = source.calls("submit", "map", inside=scope)
        submits = [call for call in submits if source.scope(call.node) is scope]
        if isinstance(scope, ast.Module) or not submits:
            continue
        ends = (submits[0].statement, submits[-1].statement, wait)
        places = [scope.body.index([each, *source.around(each)][-1]) for each in ends]
        draft = Draft(source, f"give the jobs that `{scope.name}` submits their own pool", _CAVEAT)
        name = source.unused_name("inner_pool")
        pool = draft.imported("concurrent.futures.ThreadPoolExecutor")
        draft.wrap(scope.body[min(places) : max(places) + 1], f"with {pool}() as {name}:")
        for call in (call for call in submits if call.receiver == submits[0].receiver):
            draft.replace(call.function.value, name)
        yield draft
