"""Whether a program that has been sent SIGTERM is acting on it, or is only as stuck as before.

A mistake one way costs some seconds, and the other way a checkpoint. So whatever is in doubt counts
as work.
"""

from hangcheck.diagnose.verdict import Verdict
from hangcheck.graph.progress import advances, computes
from hangcheck.model.snapshot import Syscall
from hangcheck.scene.actors import Actor

Place = tuple[tuple[str, int], ...]


def _place(actor: Actor, only_users: bool) -> Place:
    return tuple((f.file, f.line) for f in actor.frames if f.user or not only_users)


def _timed_calls(actor: Actor) -> list[Syscall]:
    """A task's time limit shows in its loop's thread."""
    calls = (each.syscall for each in (actor, *actor.wait.loop_thread))
    return [call for call in calls if call and call.timed]


def _ends_by_itself(actor: Actor) -> bool:
    """Whether a wait needs no other actor, being for a time limit, a disk or the network."""
    wait = actor.wait
    if wait.kind in ("sleep", "running", "outside", "unknown"):
        return not (wait.kind == "outside" and wait.is_idle)
    return wait.kind != "loop" and not wait.blocked_by and bool(_timed_calls(actor))


def _polls(actor: Actor) -> bool:
    """Whether an actor wakes again and again, or is in the short pause with which that is done."""
    pauses = [max(call.left, call.limit) for call in _timed_calls(actor)]
    return actor.polls or (bool(pauses) and max(pauses) <= 1)


class Shutdown:
    def __init__(self, before: Verdict) -> None:
        """`before` is a look from just before the signal."""
        self._before = {a.key: a for a in before.actors}
        self._pids = {process.pid for process in before.snapshot.processes}
        # Where the kernel does not show a process's handlers, it may have one.
        self._handlers = {
            process.pid
            for process in before.snapshot.processes
            if "SIGTERM" in process.caught or (process.python and not process.caught)
        }

    def longest_pause(self, limit: float) -> float:
        """A handler may only set a flag, which a loop sees when its pause is over: how soon."""
        calls = (a.syscall for a in self._before.values() if a.process.pid in self._handlers)
        pauses = (max(call.left, call.limit) for call in calls if call and call.timed)
        return max((pause for pause in pauses if pause < limit), default=0)

    def has_handlers(self, now: Verdict) -> bool:
        """Some process that handles SIGTERM is still there, or one that it may have started."""
        alive = {process.pid for process in now.snapshot.processes if process.state != "zombie"}
        return bool(self._handlers) and bool(alive & self._handlers or alive - self._pids)

    def is_at_work(self, now: Verdict) -> bool:
        return any(self._works(actor, now) for actor in now.actors)

    def _works(self, actor: Actor, now: Verdict) -> bool:
        before = self._before.get(actor.key)
        if before is None or (actor.is_main and not actor.frames):
            return advances(actor) or _ends_by_itself(actor)
        # A server's own loop polls for its stuck requests to finish, which they never will. So
        # polling counts only in the user's code, whatever a library's counts down meanwhile.
        is_librarys_poll = _polls(actor) and not actor.user_frame and not computes(actor)
        if advances(actor) and now.role(actor) == "work" and not is_librarys_poll:
            return True
        is_elsewhere = _place(actor, _polls(actor)) != _place(before, _polls(actor))
        return is_elsewhere and _ends_by_itself(actor)
