"""unknown: no pattern has a witness, so say where the trail ends and who else may be involved."""

from hangcheck.causes.finding import Finding, listed, waits
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.unknowns import Unknown, unknown_at
from hangcheck.model.diagnosis import Kind
from hangcheck.scene.actors import Actor

_MOST_CANDIDATES = 3


def describe(stuck: StuckSet) -> Finding:
    if not stuck.ends:
        return Finding("unknown", "No thread of the program could be read.", [])
    end = next((a for a in stuck.ends if a.wait.kind not in ("get", "loop")), stuck.ends[0])
    # A helper of a program that is not Python says less than the Python code that waits for it.
    path = [each for each in stuck.path(end) if not each.wait.is_idle] or [end]
    actor = next((each for each in path if each.frames), path[0])
    wait = actor.wait
    finding = Finding("unknown", f"{waits(actor)}{actor.where}.", [actor], is_idle=True)
    if actor.thread and actor.thread.logged and actor.thread.logged.timed:
        finding.summary += " The wait has a time limit, so this may be no hang."
    elif not stuck.must_end(actor) and (
        wait.kind == "signal" or actor in stuck.signals or actor in stuck.parks
    ):
        finding.summary += " It seems to wait for a signal on purpose."
    elif unknown := unknown_at(stuck.scene, actor):
        finding.summary += f" The wait is inside {unknown}, which hangcheck cannot follow."
        finding.evidence, finding.is_idle = _candidates(stuck, actor, unknown), False
        finding.end = f"something unknown in {unknown}"
    else:
        if actor.user_frame and actor.caller and actor.caller.module:
            finding.summary += f" The wait is inside {actor.caller.module}.{actor.caller.name}."
        finding.summary += " No known kind of hang fits."
        finding.is_idle = wait.is_idle or wait.kind == "sleep"
    return finding


def _candidates(stuck: StuckSet, actor: Actor, unknown: Unknown) -> list[str]:
    """The other actors in the same package, and the kinds that the evidence does not rule out."""
    others = (a for a in stuck.scene.actors if a is not actor and unknown.package in a.packages)
    peers = list(others) if unknown.package else []
    kinds: list[Kind] = ["fork-after-init"] if actor.process.forked else []
    kinds += ["dead-worker"] if stuck.scene.deaths else []
    kinds += ["lock-cycle", "pool-starvation"] if peers else ["self-deadlock", "abandoned-lock"]
    lines = [f"Also inside {unknown.package}: {p.title} {p.wait.text}{p.where}." for p in peers]
    return [*lines[:_MOST_CANDIDATES], f"Not ruled out: {listed([*kinds, 'orphaned-wait'], 6)}."]


def describe_crash(stuck: StuckSet) -> Finding:
    summary = f"This is no hang: the program crashed ({stuck.snapshot.crash})."
    return Finding("unknown", summary, stuck.heads)
