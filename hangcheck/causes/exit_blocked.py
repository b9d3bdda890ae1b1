"""exit-blocked: the main code has finished, and shutdown waits for a thread, child or handler.

    threading.Thread(target=jobs.get).start()
    print("done")

The witness is a main thread on its way out, and the chain from it.
"""

from hangcheck.causes.finding import Finding, own_line
from hangcheck.graph.exits import is_exiting
from hangcheck.graph.sets import StuckSet
from hangcheck.model import paths
from hangcheck.scene.actors import Actor, package, place_of


def find(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    """This finds the exit of the program itself, behind any launchers."""
    for actor in stuck.chain:
        is_worker = any(actor.libraries.is_frame("starts worker", f) for f in actor.frames)
        if is_exiting(actor) and not (is_worker and actor.wait.kind == "write"):
            return _describe(stuck, actor, ends)
        if actor.user_frame:
            break
    return None


def find_in_child(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    """A child's exit is tried later, since a full pipe to its parent is the earlier cause."""
    actor = next(filter(is_exiting, stuck.chain), None)
    return _describe(stuck, actor, ends) if actor else None


def _describe(stuck: StuckSet, exiting: Actor, ends: list[Actor]) -> Finding:
    awaited = [end for end in ends if exiting in stuck.path(end)] or [exiting]
    last = next((end for end in awaited if not end.wait.is_idle), awaited[0])
    pid, wait = exiting.process.pid, last.wait
    if last is not exiting:
        what = f"exit waits for {last.title}, which {wait.text}"
    else:
        what = f"it {wait.text}" if wait.needs_all else f"an exit handler {wait.text}"
    started = last.thread.started if last.thread else None
    return Finding(
        "exit-blocked",
        f"The main code{f' of process {pid}' if pid > 0 else ''} has finished, but {what}.",
        [last],
        _fix(exiting, last),
        evidence=[f"It was started at {paths.at(started.file, started.line)}."] if started else [],
        is_idle=wait.kind == "outside" and wait.is_idle,
    )


def _fix(exiting: Actor, last: Actor) -> str:
    thread, entry = last.thread, last.entry_frame
    start = place_of(thread.started) if thread and thread.started and thread.started.user else None
    if start and entry and entry.module:  # No one can make a library's thread a daemon.
        return (
            f"The call at {start} made {package(entry)} start this thread. Close, stop or shut "
            "down that object before the main code ends, best in a `with` block or a `finally`."
        )
    if not (line := own_line(last)):
        return ""
    if last is exiting and not last.wait.needs_all:
        return f"Do the clean-up at {line} before the main code ends, or give its wait a timeout."
    if last.process is not exiting.process:
        return f"Stop the child that is at {line} before the main code ends, or make it a daemon."
    return (
        f"Tell the thread that is at {line} to stop before the main code ends (atexit handlers run "
        f"too late for that), or start it{f' at {start}' if start else ''} with daemon=True."
    )
