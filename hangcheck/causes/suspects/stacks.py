"""The suspects that stacks show: where the witness holds, waits or loops, and where actors died."""

from collections.abc import Iterator

from hangcheck.causes.finding import Finding, failure_of
from hangcheck.causes.suspects.clue import Clue, suspect_at
from hangcheck.graph.inferences.claims import claimants_for
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.text.symbols import innermost_of_library
from hangcheck.model.diagnosis import Kind
from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor, is_outside_python, package
from hangcheck.scene.holders import holders_of
from hangcheck.scene.usage import mentions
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
    system = stuck.snapshot.system
    yield from _holds(stuck, finding)
    for weight, frame, why in _deaths(stuck, finding):
        yield Clue(weight, suspect_at(system, frame, why))
    for rank, actor in enumerate(finding.witness[:_MOST_ACTORS]):
        for weight, frame, why in _waits(actor, finding.kind):
            yield Clue(weight * 0.9**rank, suspect_at(system, frame, why))


def _holds(stuck: StuckSet, finding: Finding) -> Iterator[Clue]:
    """The calls that the witness makes with a lock held, which another of it needs."""
    waiters = [actor for actor in finding.witness[:_MOST_ACTORS] if actor.wait.kind in LOCKS]
    holds = [
        (waiter, holder, frame, hold.line)
        for waiter in waiters
        for holder, frame, hold in (
            holders_of(stuck.scene, waiter.process, waiter.wait.resource.key)
            or claimants_for(stuck.scene, waiter)
        )
        if frame and is_outside_python(frame) and holder in finding.witness
    ][:_MOST_ACTORS]
    is_inside = len(holds) >= len(waiters) and all(_is_inside(*each[:3]) for each in holds)
    # A lock that the user's code has made, and passed to the package, is the user's to answer for.
    is_inside &= not any(a.wait.resource.identity in mentions(stuck.scene) for a in waiters)
    for waiter, holder, frame, line in holds:
        since = f", since line {line}," if line not in (0, frame.line) else ""
        then = "asks for it again" if holder is waiter else holder.wait.text
        why = (
            f"{frame.name}() holds {waiter.wait.resource.name}{since} while {holder.title} {then}."
        )
        if is_inside:
            why += f" None of your code lies between the two, which points at {package(frame)}."
        yield Clue(0.95, suspect_at(stuck.snapshot.system, frame, why), "", is_inside)


def _is_inside(waiter: Actor, holder: Actor, holding: Frame) -> bool:
    """Whether a package has both taken the lock and gone on to wait, within one call to it."""
    is_one_call = any(frame is holding for frame in holder.library_frames)
    return is_one_call and waiter.called_package == package(holding)


def _waits(actor: Actor, kind: Kind) -> Iterator[tuple[float, Frame, str]]:
    if kind == "busy-loop" and (frame := actor.loop_frame) and frame.loop:
        why = f"The loop at line {frame.loop.line} keeps going, and never meets its exit condition."
        yield 0.55, frame, why
    if kind == "slow" and (frame := actor.loop_frame) and frame.loop and is_outside_python(frame):
        why = f"The work is in the loop at line {frame.loop.line}, which may be long or endless."
        yield 0.45, frame, why
    if symbol := innermost_of_library(actor):
        for frame in list(filter(is_outside_python, actor.frames))[:1]:
            yield 0.8, frame, f"This call has not returned from the native function `{symbol}`."
    if kind in ("slow", "stopped", "fork-after-init") or actor.wait.kind == "running":
        return  # The witness only suffers from these, or does not wait at all.
    # Inside a package, the innermost frame waits, and the outermost is what the user has called.
    inside = list(filter(is_outside_python, actor.library_frames))
    is_cause = kind in (*_ON_THE_STACKS, "pool-starvation")
    weight = 0.8 if is_cause else 0.3
    for frame in inside[:1]:
        yield weight, frame, f"This is where {actor.title} {actor.wait.text}."
    for frame in inside[1:][-1:] if actor.user_frame else ():
        yield 0.95 * weight, frame, f"This call has not returned: {actor.title} {actor.wait.text}."
    if is_cause and actor.user_frame:
        # With a pipe, it is the code that has made it that should have read it.
        weight = 0.5 if inside and kind == "pipe-deadlock" else 0.85
        yield weight, actor.user_frame, f"This is where {actor.title} {actor.wait.text}."


def _deaths(stuck: StuckSet, finding: Finding) -> Iterator[tuple[float, Frame, str]]:
    """A death that the kind does not rest on may have nothing to do with the hang."""
    deaths = [death for _, death in stuck.scene.deaths if death.frames][-_MOST_DEATHS:]
    others = [] if finding.kind in _ON_THE_STACKS else list(map(failure_of, deaths))
    for failure in [finding.failure] if finding.failure else others:
        frames = list(filter(is_outside_python, failure.frames))
        own = [frame for frame in frames if frame.user]
        weight = 1.0 if finding.failure and not failure.was_handled else 0.5
        for rank, frame in enumerate([*own[:1], *frames[:1]]):
            yield weight * 0.8**rank, frame, failure.sentence
