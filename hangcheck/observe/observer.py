"""Take snapshots of a live tree. Nothing here stops or signals a process.

The inspector reads each process. The observer adds what takes more than one reading: each actor's
activity and age, the agent's records, and the check that nothing ran while a snapshot was taken.
"""

import os
import time
import zlib
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Literal, NamedTuple

from hangcheck import libraries
from hangcheck.model.secrets import in_command, secret_values
from hangcheck.model.snapshot import Process, Snapshot, Task, Thread
from hangcheck.observe import system
from hangcheck.observe.activity import ActivityTracker
from hangcheck.observe.ages import ActorKey, AgeTracker
from hangcheck.observe.bursts import Bursts
from hangcheck.observe.closer import CloseReader
from hangcheck.observe.cpython.marks import Marks
from hangcheck.observe.cpython.reader import LARGEST_THREAD_ID
from hangcheck.observe.files import Files
from hangcheck.observe.history import START_TIME_SLACK_SECONDS, ExceptionHistory
from hangcheck.observe.inspection import LookDepth, SchedulerTotals, View
from hangcheck.observe.journal import Journal
from hangcheck.observe.launchers import identify_rank
from hangcheck.observe.platform import new_inspector
from hangcheck.observe.source.secrets import secrets_in_source
from hangcheck.observe.tree import Member, Tree
from hangcheck.scene.beats import Beats

UNKNOWN_PLACE = "unknown"
"""This is the place of a task that is running, and of any actor in a process that is yet unread."""

_SETTLE_SECONDS = 0.05
_MOST_FILES_SEARCHED_FOR_SECRETS = 500
_MOST_LEADING_PROCESSES = 3
"""Beats and landmarks are read from the first few processes, as the first may be a launcher."""

_PROFILE_GAP_SECONDS = 0.1
_BURST_SAMPLES = 40
_BURST_SECONDS = 0.6
_MOST_BURST_SECONDS = 3 * _BURST_SECONDS
_MOST_BURST_THREADS = 24

_NO_AGENT_NOTE = (
    "Python runs without the agent (under -I, -E or -S, or behind a shell or other launcher), so "
    "fork sites, thread deaths and timers were not recorded"
)


class _LastReading(NamedTuple):
    """How one process was found at the last look."""

    member: Member
    cpu_clock: int | None
    """The process's CPU clock just before it was read."""
    view: View


class Observer:
    def __init__(
        self,
        tree: Tree,
        cwd: str,
        journal: str = "",
        with_locals: bool = False,
        own: tuple[str, ...] = (),
    ) -> None:
        """`journal` is the agents' folder. `own` names installed packages that are the user's."""
        self.tree = tree
        self.inspector = new_inspector(tree)
        self.files = Files(cwd, own)
        self.journal = Journal(journal, self.files, tree.journal_name) if journal else None
        self.history = ExceptionHistory(self.journal) if self.journal else None
        self.close_reader = CloseReader(self.inspector, self.files)
        self.tracker = ActivityTracker(self.close_reader)
        self.ages = AgeTracker()

        # The caller may set these four.
        self.origin: Literal["run", "attach"] = "run"
        self.must_finish = False
        self.samples_crowds = False
        """Set this only for a single look. A watch must see the progress of every task."""
        self.on_secrets: Callable[[set[str]], None] | None = None
        """If set, each look searches for secrets and passes them here, before anything can quote
        its snapshot. --debug needs that. Otherwise the search is made only for a report."""

        self.secrets = secret_values(os.environ)
        """The values to mask, which never enter a snapshot."""
        self.python_pids: set[int] = set()
        """The pids of the processes that ran Python at the last look."""
        self.before_profile: list[Snapshot] = []
        """The quick snapshots that the last profile began with. A move shows only in the next."""

        self._with_locals = with_locals
        self._files_searched_for_secrets: set[str] = set()
        self._native_stacks: dict[tuple[int, int], tuple[str, list[str]]] = {}
        """Native frames that were taken earlier, each with the wait site to which they belong."""
        self._last_readings: dict[int, _LastReading] = {}
        self._clocks_after_last_look: dict[Member, int | None] = {}
        self._ended_orphans = 0

        # These two are from just before the last full snapshot.
        self._members_before: list[Member] = []
        self._totals_before: dict[int, dict[int, SchedulerTotals]] = {}

    # Snapshots

    def take_quick_snapshot(self) -> Snapshot:
        """Read enough to judge progress. A process that has not run is not read again."""
        return self._look(self.tree.members(), LookDepth(), {})

    def take_snapshot(self, settle: float = _SETTLE_SECONDS) -> Snapshot:
        """Read everything, between two checks that no thread has run. A proof rests on that.

        The two checks lie at least `settle` seconds apart.
        """
        return self._take_full_snapshot(settle, {})

    def take_profile(self) -> Snapshot:
        """Sample the busy threads before taking a snapshot, to tell work from spinning."""
        self.before_profile = [self.take_quick_snapshot()]
        time.sleep(_PROFILE_GAP_SECONDS)
        self.before_profile.append(self.take_quick_snapshot())
        bursts = self._sample_bursts(_busiest_threads(self.before_profile[-1]))
        return self._take_full_snapshot(_SETTLE_SECONDS, bursts)

    def _sample_bursts(self, tids_by_pid: dict[int, list[int]]) -> Bursts:
        bursts: Bursts = {}
        if not tids_by_pid:
            return bursts
        began = time.monotonic()
        for taken in range(1, _BURST_SAMPLES + 1):
            for pid, tids in tids_by_pid.items():
                for tid, reading in self.inspector.sample(pid, tids, self.files, False).items():
                    bursts.setdefault((pid, tid), []).append(reading)
            elapsed = time.monotonic() - began
            if elapsed > _MOST_BURST_SECONDS:
                break
            time.sleep(max(0.001, taken * _BURST_SECONDS / _BURST_SAMPLES - elapsed))
        return bursts

    def _take_full_snapshot(self, settle: float, bursts: Bursts) -> Snapshot:
        members = self.tree.members()
        totals = {
            member.pid: self.inspector.read_scheduler_totals(member.pid) for member in members
        }
        settled_at = time.monotonic() + settle
        if self._last_readings:  # Activity since the last look is measured over no less than this.
            time.sleep(settle)
        snapshot = self._look(members, LookDepth(True, self._with_locals), bursts)
        time.sleep(max(0.0, settled_at - time.monotonic()))
        self._members_before = members
        self._totals_before = totals
        self.mark_still_threads(snapshot)
        self._add_report_details(snapshot)
        return snapshot

    def mark_still_threads(self, snapshot: Snapshot) -> None:
        """Mark the threads that have stood still from before the last full snapshot until now.

        Also set whether the snapshot is `closed` and `complete`, over that same time.
        """
        is_closed = len(snapshot.processes) == len(self._members_before)
        has_same_threads = True
        for process in snapshot.processes:
            pid = process.pid
            view = self._last_readings[pid].view
            tids = self.inspector.list_threads(pid)
            before = self._totals_before[pid]
            after = self.inspector.read_scheduler_totals(pid)
            were_all_read = tids is not None and tids <= view.scheduler_totals.keys()
            process.has_unread_threads = not were_all_read and process.state != "zombie"
            has_same_threads &= not process.has_unread_threads and after.keys() == before.keys()
            is_closed &= view.shows_waits
            for thread in process.threads:
                totals = after.get(thread.tid, SchedulerTotals())
                thread.still = (
                    thread.syscall is not None
                    and totals.shows_no_run_since(before.get(thread.tid))
                    and self.tree.wait_site(pid, thread.tid) == thread.syscall.site
                )
        snapshot.closed = self.tree.members() == self._members_before and is_closed
        snapshot.complete = snapshot.closed and has_same_threads

    # Smaller reads, between snapshots

    def read_beats(self, pids: list[int]) -> Beats:
        """Read the progress bars and the main loops of the first few Pythons."""
        if not self._last_readings:  # A program that has always computed has never been read.
            self.take_quick_snapshot()
        beats = Beats(time.time(), [], [])
        for pid in [pid for pid in pids if pid in self.python_pids][:_MOST_LEADING_PROCESSES]:
            bars, loops = self.inspector.read_beats(pid, self.files)
            beats.bars.extend(bars)
            beats.loops.extend(loops)
        return beats

    def sample_marks(self, pids: list[int]) -> None:
        """Tell `ages` which request each thread and task is at just now."""
        now = time.monotonic()
        clocks = {(pid, tid): clock for pid, tid, clock in self.tree.thread_clocks(pids)}
        marks: dict[ActorKey, Marks] = {}
        for pid in self.python_pids.intersection(pids):
            tids = {tid for owner, tid in clocks if owner == pid}
            tids_that_ran = {tid for tid in tids if self.ages.has_run((pid, tid), clocks[pid, tid])}
            by_number = self.inspector.read_marks(pid, tids, tids_that_ran, self.files)
            marks |= {(pid, number): each for number, each in by_number.items()}
        self.ages.note_sample(clocks, marks, now)

    def read_positions(self, keys: list[ActorKey]) -> dict[ActorKey, Hashable]:
        """Return where these threads and tasks are. A thread with no Python code is left out."""
        places: dict[ActorKey, Hashable] = {}
        for pid in {pid for pid, _ in keys}:
            numbers = {number for owner, number in keys if owner == pid}
            task_keys = [number for number in numbers if number > LARGEST_THREAD_ID]
            positions = dict(
                self.inspector.read_thread_positions(pid, numbers.difference(task_keys)) or {}
            )
            if task_keys:
                positions |= self.inspector.read_task_positions(pid, task_keys, self.files)
            is_new_process = pid not in self._last_readings
            for number in numbers if is_new_process else task_keys:
                places[pid, number] = UNKNOWN_PLACE
            places |= {(pid, number): position for number, position in positions.items()}
        return places

    def read_landmark(self, snapshot: Snapshot) -> int:
        """Return a checksum of how far the program has got, which another run would repeat."""
        values: set[str] = set()
        for process in snapshot.processes[:_MOST_LEADING_PROCESSES]:
            values |= self.inspector.read_plain_values(process, self.files)
        return zlib.crc32("\n".join(sorted(values)).encode(errors="replace"))

    def read_reach(self, process: Process, actors: list[Thread | Task], briefly: bool) -> None:
        """Add to the reach of these actors, and check which tasks have stayed still."""
        self.inspector.read_reach(process, actors, self.files, briefly)

    def keep_native_stack(self, pid: int, tid: int, site: str, frames: list[str]) -> None:
        """Give later snapshots these frames, for as long as the thread waits at this site."""
        self._native_stacks[pid, tid] = (site, frames)

    # One look

    def _look(self, members: list[Member], depth: LookDepth, bursts: Bursts) -> Snapshot:
        depth = replace(
            depth, with_secrets=self.on_secrets is not None, samples_crowds=self.samples_crowds
        )
        now = time.monotonic()
        clocks = {member: self.tree.process_clock(member.pid) for member in members}
        views = self._update_views(clocks, depth)
        pids_that_ran = {
            member.pid
            for member, clock in clocks.items()
            if self._clocks_after_last_look.get(member, clock) != clock
        }
        self._clocks_after_last_look = {
            member: self.tree.process_clock(member.pid) for member in members
        }

        snapshot = Snapshot(
            [view.process for view in views], self.origin, time.time(), self.files.cwd
        )
        snapshot.must_finish = self.must_finish
        ended_orphans = self.tree.count_ended_orphans(members)
        snapshot.orphans_ended = ended_orphans > self._ended_orphans
        self._ended_orphans = ended_orphans
        if views:
            self.inspector.finish_look(snapshot.processes, depth.thorough)
        self.ages.update(views, now)
        self.tracker.update(views, now, bursts)
        for process in snapshot.processes:
            self._add_kept_native_stacks(process)
            process.ran_unseen = process.pid in pids_that_ran and _has_no_thread_run(process)
            _clear_proof_evidence(process)
        if self.history and depth.thorough:
            self.history.add_to(snapshot)
            self.secrets |= self.history.secrets
        if self.journal:
            self.journal.forget_all_but(set(self._last_readings))
        self.files.add_source_lines(snapshot)
        if self.on_secrets:
            self.on_secrets(self._find_secrets(snapshot, views))
        return snapshot

    def _update_views(self, clocks: dict[Member, int | None], depth: LookDepth) -> list[View]:
        """Return a view of each member that is still there, and keep those for the next look."""
        views = {
            member.pid: self._copy_view_if_unchanged(member, clock, depth)
            for member, clock in clocks.items()
        }
        last_views = {last.member: last.view for last in self._last_readings.values()}
        to_read = {member: last_views.get(member) for member in clocks if not views[member.pid]}
        for fresh in self.inspector.read_views(to_read, self.files, depth):
            process = fresh.process
            views[process.pid] = fresh
            fresh.is_thorough = depth.thorough
            self._add_journal_entries(fresh)
            if process.rank is None and (identity := identify_rank(fresh.environment, process.pid)):
                process.rank, process.world = identity.rank, identity.world
        self._last_readings = readings = {
            member.pid: _LastReading(member, clock, view)
            for member, clock in clocks.items()
            if (view := views[member.pid])
        }
        self.files.roots = {pid: root for pid, root in self.files.roots.items() if pid in readings}
        self.python_pids = {pid for pid, last in readings.items() if last.view.is_python}
        return [last.view for last in readings.values()]

    def _copy_view_if_unchanged(
        self, member: Member, clock: int | None, depth: LookDepth
    ) -> View | None:
        """Return a copy of the last view, if the process has surely not run since."""
        last = self._last_readings.get(member.pid)
        if not last or last.member != member or last.cpu_clock != clock:
            return None
        view = last.view
        if any(thread.state != "blocked" for thread in view.process.threads):
            return None
        if any(totals.is_coarse for totals in view.scheduler_totals.values()):
            return None
        if depth.thorough and not self._serves_for_full_snapshot(view):
            return None
        threads = [replace(thread) for thread in view.process.threads]
        tasks = [replace(task) for task in view.process.tasks]
        return replace(view, process=replace(view.process, threads=threads, tasks=tasks))

    def _serves_for_full_snapshot(self, view: View) -> bool:
        """The snapshots of `attach` lie seconds apart, so even a full one may reuse a view."""
        others_can_change_it = any(obj.shared for obj in view.process.objects.values())
        return self.origin == "attach" and view.is_thorough and not others_can_change_it

    def _add_journal_entries(self, view: View) -> None:
        process = view.process
        entries = self.journal.read_entries(process.pid) if self.journal else None
        if not entries:
            return
        if not view.is_python and entries.has_alarm_after(time.time()):
            process.alarm = True  # It was set between fork and exec, as a command's time limit.
        is_of_earlier_process = entries.started_at < process.started - START_TIME_SLACK_SECONDS
        is_from_before_exec = view.shows_waits and not view.is_python
        if is_of_earlier_process or is_from_before_exec:
            return
        process.agent = view.is_python = True
        self.secrets |= entries.secrets
        process.fork = entries.fork
        if entries.fork and not view.shows_waits:
            process.forked = True
        process.deaths = entries.deaths + process.deaths
        process.python = str(entries.start.get("version", process.python)).partition(" ")[0]
        if not view.import_path:
            view.system.python = entries.start.get("version", "")
            view.system.executable = entries.start.get("executable", "")
            view.import_path = entries.start.get("path", [])

    def _add_kept_native_stacks(self, process: Process) -> None:
        for thread in process.threads:
            site, frames = self._native_stacks.get((process.pid, thread.tid), ("", []))
            thread.native = frames if thread.syscall and thread.syscall.site == site else []

    # What only a report needs

    def note_secrets_in(self, files: list[str]) -> None:
        """Note the secrets that are written in the user's own code among these files."""
        users_files = [file for file in dict.fromkeys(files) if self.files.is_users_file(file)]
        for file in users_files[:_MOST_FILES_SEARCHED_FOR_SECRETS]:
            self.secrets |= secrets_in_source(self.files.source(file))

    def _find_secrets(self, snapshot: Snapshot, views: list[View]) -> set[str]:
        """Search all the places that a report's secrets come from."""
        files = set(snapshot.sources)
        in_arguments: set[str] = set()
        for view in views:
            self.secrets |= secret_values(view.environment) | view.secrets
            in_arguments |= in_command(view.process.argv)
            files.update(self.inspector.read_module_files(view.process.pid).values())
        self.note_secrets_in(sorted(files - self._files_searched_for_secrets))
        self._files_searched_for_secrets |= files
        return self.secrets | in_arguments

    def _add_report_details(self, snapshot: Snapshot) -> None:
        """Add the description of the system, and the notes on what could not be read."""
        views = [last.view for last in self._last_readings.values()]
        for view in views:
            self.secrets |= secret_values(view.environment) | view.secrets
        if views:
            self._describe_system(snapshot, max(views, key=_likeness_to_users_program))
        pids_by_note: dict[str, list[int]] = {}
        for view in views:
            if view.note:
                pids_by_note.setdefault(view.note, []).append(view.process.pid)
            if view.is_python and not view.process.agent and self.journal:
                pids_by_note.setdefault(_NO_AGENT_NOTE, []).append(view.process.pid)
        snapshot.notes = [process_note(pids, note) for note, pids in pids_by_note.items()]
        snapshot.notes += libraries.known().failures.values()

    def _describe_system(self, snapshot: Snapshot, view: View) -> None:
        snapshot.system = replace(view.system)
        self.files.use_root_of(view.process.pid)
        folders = [
            self.files.openable_path(path) for path in view.import_path if os.path.isabs(path)
        ]
        system.fill_in(snapshot.system, view.process.pid, folders, view.environment)


def process_note(pids: list[int], note: str) -> str:
    """Make a sentence of a clause, as in "Process 812 and 3 more: py-spy is not installed."."""
    more = f" and {len(pids) - 1} more" if len(pids) > 1 else ""
    return f"Process {pids[0]}{more}: {note}."


def _busiest_threads(snapshot: Snapshot) -> dict[int, list[int]]:
    """Return the ids of the Python threads that are worth a burst, by pid. Main ones come first."""
    active = [
        (thread.main, thread.activity.cpu, process.pid, thread.tid)
        for process in snapshot.processes
        for thread in process.threads
        if thread.frames and thread.activity and thread.activity.ran
    ]
    tids_by_pid: dict[int, list[int]] = {}
    for *_, pid, tid in sorted(active, reverse=True)[:_MOST_BURST_THREADS]:
        tids_by_pid.setdefault(pid, []).append(tid)
    return tids_by_pid


def _has_no_thread_run(process: Process) -> bool:
    """A Python thread with no activity is new since the last look, and so has run."""
    activities = (thread.activity for thread in process.threads if thread.activity or thread.frames)
    return all(activity and not activity.ran for activity in activities)


def _clear_proof_evidence(process: Process) -> None:
    """A view may be the copy of an earlier one, and what was found for a proof then is now void."""
    process.newcomers = None
    process.handler_reach = None
    process.has_unread_threads = False
    for actor in process.threads_and_tasks:
        actor.reach = None
        actor.still = False


def _likeness_to_users_program(view: View) -> tuple[bool, bool]:
    """Behind a launcher that is written in Python too, the user's program is the one meant."""
    runs_user_code = any(frame.user for thread in view.process.threads for frame in thread.frames)
    return bool(view.import_path), runs_user_code
