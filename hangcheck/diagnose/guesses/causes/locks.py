"""Locks whose holder is the waiter itself, or is nowhere in the dump."""

from hangcheck.diagnose.guesses import calls, native, reentry
from hangcheck.diagnose.guesses.causes.chains import Chains
from hangcheck.diagnose.guesses.holders import is_within
from hangcheck.diagnose.guesses.logged import told
from hangcheck.scene.actors import OPEN, Actor
from hangcheck.scene.finding import NO_LOCK_IN_HANDLER, NO_WAIT_IN_HANDLER, Finding, capital, does

_INTERRUPTIONS = (
    r"<signal handler called>|^slot_tp_(?:finalize|del)$|^handle_callback$|PyErr_CheckSignals"
)
_NATIVE_LOCKS = ("acquire_timed", "PyThread_acquire_lock", "lll_lock_wait")


def interrupted(_: Chains, actors: list[Actor]) -> Finding | None:
    """A signal handler asks for a lock of the very code that it has interrupted."""
    for actor in (a for a in actors if a.wait.kind == "lock" and a.wait.on == [a]):
        frame = reentry.interrupter(actor)
        if frame and not any(map(reentry.is_finaliser, actor.frames)):
            return Finding(
                "self-deadlock",
                f"{capital(actor.title)} {actor.wait.text}, which it holds itself. {frame.name}() "
                "has interrupted the locked code, as a signal handler does.",
                [actor],
                [NO_LOCK_IN_HANDLER],
                [does(actor)],
            )
    return None


def handler_waits(_: Chains, actors: list[Actor]) -> Finding | None:
    for actor in (actor for actor in actors if actor.wait.kind in OPEN):
        if frame := reentry.awaits_interrupted(actor):
            return Finding(
                "self-deadlock",
                f"The signal handler {frame.name}() {actor.wait.text}. That is up to the code that "
                "it has interrupted, which cannot go on until it returns.",
                [actor],
                [NO_WAIT_IN_HANDLER],
                [does(actor)],
                end="the interrupted code, further out on this very thread",
            )
    return None


def inside_primitive(_: Chains, actors: list[Actor]) -> Finding | None:
    for actor in filter(reentry.breaks_into_primitive, actors):
        return Finding(
            "self-deadlock",
            f"{capital(actor.title)} runs a finaliser or signal handler in the middle of a lock's "
            "or a queue's own code, and cannot get that lock until it returns.",
            [actor],
            ["Take no lock in __del__, a weakref callback or a signal handler, and log nothing."],
            [does(actor)],
        )
    return None


def native_reentry(_: Chains, actors: list[Actor]) -> Finding | None:
    for actor in (actor for actor in actors if not actor.frames):
        on_lock = any(lock in name for name in native.innermost(actor) for lock in _NATIVE_LOCKS)
        on_lock &= actor.wait.kind != "gil" and not reentry.is_reentrant(actor)
        if on_lock and native.has(actor, _INTERRUPTIONS):
            return Finding(
                "self-deadlock",
                f"{capital(actor.title)} waits for a lock inside a finaliser or signal handler. "
                "The code that this interrupted may well hold it.",
                [actor],
                ["Take no lock in __del__, a weakref callback or a signal handler."],
            )
    return None


def stale_lock_file(stuck: Chains, actors: list[Actor]) -> Finding | None:
    """Only of a library's lock file: the system releases a bare flock when its holder dies."""
    actor = next(filter(calls.lock_file, actors), None)
    if actor is None or actor not in stuck.near or actor.wait.on:
        return None
    others = (a for a in actors if a.own and a not in stuck.near and not a.wait.idle)
    if any(a.wait.kind != actor.wait.kind for a in others):
        return None
    return Finding(
        "abandoned-lock",
        f"{capital(actor.title)} waits for a lock file, and nothing in the dump holds it. An "
        "earlier run may have left it behind.",
        [actor],
        [
            "Find the holder with `lslocks` or `fuser`; if there is none, delete the file.",
            "Give the lock a timeout, and use one that the system releases when its holder dies.",
        ],
        [does(actor)],
        end="a holder that is not in the dump",
    )


def unheld_lock(stuck: Chains, ends: list[Actor]) -> Finding | None:
    """Every thread is listed, and each waits for this lock or is nowhere near it."""
    for actor in (a for a in ends if a.wait.kind == "lock" and a.frames and not a.wait.on):
        peers = [a for a in stuck.scene.actors if a.frames and a is not actor]
        if not told(actor).among_all or told(actor).timed or actor.wait.outside == "file":
            return None
        waiters = [a for a in peers if a.wait.kind == "lock"]
        others = (a for a in peers if a.wait.kind != "lock" and not a.wait.idle)
        if any(is_within(other, actor) for other in others):
            return None
        if not waiters and (actor.caller is None or actor.caller.user):
            return None  # It may hold the lock itself.
        return Finding(
            "abandoned-lock",
            f"{capital(actor.title)} {actor.wait.text}, and no thread in the dump is in code that "
            "holds it. Its holder has died, or stayed in the parent at a fork.",
            [actor, *waiters],
            [
                "Do not kill a thread or process that may hold the lock, and do not fork while "
                "other threads run.",
                "Take it with a `with` block, so that every way out releases it.",
            ],
            [does(actor)],
            end="no thread in the dump is seen to hold it",
        )
    return None
