"""Add to a snapshot the stacks that other tools give: py-spy, pystack and faulthandler.

They are needed where hangcheck cannot read a process's memory itself, and for native frames. Each
has a deadline. One that fails leaves a note in the snapshot, and the others carry on.
"""

import functools
import json
import os
import time
from collections.abc import Callable, Container
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from hangcheck.model.snapshot import Frame, Process, Snapshot, Thread
from hangcheck.observe import tools
from hangcheck.observe.asking import AgentAsker, may_return_partial_data
from hangcheck.observe.files import omitted_frame_indexes, placeholder_frame
from hangcheck.observe.observer import Observer, process_note
from hangcheck.observe.platform import is_linux
from hangcheck.observe.tools import DumpedThread

Output = TypeVar("Output")

_MOST_THREADS_IN_FAULTHANDLER_DUMP = 100
_MOST_CORES_USED = 8
_AGENT_ANSWER_SECONDS = 0.3


def resumes_after_ptrace_stop(process: Process) -> bool:
    """Return whether every wait in the process would resume after a ptrace stop."""
    if process.traced or process.state == "stopped":
        return False
    return all(_resumes_after_stop(process, thread) for thread in process.threads)


def _resumes_after_stop(process: Process, thread: Thread) -> bool:
    """A stop makes epoll_wait fail with EINTR, and also a call on a socket that has a timeout."""
    call = thread.syscall
    if call and may_return_partial_data(call):
        return False
    if thread.reach and not thread.reach.gap:
        return True  # The thread can reach only Python's own calls, which are retried (PEP 475).
    if call is None or call.name.startswith("epoll"):
        return False
    if call.call in ("other", "signal", "connect", "open"):
        return False
    if call.call == "poll":
        return True
    ends = map(process.descriptors.get, call.fds + call.write_fds)
    return all(end and end.timed is False for end in ends)


class StackCollector:
    """Runs the tools for one report, and keeps their raw output for it."""

    def __init__(self, observer: Observer) -> None:
        self.dumps: dict[str, str] = {}
        """The output of each tool, by the name of its file in the report."""
        self._observer = observer
        self._pids_by_note: dict[str, list[int]] = {}

    def run_py_spy(self, processes: list[Process], seconds: float) -> None:
        """Run py-spy. Frames that were read from memory stay, as they also carry locks."""
        if not is_linux() and os.environ.get("HANGCHECK_PLATFORM"):
            return  # On macOS py-spy needs root, and a test of that path must not be kinder.
        pythons = self._live_pythons(processes)
        already_read = {process.pid for process in pythons if _has_frames(process)}
        results = self._run_on_each("py-spy", tools.run_py_spy, pythons, seconds, already_read)
        for process, (threads, text) in results:
            self.dumps[f"py-spy-{process.pid}.json"] = text
            if not _has_frames(process):
                self._set_python_stacks(process, threads)

    def unwind_native_stacks(self, processes: list[Process]) -> None:
        """Read the native stacks of blocked threads from memory, which disturbs nothing."""
        if "HANGCHECK_PYSTACK" in os.environ:
            return  # Another program has been named as the source of native stacks.
        for process in self._lacking_native_stacks(processes):
            if stacks := self._observer.inspector.read_native_stacks(process):
                self._set_native_stacks(process, stacks, "native")

    def run_pystack(self, processes: list[Process], seconds: float) -> None:
        """Run pystack. It stops each process, so the caller must pass only those that bear that."""
        wanted = self._lacking_native_stacks(processes) if is_linux() else []
        for process, stacks in self._run_on_each("pystack", tools.run_pystack, wanted, seconds):
            self._set_native_stacks(process, stacks, "pystack")

    def ask_for_stacks_by_signal(
        self, processes: list[Process], asker: AgentAsker, seconds: float
    ) -> None:
        """Ask faulthandler and the agent, by signal, in the processes that nothing could read."""
        unread = [process for process in self._live_pythons(processes) if not _has_frames(process)]
        deadline = time.monotonic() + seconds
        dumped = {
            process.pid: self._ask_faulthandler(process, asker, deadline)
            for process in unread
            if time.monotonic() < deadline
        }
        answers = asker.ask([(process, "stacks") for process in unread], _AGENT_ANSWER_SECONDS)
        for process in unread:
            from_faulthandler = dumped.get(process.pid, [])
            from_agent = answers.get(process.pid, {}).get("threads", [])
            self._merge_signalled_stacks(process, from_faulthandler, from_agent)
            if from_faulthandler:
                note = "its stacks come from faulthandler"
            elif from_agent:
                note = "its stacks come from the agent, which was asked by a signal"
            else:
                note = "no Python stack could be read; `hangcheck doctor` says what works here"
            self._add_note(process, note)

    def add_notes_and_sources(self, snapshot: Snapshot) -> None:
        """Give the snapshot the notes so far, and the source lines for its new frames."""
        for note, pids in self._pids_by_note.items():
            snapshot.notes.append(process_note(sorted(set(pids)), note))
        self._pids_by_note = {}
        self._observer.files.add_source_lines(snapshot)

    def _add_note(self, process: Process, note: str) -> None:
        self._pids_by_note.setdefault(note, []).append(process.pid)

    def _live_pythons(self, processes: list[Process]) -> list[Process]:
        pythons = self._observer.python_pids
        return [each for each in processes if each.pid in pythons and each.state != "zombie"]

    def _lacking_native_stacks(self, processes: list[Process]) -> list[Process]:
        pythons = self._live_pythons(processes)
        return [each for each in pythons if not all(thread.native for thread in each.threads)]

    def _run_on_each(
        self,
        name: str,
        tool: Callable[[int, float], Output],
        processes: list[Process],
        seconds: float,
        optional_pids: Container[int] = (),
    ) -> list[tuple[Process, Output]]:
        """Run a tool on the processes side by side. A failure for `optional_pids` gets no note."""
        deadline = time.monotonic() + seconds

        def run(process: Process) -> Output | None:
            try:
                if (seconds_left := deadline - time.monotonic()) <= 0:
                    raise tools.ToolError(f"there was no time left for {name}")
                return tool(process.pid, seconds_left)
            except tools.ToolError as error:
                if process.pid not in optional_pids:
                    self._add_note(process, str(error))
                return None

        with ThreadPoolExecutor(min(_MOST_CORES_USED, os.cpu_count() or 2) + 1) as pool:
            outputs = list(pool.map(run, processes))
        return [(each, output) for each, output in zip(processes, outputs, strict=True) if output]

    def _set_python_stacks(self, process: Process, dumped: list[DumpedThread]) -> None:
        """Put the stacks on the kernel's threads where the ids match, and on new ones elsewhere."""
        self._observer.files.use_root_of(process.pid)
        by_tid = {thread.tid: thread for thread in process.threads}
        unmatched = [each for each in dumped if each.tid not in by_tid]
        if unmatched and all(each.tid != process.pid for each in dumped):
            named_main = [each for each in unmatched if each.name == "MainThread"]
            (named_main or unmatched)[-1].tid = process.pid  # A dump lists the oldest thread last.
        if any(each.tid not in by_tid for each in dumped):
            # The kernel's other threads may be the very ones that are added below.
            matched = {each.tid for each in dumped}
            process.threads = [each for each in process.threads if each.main or each.tid in matched]
        for index, each in enumerate(dumped):
            thread = by_tid.get(each.tid)
            if thread is None:
                thread = Thread(-index - 1, f"thread {each.ident:#x}")  # No real id is negative.
                process.threads.append(thread)
            thread.name = each.name or ("MainThread" if thread.main else thread.name)
            thread.ident = each.ident
            thread.frames = self._frames_of(each.stack)

    def _frames_of(self, stack: tools.Stack) -> list[Frame]:
        left_out = omitted_frame_indexes(len(stack))
        make_frame = self._observer.files.frame
        frames = [make_frame(*place) for index, place in enumerate(stack) if index not in left_out]
        if left_out:
            frames.insert(left_out.start, placeholder_frame(len(left_out)))
        return frames

    def _set_native_stacks(self, process: Process, stacks: dict[int, list[str]], tool: str) -> None:
        """Set the stacks, and keep for later looks those whose thread has not moved elsewhere."""
        self.dumps[f"{tool}-{process.pid}.json"] = json.dumps(stacks, indent=1)
        for thread in process.threads:
            thread.native = stacks.get(thread.tid, [])
            call = thread.syscall
            if call and self._observer.tree.wait_site(process.pid, thread.tid) in (call.site, ""):
                self._observer.keep_native_stack(process.pid, thread.tid, call.site, thread.native)

    def _merge_signalled_stacks(
        self,
        process: Process,
        from_faulthandler: list[DumpedThread],
        from_agent: list[tuple[int, str, bool, tools.Stack]],
    ) -> None:
        """Take the stacks of whichever has more threads. Only the agent knows names and daemons."""
        names = {ident: name for ident, name, _, _ in from_agent}
        daemons = {ident for ident, _, is_daemon, _ in from_agent if is_daemon}
        dumped = from_faulthandler
        if len(from_agent) > len(from_faulthandler):
            dumped = [DumpedThread(ident, 0, "", stack) for ident, _, _, stack in from_agent]
        if not dumped:
            return
        for each in dumped:
            each.name = names.get(each.ident, each.name)
        self._set_python_stacks(process, dumped)
        for thread in process.threads:
            thread.daemon = thread.ident in daemons

    def _ask_faulthandler(
        self, process: Process, asker: AgentAsker, deadline: float
    ) -> list[DumpedThread]:
        text = asker.dump_all(process)
        dumped = _parse_faulthandler_dump(text)
        if len(dumped) >= _MOST_THREADS_IN_FAULTHANDLER_DUMP and len(process.threads) > 1:
            # A full dump lacks the oldest threads, the main one among them. Each is asked alone.
            oldest = []
            for thread in process.threads[: len(process.threads) - len(dumped)]:
                if time.monotonic() < deadline:
                    send = self._observer.inspector.signal_thread
                    part = asker.dump_one(process, functools.partial(send, process.pid, thread))
                    text += part
                    oldest += _parse_faulthandler_dump(part, thread.tid)
            dumped += reversed(oldest)
        if text:
            self.dumps[f"faulthandler-{process.pid}.txt"] = text
        return dumped


def _has_frames(process: Process) -> bool:
    return any(thread.frames for thread in process.threads)


def _parse_faulthandler_dump(text: str, tid: int = 0) -> list[DumpedThread]:
    from hangcheck.observe.dumps.reader import threads_in

    dumped = []
    for thread in threads_in(text):
        stack = [(frame.file, frame.line, frame.function) for frame in thread.frames]
        dumped.append(DumpedThread(thread.ident, tid, "", stack))
    return dumped
