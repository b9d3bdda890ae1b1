"""stopped: a process in the tree is stopped by a signal.

    child.send_signal(signal.SIGSTOP)
    child.wait()

The witness is the kernel's state of a process that the main thread needs.
"""

from hangcheck.causes.finding import Finding
from hangcheck.graph.sets import StuckSet
from hangcheck.scene.actors import Actor, place_of


def find(stuck: StuckSet, actors: list[Actor]) -> Finding | None:
    actor = next((a for a in actors if a.wait.kind == "stopped" and not a.process.traced), None)
    if actor is None:
        return None
    process = actor.process
    # The stopped process has done nothing wrong, so the line to show is that of a waiter.
    parents = [
        a for a in stuck.awaited if a.process.pid == process.ppid and actor in a.wait.awaited
    ]
    waiters = (a for a in (*parents, *stuck.path(actor), *stuck.ends) if a.process is not process)
    frame = next(filter(None, (waiter.user_frame for waiter in waiters)), None)
    pending = [name for name in process.pending if not name[3:].isdigit()]
    fixes = [f"Continue it: kill -CONT {process.pid}."]
    if pending:
        first = f"Send process {process.pid} SIGCONT after {pending[0]}, or send it SIGKILL."
        fixes.insert(0, first)
    return Finding(
        "stopped",
        f"Process {process.pid} ({process.name}) is stopped by a signal, and nothing continues it.",
        [actor],
        fixes[0],
        fixes[1:],
        [f"{name} is pending until it is continued." for name in pending],
        place_of(frame) if frame else None,
    )
