"""Signal the agent. A signal can disturb a program, so this is for one that is to be ended."""

import contextlib
import fcntl
import itertools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from hangcheck import agent
from hangcheck.libraries import known
from hangcheck.model.snapshot import Process, Syscall, Thread
from hangcheck.observe.journal import Journal
from hangcheck.observe.signals import signal_name
from hangcheck.observe.tree import Member, Tree

# Python retries its own calls after a signal (PEP 475); the same calls made through ctypes fail.
_RETRIED = (
    "builtins.",
    "time.",
    "posix.",
    "fcntl.",
    "select.",
    "_io.",
    "_socket.",
    "socket.",
    "ssl.",
)
_ids = itertools.count(1)


def is_partial(call: Syscall) -> bool:
    """Interrupted, the call would return with part of its data moved."""
    return call.call == "write" or call.name in ("recvfrom", "recvmsg")


def resumes(thread: Thread) -> bool:
    """Whether a signal would leave this thread's wait as it is."""
    if not thread.frames or thread.state == "stopped":
        return False
    call, top = thread.syscall, thread.frames[0]
    if call is None:  # It runs, or only its stack tells what it waits in.
        return thread.state == "running" or top.module.partition(".")[0] in known().machinery
    if call.call in ("signal", "suspend", "other") or call.call == "write":
        return False
    if call.call == "futex":
        return bool(thread.lock or call.shared or top.module)
    if top.module.partition(".")[0] in sys.stdlib_module_names:
        return True
    return bool(top.calls) and all(name.startswith(_RETRIED) for name in top.calls)


def until(done: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (is_done := done()) and time.monotonic() < deadline:
        time.sleep(0.004)
    return is_done


class Asker:
    def __init__(self, tree: Tree, journal: Journal) -> None:
        self._tree, self._journal = tree, journal

    def _catches(self, process: Process, number: int) -> bool:
        """An uncaught signal would kill it: it has exec'd, say, or is finalising."""
        name = signal_name(number)
        if not process.agent or name in (process.handlers or ()):
            return False
        if self._tree.has_dropped(process.pid, number):  # since the look
            return False
        return name in process.caught if process.caught else self._dump_is_open(process.pid)

    def _members(self) -> dict[int, Member]:
        return {member.pid: member for member in self._tree.members()}

    def ask(self, requests: list[tuple[Process, str]], seconds: float) -> dict[int, dict[str, Any]]:
        """The answers that come in time, by pid. Only a main thread that runs Python answers."""
        identity, waiting, answers = str(next(_ids)), set(), {}
        members = self._members() if requests else {}
        for process, words in requests:
            if process.pid in members and process.agent:
                with contextlib.suppress(OSError):
                    with open(self._journal.path(process.pid, "ask"), "w") as file:
                        file.write(f"{identity} {words}")
                    if self._catches(process, agent.ASK):
                        self._tree.send(members[process.pid], agent.ASK)
                        waiting.add(process.pid)

        def all_answered() -> bool:
            for pid in list(waiting):
                entries = self._journal.entries(pid)
                if entries and entries.answer.get("id") == identity:
                    answers[pid] = entries.answer
                    waiting.remove(pid)
            return not waiting

        until(all_answered, seconds)
        return answers

    def _dump_is_open(self, pid: int) -> bool:
        """The agent's lock lasts until the program closes the descriptor, which it may reuse."""
        try:
            with open(self._journal.path(pid, "dump"), "ab") as file:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
        except OSError:
            pass
        return False

    def _dump(self, pid: int, trigger: Callable[[], None], seconds: float) -> str:
        path = self._journal.path(pid, "dump")
        try:
            sizes = [start := os.path.getsize(path)]

            def finished() -> bool:
                sizes.append(os.path.getsize(path))
                return len(sizes) > 4 and start < sizes[-1] == sizes[-4]

            trigger()
            until(finished, seconds)
            with open(path, "rb") as file:
                file.seek(start)
                return file.read(4 << 20).decode(errors="replace")
        except OSError:
            return ""

    def dump_all(self, process: Process) -> str:
        """faulthandler's dump, which needs neither ptrace nor the GIL. It stops at 100 threads."""
        member = self._members().get(process.pid)
        if not (
            member and self._catches(process, agent.DUMP_ALL) and self._dump_is_open(member.pid)
        ):
            return ""
        return self._dump(process.pid, lambda: self._tree.send(member, agent.DUMP_ALL), 0.5)

    def dump_one(self, process: Process, send: Callable[[int], None]) -> str:
        if not (self._catches(process, agent.DUMP_ONE) and self._dump_is_open(process.pid)):
            return ""
        return self._dump(process.pid, lambda: send(agent.DUMP_ONE), 0.05)
