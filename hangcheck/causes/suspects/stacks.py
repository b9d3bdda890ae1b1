"""The suspects that stacks show: where the witness holds, waits or loops, and where actors died."""

from collections.abc import Iterator
from dataclasses import replace

from hangcheck.causes.finding import Finding, died, waits
from hangcheck.causes.suspects.clue import Clue, suspect_at
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.text.symbols import innermost_of_library
from hangcheck.model.diagnosis import Kind
from hangcheck.model.names import capital
from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor, is_outside_python, package
from hangcheck.scene.holders import holders_of
from hangcheck.scene.waits import LOCKS

_ON_THE_STACKS: tuple[Kind, ...] = (
    "lock-cycle", "self-deadlock", "callback-deadlock", "pipe-deadlock", "gil-held",
    "fork-after-init", "stopped",
)  # fmt: skip
"""With these kinds, the fault is in what the witness is doing, and not in what was left undone."""

_MOST_ACTORS, _MOST_DEATHS = 4, 3


def tell_all(stuck: StuckSet, finding: Finding) -> bool:
    """Whether there is no need to search the source. A lock that no frame holds may have leaked."""
    waiters = (actor for actor in finding.witness if actor.wait.kind == "lock")
    holders = (h for a in waiters for h in holders_of(stuck.scene, a.process, a.wait.resource.key))
    return finding.kind in _ON_THE_STACKS and all(holder.frame for holder in holders)


def clues(stuck: StuckSet, finding: Finding) -> Iterator[Clue]:
    found = [*_holds(stuck, finding), *_deaths(stuck, finding)]
    for rank, actor in enumerate(finding.witness[:_MOST_ACTORS]):
        found += [(weight * 0.9**rank, *rest) for weight, *rest in _waits(actor, finding.kind)]  # type: ignore[misc]
    for weight, frame, why in found:
        yield Clue(weight, suspect_at(stuck.snapshot.system, frame, why))


def _holds(stuck: StuckSet, finding: Finding) -> Iterator[tuple[float, Frame, str]]:
    """The calls that the witness makes with a lock held, which another of it needs."""
    for waiter in (a for a in finding.witness[:_MOST_ACTORS] if a.wait.kind in LOCKS):
        lock = waiter.wait.resource
        for holder, frame, hold in holders_of(stuck.scene, waiter.process, lock.key)[:2]:
            if frame is None or not is_outside_python(frame) or holder not in finding.witness:
                continue
            since = f", since line {hold.line}," if hold.line not in (0, frame.line) else ""
            then = "asks for it again" if holder is waiter else holder.wait.text
            why = f"{frame.name}() holds {lock.name}{since} while {holder.title} {then}."
            if _is_all_library(holder, frame) and waiter.library_frames:
                why += f" None of your code lies between the two, which points at {package(frame)}."
            yield 0.95, frame, why


def _is_all_library(actor: Actor, outermost: Frame) -> bool:
    return any(frame is outermost for frame in actor.library_frames)


def _waits(actor: Actor, kind: Kind) -> Iterator[tuple[float, Frame, str]]:
    is_cause = kind in (*_ON_THE_STACKS, "pool-starvation")
    if kind == "busy-loop" and (frame := actor.loop_frame) and frame.loop:
        why = f"The loop at line {frame.loop.line} goes round, and its way out never comes."
        yield 0.65, frame, why
    if symbol := innermost_of_library(actor):
        for frame in list(filter(is_outside_python, actor.frames))[:1]:
            yield 0.8, frame, f"This call has not returned from the native function `{symbol}`."
    if kind in ("slow", "stopped", "fork-after-init"):
        return  # The witness only suffers from these.
    # Inside a package, the innermost frame waits, and the outermost is what the user has called.
    inside = list(filter(is_outside_python, actor.library_frames))
    weight = 0.8 if is_cause else 0.3
    for frame in inside[:1]:
        yield weight, frame, f"{waits(actor)} here."
    for frame in inside[1:][-1:] if actor.user_frame else ():
        yield 0.9 * weight, frame, f"This call has not returned: {actor.title} {actor.wait.text}."
    if is_cause and actor.user_frame:
        # Code that a package has called back is the part of the ring that its user can change.
        is_called_back = any(map(is_outside_python, filter(package, actor.outer_frames)))
        yield (
            0.9 if is_called_back or not inside else 0.5,
            actor.user_frame,
            f"{waits(actor)} here.",
        )


def _deaths(stuck: StuckSet, finding: Finding) -> Iterator[tuple[float, Frame, str]]:
    """A death that the kind does not rest on may have nothing to do with the hang."""
    deaths = [death for _, death in stuck.scene.deaths if death.frames][-_MOST_DEATHS:]
    for death in finding.deaths or ([] if finding.kind in _ON_THE_STACKS else deaths):
        frames = list(filter(is_outside_python, death.frames))
        own = [frame for frame in frames if frame.user]
        weight = 1.1 if finding.deaths else 0.5
        for rank, frame in enumerate([*own[:1], *frames[:1]]):
            yield weight * 0.8**rank, replace(frame), f"{capital(died(death))}."
