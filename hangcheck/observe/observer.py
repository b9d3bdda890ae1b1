"""Take snapshots of a live tree. Nothing here stops or signals a process."""

import os
import time
import zlib
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Literal

from hangcheck import libraries
from hangcheck.model.secrets import in_command, secret_values
from hangcheck.model.snapshot import Process, Snapshot, Task, Thread
from hangcheck.observe import system
from hangcheck.observe.activity import Tracker
from hangcheck.observe.ages import Ages, Key
from hangcheck.observe.closer import Closer
from hangcheck.observe.cpython.marks import Marks
from hangcheck.observe.cpython.reader import LARGEST_ID
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.files import Files
from hangcheck.observe.history import History
from hangcheck.observe.inspection import Counters, Depth, View
from hangcheck.observe.journal import Journal
from hangcheck.observe.launchers import identify
from hangcheck.observe.platform import new_inspector
from hangcheck.observe.source.secrets import in_source
from hangcheck.observe.tree import Member, Tree
from hangcheck.scene.beats import Beats

UNKNOWN_PLACE = "unknown"
"""That of a task that is running, or of a process that has never been read."""

_BRACKET = 0.05
_MOST_SEARCHED = 500
_MOST_BEATING = 3
_BURST_SAMPLES, _BURST_SECONDS, _BURST_THREADS = 40, 0.6, 24


class Observer:
    def __init__(
        self,
        tree: Tree,
        cwd: str,
        journal: str = "",
        with_locals: bool = False,
        own: tuple[str, ...] = (),
    ) -> None:
        self.tree, self.inspector = tree, new_inspector(tree)
        self.files = Files(cwd, own)
        self.journal = Journal(journal, self.files, tree.alias) if journal else None
        self.history = History(self.journal) if self.journal else None
        self.secrets = secret_values(os.environ)
        """The values to mask, which never enter a snapshot."""
        self.on_secrets: Callable[[set[str]], None] | None = None
        """If set, each look searches for secrets and passes them here, before anything can quote
        its snapshot. --debug needs that. Otherwise the search is made only for a report."""
        self._searched_files: set[str] = set()
        self.natives: dict[tuple[int, int], tuple[str, list[str]]] = {}
        """Native frames taken earlier, with the wait site that they belong to."""
        self.pythons: set[int] = set()
        self.before_profile: list[Snapshot] = []
        """The quick snapshots that the last profile began with. A move shows only in the next."""
        self.origin: Literal["run", "attach"] = "run"
        self.must_finish = False
        self._with_locals = with_locals
        self.closer = Closer(self.inspector, self.files)
        self.tracker = Tracker(self.closer)
        self.ages = Ages()
        self._bracket: tuple[list[Member], dict[int, dict[int, Counters]]] = ([], {})
        self._last: dict[int, tuple[Member, int | None, View]] = {}
        self._final_clocks: dict[Member, int | None] = {}
        """Each process's CPU clock, once the last snapshot had read all its threads' clocks."""
        self._orphans = 0

    def take_quick_snapshot(self) -> Snapshot:
        """Read enough to judge progress. A process that has not run is not read again."""
        return self._read(self.tree.members(), Depth(), {})

    def take_snapshot(self, settle: float = _BRACKET) -> Snapshot:
        """Read everything, between two checks that no thread has run. A proof rests on that."""
        return self._bracketed(settle, {})

    def profile(self) -> Snapshot:
        """Sample the busy threads before taking a snapshot, to tell work from spinning."""
        self.before_profile = [self.take_quick_snapshot()]
        time.sleep(0.1)
        self.before_profile.append(self.take_quick_snapshot())
        busy = [
            (thread.main, thread.activity.cpu, process.pid, thread.tid)
            for process in self.before_profile[-1].processes
            for thread in process.threads
            if thread.frames and thread.activity and thread.activity.ran
        ]
        chosen: dict[int, list[int]] = {}
        for *_, pid, tid in sorted(busy, reverse=True)[:_BURST_THREADS]:
            chosen.setdefault(pid, []).append(tid)
        bursts: dict[tuple[int, int], list[Reading]] = {}
        started = time.monotonic()
        for step in range(_BURST_SAMPLES if chosen else 0):
            for pid, tids in chosen.items():
                for tid, reading in self.inspector.sample(pid, tids, self.files, False).items():
                    bursts.setdefault((pid, tid), []).append(reading)
            elapsed = time.monotonic() - started
            if elapsed > 3 * _BURST_SECONDS:
                break
            time.sleep(max(0.001, (step + 1) * _BURST_SECONDS / _BURST_SAMPLES - elapsed))
        return self._bracketed(_BRACKET, bursts)

    def _bracketed(self, settle: float, bursts: dict[tuple[int, int], list[Reading]]) -> Snapshot:
        members = self.tree.members()
        before = {member.pid: self.inspector.counters(member.pid) for member in members}
        settled = time.monotonic() + settle
        if self._last:  # What ran since the last snapshot is measured over no less than this.
            time.sleep(settle)
        snapshot = self._read(members, Depth(True, self._with_locals), bursts)
        time.sleep(max(0.0, settled - time.monotonic()))
        self._bracket = (members, before)
        self.mark_still_threads(snapshot)
        self.describe(snapshot)
        return snapshot

    def mark_still_threads(self, snapshot: Snapshot) -> None:
        """Mark the threads that have stood still from before the last full snapshot until now."""
        members, before = self._bracket
        snapshot.complete = snapshot.closed = len(snapshot.processes) == len(members)
        for process in snapshot.processes:
            pid, view = process.pid, self._last[process.pid][2]
            tids, after = self.inspector.threads(pid), self.inspector.counters(pid)
            is_read = tids is not None and tids <= view.counters.keys()
            process.has_unread_threads = not is_read and process.state != "zombie"
            snapshot.complete &= not process.has_unread_threads
            snapshot.closed &= view.readable
            snapshot.complete &= after.keys() == before[pid].keys()
            for thread in process.threads:
                thread.still = bool(
                    thread.syscall
                    and after.get(thread.tid, Counters()).stands(before[pid].get(thread.tid))
                    and self.tree.wait_site(pid, thread.tid) == thread.syscall.site
                )
        snapshot.closed &= self.tree.members() == members
        snapshot.complete &= snapshot.closed

    def read_beats(self, pids: list[int]) -> Beats:
        """Read the rhythms of the first few Pythons, since the first may be only a launcher."""
        if not self._last:  # A program that has always computed has never been read.
            self.take_quick_snapshot()
        beats = Beats(time.time(), [], [])
        for pid in [pid for pid in pids if pid in self.pythons][:_MOST_BEATING]:
            bars, loops = self.inspector.beats(pid, self.files)
            beats.bars.extend(bars)
            beats.loops.extend(loops)
        return beats

    def sample_marks(self, pids: list[int]) -> None:
        now = time.monotonic()
        clocks = {(pid, tid): clock for pid, tid, clock in self.tree.thread_clocks(pids)}
        marks: dict[Key, Marks] = {}
        for pid in self.pythons.intersection(pids):
            tids = {tid for owner, tid in clocks if owner == pid}
            ran = {tid for tid in tids if self.ages.has_run((pid, tid), clocks[pid, tid])}
            found = self.inspector.marks(pid, tids, ran, self.files)
            marks |= {(pid, key): each for key, each in found.items()}
        self.ages.note_sample(clocks, marks, now)

    def read_places(self, keys: list[Key]) -> dict[Key, Hashable]:
        """Where these threads and tasks are. A thread that runs no Python code is left out."""
        found: dict[Key, Hashable] = {}
        for pid in {pid for pid, _ in keys}:
            numbers = {number for owner, number in keys if owner == pid}
            tasks = [number for number in numbers if number > LARGEST_ID]
            places = self.inspector.positions(pid, numbers.difference(tasks))
            if pid not in self._last:  # The process is new, so it needs a snapshot.
                found |= {(pid, number): UNKNOWN_PLACE for number in numbers}
            found |= {(pid, number): UNKNOWN_PLACE for number in tasks}
            read = dict(places or {})
            read |= self.inspector.task_positions(pid, tasks, self.files) if tasks else {}
            found |= {(pid, number): place for number, place in read.items()}
        return found

    def read_landmark(self, snapshot: Snapshot) -> int:
        """A checksum of how far the program has got, which another run of it would repeat."""
        found = (
            self.inspector.plain_values(p, self.files) for p in snapshot.processes[:_MOST_BEATING]
        )
        return zlib.crc32("\n".join(sorted(set().union(*found))).encode(errors="replace"))

    def read_reach(self, process: Process, parties: list[Thread | Task], briefly: bool) -> None:
        self.inspector.survey(process, parties, self.files, briefly)

    def _unchanged(self, member: Member, clock: int | None, depth: Depth) -> View | None:
        """Return a copy of the last view, if the process has not run since."""
        was, old_clock, last = self._last.get(member.pid, (None, None, None))
        if not last or (was, old_clock) != (member, clock):
            return None
        rests = all(thread.state == "blocked" for thread in last.process.threads)
        is_coarse = any(counters.is_coarse for counters in last.counters.values())
        if not rests or is_coarse or (depth.thorough and not self._is_reusable(last)):
            return None
        threads = [replace(thread) for thread in last.process.threads]
        tasks = [replace(task) for task in last.process.tasks]
        return replace(last, process=replace(last.process, threads=threads, tasks=tasks))

    def _views(self, clocks: dict[Member, int | None], depth: Depth) -> dict[int, View | None]:
        found = {each.pid: self._unchanged(each, clock, depth) for each, clock in clocks.items()}
        known = {member: view for member, _, view in self._last.values()}
        stale = {member: known.get(member) for member in clocks if not found[member.pid]}
        for view in self.inspector.views(stale, self.files, depth):
            found[pid := view.process.pid], view.thorough = view, depth.thorough
            self._add_history(view)
            if view.process.rank is None and (rank := identify(view.environment, pid)):
                view.process.rank, view.process.world = rank.rank, rank.world
        return found

    def _is_reusable(self, view: View) -> bool:
        """The snapshots of `attach` lie seconds apart, so even a full one may reuse a view."""
        shares = any(obj.shared for obj in view.process.objects.values())  # Others can change it.
        return self.origin == "attach" and view.thorough and not shares

    def _read(
        self, members: list[Member], depth: Depth, bursts: dict[tuple[int, int], list[Reading]]
    ) -> Snapshot:
        depth = replace(depth, with_secrets=self.on_secrets is not None)
        now, clocks = time.monotonic(), {member: self.tree.cpu(member.pid) for member in members}
        found = self._views(clocks, depth)
        seen = {m.pid: (m, clock, view) for m, clock in clocks.items() if (view := found[m.pid])}
        moved = {m.pid for m, clock in clocks.items() if self._final_clocks.get(m, clock) != clock}
        self._final_clocks = {member: self.tree.cpu(member.pid) for member in members}
        self._last = seen
        self.files.roots = {pid: root for pid, root in self.files.roots.items() if pid in seen}
        views = [view for *_, view in seen.values()]
        self.pythons = {view.process.pid for view in views if view.is_python}
        snapshot = Snapshot([v.process for v in views], time=time.time(), cwd=self.files.cwd)
        snapshot.origin, snapshot.must_finish = self.origin, self.must_finish
        before, self._orphans = self._orphans, self.tree.ended_orphans(members)
        snapshot.orphans_ended = self._orphans > before
        if views:
            self.inspector.connect(snapshot.processes, depth.thorough)
        self.ages.update(views, now)
        self.tracker.update(views, now, bursts)
        for process in snapshot.processes:
            self._add_natives(process)
            known = (t.activity for t in process.threads if t.activity or t.frames)
            process.ran_unseen = process.pid in moved and all(a and not a.ran for a in known)
            process.newcomers = process.handler_reach = None
            process.has_unread_threads = False
            for party in (
                process.threads_and_tasks
            ):  # What an earlier snapshot found of these holds no more.
                party.reach, party.still = None, False
        if self.history and depth.thorough:
            self.history.add_to(snapshot)
            self.secrets |= self.history.secrets
        if self.journal:
            self.journal.keep_only(set(seen))
        self.files.annotate(snapshot)
        if self.on_secrets:
            self.on_secrets(self._find_secrets(snapshot, views))
        return snapshot

    def _find_secrets(self, snapshot: Snapshot, views: list[View]) -> set[str]:
        """Search all the places that a report's secrets come from."""
        files, in_arguments = set(snapshot.sources), set[str]()
        for view in views:
            self.secrets |= secret_values(view.environment) | view.secrets
            in_arguments |= in_command(view.process.argv)
            files.update(self.inspector.modules(view.process.pid).values())
        self.note_secrets_in(sorted(files - self._searched_files))
        self._searched_files |= files
        return self.secrets | in_arguments

    def _add_history(self, view: View) -> None:
        process = view.process
        entries = self.journal.entries(process.pid) if self.journal else None
        if entries and not view.is_python and (entries.alarm < 0 or entries.alarm > time.time()):
            process.alarm = True  # set between fork and exec, as a time limit for a command
        # An earlier process with this pid may have left the journal, or this one before an exec.
        if (
            not entries
            or entries.time < process.started - 2
            or (view.readable and not view.is_python)
        ):
            return
        process.agent = view.is_python = True
        self.secrets |= entries.secrets
        process.fork = entries.fork
        process.forked = process.forked or (entries.fork is not None and not view.readable)
        process.deaths = entries.deaths + process.deaths
        process.python = str(entries.start.get("version", process.python)).partition(" ")[0]
        if not view.import_path:
            view.system.python = entries.start.get("version", "")
            view.system.executable = entries.start.get("executable", "")
            view.import_path = entries.start.get("path", [])

    def _add_natives(self, process: Process) -> None:
        for thread in process.threads:
            site, frames = self.natives.get((process.pid, thread.tid), ("", []))
            thread.native = frames if thread.syscall and thread.syscall.site == site else []

    def note_secrets_in(self, files: list[str]) -> None:
        """Note the secrets that are written in the user's own code among these files."""
        own = [file for file in dict.fromkeys(files) if self.files.is_own(file)]
        for file in own[:_MOST_SEARCHED]:
            self.secrets |= in_source(self.files.source(file))

    def describe(self, snapshot: Snapshot) -> None:
        """Add what only a report needs: the system, and notes on what could not be read."""
        views = [view for *_, view in self._last.values()]
        for view in views:
            self.secrets |= secret_values(view.environment) | view.secrets
        # Behind a launcher that is written in Python too, the user's program is the one meant.
        ranked = sorted(
            views,
            key=lambda view: (
                not view.import_path,
                not any(frame.user for t in view.process.threads for frame in t.frames),
            ),
        )
        for view in ranked[:1]:
            snapshot.system = replace(view.system)
            self.files.enter(view.process.pid)
            folders = [self.files.find(path) for path in view.import_path if os.path.isabs(path)]
            system.complete(snapshot.system, view.process.pid, folders, view.environment)
        notes: dict[str, list[int]] = {}
        for view in views:
            if view.note:
                notes.setdefault(view.note, []).append(view.process.pid)
            if view.is_python and not view.process.agent and self.journal:
                notes.setdefault(_NO_AGENT, []).append(view.process.pid)
        snapshot.notes = [process_note(pids, note) for note, pids in notes.items()]
        snapshot.notes += libraries.known().failures.values()


_NO_AGENT = (
    "it runs without the agent (python -I, -E or -S, or behind a shell or other launcher), so "
    "fork sites, thread deaths and timers were not recorded"
)


def process_note(pids: list[int], note: str) -> str:
    more = f" and {len(pids) - 1} more" if len(pids) > 1 else ""
    return f"Process {pids[0]}{more}: {note}."
