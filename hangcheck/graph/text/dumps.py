"""A pasted thread's wait, from its frames and from what its dump says beside them."""

import re

from hangcheck.graph.gil import gil_wait
from hangcheck.graph.text import symbols
from hangcheck.graph.text.calls import logged, wait_by_call
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.waits import OPEN, LoopTest, Wait, collective_wait

_AWAITS = re.compile(
    r"(?i)(?:^|_)(?:a?wait|until|join|block)(?!_*(?:forever|for_(?:term|exit|shut)))"
)


def pasted_wait(scene: Scene, actor: Actor, known: Wait | None) -> Wait | None:
    """`known` is what the libraries make of the actor's frames."""
    if actor.thread and actor.thread.wants_gil and not (known and known.is_idle):
        return gil_wait(scene, actor)
    wait = _by_watchdog(actor, known) or _on_cpu(actor, known) or _by_frames(scene, actor, known)
    if wait and wait is not known:
        wait.basis = "text"
    return _with_loop_test(actor, wait) if wait and actor.frames else wait


def _by_watchdog(actor: Actor, known: Wait | None) -> Wait | None:
    name, watchdog = logged(actor).collective, logged(actor).watchdog
    missed = logged(actor).not_reached
    if missed and (not actor.frames or (known and known.kind == "collective")):
        return Wait("unknown", f"has not called {missed}")
    if name and not (known and known.kind in ("collective", "lock")):
        return symbols.collective_in(actor, [watchdog], name) or collective_wait(name, watchdog)
    if watchdog and not actor.frames and not actor.native_frames:
        return Wait("unknown", f"took longer than {watchdog} allows, and no stack says where")
    return None


def _on_cpu(actor: Actor, known: Wait | None) -> Wait | None:
    """A thread with the GIL and a CPU is not blocked, though it may be between two waits."""
    if not (actor.thread and actor.thread.has_gil and logged(actor).active):
        return None
    if known and (known.is_idle or known.kind in ("collective", "loop")):
        return known
    is_in_wait = bool(actor.waiting_frames)
    return Wait("unknown", "is between two waits") if is_in_wait else Wait("running", "runs")


def _by_frames(scene: Scene, actor: Actor, known: Wait | None) -> Wait | None:
    top = next(iter(actor.frames), None)
    if known and known.kind != "lock" and top and top.module == "threading":
        # It has yet to get the lock inside the queue, condition or pool that its callers name.
        known = None if top.name in ("__enter__", "_acquire_restore") else known
    if known and known.kind in OPEN and any(f.module.endswith("synchronize") for f in actor.frames):
        known.resource.is_shared = True
    if known and known.kind == "native" and logged(actor).active:
        return Wait("unknown", "is at work in native code")
    by_symbols = symbols.wait_by_symbols(actor)
    if by_symbols and by_symbols.kind == "collective" and not (known and known.resource.owner):
        return by_symbols
    wait = known or (wait_by_call(scene, actor) if top else None) or by_symbols
    if wait and wait.kind == "write" and not known and logged(actor).active:
        return None  # A write that is on a CPU is not blocked.
    if wait is None and not top and not actor.is_main:
        return Wait("native", "is in native code", is_idle=True)
    return wait


def _with_loop_test(actor: Actor, wait: Wait) -> Wait:
    """One moment shows no loop going round, but an empty body or a function's name may."""
    line = actor.frames[0].source
    if wait.kind == "running" and (line in ("pass", "continue") or line.endswith(": pass")):
        wait.text, wait.resource = "spins in an empty loop", LoopTest()
    poller = next((frame for frame in actor.frames[:2] if _AWAITS.search(frame.name)), None)
    if wait.kind == "sleep" and poller and actor.frame and not actor.waiting_frames[1:]:
        wait.text, wait.resource = f"polls in {poller.name}()", LoopTest()
    return wait
