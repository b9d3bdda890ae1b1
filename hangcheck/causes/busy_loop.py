"""busy-loop: a loop spins or polls without progress.

    while not job.done:
        time.sleep(0.1)

The witness is an actor that was seen to go round a loop, with nothing changed.
"""

from hangcheck.causes.finding import Finding, waits
from hangcheck.graph.progress import computes
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.text.lines import source_of
from hangcheck.model import paths
from hangcheck.model.diagnosis import Place
from hangcheck.model.names import capital
from hangcheck.model.snapshot import Frame, Loop
from hangcheck.scene.actors import FEWEST_ROUNDS, Actor
from hangcheck.scene.waits import LoopTest

_LONG_CALL = 2.0


def find(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    for actor in ends:
        frame = actor.loop_frame
        if isinstance(actor.wait.resource, LoopTest):
            evidence = ["One dump cannot tell a long wait from an endless one."]
            summary = f"{waits(actor)}{actor.where}, for something that has not come."
            return Finding("busy-loop", summary, [actor], evidence=evidence)
        is_polling = actor.wait.kind in ("sleep", "running") and _has_gone_round(stuck, actor)
        if frame and frame.loop and is_polling:
            finding = _describe(actor, frame, frame.loop, "polls in")
            finding.is_idle = frame.loop.endless and stuck.graph.has_listener
            return finding
    return None


def _has_gone_round(stuck: StuckSet, actor: Actor) -> bool:
    threads = stuck.scene.peers(actor) if actor.task else [actor]  # A task wakes with its thread.
    wakeups = (each.activity.wakeups for each in threads if each.activity and each.thread)
    return bool(actor.activity) and not actor.has_moved and max(wakeups, default=0) >= FEWEST_ROUNDS


def _describe(actor: Actor, frame: Frame, loop: Loop, how: str) -> Finding:
    place = paths.at(frame.file, loop.line)
    return Finding(
        "busy-loop",
        f"{capital(actor.title)} {how} the loop at {place}, and nothing changes.",
        [actor],
        evidence=["It went round the loop again and again, and its variables stayed as they were."],
    )


def find_spinning(stuck: StuckSet, workers: list[Actor]) -> Finding | None:
    """All that runs is a loop that changes nothing, in Python or inside a library."""
    spinners = [_spinning_frame(stuck, worker) for worker in workers]
    if not all(spinners) or not spinners[0]:
        return _inside_library(stuck, workers)
    actor, frame, loop = spinners[0]
    finding = _describe(actor, frame, loop, "spins at full speed in")
    body = source_of(stuck.scene, frame.file, loop.line, loop.line + 3)
    if frame.user and ("recv" in body or ".read" in body):
        finding.fix = (
            f"Leave the loop at {paths.at(frame.file, loop.line)} when a read returns nothing: "
            "that is the end of the stream."
        )
    return finding


def _spinning_frame(stuck: StuckSet, worker: Actor) -> tuple[Actor, Frame, Loop] | None:
    if not worker.activity or not worker.activity.looping:
        return None
    # An event loop that spins does so for a task that yields and is ready again at once.
    ready = [
        a for a in stuck.awaited if a.task and not a.task.awaits and a.process is worker.process
    ]
    loops = [(a, frame, frame.loop) for a in (worker, *ready) for frame in a.frames if frame.loop]
    if any(loop.clocked for _, _, loop in loops):
        return None
    return min(loops, key=lambda each: not each[1].user, default=None)


def _inside_library(stuck: StuckSet, workers: list[Actor]) -> Finding | None:
    """A library computes for one call that lasts, and the program has given it an open loop."""
    loops = stuck.scene.libraries.with_trait("native loop")
    site = next((site for site in stuck.snapshot.sites if site.method in loops), None)
    if site is None or not any(map(computes, workers)):
        return None
    library, place = loops[site.method], Place(site.file, site.line, site.function)
    for actor in filter(_stays_in_one_call, stuck.ends):
        is_all_native = all(worker is actor or not worker.frames for worker in workers)
        if is_all_native and library.name in actor.process.libraries:
            return Finding(
                "busy-loop",
                f"{capital(actor.title)} stays in one call{actor.where}, while {library.name} "
                f"computes. The {site.method} at {place} is suspected of never ending.",
                [actor],
                f"For {place}: {cure}" if (cure := library.cures.get("busy-loop")) else "",
                evidence=["The loop's state cannot be seen, so it may also be getting on."],
                blame=place,
            )
    return None


def _stays_in_one_call(actor: Actor) -> bool:
    activity = actor.activity
    if not activity or not actor.user_frame or actor.wait.kind not in ("native", "running"):
        return False
    return not activity.moved and (activity.pinned or activity.quiet >= _LONG_CALL)
