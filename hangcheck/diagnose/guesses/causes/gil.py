"""Who keeps the GIL from the rest, where a dump does not say so outright."""

from hangcheck.diagnose.guesses import lines, native
from hangcheck.diagnose.guesses.causes.chains import Chains
from hangcheck.diagnose.guesses.logged import told
from hangcheck.scene.actors import Actor
from hangcheck.scene.finding import Finding, capital, listed, plural


def _gil_holder(peers: list[Actor]) -> Actor | None:
    """The thread that keeps the GIL in one native call, while others could use it."""
    for actor in peers:
        thread, top = actor.thread, next(iter(actor.frames), None)
        if thread and thread.has_gil:
            searches = native.has_regex(actor) or (top is not None and lines.searches(top))
            is_blocked = told(actor).active is False and any(a.wait.kind == "gil" for a in peers)
            return actor if searches or is_blocked or native.is_blocked(actor) else None
    if not any(actor.wait.kind == "gil" for actor in peers):
        return None
    if any(actor.wait.kind == "running" and not native.has_regex(actor) for actor in peers):
        return None
    keepers = [a for a in peers if a.wait.kind != "gil" and native.may_keep_gil(a)]
    return next((a for a in keepers if native.is_blocked(a) or len(keepers) == 1), None)


def gil_held(stuck: Chains, _: list[Actor]) -> Finding | None:
    for actors in stuck.scene.by_process.values():
        holder = _gil_holder(actors)
        others = [a for a in actors if a is not holder and (a.frames or a.wait.kind == "gil")]
        if holder is None or not others:
            continue
        starved = [actor for actor in others if actor.wait.kind == "gil"] or others
        fix = "Run the call in another process, or in a form that releases the GIL."
        if native.is_blocked(holder):
            fix = "Release the GIL around the native call that waits (Py_BEGIN_ALLOW_THREADS)."
        elif native.has_regex(holder) or any(map(lines.searches, holder.frames[:1])):
            fix = (
                "If the regular expression backtracks, remove nested quantifiers such as (a+)+, "
                "or make them possessive."
            )
        return Finding(
            "gil-held",
            f"{capital(holder.title)} is in one native call that keeps the GIL, so "
            f"{plural(len(starved), 'other thread')} cannot run.",
            [holder, *starved],
            [fix, "No timeout inside this process can end the call: that needs the GIL too."],
            [f"Without the GIL: {listed(actor.title for actor in starved)}."],
        )
    return None
