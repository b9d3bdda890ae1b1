"""gil-held: one thread sits in native code with the GIL, and starves the rest.

    threading.Thread(target=report_progress).start()
    re.match(r"(a+)+$", "a" * 50 + "b")

The witness is an edge from a thread that needs the GIL to one that keeps it.
"""

from hangcheck.causes.finding import Finding, listed, plural
from hangcheck.graph.locks import native_lock
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.text import lines, symbols
from hangcheck.model.names import capital
from hangcheck.scene.actors import Actor


def find(stuck: StuckSet, actors: list[Actor]) -> Finding | None:
    for pid in dict.fromkeys(actor.process.pid for actor in actors):
        peers = stuck.scene.by_process[pid]
        if starved := [peer for peer in peers if peer.wait.kind == "gil" and peer.wait.blocked_by]:
            return _describe(starved[0].wait.blocked_by[0], starved)
    return None


def _describe(keeper: Actor, starved: list[Actor]) -> Finding:
    evidence = [f"Waiting for the GIL: {listed(actor.title for actor in starved)}."]
    if keeper.thread and keeper.thread.native_lock:
        owner = listed(actor.title for actor in keeper.wait.blocked_by) or "another thread"
        evidence.append(f"It waits for {native_lock(keeper).name}, which {owner} has.")
    return Finding(
        "gil-held",
        f"{capital(keeper.title)} stays in one native call and keeps the GIL, so "
        f"{plural(len(starved), 'other thread')} cannot run.",
        [keeper, *starved],
        _fix(keeper),
        ["No timeout inside this process can end the call: that needs the GIL too."],
        evidence,
    )


def _fix(keeper: Actor) -> str:
    if keeper.thread and keeper.thread.native_lock:
        return (
            "Release the GIL before taking the native lock (Py_BEGIN_ALLOW_THREADS, "
            "py::gil_scoped_release, ctypes.CDLL), or let go of that lock before calling back into "
            "Python."
        )
    if keeper.syscall or symbols.is_blocked(keeper):
        return (
            "Release the GIL around the blocking call (Py_BEGIN_ALLOW_THREADS; ctypes.CDLL does, "
            "and ctypes.PyDLL does not)."
        )
    frames = filter(None, (keeper.user_frame, *keeper.frames[:1]))
    if symbols.runs_regex(keeper) or any(map(lines.searches, frames)):
        return (
            "If this is a regular expression, it backtracks: remove nested quantifiers such as "
            "(a+)+, or make them possessive."
        )
    return (
        "If the call should have returned by now, check its input and its loop's way out. Else run "
        "it in another process, or in a form that releases the GIL."
    )
