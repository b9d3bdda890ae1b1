"""Ask the agent in a process for an answer, or for a dump of its stacks, by sending a signal.

A signal can disturb a program, so this is for one that is about to be ended. The question and the
answer both go through files in the journal's folder.
"""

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

_RETRYING_MODULES = (
    "builtins.", "time.", "posix.", "fcntl.", "select.", "_io.", "_socket.", "socket.", "ssl.",
)  # fmt: skip
"""Python retries its own calls after a signal (PEP 475). The same calls fail through ctypes."""
_POLL_SECONDS = 0.004
_DUMP_ALL_SECONDS = 0.5
_DUMP_ONE_SECONDS = 0.05
_MOST_DUMP_BYTES = 4 << 20
_EQUAL_SIZES_FOR_FINISHED_DUMP = 4

_question_ids = itertools.count(1)


def may_return_partial_data(call: Syscall) -> bool:
    """Return whether the call, if interrupted, would return with only part of its data moved."""
    return call.call == "write" or call.name in ("recvfrom", "recvmsg")


def resumes_after_signal(thread: Thread) -> bool:
    """Return whether the thread would go back into the same wait after a signal."""
    if not thread.frames or thread.state == "stopped":
        return False
    call = thread.syscall
    top = thread.frames[0]
    package = top.module.partition(".")[0]
    if call is None:  # The thread runs, or only its stack tells what it waits in.
        return thread.state == "running" or package in known().machinery
    if call.call in ("signal", "suspend", "write", "other"):
        return False
    if call.call == "futex":
        return bool(thread.lock or call.shared or top.module)
    if package in sys.stdlib_module_names:
        return True
    return bool(top.calls) and all(name.startswith(_RETRYING_MODULES) for name in top.calls)


def poll_until(done: Callable[[], bool], seconds: float) -> bool:
    """Poll `done` for at most this long, and return its last answer."""
    deadline = time.monotonic() + seconds
    while not (is_done := done()) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return is_done


class AgentAsker:
    """Signals the agents of a tree, but never a process that the signal would kill."""

    def __init__(self, tree: Tree, journal: Journal) -> None:
        self._tree = tree
        self._journal = journal

    def ask(self, requests: list[tuple[Process, str]], seconds: float) -> dict[int, dict[str, Any]]:
        """Put a question to each process, and return the answers that come in time, by pid.

        An agent answers only while its main thread can run Python code.
        """
        question_id = str(next(_question_ids))
        members = self._members_by_pid() if requests else {}
        awaited = set()
        for process, question in requests:
            if process.pid in members and process.agent:
                with contextlib.suppress(OSError):
                    with open(self._journal.path(process.pid, "ask"), "w") as file:
                        file.write(f"{question_id} {question}")
                    if self._agent_catches(process, agent.ASK):
                        self._tree.send_signal(members[process.pid], agent.ASK)
                        awaited.add(process.pid)
        answers = {}

        def collect_answers() -> bool:
            for pid in list(awaited):
                entries = self._journal.read_entries(pid)
                if entries and entries.answer.get("id") == question_id:
                    answers[pid] = entries.answer
                    awaited.remove(pid)
            return not awaited

        poll_until(collect_answers, seconds)
        return answers

    def dump_all(self, process: Process) -> str:
        """Return faulthandler's dump of up to 100 threads. It needs neither ptrace nor the GIL."""
        member = self._members_by_pid().get(process.pid)
        if not member or not self._can_dump(process, agent.DUMP_ALL):
            return ""
        return self._collect_dump(
            process.pid, lambda: self._tree.send_signal(member, agent.DUMP_ALL), _DUMP_ALL_SECONDS
        )

    def dump_one(self, process: Process, signal_thread: Callable[[int], None]) -> str:
        """Return faulthandler's dump of the thread to which `signal_thread` sends a signal."""
        if not self._can_dump(process, agent.DUMP_ONE):
            return ""
        return self._collect_dump(
            process.pid, lambda: signal_thread(agent.DUMP_ONE), _DUMP_ONE_SECONDS
        )

    def _members_by_pid(self) -> dict[int, Member]:
        return {member.pid: member for member in self._tree.members()}

    def _agent_catches(self, process: Process, number: int) -> bool:
        """Return whether the agent's handler is in place. An exec or a finalisation removes it."""
        name = signal_name(number)
        has_own_handler = name in (process.handlers or ())
        if not process.agent or has_own_handler:
            return False
        if self._tree.lacks_handler(process.pid, number):  # That may have changed since the look.
            return False
        if process.caught:
            return name in process.caught
        return self._has_dump_file_open(process.pid)  # This platform does not show handlers.

    def _can_dump(self, process: Process, number: int) -> bool:
        return self._agent_catches(process, number) and self._has_dump_file_open(process.pid)

    def _has_dump_file_open(self, pid: int) -> bool:
        """Return whether the agent still has its lock on the dump file.

        If the program has closed that descriptor, faulthandler would write into whatever file has
        its number now. Closing it also drops the lock.
        """
        try:
            with open(self._journal.path(pid, "dump"), "ab") as file:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
        except OSError:
            pass
        return False

    def _collect_dump(self, pid: int, send_signal: Callable[[], None], seconds: float) -> str:
        """A dump has no end mark, so it counts as finished once the file has stopped growing."""
        path = self._journal.path(pid, "dump")
        try:
            start = os.path.getsize(path)
            sizes = []

            def has_finished() -> bool:
                sizes.append(os.path.getsize(path))
                latest = sizes[-_EQUAL_SIZES_FOR_FINISHED_DUMP:]
                is_steady = (
                    len(latest) == _EQUAL_SIZES_FOR_FINISHED_DUMP and latest[0] == latest[-1]
                )
                return is_steady and latest[-1] > start

            send_signal()
            poll_until(has_finished, seconds)
            with open(path, "rb") as file:
                file.seek(start)
                return file.read(_MOST_DUMP_BYTES).decode(errors="replace")
        except OSError:
            return ""
