"""Find each actor's exact wait, from its lock, its libraries, its system call or its line."""

from collections.abc import Iterator

from hangcheck.graph.gil import gil_wait
from hangcheck.graph.locks import lock_wait
from hangcheck.graph.text.dumps import pasted_wait
from hangcheck.graph.text.lines import wait_by_line
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.kernel import syscall_wait
from hangcheck.scene.library import Library
from hangcheck.scene.waits import Wait, idle_wait


def exact_wait(scene: Scene, actor: Actor) -> Wait:
    thread = actor.thread
    if thread and thread.state == "stopped":
        text = "is held by a debugger" if actor.process.traced else "is stopped"
        return Wait("stopped", text, basis="kernel")
    if thread and thread.excused:
        return idle_wait("keeps the test's time limit")
    if scene.snapshot.origin == "dump":
        wait = pasted_wait(scene, actor, _by_frames(scene, actor))
    elif thread and (thread.state == "running" or thread.wants_gil):
        wait = _while_awake(scene, actor)
    else:
        wait = _by_frames(scene, actor) or syscall_wait(scene, actor) or wait_by_line(scene, actor)
    return wait or Wait("unknown", "is in an unidentified call")


def _answers(scene: Scene, actor: Actor, libraries: list[Library]) -> Iterator[Wait]:
    def ask(library: Library) -> Wait | None:
        if wait := library.wait(scene, actor):
            wait.library = library
        return wait

    return filter(None, (scene.libraries.ask(library, ask, library) for library in libraries))


def _by_frames(scene: Scene, actor: Actor) -> Wait | None:
    answers = list(_answers(scene, actor, actor.relevant_libraries))
    # A library knows its own spare threads, whatever queue or lock they happen to rest on.
    for wait in answers:
        if wait.is_idle and wait.kind in ("get", "sleep"):
            return wait
    best = next(iter(answers), None)
    # Inside `Queue.get` a thread may be blocked on the queue's mutex, and not for want of an item.
    return best if best and best.kind == "lock" else lock_wait(scene, actor) or best


def _while_awake(scene: Scene, actor: Actor) -> Wait:
    """The wait of a thread that runs, or that would if it had the GIL."""
    if actor.thread and actor.thread.wants_gil and not actor.is_busy:
        if (wait := gil_wait(scene, actor)).blocked_by:
            return wait
    spinners = scene.libraries.with_trait("spins").values()
    libraries = [library for library in actor.relevant_libraries if library in spinners]
    if spinning := next(_answers(scene, actor, libraries), None):
        return spinning
    # A poller has only now woken from the timed wait that its frames still show. A line that takes
    # a lock, though, does not show that the lock was busy.
    polled = _by_frames(scene, actor) if actor.polls and actor.frames else None
    return polled if polled and polled.kind != "lock" else Wait("running", "runs", basis="kernel")
