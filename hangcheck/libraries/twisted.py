"""Twisted: the reactor and its threads, and the coroutines that wait on Deferreds."""

from collections.abc import Iterator, Mapping

from hangcheck.model.diagnosis import Kind
from hangcheck.model.snapshot import Obj
from hangcheck.scene.actors import Actor
from hangcheck.scene.calls import Call, call_wait
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Mark
from hangcheck.scene.schedulers import Scheduler, Suspended
from hangcheck.scene.shapes import Heap, Shape
from hangcheck.scene.waits import Wait, join_wait

_BASE, _DEFER = "twisted.internet.base", "twisted.internet.defer"
_RESUMES, _STATUS = "_gotResultInlineCallbacks", f"{_DEFER}._CancellationStatus"


def _resumed(heap: Heap, deferred: int, resumer: int) -> Iterator[Suspended]:
    """A coroutine waits as a callback, whose arguments are it and the Deferred of its result."""
    callbacks = heap.attribute(deferred, "_callbacks") or heap.attribute(deferred, "callbacks")
    for pair in heap.items(callbacks):
        for call in (heap.items(each) for each in heap.items(pair)[:1]):
            if len(call) != 3 or (resumer and call[0] != resumer):
                continue
            # In older releases the callback was a closure over the same.
            parts = heap.items(call[1]) if resumer else heap.captured(call[0])
            bodies = [part for part in parts if heap.type_name(part) in ("coroutine", "generator")]
            states = [part for part in parts if heap.type_name(part) == _STATUS]
            if bodies and states:
                yield Suspended(heap.attribute(states[0], "deferred"), bodies[0], deferred)


def _read_backlog(heap: Heap, team: int, obj: Obj) -> None:
    obj.values["pending"] = heap.length(heap.attribute(team, "_pending"))


def _has_backlog(worker: Actor) -> bool:
    return any(worker.obj(key).values.get("pending") for key in worker.used_objects)


class Twisted(Scheduler):
    name = "Twisted"
    modules = ("twisted",)
    traits = {"machinery": modules, "varies": modules}
    loop = "the reactor"
    unblock = (
        "Never block on the reactor's thread: call the function directly, and use addCallback on "
        "its Deferred. Run blocking code with deferToThread."
    )
    runs_callbacks = True
    loop_frame = (_BASE, "mainLoop")
    shapes = {
        "twisted.Deferred": Shape("_deferredList", member=True),
        "twisted.Team": Shape(plain=True, read=_read_backlog),
        "twisted.DeferredLock": Shape("waiting", held=True, wait="lock"),
        "twisted.DeferredSemaphore": Shape("waiting", held=True, wait="semaphore"),
        "twisted.DeferredQueue": Shape("waiting", queue=True, wait="get"),
    }
    cures = {
        "pool-starvation": (
            "Do not wait in a thread of the reactor's pool, or under a DeferredSemaphore, for work "
            "that needs another slot: chain the Deferreds on the reactor, or use a second pool."
        )
    }

    def tasks(self, heap: Heap, variables: Mapping[str, int]) -> list[Suspended] | None:
        deferreds = heap.instances(heap.member(_DEFER, "Deferred")) or ()
        resumer = heap.member(_DEFER, _RESUMES)
        return [task for each in deferreds for task in _resumed(heap, each, resumer)]

    def marks(self, scene: Scene, actor: Actor) -> Iterator[Mark]:
        yield from super().marks(scene, actor)
        if actor.runs_in(_BASE, "_stopThreadPool"):
            yield "exiting"
        if actor.runs_in("twisted.python.threadpool", "inContext"):
            yield "pooled"

    def task_wait(self, scene: Scene, actor: Actor) -> Wait | None:
        awaited = actor.task.awaits if actor.task else 0
        for key in actor.used_objects:
            kind = actor.shape(key).wait
            if kind and awaited in actor.obj(key).links.get("waiting", ()):
                return call_wait(scene, actor, Call(kind), key)
        keys = [awaited, *actor.obj(awaited).links.get("deferredList", ())]
        return join_wait([task for key in keys for task in scene.find(actor.process, "task", key)])

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        if not actor.calls_into("twisted.internet.threads", "blockingCallFromThread"):
            return None
        reactors = scene.running(actor.process, _BASE, "mainLoop")
        wait = Wait("result", "waits for the reactor to run a call")
        wait.blocked_by = [reactor for reactor in reactors if self.is_blocked(reactor)]
        workers = scene.running(actor.process, "twisted._threads._threadworker", "work")
        is_full = all("pooled" in worker.marks for worker in workers) and _has_backlog(actor)
        if reactors and not wait.blocked_by and actor in workers and is_full:
            wait.blocked_by, wait.relation = workers, "slot"
        return wait

    def fix(self, actor: Actor, kind: Kind) -> str:
        if kind == "lock-cycle" and actor.marks.get("exiting") is self:
            return (
                "The reactor runs no more calls once it joins its threads. Let the job finish "
                'first: return its Deferred from reactor.addSystemEventTrigger("before", '
                '"shutdown", ...).'
            )
        return super().fix(actor, kind)
