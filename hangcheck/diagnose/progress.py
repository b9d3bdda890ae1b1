"""Who gets anywhere. It is the proof's fixed point again, with "advances" in place of "could"."""

from bisect import bisect_left
from collections.abc import Collection, Hashable
from functools import cached_property

from hangcheck.diagnose import stuck
from hangcheck.diagnose.graph import Graph, follow, needed, possible
from hangcheck.diagnose.sets import is_vague
from hangcheck.libraries.interpreter import is_exiting
from hangcheck.scene.actors import BUSY, OPEN, Actor

_MOST_WAITERS = 20
_ENDED_FROM_OUTSIDE = ("sleep", "signal", "outside")


def computes(actor: Actor) -> bool:
    """It uses the CPU, and not by spinning in a wait that a library knows."""
    wait, activity = actor.wait, actor.activity
    if wait.kind == "collective" or wait.spins or actor.thread is None:
        return False
    return activity.cpu >= BUSY if activity else wait.kind == "running"


def moves(actor: Actor) -> bool:
    wait = actor.wait
    if wait.spins and not actor.frames:
        return False  # It is now and then caught between two sleeps.
    # A loop's thread may wake for mere timers. Its tasks tell whether work gets done.
    on_timer = actor.thread is not None and (actor.syscall is None or actor.syscall.timed)
    is_others = any(each.task and each.task.runtime for each in actor.tasks[:1])
    if wait.kind == "loop" and actor.process.tasks and on_timer and not is_others:
        return False
    return bool(actor.activity and actor.activity.moved)


def advances(actor: Actor) -> bool:
    return (computes(actor) or moves(actor)) and "supervisor" not in actor.marks


class Progress:
    def __init__(self, graph: Graph, unreached: Collection[Actor]) -> None:
        self._graph, self._unreached = graph, unreached
        live = not graph.snapshot.is_one_moment
        self._active = [actor for actor in graph.actors if live and advances(actor)]
        self._near = follow(graph.mains, possible)
        self._exiting = any(is_exiting(actor) for actor in self._near)
        # A collective's own threads poll their sockets.
        polling = {a.process.pid for a in self._near if a.wait.kind == "collective" or a.wait.spins}
        self._others = [
            actor
            for actor in self._active
            if (actor.frames or computes(actor) or actor.process.pid not in polling)
            and not (actor.thread and actor.thread.reported)
        ]
        self._working = [a for a in self._others if not self._is_service(a)]
        self._services = [
            actor for actor in graph.actors if live and actor.frames and self._is_service(actor)
        ]
        self._services += [a for a in self._others if not a.frames and self._is_service(a)]
        self._helpers: dict[Actor, list[Actor]] = {}

    def _is_open(self, actor: Actor) -> bool:
        """Anyone's work may end its wait. So it is with a lock that is used as a signal."""
        if is_vague(actor):
            return True
        is_signal = actor not in self._unreached and self._graph.is_signal(actor)
        return is_signal and bool(self._graph.sites(actor.wait))

    def _is_service(self, actor: Actor) -> bool:
        """What it does counts only for those whom it is seen to serve."""
        role = self._graph.roles[actor]
        if role == "listener" or "courier" in actor.marks:
            return True
        if actor.frames and not actor.own and actor.wait.kind == "sleep" and not advances(actor):
            return True  # A timer that has yet to go off.
        return role == "ticker" and bool(actor.frames or not computes(actor))

    @cached_property
    def _by_quiet(self) -> list[tuple[float, int]]:
        def quiet(service: Actor) -> float:
            return -2 if advances(service) else service.activity.quiet if service.activity else -1

        return sorted((quiet(service), at) for at, service in enumerate(self._services))

    def _stirred(self, actor: Actor) -> set[int]:
        """The services that began or moved in the later half of the actor's wait, or just now."""
        limit = actor.activity.quiet / 2 if actor.activity else -1
        return {at for _, at in self._by_quiet[: bisect_left(self._by_quiet, (limit, -1))]}

    def _polled(self, actor: Actor) -> set[int]:
        """The services that may be making what it polls for, with no variable to show for it."""
        frame = actor.looped
        loop = frame.loop if frame and actor.wait.kind == "sleep" else None
        services = enumerate(self._services if loop and (loop.subjects or loop.objects) else ())
        return {at for at, each in services if each.activity and each.activity.wakeups > 1}

    def _helpers_of(self, actor: Actor, parked: bool) -> list[Actor]:
        if actor not in self._helpers:
            services, shares = self._services, self._graph.shares_subject
            found = {at for at in self._stirred(actor) if self._helps(services[at], actor, parked)}
            found |= {at for at in self._polled(actor) if shares(services[at], actor)}
            self._helpers[actor] = [
                services[at] for at in sorted(found) if services[at] is not actor
            ]
        return self._helpers[actor]

    def _helps(self, service: Actor, actor: Actor, parked: bool) -> bool:
        """Whether what a ticker or listener does may be what the actor is waiting for."""
        graph, wait, reach = self._graph, actor.wait, service.party.reach
        parked = parked and any(p is service.process for p in graph.scene.family(actor.process))
        idles = parked and wait.kind in ("sleep", "signal", "outside")
        if (idles and advances(service)) or graph.supplies(service, actor):
            return not self._exiting
        if not advances(service):
            return False
        if graph.roles[service] == "listener":
            return parked or self._may_answer(service, actor)
        if reach is None or not computes(service):
            return False
        return bool(reach.gap) or (wait.kind == "sleep" and "files" in reach.powers)

    def _may_answer(self, listener: Actor, actor: Actor) -> bool:
        """The other end is in the listener's process, and no other thread is blocked on it."""
        end = actor.wait.descriptor
        if end is None or listener.process.pid not in end.writers:
            return False
        others = (a for a in self._graph.scene.actors if a.thread and a not in (actor, listener))
        return not any(a.wait.descriptor and a.wait.descriptor.key == end.key for a in others)

    def _at_work_for(self, actor: Actor) -> list[Actor]:
        """Those at work, as far as they could matter. Only a pipe's other end matters to it."""
        wait, end = actor.wait, actor.wait.descriptor
        if wait.kind not in ("read", "write") or end is None or end.outside:
            return self._working
        pids = end.readers if wait.kind == "write" else end.writers
        near = (other for other in self._working if other.process.pid in pids)
        reads_elsewhere = ("read", "outside") if wait.kind == "write" else ()
        return [other for other in near if other.wait.kind not in reads_elsewhere]

    def _wakers(self, actor: Actor) -> list[Actor]:
        """Those whose progress counts as this actor's."""
        graph, wait = self._graph, actor.wait
        parked = actor in self._near and not wait.on and graph.is_parked(actor)
        if actor in self._unreached and not parked and not wait.on:
            return []
        needs_ticks = not self._exiting and (bool(wait.on) or wait.kind in OPEN)
        found = [
            other
            for other in possible(actor)
            if not graph.ticks(other) or (needs_ticks and not graph.is_bystander(other, actor))
            if wait.on or other not in self._unreached
        ]
        found += wait.on if needs_ticks else []
        if actor in self._near and self._is_open(actor):
            found += self._at_work_for(actor)
            found += self._helpers_of(actor, parked)
        elif parked and graph.roles[actor] == "listener":
            # A short request between two polls leaves no trace in the server, but does in a client.
            found += [other for other in self._working if other.process is not actor.process]
        return found

    @cached_property
    def stalled(self) -> list[Actor]:
        """The actors that get nowhere, and wait for no one who does."""
        active = self._advancing
        needs: dict[Hashable, list[Collection[Hashable]]] = {
            actor: [] if actor in active else [self._wakers(actor)]
            for actor in self._graph.scene.actors
        }
        alive = stuck.live(needs)
        return [actor for actor in self._graph.actors if actor not in alive]

    @cached_property
    def workers(self) -> list[Actor]:
        """The actors whose activity is the main thread's progress, the nearest to it first."""
        return [actor for actor in self._awaited if actor in self._advancing]

    @property
    def has_real_workers(self) -> bool:
        return self._has_unseen_workers or not set(self._working).isdisjoint(self.workers)

    @property
    def _has_unseen_workers(self) -> bool:
        """Actors that each start the next, and are gone before a look can read them."""
        return any(map(self._may_await_unseen, filter(self._is_open, self._near)))

    def _may_await_unseen(self, actor: Actor) -> bool:
        wait, process = actor.wait, actor.process
        is_outward = wait.shared or wait.descriptor or wait.kind in _ENDED_FROM_OUTSIDE
        if self._graph.snapshot.orphans_ended and is_outward:
            return True
        has_it = process.newcomers is not None and wait.key in process.newcomers.objects
        return process.ran_unseen or has_it

    @property
    def is_cut_off(self) -> bool:
        """No one's work could end the waits that the main thread's chain ends in."""
        ends = filter(self._is_open, self._near)
        return all(a in self._unreached and not self._graph.is_parked(a) for a in ends)

    @cached_property
    def _awaited(self) -> list[Actor]:
        return list(follow(self._graph.mains, self._wakers))

    @cached_property
    def _advancing(self) -> set[Actor]:
        helpers = (self._helpers.get(actor, ()) for actor in self._awaited)
        return set(self._active).union(*helpers)

    @property
    def unjudged(self) -> list[Actor]:
        """Tickers and listeners that advance, and whose reach would tell if that matters."""
        vague = [] if self.workers else list(filter(self._is_open, self._near))[:_MOST_WAITERS]
        near = set[int]().union(*map(self._stirred, vague), *map(self._polled, vague))
        services = (self._services[at] for at in sorted(near))
        return [s for s in services if s.frames and s.party.reach is None and s not in vague]

    @property
    def is_new(self) -> bool:
        """Someone on the chain, or a server's handler, is too new for its pace to be known."""
        listens = any(self._graph.roles[actor] == "listener" for actor in self._near)
        judged = self._graph.actors if listens else self._near
        return self._has_unseen_workers or any(actor.activity is None for actor in judged)

    @cached_property
    def serves(self) -> bool:
        """The main thread has no work of its own to finish: it listens, or is parked."""
        graph = self._graph
        listens = any(graph.roles[actor] == "listener" for actor in self._near)
        # One who only may end its wait, and sleeps in an endless loop, is a worker between jobs.
        return listens or any(map(graph.is_parked, follow(graph.mains, needed)))
