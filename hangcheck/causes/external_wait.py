"""external-wait: blocked on a socket, FIFO, terminal or device.

    urllib.request.urlopen("http://example.org/never-answers")

The witness is a chain that ends in a wait for something outside the program.
"""

from hangcheck.causes.finding import Finding, waits
from hangcheck.graph.sets import StuckSet
from hangcheck.scene.actors import Actor
from hangcheck.scene.waits import Channel

_FIXES = {
    "listener": (
        "If a client should have come, check its address. A server that is meant to idle needs no "
        "change."
    ),
    "terminal": (
        "Answer the prompt; where no one can, give the program stdin=DEVNULL or a flag that "
        "skips it."
    ),
    "pipe": (
        "Check the process at the other end. If no input is meant to come, run with `< /dev/null`."
    ),
    "file": (
        "Find the holder with `lslocks`, or take the lock with LOCK_NB and retry up to a deadline."
    ),
    "fifo": (
        "Start the other end first, or open the FIFO with O_NONBLOCK and poll up to a deadline."
    ),
    "device": "Check the device and its driver, and put a time limit on the call.",
}
_SET_LIMIT = (
    "Give the call a timeout (timeout= in requests and urllib, socket.settimeout), and check the "
    "peer."
)


def find(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    direct = [actor for actor in ends if actor.wait.kind == "outside"]
    if direct := [actor for actor in direct if not _listens_for_others(stuck, actor)]:
        return _describe(min(direct, key=lambda actor: actor.wait.is_idle))
    for actor in (actor for actor in ends if actor.wait.relation == "relay"):
        fix = "Give the call a timeout or a deadline, and check the peer."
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
    medium = wait.resource.medium if isinstance(wait.resource, Channel) else "network"
    is_timed = actor.syscall and (actor.syscall.timed or (end is not None and end.timed))
    limit = ", with a time limit that has not run out" if is_timed else ", with no time limit"
    return Finding(
        "external-wait",
        f"{waits(actor)}{limit if actor.syscall else ''}.",
        [actor],
        _FIXES.get(
            medium, "Check the peer, or shorten the time limit." if is_timed else _SET_LIMIT
        ),
        is_idle=wait.is_idle,
    )
