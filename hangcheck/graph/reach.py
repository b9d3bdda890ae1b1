"""What one actor's reach says about another's wait.

An actor's reach is all that its code could ever touch. The observer reads it only where it decides
something, so each answer here is "no" for an actor whose reach was not read.
"""

from hangcheck.scene.actors import Actor
from hangcheck.scene.usage import SUPPLIES


def touches(other: Actor, waiter: Actor) -> bool:
    """Whether the other actor can reach what the waiter awaits or polls."""
    reach, wait = other.reach, waiter.wait
    if reach is None:
        return False
    if wait.descriptor:
        has_it = not set(reach.descriptors).isdisjoint(wait.descriptor.ends)
        return has_it or "descriptors" in reach.powers
    if waiter.syscall and waiter.syscall.shared:
        return waiter.syscall.shared in reach.shared
    if other.process is not waiter.process:
        return False
    keys = {wait.resource.key}
    keys.add(waiter.task.awaits if waiter.task else waiter.thread.lock if waiter.thread else 0)
    frame = waiter.loop_frame if wait.kind in ("sleep", "running") else None
    if frame and frame.loop:
        if frame.loop.variables and "rebind" in reach.powers:
            return True
        keys.update(frame.loop.objects)
    return reach.has_any(keys)


def can_supply(other: Actor, waiter: Actor) -> bool:
    """Whether the other actor has what the waiter awaits, and names the method that ends it."""
    reach, wanted = other.reach, SUPPLIES.get(waiter.wait.kind, ())
    if reach is None:
        return False
    names_method = not set(wanted).isdisjoint(reach.methods)
    if reach.gap and other.task and other.task.runtime:
        # A scheduler's own objects always leave a gap, so the method's name must do.
        return names_method and waiter.task is not None and waiter.task.thread == other.task.thread
    return touches(other, waiter) and (names_method or not wanted or "computed" in reach.powers)


def can_write_polled(other: Actor, waiter: Actor) -> bool:
    """Whether the waiter polls a file or descriptor by a name that the other actor can write to."""
    reach, frame = other.reach, waiter.loop_frame
    if not (reach and frame and frame.loop) or other.process is not waiter.process:
        return False
    writes = not {"files", "descriptors"}.isdisjoint(reach.powers)
    return writes and reach.has_any({*frame.loop.subjects, *frame.loop.objects})


def is_bystander(other: Actor, waiter: Actor) -> bool:
    """Whether all of the other actor's reach is known, and has nothing to do with the wait."""
    return other.reach is not None and not other.reach.gap and not touches(other, waiter)
