"""Who gets anywhere. This is the proof's fixed point again, with "advances" in place of "could".

An actor makes progress if it advances itself, or waits for one that does. A vague wait may be for
anyone, so then every working actor counts. Services do not: a heartbeat beside a deadlock is no
progress, unless its reach shows that it could end the wait.
"""

from bisect import bisect_left
from collections.abc import Collection, Hashable
from functools import cached_property

from hangcheck.graph import reach, stuck
from hangcheck.graph.exits import is_exiting
from hangcheck.graph.graph import Graph
from hangcheck.graph.sets import is_vague
from hangcheck.graph.walks import all_edges, follow, sure_edges
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.usage import sites_in, sites_on
from hangcheck.scene.waits import OPEN

_MOST_WAITERS = 20
_ASKS = ("reply", "read", "write", "child", "outside")
_ENDED_FROM_OUTSIDE = ("sleep", "signal", "outside")


def spins(actor: Actor) -> bool:
    return actor.wait.kind == "collective" or actor.wait.spins


def computes(actor: Actor) -> bool:
    """Whether a thread uses the CPU, and not by spinning in a wait that a library knows."""
    if spins(actor) or actor.thread is None:
        return False
    return actor.is_busy if actor.activity else actor.wait.kind == "running"


def moves(actor: Actor) -> bool:
    """Whether an actor has gone to other code, or has changed or moved data."""
    if actor.wait.spins and not actor.frames:
        return False  # It is now and then caught between two sleeps.
    # An asyncio loop's thread may wake for mere timers. Its tasks tell whether work gets done.
    is_on_timer = actor.thread is not None and (actor.syscall is None or actor.syscall.timed)
    is_asyncio = not any(each.task and each.task.runtime for each in actor.tasks[:1])
    if actor.wait.kind == "loop" and actor.process.tasks and is_on_timer and is_asyncio:
        return False
    return actor.has_moved


def advances(actor: Actor) -> bool:
    """Motion is progress unless it goes in circles, or only keeps a pool's house."""
    is_vain = actor.circles or "supervisor" in actor.marks or _carries_circles(actor)
    return (computes(actor) or moves(actor)) and not is_vain


def _carries_circles(actor: Actor) -> bool:
    """An event loop's thread is only as useful as the tasks that keep it going."""
    tasks = [task for task in actor.tasks if task.has_moved] if actor.wait.kind == "loop" else []
    return bool(tasks) and not actor.is_busy and all(task.circles for task in tasks)


def outlives_cancellation(waiter: Actor, scene: Scene) -> Actor | None:
    """The task that a waiter has cancelled and now awaits, if that has gone on with its loop."""
    frame = waiter.user_frame
    if frame is None or waiter.wait.kind != "join" or not waiter.task:
        return None
    cancels = (s for s in sites_in(scene, frame) if s.method == "cancel" and s.line < frame.line)
    if not any(cancels):
        return None
    tasks = (task for task in waiter.wait.blocked_by if task.loop_frame and task.loop_frame.loop)
    return next((t for t in tasks if any(f.loop and f.loop.swallows for f in t.user_frames)), None)


def _starts_processes(actor: Actor) -> bool:
    """Whether a poller's own loop starts commands, whose orphans are then its own motion."""
    frame = actor.loop_frame
    return bool(actor.circles and frame and frame.loop and frame.loop.starts_processes)


class Progress:
    def __init__(self, graph: Graph, unreached: Collection[Actor]) -> None:
        """`unreached` are the actors whose wait no one's work could end."""
        self._graph, self._unreached = graph, unreached
        actors = [] if graph.snapshot.is_one_moment else graph.actors
        self._active = [
            a for a in actors if advances(a) and not outlives_cancellation(a, graph.scene)
        ]
        self._near_main = follow(graph.mains, all_edges)
        self._is_exiting = any(map(is_exiting, self._near_main))
        # A collective's own native threads poll their sockets for as long as it waits.
        in_collective = {actor.process.pid for actor in self._near_main if spins(actor)}
        counted = [
            actor
            for actor in self._active
            if actor.frames or computes(actor) or actor.process.pid not in in_collective
            if not actor.was_reported
        ]
        self._working = [actor for actor in counted if not self._is_service(actor)]
        others = (actor for actor in actors if "supervisor" not in actor.marks)
        self._services = [actor for actor in others if actor.frames and self._is_service(actor)]
        self._services += [a for a in counted if not a.frames and self._is_service(a)]
        self._helpers: dict[Actor, list[Actor]] = {}

    # The answers

    @cached_property
    def stalled(self) -> list[Actor]:
        """The actors that get nowhere, and wait for no one who does."""
        advancing = self._advancing
        needs: dict[Hashable, list[Collection[Hashable]]] = {
            actor: [] if actor in advancing else [self._wakers(actor)]
            for actor in self._graph.scene.actors
        }
        live = stuck.live(needs)
        return [actor for actor in self._graph.actors if actor not in live]

    @cached_property
    def workers(self) -> list[Actor]:
        """The actors whose activity is the main thread's progress, the nearest to it first."""
        return [actor for actor in self._awaited_by_main if actor in self._advancing]

    @property
    def has_real_workers(self) -> bool:
        """Whether the main thread's progress comes from more than services."""
        return self._has_unseen_workers or not set(self._working).isdisjoint(self.workers)

    @property
    def is_cut_off(self) -> bool:
        """Whether no one's work could end the vague waits on the main thread's chain."""
        return all(
            a in self._unreached and not self._graph.is_parked(a) for a in self._open_waiters
        )

    @property
    def unjudged_services(self) -> list[Actor]:
        """The active services whose reach would tell whether they work for the main thread."""
        waiters = [] if self.workers else self._open_waiters[:_MOST_WAITERS]
        found = {s for waiter in waiters for s in self._recently_active_services(waiter)}
        found.update(s for waiter in waiters for s in self._polling_services(waiter))
        services = (service for service in self._services if service in found)
        return [s for s in services if s.frames and s.reach is None and s not in waiters]

    @property
    def is_too_new_to_judge(self) -> bool:
        """Whether an awaited actor, or a server's handler, has been seen only once."""
        judged = self._graph.actors if self._main_listens else self._near_main
        judged = (
            []
            if all(main.circles and main.has_moved for main in self._graph.mains)
            else list(judged)
        )
        return self._has_unseen_workers or any(actor.activity is None for actor in judged)

    @cached_property
    def main_only_serves(self) -> bool:
        """Whether the main thread has no work of its own to finish: it listens, or is parked."""
        # A mere possible waker that sleeps in an endless loop is a worker between two jobs.
        needed = follow(self._graph.mains, sure_edges)
        return self._main_listens or any(map(self._graph.is_parked, needed))

    # Whose progress counts for whom

    @cached_property
    def _main_listens(self) -> bool:
        return any(self._graph.roles[actor] == "listener" for actor in self._near_main)

    @cached_property
    def _awaited_by_main(self) -> list[Actor]:
        return list(follow(self._graph.mains, self._wakers))

    @cached_property
    def _advancing(self) -> set[Actor]:
        """A service that helps a waiter counts as advancing, even between two of its ticks."""
        helpers = [self._helpers.get(actor, ()) for actor in self._awaited_by_main]
        return set(self._active).union(*helpers)

    @cached_property
    def _open_waiters(self) -> list[Actor]:
        return list(filter(self._is_open, self._near_main))

    def _is_open(self, actor: Actor) -> bool:
        """Whether anyone's work may end this actor's wait, as with a lock used as a signal."""
        if actor.wait.kind == "reply" and actor.wait.blocked_by:
            return False  # The request has been followed to its handlers, so it is up to them.
        if is_vague(actor):
            return True
        is_signal = actor not in self._unreached and self._graph.uses_lock_as_signal(actor)
        return is_signal and bool(sites_on(self._graph.scene, actor.wait))

    def _wakers(self, actor: Actor) -> list[Actor]:
        """The actors whose progress counts as this one's."""
        graph, wait = self._graph, actor.wait
        if outlives_cancellation(actor, graph.scene):
            return []  # However well that task works, it is meant to end.
        if actor.circles and actor.has_moved and wait.kind in _ASKS:
            return self._older_workers(actor)
        is_parked = actor in self._near_main and not wait.blocked_by and graph.is_parked(actor)
        if actor in self._unreached and not is_parked and not wait.blocked_by:
            return []
        # An exit that waits for a heartbeat to end is blocked, however well that beats.
        needs_ticks = not self._is_exiting and (bool(wait.blocked_by) or wait.kind in OPEN)
        if wait.blocked_by:
            found = [other for other in wait.blocked_by if needs_ticks or not graph.ticks(other)]
        else:
            found = [
                other
                for other in wait.possible_wakers
                if not graph.ticks(other) or (needs_ticks and not reach.is_bystander(other, actor))
                if other not in self._unreached
            ]
        if actor in self._near_main and self._is_open(actor):
            found += self._working_for(actor) + self._helpers_of(actor, is_parked)
        elif is_parked and graph.roles[actor] == "listener":
            # A short request between two polls leaves no trace in the server, but does in a client.
            found += [other for other in self._working if other.process is not actor.process]
        return found

    def _older_workers(self, actor: Actor) -> list[Actor]:
        """Whoever only answers a poll, or is started for one try, is part of the circle."""
        since = self._graph.snapshot.time - (actor.activity.circles if actor.activity else 0)
        return [other for other in self._working if other.process.started < since]

    def _working_for(self, actor: Actor) -> list[Actor]:
        """The working actors that could matter to a vague wait. For a pipe, that is its far end."""
        wait, end = actor.wait, actor.wait.descriptor
        if wait.kind not in ("read", "write") or end is None or end.outside:
            return self._working
        if wait.kind == "read":
            return [other for other in self._working if other.process.pid in end.writers]
        readers = (other for other in self._working if other.process.pid in end.readers)
        return [other for other in readers if other.wait.kind not in ("read", "outside")]

    @property
    def _has_unseen_workers(self) -> bool:
        """Whether actors may each be starting the next, and be gone before a look can read them."""
        return any(map(self._may_await_unseen, self._open_waiters))

    def _may_await_unseen(self, actor: Actor) -> bool:
        wait, process = actor.wait, actor.process
        is_outward = wait.resource.is_shared or wait.descriptor or wait.kind in _ENDED_FROM_OUTSIDE
        if self._graph.snapshot.orphans_ended and is_outward and not _starts_processes(actor):
            return True
        newcomers = process.newcomers
        return process.ran_unseen or (
            newcomers is not None and wait.resource.key in newcomers.objects
        )

    # Services

    def _is_service(self, actor: Actor) -> bool:
        """True for background actors, such as heartbeats and listeners.

        Their activity is progress only for an actor that they are seen to serve.
        """
        role = self._graph.roles[actor]
        if role == "listener" or "courier" in actor.marks:
            return True
        is_timer = actor.frames and not actor.user_frame and actor.wait.kind == "sleep"
        if is_timer and not advances(actor):
            return True
        return role == "ticker" and bool(actor.frames or not computes(actor))

    @cached_property
    def _services_by_rest(self) -> tuple[list[float], list[Actor]]:
        """The services, and for how long each has not moved, the most recently active first."""

        def rest(service: Actor) -> float:
            return -2 if advances(service) else service.activity.quiet if service.activity else -1

        services = sorted(self._services, key=rest)
        return list(map(rest, services)), services

    def _recently_active_services(self, actor: Actor) -> list[Actor]:
        """The services that began or moved in the later half of an actor's wait, or just now."""
        rests, services = self._services_by_rest
        return services[: bisect_left(rests, actor.activity.quiet / 2 if actor.activity else -1)]

    def _polling_services(self, actor: Actor) -> list[Actor]:
        """The services that may be making what an actor polls for, with no variable to show it."""
        frame = actor.loop_frame
        loop = frame.loop if frame and actor.wait.kind == "sleep" else None
        services = self._services if loop and (loop.subjects or loop.objects) else []
        return [each for each in services if each.activity and each.activity.wakeups > 1]

    def _helpers_of(self, actor: Actor, is_parked: bool) -> list[Actor]:
        if actor not in self._helpers:
            recent, polling = self._recently_active_services(actor), self._polling_services(actor)
            found = [service for service in recent if self._helps(service, actor, is_parked)]
            found += [service for service in polling if reach.can_write_polled(service, actor)]
            self._helpers[actor] = [each for each in dict.fromkeys(found) if each is not actor]
        return self._helpers[actor]

    def _helps(self, service: Actor, actor: Actor, is_parked: bool) -> bool:
        """Whether what a ticker or a listener does may be what the actor is waiting for."""
        # A parked main thread is there for the sake of its own services.
        family = self._graph.scene.family(actor.process) if is_parked else []
        is_its_purpose = any(process is service.process for process in family)
        only_idles = is_its_purpose and actor.wait.kind in _ENDED_FROM_OUTSIDE
        if (only_idles and advances(service)) or reach.can_supply(service, actor):
            return not self._is_exiting
        if not advances(service):
            return False
        if self._graph.roles[service] == "listener":
            return is_its_purpose or self._may_answer(service, actor)
        if service.reach is None or not computes(service):
            return False
        may_write_file = actor.wait.kind == "sleep" and "files" in service.reach.powers
        return bool(service.reach.gap) or may_write_file

    def _may_answer(self, listener: Actor, actor: Actor) -> bool:
        """Whether the far end is in the listener's process, with no other thread blocked on it."""
        end = actor.wait.descriptor
        if end is None or listener.process.pid not in end.writers:
            return False
        others = (a for a in self._graph.scene.actors if a.thread and a not in (actor, listener))
        return not any(a.wait.descriptor and a.wait.descriptor.key == end.key for a in others)
