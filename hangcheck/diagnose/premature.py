"""A pattern that has only just formed is no fault yet, if a running timer may undo it.

    with first:
        if second.acquire(timeout=2): ...    # For two seconds this looks just like a deadlock.

Without a proof, only time tells the two apart. This matters where a time limit cuts a run short.
"""

from collections.abc import Iterator

from hangcheck.causes.finding import Finding, waits
from hangcheck.diagnose.program import Cause
from hangcheck.graph import outside, reach
from hangcheck.model.names import capital
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene

_YOUNG = 1.5
"""The seconds for which a program may simply be waiting for a timer of its own."""
_NEAR = 5
"""The seconds within which a deadline counts as near."""


def unless_premature(cause: Cause) -> Cause:
    """The same cause, or else `unknown` with the kind that it will be if the wait lasts."""
    stuck, finding, proven = cause
    # Only `run` knows how long a wait has lasted. A test has a time limit of its own.
    snapshot = stuck.snapshot
    knows_age = snapshot.origin == "run" and not (snapshot.must_finish or snapshot.is_overdue)
    ages = [actor.activity.quiet for actor in finding.witness if actor.activity]
    if finding.kind == "dead-worker" and any(actor.polls for actor in finding.witness):
        return cause  # The waiter has tried again since the death, and has not noticed it.
    is_fault = finding.kind not in ("unknown", "slow", "external-wait", "busy-loop")
    if proven or not is_fault or not knows_age or not ages or max(ages) >= _YOUNG:
        return cause
    if (timer := next(_timers(stuck.scene, finding.witness), None)) is None:
        return cause
    actor = finding.witness[0]
    summary = f"{waits(actor)}{actor.where}. It is too early to call that a hang. {timer}"
    evidence = [f"If the wait lasts, it is {finding.kind}: {finding.summary}"]
    withheld = Finding("unknown", summary, finding.witness, evidence=evidence, blame=finding.blame)
    return Cause(stuck, withheld, [])


def _timers(scene: Scene, witness: list[Actor]) -> Iterator[str]:
    """A sentence on each running timer that is not known to be of no use to the witness."""
    for actor in filter(_has_near_deadline, scene.actors):
        if actor in witness or not _is_of_no_use(actor, witness[0]):
            yield f"{capital(actor.title)} {outside.how_timed_wait_ends(actor)}."
    for process in scene.snapshot.processes:
        if process.alarm or process.posix_timers or "SIGALRM" in process.caught:
            yield f"Process {process.pid} may have an alarm that ends the wait."


def _has_near_deadline(actor: Actor) -> bool:
    call = actor.syscall
    if call is None or max(call.left, call.limit) > _NEAR or "harmless" in actor.marks:
        return False
    ends = map(actor.process.descriptors.get, call.fds + call.write_fds)
    return call.timed or any(end and end.timed for end in ends)


def _is_of_no_use(sleeper: Actor, waiter: Actor) -> bool:
    """An event loop's timer may be that of any of its tasks, whatever the thread's own reach."""
    if sleeper.wait.kind == "loop" or sleeper.reach is None:
        return False
    return reach.is_bystander(sleeper, waiter) and not (sleeper.reach.powers or sleeper.reach.lent)
