"""Give a job's own jobs another thread pool, where it waits for them in a slot of the same one."""

import ast
from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang

NAME = "a pool for the inner jobs"
KINDS = ("pool-starvation", "self-deadlock", "callback-deadlock")
_CAVEAT = "the first pool's size no longer limits the inner jobs"


def propose(hang: LocatedHang) -> Iterator[Draft]:
    workers = (actor for actor in hang.actors if actor.runs_in("concurrent.futures.thread"))
    for source, wait, _ in (frame for worker in workers for frame in worker.frames):
        scope = source.scope_of(wait)
        submits = source.method_calls("submit", "map", inside=scope)
        submits = [call for call in submits if call.scope is scope]
        if isinstance(scope, ast.Module) or not submits:
            continue
        # The new `with` must span every submit and the wait.
        spanned = (submits[0].statement, submits[-1].statement, wait)
        indexes = [scope.body.index(source.outermost(each)) for each in spanned]
        draft = Draft(source, f"give the jobs that `{scope.name}` submits their own pool", _CAVEAT)
        name = source.unused_name("inner_pool")
        pool = draft.import_name("concurrent.futures.ThreadPoolExecutor")
        draft.wrap(scope.body[min(indexes) : max(indexes) + 1], f"with {pool}() as {name}:")
        for call in (call for call in submits if call.receiver == submits[0].receiver):
            draft.replace(call.function.value, name)
        yield draft
