"""Lay a stuck set out as the rows of "who waits for whom"."""

from collections import defaultdict
from collections.abc import Hashable

from hangcheck.causes.finding import Finding
from hangcheck.graph.sets import StuckSet
from hangcheck.model import paths
from hangcheck.model.diagnosis import Link
from hangcheck.scene.actors import Actor, place_of
from hangcheck.scene.holders import taken_at
from hangcheck.scene.index import Scene

_MOST_ROWS = 60
_MOST_WITNESSES = 2000


def links(stuck: StuckSet, finding: Finding) -> list[Link]:
    """The rows show the witness, and the way to it from the heads. Actors alike share one row."""
    witness = finding.witness[:_MOST_WITNESSES]
    shown = dict.fromkeys(a for each in witness[:_MOST_ROWS] for a in reversed(stuck.path(each)))
    shown |= dict.fromkeys(witness)
    rows: list[Link] = []
    row_of: dict[Actor, int] = {}
    # Each entry is a group of actors alike, and the row that waits for them. The top is the next.
    stack: list[tuple[list[Actor], int | None]] = [
        ([a], None) for a in [*stuck.heads, *shown][::-1]
    ]
    while stack and len(rows) < _MOST_ROWS:
        group, parent = stack.pop()
        if not (group := [actor for actor in group if actor not in row_of]):
            continue
        actor, index = group[0], len(rows)
        row_of |= dict.fromkeys(group, index)
        place = place_of(actor.frame) if actor.frame else None
        rows.append(
            Link(_text(stuck.scene, actor), parent, actor.key, actor.label, place, len(group))
        )
        awaited = [other for other in actor.wait.awaited if other in shown]
        groups = _alike([other for other in awaited if other not in row_of])
        stack += [(each, index) for each in reversed(groups)]
        closes_ring = (
            awaited and not groups and (actor.wait.blocked_by or actor.wait.relation != "direct")
        )
        if finding.end and witness[0] in group:
            rows.append(Link(finding.end, index))
        elif closes_ring:
            back = row_of[awaited[0]]
            rows.append(Link(f"back to {rows[back].label}", index, back=back))
    return rows


def _alike(actors: list[Actor]) -> list[list[Actor]]:
    groups: dict[Hashable, list[Actor]] = defaultdict(list)
    for actor in actors:
        groups[actor.wait.kind, actor.where, actor.wait.resource.name].append(actor)
    return list(groups.values())


def _text(scene: Scene, actor: Actor) -> str:
    wait = actor.wait
    holders = wait.blocked_by if wait.kind == "lock" else []
    taken = taken_at(scene, actor, holders[0]) if len(holders) == 1 else None
    if taken is None:
        return wait.text
    holder = "it" if holders[0] is actor else holders[0].title
    return f"{wait.text}, which {holder} took at {paths.at(taken.file, taken.line)}"
