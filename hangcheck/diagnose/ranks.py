"""Reduce a rank's wait graph to the terms in which ranks are compared."""

from dataclasses import replace
from typing import NamedTuple

from hangcheck.causes.finding import library_advice, short_cause
from hangcheck.diagnose.describe import with_context
from hangcheck.diagnose.program import Program
from hangcheck.graph.exits import is_exiting
from hangcheck.model.diagnosis import Blame, Diagnosis
from hangcheck.model.job import RankState, Status
from hangcheck.model.snapshot import Death, PastEvent, Process, Snapshot
from hangcheck.scene.actors import Actor, first_user_frame, place_of
from hangcheck.scene.index import Scene
from hangcheck.scene.waits import Collective, Device

_QUEUED = (
    "A collective only queues work on the device, so the one that is awaited was called before "
    "this line. Make every rank call it, and in the same order."
)


class Rank(NamedTuple):
    state: RankState
    local: Diagnosis | None = None


def rank_state(rank: int, program: Program, diagnosis: Diagnosis) -> RankState:
    graph = program.graph
    pids = {process.pid for process in graph.processes}
    near = [a for a in program.main.awaited if a.process.pid in pids]  # Not another rank.
    waiter = next((a for a in near if _awaits_peers(a)), None)
    actor = waiter or next((a for a in near if a.user_frame), None) or next(iter(near[-1:]), None)
    # A runtime may keep a rank that has failed from exiting, until its peers exit too.
    fatal = [e for process in graph.processes for e in process.past if e.is_fatal and not e.pid]
    if fatal and not waiter:
        return _died_of(rank, fatal[-1])
    if actor is None:
        return state_of(rank, "exited", "has", "have", "exited")
    frame = actor.frame
    place = with_context(graph.snapshot, place_of(frame) if frame else None)
    # Hosts may keep the program in different folders.
    stack = " ".join(f"{f.file.rpartition('/')[2]}:{f.line}" for f in actor.frames if f.user)
    state = RankState(rank, "elsewhere", "", place, stack, actor.key)
    inside = f"in {frame.name}()" if frame and frame.name != "<module>" else "at the top level"
    if diagnosis.kind == "slow":
        return _as(state, "working", "is", "are", f"still working {inside}")
    if waiter:
        operation = waiter.wait.resource
        if isinstance(operation, Device):
            return _as(replace(state, fix=_QUEUED), "collective", "waits", "wait", operation.name)
        state.paired = isinstance(operation, Collective) and operation.is_paired
        state.fix = library_advice(waiter, "collective-mismatch")
        return _as(state, "collective", "waits", "wait", f"in {operation.name}")
    is_in_runtime = actor.wait.kind == "native" and actor.wait.resource.owner
    if is_in_runtime and (is_exiting(actor) or not actor.frames):
        return _as(
            replace(state, place=None), "exited", "has finished its", "have finished their", "code"
        )
    if frame:
        return _as(state, "elsewhere", "is", "are", inside)
    return replace(state, text=actor.wait.text)


def _awaits_peers(actor: Actor) -> bool:
    """On a GPU a collective returns at once, and its wait shows in the next wait for the device."""
    return actor.wait.kind == "collective" or isinstance(actor.wait.resource, Device)


def _as(state: RankState, status: Status, one: str, many: str, rest: str) -> RankState:
    return replace(state, status=status, text=f"{one} {rest}", plural=f"{many} {rest}")


def state_of(rank: int, status: Status, one: str, many: str, rest: str) -> RankState:
    """A rank that has no stack to show. `one` and `many` are the verb for one rank and several."""
    return _as(RankState(rank, status, ""), status, one, many, rest)


def _died_of(rank: int, exception: Death | PastEvent) -> RankState:
    state = state_of(rank, "dead", "has", "have", f"died of {short_cause(exception.cause)}")
    if frame := first_user_frame(exception.frames):
        state.place = Blame(frame.file, frame.line, frame.function, frame.source)
    return state


def ended(rank: int, status: int, uncaught: PastEvent | None = None) -> RankState:
    """A rank whose program has ended with this exit status, and perhaps of this exception."""
    if status == 0:
        return state_of(rank, "exited", "has", "have", "exited")
    if uncaught and status == 1:
        return _died_of(rank, uncaught)
    cause = f"by signal {status - 128}" if 128 < status < 193 else f"with exit status {status}"
    return state_of(rank, "dead", "has", "have", f"died {cause}")


def absent_ranks(scene: Scene, present: set[int], world: int) -> list[Rank]:
    """Ranks that a launcher's tree lacks. They have ended, or they run on other hosts."""
    absent = [rank for rank in range(world) if rank not in present]
    deaths = [death for _, death in scene.deaths if death.what == "process"]
    # A launcher that is not written in Python records no deaths, but its ranks tell their own.
    fatal = [
        e for process in scene.snapshot.processes for e in process.past if e.is_fatal and e.pid
    ]
    exceptions: list[Death | PastEvent] = [*(death for death in deaths if death.frames), *fatal]
    # No record has a rank's number, so several deaths are told only if they are all alike.
    if len(absent) == len(exceptions) and len({each.cause for each in exceptions}) == 1:
        return [Rank(_died_of(rank, exceptions[0])) for rank in absent]
    if len(absent) == len(deaths) == 1:
        return [Rank(state_of(absent[0], "dead", "has", "have", f"died ({deaths[0].cause})"))]
    text = "not here (ended, or on another host)"
    return [Rank(state_of(rank, "missing", "is", "are", text)) for rank in absent]


def rank_leaders(snapshot: Snapshot) -> dict[int, Process]:
    """The topmost process of each rank in a tree."""
    leaders: dict[int, Process] = {}
    for process in snapshot.processes:
        if process.rank is not None and process.world > 1:
            leaders.setdefault(process.rank, process)
    # Under srun or in a batch job the launcher has a rank too, with another world size.
    worlds = {process.world for process in leaders.values()}
    if len(worlds) > 1:
        inner = snapshot.processes[-1].world
        ranked = [p for p in snapshot.processes if p.rank is not None and p.world == inner]
        return {p.rank: p for p in reversed(ranked) if p.rank is not None}
    return leaders
