"""gil-held: one thread sits in native code with the GIL, and starves the rest.

    threading.Thread(target=report_progress).start()
    re.match(r"(a+)+$", "a" * 50 + "b")

The witness is an edge from a thread that needs the GIL to one that keeps it.
"""

from hangcheck.causes.finding import Finding, listed, own_line, plural
from hangcheck.graph.locks import native_lock
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.text import lines, symbols
from hangcheck.model.names import capital
from hangcheck.scene.actors import Actor


def find(stuck: StuckSet, actors: list[Actor]) -> Finding | None:
    for pid in dict.fromkeys(actor.process.pid for actor in actors):
        peers = stuck.scene.by_process[pid]
        if starved := [peer for peer in peers if peer.wait.kind == "gil" and peer.wait.blocked_by]:
            return _describe(stuck, starved[0].wait.blocked_by[0], starved)
    return None


def _describe(stuck: StuckSet, keeper: Actor, starved: list[Actor]) -> Finding:
    evidence = [f"Waiting for the GIL: {listed(actor.title for actor in starved)}."]
    if keeper.thread and keeper.thread.native_lock:
        owner = listed(actor.title for actor in keeper.wait.blocked_by) or "another thread"
        evidence.append(f"It waits for {native_lock(keeper).name}, which {owner} has.")
    return Finding(
        "gil-held",
        f"{capital(keeper.title)} stays in one native call and keeps the GIL, so "
        f"{plural(len(starved), 'other thread')} cannot run.",
        [keeper, *starved],
        _fix(stuck, keeper, own_line(keeper)) if keeper.user_frame else "",
        evidence=[
            *evidence,
            "No timeout in this process can fire, since it needs the GIL too.",
        ],
    )


def _fix(stuck: StuckSet, keeper: Actor, line: str) -> str:
    is_blocked = keeper.syscall or symbols.is_blocked(keeper)
    if is_blocked and keeper.called_package in stuck.snapshot.system.imported:
        # The code of an installed package is not the user's to change, but their own thread is.
        peers = (peer for peer in stuck.scene.peers(keeper) if peer.wait.kind == "gil")
        if not (own := next((peer for peer in peers if peer.user_frame), None)):
            return ""
        return (
            f"{keeper.called_package} keeps the GIL while the call at {line} blocks. Run the code "
            f"at {own_line(own)} in another process."
        )
    if keeper.thread and keeper.thread.native_lock:
        return (
            f"Release the GIL before the call at {line} takes its native lock "
            "(Py_BEGIN_ALLOW_THREADS, py::gil_scoped_release, ctypes.CDLL), or let go of that lock "
            "before calling back into Python."
        )
    if is_blocked:
        return (
            f"Release the GIL around the blocking call at {line} (Py_BEGIN_ALLOW_THREADS; "
            "ctypes.CDLL does, and ctypes.PyDLL does not)."
        )
    frames = filter(None, (keeper.user_frame, *keeper.frames[:1]))
    if symbols.runs_regex(keeper) or any(map(lines.searches, frames)):
        return (
            f"The regular expression that is used at {line} backtracks: remove nested quantifiers "
            "such as (a+)+, or make them possessive."
        )
    return ""
