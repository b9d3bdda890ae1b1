"""The log of `--debug`: one record for each actor's edges."""

import logging

from hangcheck.causes import log
from hangcheck.causes.finding import listed
from hangcheck.graph.graph import Graph
from hangcheck.graph.unknowns import unknown_at
from hangcheck.scene.actors import Actor


def log_edges(graph: Graph) -> None:
    if log.isEnabledFor(logging.DEBUG):
        for actor in graph.actors:
            log.debug("%s", _edges(graph, actor))


def _edges(graph: Graph, actor: Actor) -> str:
    wait = actor.wait
    basis = f"{wait.basis} ({wait.library.name})" if wait.library else wait.basis
    facts = {
        "role": graph.roles[actor],
        "marks": ", ".join(actor.marks),
        "kind": wait.kind,
        "inferred from": actor.exact_wait.kind if actor.is_refined else "",
        "inferred by": ", ".join(actor.inferred_by),
        "basis": basis,
        "relation": wait.relation if wait.relation != "direct" else "",
        "blocked by": listed(map(repr, wait.blocked_by), 8),
        "possible wakers": listed(map(repr, wait.possible_wakers), 8),
        "runs on": listed(map(repr, wait.loop_thread)),
        "missing": f"{wait.missing.text} ({wait.missing.why})" if wait.missing else "",
        "unknown": unknown_at(graph.scene, actor),
    }
    known = "; ".join(f"{name}: {value}" for name, value in facts.items() if value)
    return f"{actor!r} {wait.text}{actor.where}. {known}"
