"""The wait graph of one program: its actors, their roles, and the questions about its edges."""

from collections.abc import Collection
from functools import cached_property

from hangcheck.graph import stuck
from hangcheck.graph.roles import Role, listens
from hangcheck.model.snapshot import Process
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.usage import sites_in, sites_on


class Graph:
    """The graph covers a whole tree of processes, or one rank of it."""

    def __init__(self, scene: Scene, roles: dict[Actor, Role], root: Process) -> None:
        self.scene, self.snapshot, self.roles = scene, scene.snapshot, roles
        self.mains = scene.mains(root.pid)
        is_whole = root is next(iter(self.snapshot.processes), None)
        self.processes = self.snapshot.processes if is_whole else scene.family(root)
        self.actors = [a for p in self.processes for a in scene.by_process.get(p.pid, ())]
        self.proven: Collection[Actor] = ()
        """The actors that are proven stuck, once that is known."""

    def ticks(self, actor: Actor) -> bool:
        return self.roles[actor] == "ticker"

    @cached_property
    def has_listener(self) -> bool:
        """Some actor awaits clients or a person, so a main thread may be meant to only wait."""
        return any(map(listens, self.actors))

    def can_move(self, actor: Actor) -> bool:
        """Whether an actor is merely busy or asleep, or may be waiting for one that is."""
        return actor in self._movable

    @cached_property
    def _movable(self) -> Collection[Actor]:
        def is_free(actor: Actor) -> bool:
            is_loose = actor.wait.kind in ("running", "sleep", "unknown")
            return is_loose and actor.wait.relation == "direct" and not self.ticks(actor)

        unproven = (actor for actor in self.scene.actors if actor not in self.proven)
        return stuck.live({a: [] if is_free(a) else [a.wait.awaited] for a in unproven})

    def uses_lock_as_signal(self, actor: Actor) -> bool:
        """Whether an actor acquires a lock that it will not release: an old way to await a word."""
        frame, key = actor.user_frame, actor.wait.resource.key
        if actor.wait.kind != "lock" or frame is None or actor.frames[0] is not frame:
            return False
        calls = [site for site in sites_in(self.scene, frame) if frame.refs.get(site.target) == key]
        acquires_here = any(site.method == "acquire" and site.line == frame.line for site in calls)
        return acquires_here and not any(site.method == "release" for site in calls)

    def is_parked(self, actor: Actor) -> bool:
        """Whether an actor waits for good on purpose: nothing in the program would end its wait."""
        wait, frame = actor.wait, actor.loop_frame
        if wait.kind == "sleep":
            return bool(frame and frame.loop and frame.loop.endless and frame is actor.user_frame)
        is_plain = wait.kind in ("event", "condition") or (wait.kind == "future" and actor.task)
        is_unexplained = wait.relation == "direct" and not wait.blocked_by
        if is_plain and is_unexplained and not wait.resource.is_shared:
            if any(wait.resource.key in death.touched for death in actor.process.deaths):
                return False
            # A library's own event may have setters that were not read. A server's is a park.
            is_librarys = actor.caller is not None and not actor.caller.user
            return not sites_on(self.scene, wait) and (self.has_listener or not is_librarys)
        if self.uses_lock_as_signal(actor):
            return not sites_on(self.scene, wait)
        return wait.kind == "signal" or (wait.kind == "outside" and wait.is_idle)
