"""Split stuck actors into the groups that have to do with each other."""

from hangcheck.graph.walks import follow, named_edges
from hangcheck.scene.actors import Actor

_MOST_EDGES = 64


def connected_groups(actors: list[Actor]) -> list[list[Actor]]:
    """Each group has actors that wait for one another or for the same thing.

    Within a group, the actors that no one waits for come first.
    """
    members, awaited = set(actors), {other for actor in actors for other in actor.wait.blocked_by}
    neighbours: dict[Actor, list[Actor]] = {actor: [] for actor in actors}
    first_waiters: dict[object, Actor] = {}
    for actor in actors:
        wait = actor.wait
        companion = first_waiters.setdefault((wait.kind, wait.resource.identity or actor), actor)
        for other in members.intersection((companion, *named_edges(actor)[:_MOST_EDGES])):
            neighbours[actor].append(other)
            neighbours[other].append(actor)
    groups, done = [], set[Actor]()
    for actor in (actor for actor in actors if actor not in done):
        group = follow([actor], neighbours.__getitem__)
        done.update(group)
        groups.append(sorted(group, key=lambda a: (a in awaited, a.where, a.name, a.key)))
    return groups
