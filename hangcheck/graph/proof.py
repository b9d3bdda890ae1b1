"""Which actors are proven stuck, and what stands in the way of a proof about the whole program."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from hangcheck.graph import outside, signals, stuck, wakers
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.wakers import UNSEEN, Source
from hangcheck.model.names import capital
from hangcheck.model.snapshot import Process, Reach
from hangcheck.scene.actors import Actor

_MOVED = "hangcheck has not seen every thread stand still at the same time."


class Obstacle(NamedTuple):
    text: str
    actor: Actor | None = None
    """The thread that stands in the way for as long as it stays in its wait."""
    passing: bool = False
    """The obstacle may be gone at the next look: something happened to run during this one."""
    dormant: bool = False
    """Only a signal from outside would bring the obstacle into play, so waiting shows nothing."""
    is_unseen_alarm: bool = False
    """No alarm was seen, but one could not be ruled out. A longer look would not settle that."""


class Proof:
    def __init__(self, main: StuckSet) -> None:
        self._main, self._scene, self._snapshot = main, main.scene, main.snapshot
        self._threads = [actor for actor in main.scene.actors if actor.thread]

    @cached_property
    def _reasons(self) -> list[Obstacle]:
        """The reasons for which threads can go on by themselves."""
        found = list(filter(None, map(self._why_free, self._threads)))
        for actor, names in self._main.signals.items():
            text = f"{capital(actor.title)} may be waiting for a {names[0]} handler."
            found.append(Obstacle(text, actor, dormant=names == ["SIGINT"]))
        for actor in (each for each in self._main.parks if each not in self._main.signals):
            text = f"{capital(actor.title)} may be waiting for a signal on purpose."
            found.append(Obstacle(text, actor, dormant=True))
        return found

    def _why_free(self, actor: Actor) -> Obstacle | None:
        if text := outside.why_free(self._scene, actor):
            return Obstacle(f"{capital(actor.title)} {text}.", actor)
        for process in () if "harmless" in actor.marks else wakers.awaited_ends(self._scene, actor):
            if outside.may_end_unseen(self._scene, actor, process):
                text = f"waits for process {process.pid}, which may have an alarm that ends it"
                return Obstacle(f"{capital(actor.title)} {text}.", actor, is_unseen_alarm=True)
        return None

    @cached_property
    def with_handlers(self) -> list[Process]:
        """The processes in which a signal could set off code of the program's own."""
        return [p for p in self._snapshot.processes if signals.can_act(self._scene, p)]

    def _handlers(self, hopeful: bool) -> Iterator[Source]:
        for process in self.with_handlers:
            name = signals.handled(self._scene, process)[0]
            text = f"Process {process.pid} has a handler for {name}, which could wake it."
            reach = process.handler_reach or (Reach() if hopeful else UNSEEN)
            yield Source(process, text, reach, is_handler=True)

    def _woken_by_handlers(self) -> list[Obstacle]:
        """Where nothing else stands in the way: whether a signal could get the program going."""
        ends = ((main.process.pid, "end") for main in self._main.heads)
        if self.with_handlers and any(end in self._surely_live for end in ends):
            return [Obstacle(next(self._handlers(hopeful=False)).text, dormant=True)]
        return []

    @cached_property
    def _armed(self) -> list[Source]:
        return [
            Source(process, f"Process {process.pid} {text}.", UNSEEN)
            for process in self._snapshot.processes
            for text in outside.armed(self._scene, process)
        ]

    @cached_property
    def _restless(self) -> list[Actor]:
        """The threads that were not seen to stay blocked. A harmless one may wake as it likes."""
        return [
            a for a in self._threads if not a.thread_or_task.still and "harmless" not in a.marks
        ]

    @cached_property
    def obstacles(self) -> list[Obstacle]:
        """Everything that could still wake some part of the program, or could not be checked."""
        if self._snapshot.is_one_moment:
            what = self._snapshot.origin
            return [Obstacle(f"A {what} shows one moment, and not whether anything still runs.")]
        resting = (a for a in self._threads if a.thread and a.thread.state != "running")
        if blind := [a for a in resting if not a.syscall and a.wait.kind != "stopped"]:
            return [Obstacle("The kernel did not show what the threads wait for.", blind[0])]
        found = self._reasons + [Obstacle(source.text) for source in self._armed]
        if not found and (self._restless or not self._snapshot.complete or not self._threads):
            return [Obstacle(_MOVED, passing=True)]
        return found or self._woken_by_handlers()

    def _needs(self, hopeful: bool) -> wakers.Needs:
        """`hopeful` takes for granted all that a closer look might yet show."""
        snapshot, sources = self._snapshot, [*self._armed, *self._handlers(hopeful)]
        free = {reason.actor for reason in self._reasons if reason.actor}
        if hopeful:
            free = {actor for actor in free if "unclear" not in actor.marks}
        else:
            free.update(self._restless)
        for process in snapshot.processes:
            if process.traced or process.opaque:
                free.update(self._scene.by_process[process.pid])
            if process.newcomers:
                text = f"Process {process.pid} has started a thread or task."
                sources.append(Source(process, text, process.newcomers))
            # A walk goes on to the newcomers. With none, no one has been read who started them.
            is_partial = process.has_unread_threads and not any(
                p.reach for p in process.threads_and_tasks
            )
            if not hopeful and (is_partial or not (snapshot.closed or snapshot.complete)):
                sources.append(Source(process, _MOVED, UNSEEN))
        return wakers.needs(self._scene, free, sources, hopeful)

    @cached_property
    def _graph(self) -> wakers.Needs:
        return self._needs(hopeful=False)

    @cached_property
    def _surely_live(self) -> dict[Hashable, Hashable | None]:
        return stuck.live(self._graph)

    @cached_property
    def unreached(self) -> set[Actor]:
        """The actors that only an interrupt could wake, so that no one's work is of use to them."""
        if not any(actor.reach for actor in self._scene.actors):
            return self.stuck
        alive = stuck.live(wakers.without_interrupts(self._graph, self._scene))
        return {actor for actor in self._scene.actors if actor not in alive}

    @cached_property
    def stuck(self) -> set[Actor]:
        """The actors whose waits are read exactly, and whose possible wakers are all stuck too."""
        if self._snapshot.is_one_moment:
            return set()
        return {actor for actor in self._scene.actors if actor not in self._surely_live}

    @cached_property
    def candidates(self) -> set[Actor]:
        """The actors that would be proven stuck if all that is unread turned out harmless."""
        if self._snapshot.is_one_moment:
            return set()
        alive = stuck.live(self._needs(hopeful=True))
        return {actor for actor in self._scene.actors if actor not in alive}

    def doubt(self, actor: Actor) -> str:
        """Who could wake an actor that cannot go on by itself; empty if it can, or no one could."""
        waker = self._surely_live.get(actor)
        while waker is not None and not isinstance(waker, Actor | Source):
            waker = self._surely_live[waker]
        if not isinstance(waker, Actor):
            return waker.text if isinstance(waker, Source) else ""
        if waker in actor.wait.blocked_by or waker in actor.wait.loop_thread or not waker.reach:
            return ""
        if gap := waker.reach.gap:
            return f"{capital(waker.title)} may be able to wake it: {gap}."
        return f"{capital(waker.title)} is not stuck, and has code that could wake it."
