"""The one fixed point that every verdict rests on.

A node, be it an actor or a resource, has a list of needs, and each need is a collection of wakers.
The node is live when every one of its needs has a live waker; with no needs it is live at once.
What is left when nothing more can be made live is stuck: since it is the least fixed point, nodes
that only wait for each other never make each other live.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def live(needs: Mapping[Node, Sequence[Collection[Node]]]) -> dict[Node, Node | None]:
    """Each live node, with the waker that made it so. A waker that is not a key is never live."""
    waiting: dict[Node, list[tuple[Node, int]]] = defaultdict(list)
    unmet = {node: set(range(len(own))) for node, own in needs.items()}
    for node, own in needs.items():
        for index, wakers in enumerate(own):
            for waker in wakers:
                waiting[waker].append((node, index))
    found: dict[Node, Node | None] = {node: None for node, left in unmet.items() if not left}
    queue = list(found)
    for waker in queue:  # grows as it goes
        for node, index in waiting.get(waker, ()):
            unmet[node].discard(index)
            if not unmet[node] and node not in found:
                found[node] = waker
                queue.append(node)
    return found
