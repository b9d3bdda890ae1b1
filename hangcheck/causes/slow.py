"""slow: not hung, but still making progress.

The witness is an actor that the main thread waits for, and that was seen to advance.
"""

from hangcheck.causes.finding import Finding, plural
from hangcheck.graph.progress import computes
from hangcheck.graph.sets import StuckSet
from hangcheck.model.names import capital
from hangcheck.scene.actors import Actor


def find(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    """An awaited actor is between two steps of a slow but steady pace, or a dump has it running."""
    if paced := list(filter(_keeps_its_pace, ends)):
        return describe(stuck, paced)
    for actor in (a for a in ends if a.wait.kind == "running" and a.wait.basis == "text"):
        return Finding(
            "slow",
            f"The program is not blocked: {actor.title} is computing{actor.where}.",
            [actor],
            evidence=[
                "One dump cannot tell a long computation from an endless one. Take a few more "
                "dumps, or run `py-spy top`, to see whether it moves on."
            ],
        )
    return None


def _keeps_its_pace(actor: Actor) -> bool:
    activity = actor.activity
    return actor.wait.kind == "sleep" and bool(activity and activity.quiet < 2 * activity.pace)


def describe(stuck: StuckSet, workers: list[Actor]) -> Finding:
    busy = list(filter(computes, workers))
    if first := next((actor for actor in busy or workers if actor.frames), None):
        what = f"{first.title} is {'computing' if busy else 'moving on'}{first.where}"
    else:  # A runtime's own threads do the work, for the thread that waits in it.
        candidates = (*reversed(stuck.chain), *workers)
        first = next((actor for actor in candidates if actor.frames), workers[0])
        count = len(busy or workers)
        threads = f"{'are' if count > 1 else 'is'} {plural(count, 'native thread')}"
        what = f"there {threads} at work for {first.title}{first.where}"
    evidence = [
        f"{capital(actor.title)} used {actor.activity.cpu:.0%} of a core{actor.where}."
        for actor in busy[:3]
        if actor.activity
    ]
    if first.user_frame and first.activity and first.activity.pinned:
        evidence.append(
            f"The thread stays in one native call{first.where}, whose progress cannot be seen. "
            "If that should have returned by now, suspect an endless loop over its input."
        )
    evidence = evidence or ["It has reached new lines or new values since the last check."]
    summary = f"The program is still working: {what}."
    if first.activity and (first.activity.pinned or first.activity.looping) and not first.has_moved:
        summary += " Whether it is getting anywhere cannot be judged from outside."
    return Finding("slow", summary, [first], evidence=evidence)
