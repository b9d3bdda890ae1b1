"""Forks, and the native runtimes that a fork or a callback can catch out.

Which functions mark what is for each library's module to say: see `Probe` in scene/traits.py.
"""

from __future__ import annotations

import os
from functools import partial
from posix import close, getpid, getppid, listdir, read
from posix import open as open_file
from time import sleep, time

from . import holds, hooks, log, order
from .holds import thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SETTLE_TRIES = 20
_started: dict[str, list[log.Site]] = {}
_registered: dict[str, list[log.Site]] = {}
_told: set[Any] = set()
_forks = [0, 0]
"""How many this process has made, and its pid."""


def _text(path: str) -> str:
    fd = open_file(path, 0)
    parts: list[bytes] = []
    try:
        while not parts or parts[-1]:
            parts.append(read(fd, 1 << 16))
    finally:
        close(fd)
    return b"".join(parts).decode(errors="replace")


def _resting_in(names: tuple[str, ...]) -> list[str]:
    """The shared objects, of those named, inside whose own code a thread waits."""
    rows = [row.split() for row in _text("/proc/self/maps").splitlines()]
    spans = [(row[0].split("-"), name) for row in rows for name in names if name in row[-1]]
    for _ in range(_SETTLE_TRIES if spans else 0):  # Idle workers spin for a moment first.
        calls = [
            _text("/proc/self/task/%s/syscall" % t).split() for t in listdir("/proc/self/task")
        ]
        places = [int(call[-1], 16) for call in calls if len(call) > 1]
        found = [n for (a, b), n in spans if any(int(a, 16) <= at < int(b, 16) for at in places)]
        if found or len(places) == len(calls):
            return found
        sleep(0.01)
    return []


def _before_fork(native: dict[str, str]) -> None:
    _forks[:] = _forks[0] + 1, getpid()
    runtimes = dict(_started)
    for name in hooks.safely(_resting_in, tuple(native)) or ():
        runtimes[native[name]] = []
    actor = thread.held.actor
    actor.send()
    actor.record("fork", thread.held.locks(), _forks[0], runtimes)
    actor.send()


def _after_fork() -> None:
    order.Process.facts = 0
    holds.start_afresh()
    log.note("process", _forks[1], _forks[0])


def _joined(_: Any, args: Any, __: Any) -> None:
    order.hear()
    log.note("joined")


def _started_child(began: float, args: Any, _: Any) -> None:
    log.note("started", args[0].pid, began)  # The child itself may not run until much later.


def _mark(role: str, library: str, args: Any, _: Any) -> None:
    if role == "starts":
        if library not in _started:
            _started[library] = log.stack()
    elif role == "registers":
        _registered[library] = log.stack()
    elif role == "calls back":
        vars(thread)["callbacks"] = vars(thread).get("callbacks", 0) + 1
    elif vars(thread).get("callbacks"):
        stack = log.stack()
        if stack[-1] not in _told and log.is_own(stack[-1][0]):
            _told.add(stack[-1])
            log.note("reentry", library, stack, _registered.get(library, []))


def _returned(*_: Any) -> None:
    vars(thread)["callbacks"] -= 1


def install(probes: list[tuple[str, str, str]]) -> None:
    native = {path: library for role, library, path in probes if role == "rests in"}
    for role, library, path in probes:
        if role == "calls back":
            hooks.around_callbacks(path, partial(_mark, role, library), _returned)
        elif role != "rests in":
            hooks.around(path, partial(_mark, role, library))
    hooks.around("multiprocessing.process:BaseProcess.join", after=_joined)
    hooks.around("multiprocessing.process:BaseProcess.start", lambda *_: time(), _started_child)
    os.register_at_fork(
        before=partial(hooks.safely, _before_fork, native),
        after_in_child=partial(hooks.safely, _after_fork),
    )
    log.note("process", getppid(), 0)
