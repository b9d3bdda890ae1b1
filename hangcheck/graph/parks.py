"""Waits that are meant to last until the program is killed, with no handler or catch to show it.

    print("Ctrl-C to stop")
    threading.Event().wait()

Nothing can ever end such a wait, and yet the program is healthy, so it is never ended by default.
"""

from typing import Literal

from hangcheck.graph.exits import is_exiting
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.usage import sites_on

Park = Literal["sure", "possible"]
"""A possible park may as well be a fault. It gets the notice that any likely hang does."""

_SUPERVISING = ("join", "child", "loop", "future", "read")


def park_of(scene: Scene, path: list[Actor]) -> Park | None:
    """`path` leads from the end of a chain, by those who wait for it, to a main thread."""
    actor, *waiters = path
    if _must_finish(scene, path):
        return None
    is_on_the_way_out = any(map(is_exiting, path))
    if _is_in_event_loop(actor):
        is_asked = any(each.exact_wait.kind == "future" for each in waiters)
        return None if is_asked or is_on_the_way_out else "sure"
    wait, is_temporary = actor.exact_wait, actor.thread_or_task.awaits_temporary
    if wait.kind == "future" and actor.thread:
        # As a rule some pool's thread has had such a future, so it takes both signs to be sure.
        if is_temporary and _is_alone(actor):
            return "sure"
        return "possible" if is_temporary or _is_alone(actor) else None
    if wait.kind in ("event", "future", "condition", "semaphore") and is_temporary:
        return "sure"
    is_local_condition = wait.kind == "condition" and not wait.resource.is_shared
    if is_on_the_way_out or not (wait.kind in ("event", "future") or is_local_condition):
        return None
    return _park_by_setters(scene, actor)


def _must_finish(scene: Scene, path: list[Actor]) -> bool:
    """Whether something shows that this wait was expected to end."""
    actor, *waiters = path
    if scene.snapshot.must_finish or any("testing" in each.marks for each in path):
        return True
    # Whoever needs a lock or an item from the actor is not just keeping it company.
    is_needed = any(each.exact_wait.kind not in _SUPERVISING for each in waiters)
    wait = actor.exact_wait
    has_lost_setter = any(wait.resource.key in death.touched for death in actor.process.deaths)
    is_plain = not wait.blocked_by and not actor.signal_handler and not actor.has_time_limit
    return is_needed or has_lost_setter or not is_plain


def _is_in_event_loop(actor: Actor) -> bool:
    """Whether a thread is in `run_forever()`, or in a loop of native code such as a GUI's."""
    kind, call = actor.exact_wait.kind, actor.syscall
    return kind == "loop" or (kind == "unknown" and call is not None and call.call == "poll")


def _is_alone(actor: Actor) -> bool:
    """Whether no other actor can have had what this one awaits."""
    process = actor.process
    has_other_tasks = len(process.tasks) > (1 if actor.task else 0)
    return process.always_alone and not has_other_tasks and not actor.exact_wait.resource.is_shared


def _park_by_setters(scene: Scene, actor: Actor) -> Park | None:
    is_librarys = actor.caller is not None and actor.caller.module
    if not is_librarys and not _has_setter(scene, actor):
        return "sure" if _is_alone(actor) else "possible"
    # Whatever would set it, no one was ever started to run that. For a task this cannot be told,
    # since one that has finished leaves no trace.
    return "possible" if actor.is_main and _is_alone(actor) else None


def _has_setter(scene: Scene, actor: Actor) -> bool:
    """Whether a line of the user's would end the wait.

    A line that nothing calls does not count. Nor does one that the waiter itself runs afterwards,
    as in `finally: stop.set()`.
    """
    frames = actor.frames if actor.exact_wait.kind == "event" else []
    own_lines = {(frame.file, frame.name): frame.line for frame in frames}
    sites = (site for site in sites_on(scene, actor.exact_wait) if not site.is_uncalled)
    return any(site.line <= own_lines.get((site.file, site.function), site.line) for site in sites)
