"""busy-loop: a loop spins or polls without progress.

    while not job.done:
        time.sleep(0.1)

The witness is an actor that was seen to go round a loop, with nothing new in its state.
`observe/circles.py` says what counts as new.
"""

from collections.abc import Iterator

from hangcheck.causes.finding import Finding, listed, titles, waits
from hangcheck.graph.progress import computes, outlives_cancellation, spins
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.text.lines import source_of
from hangcheck.model import paths
from hangcheck.model.diagnosis import Place
from hangcheck.model.names import capital
from hangcheck.model.snapshot import Loop
from hangcheck.scene.actors import FEWEST_ROUNDS, Actor, place_of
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
        if (frame or actor.circles) and is_polling:
            return _describe(stuck, [actor])
    return None


def find_circling(stuck: StuckSet, _: list[Actor]) -> Finding | None:
    """A look finds such an actor at any point of its round, so its wait there says nothing."""
    for waiter in stuck.awaited:
        if task := outlives_cancellation(waiter, stuck.scene):
            summary = (
                f"{capital(waiter.title)} has cancelled {task.title}, and awaits its end"
                f"{waiter.where}. But its loop catches the cancellation, and goes on."
            )
            fix = f"Let CancelledError pass in the loop{task.where}: catch only Exception."
            return Finding("busy-loop", summary, [task, waiter], fix)
    # A ticker circles by design, and matters only if the main thread needs it to end.
    others = (a for a in stuck.others if stuck.graph.roles[a] != "ticker")
    needed = (a for a in stuck.chain if a.is_main or not stuck.graph.ticks(a))
    circling = [actor for actor in needed if actor.circles and not actor.wait.is_idle]
    circling += [actor for actor in others if actor.circles and _is_active(actor)]
    # A spin in one wait for a device or a peer repeats too, but is that wait and no loop.
    circling = [actor for actor in circling if actor.has_moved or not spins(actor)]
    # An actor that is proven stuck has left its loop, however recently it went round.
    circling = [actor for actor in circling if actor not in stuck.graph.proven]
    return _describe(stuck, circling) if any(map(_is_active, circling)) else None


def _is_active(actor: Actor) -> bool:
    """A poller that only sleeps between its tries may be waiting for a hang of another kind."""
    return actor.has_moved or actor.is_busy or bool(actor.activity and actor.activity.failure)


def _has_gone_round(stuck: StuckSet, actor: Actor) -> bool:
    threads = stuck.scene.peers(actor) if actor.task else [actor]  # A task wakes with its thread.
    wakeups = (each.activity.wakeups for each in threads if each.activity and each.thread)
    is_still = actor.circles or (bool(actor.activity) and not actor.has_moved)
    return is_still and (actor.circles or max(wakeups, default=0) >= FEWEST_ROUNDS)


def _describe(stuck: StuckSet, actors: list[Actor]) -> Finding:
    actor, *others = actors
    loops = [(frame, frame.loop) for frame in actor.frames if frame.loop]
    frame, loop = min(loops, key=lambda each: not each[0].user, default=(None, None))
    inside = f"a loop inside the call{actor.where}"
    where = f"the loop at {paths.at(frame.file, loop.line)}" if frame and loop else inside
    if others:
        who = titles(actors)
        summary = f"{capital(who)} keep each other busy, and get nowhere."
    else:
        how = "spins at full speed in" if actor.is_busy else "goes round"
        summary = f"{capital(actor.title)} {how} {where}, and gets nowhere."
    finding = Finding("busy-loop", summary, actors, evidence=list(_evidence(actor, loop)))
    if others and actor.user_frames and not loop:  # Each is in a handler, which hands the work on.
        finding.blame = place_of(actor.user_frames[-1])
    if frame and loop and frame.user:
        finding.is_idle = loop.endless and stuck.graph.has_listener and not actor.is_busy
        body = source_of(stuck.scene, frame.file, loop.line, loop.line + 3)
        if actor.is_busy and ("recv" in body or ".read" in body):
            finding.fix = f"Leave {where} when a read returns nothing: the stream has ended."
    return finding


def _evidence(actor: Actor, loop: Loop | None) -> Iterator[str]:
    activity = actor.activity
    if loop and loop.test:
        values = listed(f"`{name}` is {value}" for name, value in loop.values.items())
        yield f"The loop's exit depends on `{loop.test}`{f', and {values}' if values else ''}."
    if activity and activity.failure:
        times = f", at least {activity.failures} times" * (activity.failures > 1)
        yield f"The loop meets the same {activity.failure}{times} in {activity.circles:.0f} s."
    yield "The loop's variables and data took no new values, except counters and clock readings."


def find_repeating(stuck: StuckSet, workers: list[Actor]) -> Finding | None:
    """A library may keep the work in a global of its own, so --stall does not end such a loop."""
    if all(actor.is_busy and actor.activity and actor.activity.repeats for actor in workers):
        return _describe(stuck, workers)
    return None


def find_inside_library(stuck: StuckSet, workers: list[Actor]) -> Finding | None:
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
                evidence=["The loop's state cannot be seen, so it may also be making progress."],
                blame=place,
            )
    return None


def _stays_in_one_call(actor: Actor) -> bool:
    activity = actor.activity
    if not activity or not actor.user_frame or actor.wait.kind not in ("native", "running"):
        return False
    return not activity.moved and (activity.pinned or activity.quiet >= _LONG_CALL)
