"""A set of actors that get nowhere, seen from those among them that no one else waits for."""

from functools import cached_property

from hangcheck.graph import signals
from hangcheck.graph.graph import Graph
from hangcheck.graph.parks import Park, park_of
from hangcheck.graph.walks import all_edges, follow, named_edges
from hangcheck.scene.actors import Actor
from hangcheck.scene.waits import OPEN, Device

_VAGUE = (*OPEN, "sleep", "native", "unknown", "signal", "running", "lock", "join", "child", "loop")


def is_vague(actor: Actor) -> bool:
    """Whether an actor's wait names no waker for sure, so that any other actor may matter to it."""
    wait = actor.wait
    # The kernel knows the other end of a pipe by its process only, and not by its thread.
    if wait.kind in ("read", "write", "collective") or (
        wait.descriptor and wait.descriptor.writers
    ):
        return True
    if isinstance(wait.resource, Device):
        return True  # Its queue may hold a collective, for which another actor is on its way.
    return not wait.blocked_by and wait.kind in _VAGUE


class StuckSet:
    """The part of the graph in which the kinds look for their patterns."""

    def __init__(self, graph: Graph, heads: list[Actor], bystanders: list[Actor]) -> None:
        self.graph, self.scene, self.snapshot = graph, graph.scene, graph.snapshot
        self.heads = heads
        """The main thread, or a group of actors that are stuck beside it."""
        self.awaited = follow(heads, all_edges)
        """The heads and all whom they may be waiting for, each with the actor that awaits it."""
        self._bystanders = bystanders

    @cached_property
    def others(self) -> list[Actor]:
        """Everyone else who gets nowhere, if an awaited actor's wait is vague enough to matter."""
        is_exact = self.awaited and not any(map(is_vague, self.awaited))
        if is_exact and self.snapshot.origin != "dump":
            return []
        return [a for a in self._bystanders if a not in self.awaited and not a.was_reported]

    @cached_property
    def chain(self) -> dict[Actor, Actor | None]:
        """The part of `awaited` that could be the cause. A worker that only lacks work is not."""
        return follow(self.heads, self._chain_edges)

    def _chain_edges(self, actor: Actor) -> list[Actor]:
        wakers = actor.wait.possible_wakers
        return named_edges(actor) or [each for each in wakers if self._may_be_cause(each, actor)]

    def _may_be_cause(self, waker: Actor, waiter: Actor) -> bool:
        graph = self.graph
        if waker.wait.is_idle or (waiter in graph.proven and waker not in graph.proven):
            return False
        if waiter.wait.kind == "join":
            return True
        return not graph.ticks(waker) and (waker.wait.kind != "get" or waiter.wait.kind == "loop")

    @cached_property
    def _leaves(self) -> list[Actor]:
        """The actors that lead to no one new, as the chain lists each actor only once.

        A wait for a signal is looked for at all of these and not only at the `ends`, since to miss
        one could end a healthy program.
        """
        waiters = set(self.chain.values())
        return [actor for actor in self.chain if actor not in waiters]

    @cached_property
    def ends(self) -> list[Actor]:
        """The actors at which the chain ends, or closes a ring."""
        last = (leaf for leaf in self._leaves if not self._chain_edges(leaf))
        leads_to_last = follow(last, lambda actor: list(filter(None, [self.chain[actor]])))

        def joins_other_branch(leaf: Actor) -> bool:
            """Such a leaf's trail goes on, and ends where that branch does."""
            joined = leads_to_last.keys() & leaf.wait.blocked_by
            return bool(joined) and not joined.issubset(self.path(leaf))

        return [leaf for leaf in self._leaves if not joins_other_branch(leaf)]

    def path(self, actor: Actor) -> list[Actor]:
        """The way from an actor back to a head, as far as the two are linked."""
        waiters = self.chain if actor in self.chain else self.awaited
        found = [actor]
        while (waiter := waiters.get(found[-1])) is not None:
            found.append(waiter)
        return found

    def must_end(self, actor: Actor) -> bool:
        """Whether a wait is a request's or a test's. A signal may end it, but is not awaited."""
        return any(each.request or "testing" in each.marks for each in self.path(actor))

    @cached_property
    def _exact_ends(self) -> dict[Actor, None]:
        """Where the chain would end if nothing were inferred. A proof must allow for that too."""
        candidates = (*self.chain, *(actor for actor in self.scene.actors if actor.is_main))
        inferred = (a for a in candidates if a.is_refined and not a.exact_wait.blocked_by)
        return dict.fromkeys((*self._leaves, *inferred))

    @cached_property
    def signals(self) -> dict[Actor, list[str]]:
        """The actors that may be waiting, by design, for one of these signals to release them."""
        found, ends = {}, self._exact_ends
        for actor in dict.fromkeys((*ends, *(a for a in self.scene.actors if a.is_main))):
            path = self.path(actor)
            if names := signals.awaited_by(self.scene, path, actor in ends, actor in self.awaited):
                found[actor] = names
        return found

    @cached_property
    def parks(self) -> dict[Actor, Park]:
        """The actors that may be waiting for good, on purpose."""
        if self.snapshot.origin == "dump":
            return {}
        leaves = set(self._leaves)
        candidates = (
            a for a in self.chain if a in leaves or a in self.heads or a.exact_wait.kind == "loop"
        )
        return {a: park for a in candidates if (park := park_of(self.scene, self.path(a)))}
