"""Log forks, and the use of native runtimes such as JAX, which a fork or a callback can hang.

A runtime's threads do not survive a fork, and a callback that hands its runtime more work may wait
for itself. The modules in `libraries/` say which functions to wrap: see `Probe` in scene/traits.py.
"""

from __future__ import annotations

import os
from functools import partial
from posix import O_RDONLY, close, getpid, getppid, listdir, read
from posix import open as open_file
from time import sleep, time

from . import holds, hooks, log, order
from .holds import thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SETTLE_TRIES = 20
_SETTLE_SECONDS = 0.01
_started_at: dict[str, list[log.Site]] = {}
"""For each library whose runtime has started, the stack that started it."""
_callback_given_at: dict[str, list[log.Site]] = {}
"""For each library, the stack at which it was last given a callback."""
_logged_reentries: set[log.Site] = set()


class _LastFork:
    """A child inherits these values, and so can say which of its parent's forks has made it."""

    number = 0
    parent_pid = 0


def _read_text(path: str) -> str:
    fd = open_file(path, O_RDONLY)
    parts: list[bytes] = []
    try:
        while not parts or parts[-1]:
            parts.append(read(fd, 1 << 16))
    finally:
        close(fd)
    return b"".join(parts).decode(errors="replace")


def _shared_objects_with_threads(names: tuple[str, ...]) -> list[str]:
    """Return the shared objects, of those named, inside whose own code a thread is waiting."""
    ranges = []
    for row in _read_text("/proc/self/maps").splitlines():
        fields = row.split()
        for name in names:
            if name in fields[-1]:
                start, end = fields[0].split("-")
                ranges.append((int(start, 16), int(end, 16), name))
    if not ranges:
        return []
    for _ in range(_SETTLE_TRIES):  # Idle workers spin for a moment before they wait.
        # A thread's file says "running", or else ends with the address of its instruction.
        calls = [
            _read_text("/proc/self/task/%s/syscall" % tid).split()
            for tid in listdir("/proc/self/task")
        ]
        addresses = [int(call[-1], 16) for call in calls if len(call) > 1]
        found = [name for start, end, name in ranges if any(start <= at < end for at in addresses)]
        if found or len(addresses) == len(calls):
            return found
        sleep(_SETTLE_SECONDS)
    return []


def _before_fork(library_by_shared_object: dict[str, str]) -> None:
    _LastFork.number += 1
    _LastFork.parent_pid = getpid()
    runtimes = dict(_started_at)
    for name in hooks.safely(_shared_objects_with_threads, tuple(library_by_shared_object)) or ():
        runtimes[library_by_shared_object[name]] = []  # The line that started it is not known.
    clock = thread.held.clock
    clock.end_stretch()  # The fork gets a stretch to itself.
    clock.record_fact("fork", thread.held.locks_for_log(), _LastFork.number, runtimes)
    clock.end_stretch()


def _after_fork_in_child() -> None:
    order.ProcessTotals.facts = 0
    holds.start_afresh()
    log.record("process", _LastFork.parent_pid, _LastFork.number)


def _after_process_join(*_: Any) -> None:
    order.note_message()
    log.record("joined")


def _after_process_start(began: float, args: Any, _: Any) -> None:
    log.record("started", args[0].pid, began)  # The child itself may not run until much later.


def _before_runtime_start(library: str, *_: Any) -> None:
    if library not in _started_at:
        _started_at[library] = log.stack()


def _before_callback_given(library: str, *_: Any) -> None:
    _callback_given_at[library] = log.stack()


def _enter_callback(*_: Any) -> None:
    vars(thread)["callback_depth"] = vars(thread).get("callback_depth", 0) + 1


def _leave_callback(*_: Any) -> None:
    vars(thread)["callback_depth"] -= 1


def _before_computing(library: str, *_: Any) -> None:
    """Log each of the user's lines that hands the runtime work from inside a callback."""
    if not vars(thread).get("callback_depth"):
        return
    stack = log.stack()
    site = stack[-1]
    if site not in _logged_reentries and log.is_user_file(site[0]):
        _logged_reentries.add(site)
        log.record("reentry", library, stack, _callback_given_at.get(library, []))


_HOOK_BY_ROLE = {
    "starts": _before_runtime_start,
    "registers": _before_callback_given,
    "computes": _before_computing,
}


def install(probes: list[tuple[str, str, str]]) -> None:
    """Each of the `probes` is a role, a library's name, and a function or a shared object."""
    library_by_shared_object = {}
    for role, library, path in probes:
        if role == "rests in":
            library_by_shared_object[path] = library
        elif role == "calls back":
            hooks.around_callbacks(path, _enter_callback, _leave_callback)
        else:
            hooks.around(path, before=partial(_HOOK_BY_ROLE[role], library))
    process = "multiprocessing.process:BaseProcess"
    hooks.around(process + ".join", after=_after_process_join)
    hooks.around(process + ".start", before=lambda *_: time(), after=_after_process_start)
    os.register_at_fork(
        before=partial(hooks.safely, _before_fork, library_by_shared_object),
        after_in_child=partial(hooks.safely, _after_fork_in_child),
    )
    log.record("process", getppid(), 0)
