"""General rules that say what an exact wait stands for, in any library.

Each rule looks at one actor, and returns its new wait or None. A new wait leads the chain, the kind
and the line, but a proof never sees it. A rule that cannot be sure to know all the wakers puts them
in `possible_wakers`, so that anyone's work still counts as the waiter's progress.
"""

from collections.abc import Callable

from hangcheck.graph.inferences import (
    claims,
    clients,
    collectives,
    connections,
    crews,
    devices,
    file_locks,
    forks,
    handoffs,
    library_locks,
    native_crews,
    native_locks,
    own_stack,
    request_parts,
    stocks,
)
from hangcheck.graph.text import absences, holders, links
from hangcheck.model.snapshot import Snapshot
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.waits import Wait

Rule = Callable[[Scene, Actor], Wait | None]


def by_libraries(scene: Scene, actor: Actor) -> Wait | None:
    def ask(library: Library) -> Wait | None:
        if wait := library.refine(scene, actor):
            wait.library = library
        return wait

    wait = actor.wait
    is_settled = wait.kind in ("gil", "stopped") or (wait.kind == "lock" and wait.blocked_by)
    libraries = actor.relevant_libraries if actor.frames and not is_settled else []
    return next(filter(None, (scene.libraries.ask(each, ask, each) for each in libraries)), None)


# A later rule leaves alone a wait that an earlier one has explained, so stronger evidence is first.
_RULES: list[Rule] = [
    by_libraries,
    request_parts.infer,
    collectives.infer,
    devices.infer,
    devices.infer_driver_thread,
    stocks.infer,
    claims.infer,
    handoffs.infer,
    file_locks.infer,
    connections.infer,
    native_crews.infer,
    native_locks.infer,
    forks.infer,
    library_locks.infer,
    own_stack.infer,
    crews.infer,
    clients.infer,
    connections.infer,  # `clients` may have found a connection that leads into the program.
]

_DUMP_RULES: list[Rule] = [
    holders.infer_hidden_lock,
    holders.infer,
    links.infer_runner,
    links.infer_gil_holder,
    links.infer_pipe_reader,
    *_RULES,
    links.infer_blocked_callback,
    links.infer_waker_outside,
    absences.infer,
]


def rules_for(snapshot: Snapshot) -> list[Rule]:
    return _DUMP_RULES if snapshot.origin == "dump" else _RULES
