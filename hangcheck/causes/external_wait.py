"""external-wait: blocked on a socket, FIFO, terminal or device.

    urllib.request.urlopen("http://example.org/never-answers")

The witness is a chain that ends in a wait for something outside the program.
"""

from hangcheck.causes.finding import Finding, own_line, waits
from hangcheck.graph.sets import StuckSet
from hangcheck.scene.actors import Actor
from hangcheck.scene.waits import Channel, Device

_FIXES = {
    "terminal": "Answer the prompt of {line}. Where no one can, skip it or give stdin=DEVNULL.",
    "pipe": "If no input is meant to come to {line}, run the program with `< /dev/null`.",
    "file": "Take the lock at {line} with LOCK_NB, and retry up to a deadline.",
    "fifo": "Start the other end before {line}, or open the FIFO there with O_NONBLOCK.",
}
"""By the medium that is awaited. Any other call is to be given a time limit."""
_QUEUED = [
    "The device has not finished its queued work, so the cause may be an earlier kernel or "
    "collective. A slow kernel looks the same."
]


def find(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    direct = [actor for actor in ends if actor.wait.kind == "outside"]
    if direct := [actor for actor in direct if not _listens_for_others(stuck, actor)]:
        return _describe(min(direct, key=lambda actor: actor.wait.is_idle))
    for actor in (actor for actor in ends if actor.wait.relation == "relay"):
        fix = _fix(actor, "network", actor.has_time_limit)
        is_idle = actor.wait.kind == "event" and stuck.graph.has_listener
        return Finding("external-wait", f"{waits(actor)}.", [actor], fix, is_idle=is_idle)
    return None


def _listens_for_others(stuck: StuckSet, actor: Actor) -> bool:
    """A server that listens for new clients says nothing of the one that it already has."""
    end, waiter = actor.wait.descriptor, stuck.chain[actor]
    is_client = waiter is not None and waiter.wait.kind == "read"
    return is_client and end is not None and end.kind == "listener"


def _describe(actor: Actor) -> Finding:
    wait, end = actor.wait, actor.wait.descriptor
    if isinstance(wait.resource, Device):
        return Finding("external-wait", f"{waits(actor)}{actor.where}.", [actor], evidence=_QUEUED)
    medium = wait.resource.medium if isinstance(wait.resource, Channel) else "network"
    has_limit = end is not None and end.timed and not end.only_in_flight
    is_timed = actor.syscall and (actor.syscall.timed or has_limit)
    limit = ", with a time limit that has not run out" if is_timed else ", with no time limit"
    return Finding(
        "external-wait",
        f"{waits(actor)}{limit if actor.syscall else ''}.",
        [actor],
        _fix(actor, medium, bool(is_timed)),
        is_idle=wait.is_idle,
    )


def _fix(actor: Actor, medium: str, is_timed: bool) -> str:
    if not (line := own_line(actor)) or is_timed or medium == "listener":
        return ""
    if medium == "terminal" and actor.called_package:
        medium = "device"  # A serial port is a terminal too, and has no prompt.
    return _FIXES.get(medium, "Give the call at {line} a timeout.").format(line=line)
