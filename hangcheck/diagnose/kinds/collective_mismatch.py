"""collective-mismatch: peers wait at a barrier or collective that one of them never reaches."""

from hangcheck.diagnose.sets import StuckSet
from hangcheck.scene.actors import Actor
from hangcheck.scene.finding import Finding, capital, does


def find(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    pasted = stuck.wide if stuck.snapshot.origin == "dump" else []
    for actor in (*stuck.near, *pasted):
        if actor.wait.kind == "collective":
            return _collective(actor)
    for actor in (*stuck.near, *stuck.wide):
        wait = actor.wait
        if wait.kind != "barrier":
            continue
        late = [
            other for other in wait.may if other.wait.kind == "outside" or stuck.can_move(other)
        ]
        if not late and not (actor.thread and actor.thread.logged and actor.thread.logged.timed):
            return _barrier(stuck, actor)
        break
    return None


def _collective(actor: Actor) -> Finding:
    library = actor.known.named(actor.wait.runtime)
    if actor.process.world > 1 or (actor.wait.runtime and not (library and library.has_devices)):
        peers, fix = (
            "ranks",
            "Run every rank under `hangcheck run --job DIR` to see which one is missing.",
        )
    else:
        peers, fix = "devices", actor.fix("collective-mismatch")
        fix = fix or (library.fix(actor, "collective-mismatch") if library else "")
    return Finding(
        "collective-mismatch",
        f"{capital(actor.title)} {actor.wait.text}, which not all of its {peers} have reached.",
        [actor],
        [
            *filter(None, [fix]),
            "Every participant must run the same collectives in the same order.",
        ],
        [does(actor)],
        end=f"the {peers} that have not arrived",
    )


def _barrier(stuck: StuckSet, actor: Actor) -> Finding:
    wait = actor.wait
    arrived = [
        a
        for a in stuck.graph.actors
        if (a.wait.kind, a.wait.resource) == (wait.kind, wait.resource)
    ]
    parties = actor.obj(wait.key).values.get("parties")
    count = f"{len(arrived)} of {parties}" if parties else str(len(arrived))
    rest = "wait for something else" if wait.may else "have ended, or never come to it"
    return Finding(
        "collective-mismatch",
        f"Only {count} parties have reached {wait.name}. The others {rest}.",
        [*arrived, *wait.may],
        [
            "Make every party reach the barrier the same number of times: move it out of the "
            "branch, loop or early return that only some take.",
            "Have a party that leaves early call abort() on it.",
        ],
        [does(other) for other in (actor, *wait.may[:3])],
        end="" if wait.may else "the parties that never arrive",
    )
