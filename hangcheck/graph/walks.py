"""Walks along the graph's edges."""

from collections.abc import Callable, Iterable

from hangcheck.scene.actors import Actor

Edges = Callable[[Actor], list[Actor]]

_MOST_RINGS = 50


def sure_edges(actor: Actor) -> list[Actor]:
    return actor.wait.blocked_by


def all_edges(actor: Actor) -> list[Actor]:
    return actor.wait.awaited


def named_edges(actor: Actor) -> list[Actor]:
    """The sure edges, and the inferred ones that say why the other actor is in the way."""
    wait = actor.wait
    return wait.blocked_by if wait.relation == "direct" else wait.awaited


def follow(starts: Iterable[Actor], edges: Edges) -> dict[Actor, Actor | None]:
    """Every actor that is reached, the nearest first, each with the actor that waits for it."""
    waiters: dict[Actor, Actor | None] = dict.fromkeys(starts)
    walked_lists = set()
    for actor in (queue := list(waiters)):  # The queue grows as it is walked.
        following = edges(actor)
        # A pool's thousand waiters share one list of its workers. Walking that once is enough.
        if following is actor.wait.awaited:
            if id(following) in walked_lists:
                continue
            walked_lists.add(id(following))
        for other in following:
            if other not in waiters:
                waiters[other] = actor
                queue.append(other)
    return waiters


def rings(starts: Iterable[Actor], edges: Edges) -> list[list[Actor]]:
    """The rings that a depth-first walk closes: at least one in each group that has any."""
    found: list[list[Actor]] = []
    done: set[Actor] = set()
    for start in (start for start in starts if start not in done):
        path, stack = {start: 0}, [iter(edges(start))]
        while stack:
            actor = next(stack[-1], None)
            if actor is None:
                stack.pop()
                done.add(path.popitem()[0])
            elif actor in path and len(found) < _MOST_RINGS:
                found.append(list(path)[path[actor] :])
            elif actor not in path and actor not in done:
                path[actor] = len(path)
                stack.append(iter(edges(actor)))
    return found
