"""Put a cause into the terms of a report."""

from hangcheck.causes.finding import Finding, library_advice, own_line, waits
from hangcheck.causes.suspects import find_clues
from hangcheck.causes.suspects.clue import Clue
from hangcheck.diagnose.chain import links
from hangcheck.diagnose.held_up import requests_behind
from hangcheck.diagnose.premature import unless_premature
from hangcheck.diagnose.program import Cause, Program
from hangcheck.graph.requests import has_request
from hangcheck.model import paths
from hangcheck.model.diagnosis import Blame, Certainty, Diagnosis, Place, StuckActor
from hangcheck.model.snapshot import Snapshot
from hangcheck.scene.actors import Actor, place_of
from hangcheck.scene.usage import sites_on

_MOST_DOUBTS = 5
_MOST_OTHERS = 200
_MOST_QUOTED = 6


def describe(program: Program, cause: Cause, ends_program: bool) -> Diagnosis:
    """`ends_program` says that the proof is one on which the whole program is ended."""
    stuck, finding, proven = cause = unless_premature(cause)
    certainty: Certainty = "unknown" if finding.kind == "unknown" else "likely"
    chain = links(stuck, finding)
    quoted = finding.witness[:_MOST_QUOTED] if finding.kind != "slow" else []
    restated = list(
        {actor.where: f"{waits(actor)}{actor.where}." for actor in quoted[::-1]}.values()
    )
    notes = dict.fromkeys(note for actor in quoted for note in actor.wait.notes)
    is_healthy = finding.is_idle and not finding.witness
    clues = [] if is_healthy else find_clues(stuck, finding)
    return Diagnosis(
        finding.kind,
        "proven" if ends_program else certainty,
        finding.summary,
        with_context(stuck.snapshot, _blame(cause)),
        _fixes(cause, clues),
        [
            *reversed(restated),
            *dict.fromkeys(finding.evidence),
            *notes,
            *stuck.scene.libraries.failures.values(),
        ],
        chain,
        [] if ends_program or finding.kind == "slow" or is_healthy else _doubts(program, finding),
        finding.is_idle and not proven,
        stuck=list(map(_row, proven)),
        others=_others(
            program,
            {link.actor for link in chain},
            {str(link.place) for link in chain if link.count > 1},
        ),
        restated=len(restated),
        suspects=[clue.suspect for clue in clues],
        requests=requests_behind(stuck, finding, program.hold_ups),
        is_healthy=is_healthy,
    )


def _fixes(cause: Cause, clues: list[Clue]) -> list[str]:
    """A library knows its own calls best. After that, a suspect says more than a pattern does."""
    if clues and clues[0].is_packages_fault:
        return []
    finding = cause.finding
    first = _library_fix(cause) or next((clue.fix for clue in clues[:1]), "") or finding.fix
    return list(filter(None, [first, *finding.other_fixes]))


def _library_fix(cause: Cause) -> str:
    finding = cause.finding
    # A fork's fix is a whole sentence already, around what the library has to say.
    for actor in finding.witness[:8] if finding.kind != "fork-after-init" else ():
        if advice := library_advice(actor, finding.kind):
            lines = map(own_line, (actor, *finding.witness[:8], *cause.stuck.path(actor)))
            line = next(filter(None, lines), "") or _own_place(cause)
            return f"For {line}: {advice}" if line else ""
    return ""


def _own_place(cause: Cause) -> str:
    place = _blame(cause)
    return str(place) if place and not paths.library_module(place.file) else ""


def with_context(snapshot: Snapshot, place: Place | None) -> Blame | None:
    if place is None:
        return None
    lines = snapshot.sources.get(place.file, {})
    context = {n: lines[n] for n in range(place.line - 3, place.line + 4) if n in lines}
    source = place.source or context.get(place.line, "").strip()
    return Blame(place.file, place.line, place.function, source, context)


def _blame(cause: Cause) -> Place | None:
    """The user's own code comes first, even if it lies further back along the chain."""
    stuck, finding, _ = cause
    if finding.blame or not finding.witness:
        return finding.blame
    first, *rest = finding.witness
    started = first.thread.started if first.thread else None
    further = (actor.user_frame for actor in (*rest, *stuck.path(first), *stuck.awaited))
    choices = (first.user_frame, started if started and started.user else None, *further)
    if frame := next(filter(None, choices), None):
        return place_of(frame)
    # No stack has the user's code, as at exit. But that code may use what is awaited.
    methods = tuple({site.method for site in stuck.snapshot.sites})
    for site in sites_on(stuck.scene, first.wait, methods, only_sure=True):
        return Place(site.file, site.line, site.function)
    frame = next(filter(None, (actor.frame for actor in stuck.path(first))), None)
    return place_of(frame) if frame else None


def _row(actor: Actor) -> StuckActor:
    place = place_of(actor.frame) if actor.frame else None
    return StuckActor(actor.key, actor.label, actor.wait.text, place)


def _others(program: Program, shown_actors: set[str], shown_places: set[str]) -> list[StuckActor]:
    """Whoever else is stuck in the user's code, the members of other stuck sets first."""
    faulty = [actor for cause in program.faults for actor in cause.finding.witness]
    blocked = [actor for actor in program.progress.stalled if _is_held_up(program, actor)]
    rows = (_row(actor) for actor in dict.fromkeys(faulty + blocked) if actor.user_frame)
    unseen = (r for r in rows if r.actor not in shown_actors and str(r.place) not in shown_places)
    return list(unseen)[:_MOST_OTHERS]


def _is_held_up(program: Program, actor: Actor) -> bool:
    """Whether an actor has work to do, and waits with no limit for someone who is not coming."""
    graph, kind = program.graph, actor.wait.kind
    if (
        graph.snapshot.origin == "dump"
        or kind in ("sleep", "running", "loop")
        or actor.was_reported
    ):
        return False
    if has_request(actor):
        return any(actor is each.waiter for each in program.hold_ups)
    has_work = graph.roles[actor] == "work" or kind == "lock"
    return has_work and not (
        actor.has_time_limit or graph.is_parked(actor) or graph.can_move(actor)
    )


def _doubts(program: Program, finding: Finding) -> list[str]:
    obstacles = [obstacle.text for obstacle in program.proof.obstacles]
    nearest = [program.proof.doubt(actor) for actor in finding.witness[:1]]
    doubts = list(dict.fromkeys(filter(None, nearest + obstacles))) if obstacles else []
    if len(doubts) > _MOST_DOUBTS:
        doubts[_MOST_DOUBTS - 1 :] = [f"And {len(doubts) - _MOST_DOUBTS + 1} more."]
    return doubts
