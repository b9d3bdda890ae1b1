"""End a whole tree: those that ignore SIGTERM, are stopped or have detached too."""

import signal
import time
from collections.abc import Callable

from hangcheck.observe.tree import Member, Tree

_GRACE = 1.0
_TIDY = 0.5
_PATIENCE = 5.0


def end_tree(
    tree: Tree,
    reap: Callable[[], None],
    tidiers: set[int],
    kill_after: float = _GRACE,
    needs_time: Callable[[], bool] = lambda: False,
) -> list[int]:
    """Return the pids that outlived SIGKILL, as one stuck in a driver does.

    SIGKILL follows SIGTERM after a second; or, for as long as the program `needs_time`, after up
    to `kill_after`. `tidiers` are multiprocessing's resource trackers, which remove the program's
    semaphores from /dev/shm once everyone else is gone.
    """

    def alive(spared: set[int]) -> list[Member]:
        reap()
        return [m for m in tree.members() if not m.zombie and m.pid not in spared]

    def wait(seconds: float, spared: set[int], number: int = 0) -> list[Member]:
        deadline = time.monotonic() + seconds
        while (members := alive(spared)) and time.monotonic() < deadline:
            for member in members if number else ():
                tree.send_signal(member, number)
            time.sleep(0.005)
        return members

    for member in alive(tidiers):  # Parents first, so that none reacts to a child's death.
        tree.send_signal(member, signal.SIGTERM)
        tree.send_signal(member, signal.SIGCONT)
    due = time.monotonic() + kill_after
    while wait(min(_GRACE, due - time.monotonic()), tidiers):
        if time.monotonic() >= due or not needs_time():
            break
    wait(_PATIENCE, tidiers, signal.SIGKILL)
    wait(_TIDY, set())
    left = wait(_TIDY, set(), signal.SIGKILL)
    reap()
    return [member.pid for member in left]
