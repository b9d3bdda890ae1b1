"""The log of `--debug`: one record for each process's past, and one for each actor's edges."""

import logging

from hangcheck.causes import log
from hangcheck.causes.finding import died, listed
from hangcheck.graph.graph import Graph
from hangcheck.graph.unknowns import unknown_at
from hangcheck.model.snapshot import Process
from hangcheck.scene.actors import Actor


def log_edges(graph: Graph) -> None:
    if log.isEnabledFor(logging.DEBUG):
        log.debug("Judging a %s.", "full snapshot" if graph.snapshot.closed else "look")
        for process in graph.processes:
            if past := _past(process):
                log.debug("Process %s %s.", process.pid, past)
        for actor in graph.actors:
            log.debug("%s", _edges(graph, actor))


def _past(process: Process) -> str:
    facts = [f"saw that {died(death)}" for death in process.deaths]
    if process.fork:
        lost = listed(thread.name for thread in process.fork.lost) or "no Python thread"
        facts.insert(0, f"was forked from {process.fork.threads} threads, and lost {lost}")
    return "; ".join(facts)


def _edges(graph: Graph, actor: Actor) -> str:
    wait = actor.wait
    basis = f"{wait.basis} ({wait.library.name})" if wait.library else wait.basis
    facts = {
        "role": graph.roles[actor],
        "marks": ", ".join(actor.marks),
        "wait": wait.kind,
        "exact wait": actor.exact_wait.kind if actor.is_refined else "",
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
