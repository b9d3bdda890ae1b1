"""gil-held: one thread sits in native code with the GIL, and starves the rest."""

from hangcheck.diagnose.guesses.lines import searches
from hangcheck.diagnose.sets import StuckSet
from hangcheck.scene.actors import Actor
from hangcheck.scene.finding import Finding, capital, listed, plural
from hangcheck.scene.locks import native_name


def find(stuck: StuckSet, actors: list[Actor]) -> Finding | None:
    for pid in dict.fromkeys(actor.process.pid for actor in actors):
        peers = stuck.scene.by_process[pid]
        holder = next((peer for peer in peers if peer.keeps_gil), None)
        starved = [peer for peer in peers if peer.wait.kind == "gil"]
        if holder is None or not starved:
            continue
        fix = (
            "If the call should have returned by now, check its input and its loop's way out. "
            "Else run it in another process, or in a form that releases the GIL."
        )
        evidence = [f"Waiting for the GIL: {listed(actor.title for actor in starved)}."]
        if holder.thread and holder.thread.native_lock:
            fix = (
                "Release the GIL before taking the native lock (Py_BEGIN_ALLOW_THREADS, "
                "py::gil_scoped_release, ctypes.CDLL), or let go of that lock before calling "
                "back into Python."
            )
            owner = listed(actor.title for actor in holder.wait.on) or "another thread"
            evidence.append(f"It waits for {native_name(holder)}, which {owner} has.")
        elif holder.syscall:
            fix = (
                "Release the GIL around the blocking call (ctypes.CDLL does; ctypes.PyDLL "
                "does not)."
            )
        elif holder.own and searches(holder.own):
            fix = (
                "If this is a regular expression, it backtracks: remove nested quantifiers such as "
                "(a+)+, or make them possessive."
            )
        return Finding(
            "gil-held",
            f"{capital(holder.title)} stays in one native call and keeps the GIL, so "
            f"{plural(len(starved), 'other thread')} cannot run.",
            [holder, *starved],
            [fix, "No timeout inside this process can end the call: that needs the GIL too."],
            evidence,
        )
    return None
