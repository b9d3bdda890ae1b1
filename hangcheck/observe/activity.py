"""Work out what each thread and task has been doing, from one look to the next.

Any change is motion, and sets `Activity.moved`. Whether that motion gets anywhere is a second
question, which `circles.py` answers.
"""

import time
from collections.abc import Hashable
from dataclasses import dataclass, field

from hangcheck.model.snapshot import Activity, Process, Task, Thread
from hangcheck.observe import signs_of_work
from hangcheck.observe.bursts import Bursts, judge_burst
from hangcheck.observe.circles import MOST_TORN_READINGS, CircleDetector
from hangcheck.observe.closer import CloseReader
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.inspection import SchedulerTotals, View
from hangcheck.scene.actors import BUSY

_ActorKey = tuple[int, int]
"""A pid, and a thread's id or a task's key."""

_NEW_REQUEST_SECONDS = 0.1
_PACE_FADE = 0.8
"""A step that is seen late makes the next seem short. So a pace shrinks by at most this factor."""
_MOST_RECENT_POSITIONS = 16
_CLOSE_READS_PER_LOOK = 12
_SERIES_PER_LOOK = 2
"""Only the first few close reads of a look follow an actor that moves, which takes time."""
_MOST_FAILED_COMMANDS = 100_000
"""A larger count was read from a number that had just been freed."""
_TRICKLE_BYTES_PER_SECOND = 4096
"""This is more than a spinner prints, or a poller reads."""


@dataclass(slots=True)
class _ActorRecord:
    """What is remembered of one thread or task from the earlier looks."""

    seen_at: float
    moved_at: float
    circles: CircleDetector
    reading: Reading | None = None
    """The last reading taken at rest, since a poller is now and then caught between sleeps."""
    pace: float = 0.0
    recent_positions: tuple[Hashable, ...] = ()
    """Where the actor's last moves have taken it, the latest first."""
    turns_when_moved: int = 0

    # Only a task has this. A new task may have an old one's address, but has another name.
    task_name: str = ""

    # Only a thread has the rest.
    totals: SchedulerTotals = field(default_factory=SchedulerTotals)
    was_resting: bool = False
    """The thread was at rest when `reading` was taken."""
    io_bytes: int = 0
    bytes_received: int = 0
    queued_items: int = 0
    failed_commands: int = 0
    clients: frozenset[bytes] | None = None
    has_run_user_code: bool = False
    """A thread that does only a library's housekeeping is never said to circle."""
    serves_requests: bool = False
    """The thread has been seen with a request that can be told from the next one."""

    @classmethod
    def first_seen(cls, now: float) -> "_ActorRecord":
        return cls(now, now, CircleDetector(now))

    def finish_look(
        self, activity: Activity, reading: Reading | None, turns: int, now: float
    ) -> None:
        """Note the time of a move, and give the activity its `pace`, `quiet` and `wakeups`."""
        if activity.moved:
            position = reading.position if reading else None
            # Only a loop has a pace. The steps of a start-up say nothing of the wait after them.
            if position in self.recent_positions:
                self.pace = round(max(now - self.moved_at, _PACE_FADE * self.pace), 3)
            else:
                self.pace = 0.0
            self.recent_positions = (position, *self.recent_positions)[:_MOST_RECENT_POSITIONS]
            self.moved_at = now
            self.turns_when_moved = turns
        activity.pace = self.pace
        activity.quiet = round(now - self.moved_at, 3)
        activity.wakeups = turns - self.turns_when_moved
        self.seen_at = now


class ActivityTracker:
    """Compares each look with the ones before it."""

    def __init__(self, close_reader: CloseReader) -> None:
        self._close_reader = close_reader
        self._close_reads_done = 0
        self._records: dict[_ActorKey, _ActorRecord] = {}

    def position(self, pid: int, tid: int) -> Hashable:
        """Return where the thread was last seen at rest."""
        record = self._records.get((pid, tid))
        return record.reading.position if record and record.reading else None

    def shows_new_state(self, pid: int, tid: int, reading: Reading) -> bool:
        """Take in a reading from between two looks, and return whether it shows progress."""
        record = self._records.get((pid, tid))
        return record is not None and record.circles.note_variables(reading, time.monotonic())

    def update(self, views: list[View], now: float, bursts: Bursts) -> None:
        """Give each thread and task its Activity. One that is new since the last look has none."""
        old_records = self._records
        self._records = {}
        self._close_reads_done = 0
        for view in views:
            for thread in view.process.threads:
                key = (view.process.pid, thread.tid)
                if record := old_records.get(key):
                    self._follow_thread(view, thread, record, bursts.get(key, []), now)
                self._records[key] = record or _record_new_thread(view, thread, now)
            for task in view.process.tasks:
                key = (view.process.pid, task.key)
                name = "" if task.runtime else task.name
                record = old_records.get(key)
                if not record or record.task_name != name:
                    record = _ActorRecord.first_seen(now)
                    record.task_name = name
                self._follow_task(key, task, record, view.readings.get(task.key), now)
                self._records[key] = record

    def _follow_task(
        self, key: _ActorKey, task: Task, record: _ActorRecord, reading: Reading | None, now: float
    ) -> None:
        if record.reading and reading:
            moved = _differs(record.reading, reading)
            task.activity = Activity(round(now - record.seen_at, 3), moved=moved)
            if any(frame.loop and frame.user for frame in task.frames):
                wakeups = 1 if moved else 0
                self._judge_circling(key, task.activity, record.circles, [reading], wakeups, now)
            record.finish_look(task.activity, reading, 0, now)
        record.reading = reading

    def _follow_thread(
        self, view: View, thread: Thread, record: _ActorRecord, burst: list[Reading], now: float
    ) -> None:
        process = view.process
        reading = view.readings.get(thread.tid)
        totals = _totals_with_turns(view, thread, record)
        io_bytes = view.io_bytes.get(thread.tid, record.io_bytes)
        activity = thread.activity = _measure_activity(thread, record, totals, reading, now)
        judge_burst(thread, activity, burst)

        _note_failed_commands(process, thread, record, now)
        if self._takes_in_data(process, thread, record, reading, io_bytes, totals, now):
            activity.moved = True
            record.circles.note_work(now)
        if activity.ran and _is_fed_within_one_call(thread, record.reading, reading):
            record.circles.note_work(now)

        is_in_user_code = any(frame.user for frame in thread.frames)
        record.has_run_user_code |= is_in_user_code
        if thread.request and (thread.request.identity or thread.request.key):
            record.serves_requests = True
        if record.serves_requests and _has_finished_request(thread, is_in_user_code):
            record.circles = CircleDetector(now)  # Each request is a new state.
        elif reading and record.has_run_user_code:
            key = (process.pid, thread.tid)
            wakeups = totals.turns - record.totals.turns
            self._judge_circling(key, activity, record.circles, [*burst, reading], wakeups, now)

        record.finish_look(activity, reading, totals.turns, now)
        is_resting = _is_resting(thread)
        is_caught_between_rests = record.was_resting and not is_resting and not activity.moved
        if reading and not is_caught_between_rests:
            record.reading = reading
            record.was_resting = is_resting
        record.totals = totals
        record.io_bytes = io_bytes

    def _takes_in_data(
        self,
        process: Process,
        thread: Thread,
        record: _ActorRecord,
        reading: Reading | None,
        io_bytes: int,
        totals: SchedulerTotals,
        now: float,
    ) -> bool:
        """Return whether the thread has consumed or moved data, or may have done so unseen."""
        bytes_received = signs_of_work.count_bytes_received(process, thread)
        has_received = bytes_received > record.bytes_received > 0
        record.bytes_received = bytes_received or record.bytes_received
        queued_items = signs_of_work.count_queued_items(process, thread)
        is_draining_queue = 0 < queued_items < record.queued_items
        record.queued_items = queued_items

        polls = bool(reading and reading.polls) or signs_of_work.polls_in_native_code(thread)
        if polls or not (thread.activity and thread.activity.ran):
            return False
        new_bytes = io_bytes - record.io_bytes
        turns_since_move = totals.turns - record.turns_when_moved
        return (
            process.opaque
            or has_received
            or is_draining_queue
            or new_bytes > _TRICKLE_BYTES_PER_SECOND * (1 + now - record.seen_at)
            or (new_bytes > 0 and signs_of_work.works_out_of_sight(process, thread, reading))
            or signs_of_work.runs_unread_event_loop(process, thread, reading)
            or signs_of_work.has_woken_early(
                process, thread, turns_since_move, now - record.moved_at
            )
            or self._has_new_clients(process, thread, record)
        )

    def _has_new_clients(self, process: Process, thread: Thread, record: _ActorRecord) -> bool:
        """A short request between two of a server's timed polls leaves no other trace."""
        if not (thread.syscall and thread.syscall.timed):
            return False
        before = record.clients
        ports = signs_of_work.listening_ports(process, thread)
        record.clients = self._close_reader.list_recent_clients(process.pid, ports)
        return before is not None and not record.clients <= before

    def _judge_circling(
        self,
        key: _ActorKey,
        activity: Activity,
        circles: CircleDetector,
        readings: list[Reading],
        wakeups: int,
        now: float,
    ) -> None:
        """Give the detector this look's readings, and closer ones if those show nothing new."""
        is_busy = activity.cpu >= BUSY
        if activity.ran:
            for reading in readings:
                circles.add_reading(reading, {}, is_busy, now)
            if circles.needs_close_reading and self._close_reads_done < _CLOSE_READS_PER_LOOK:
                self._read_closely(key, activity, circles, readings, now)
        if is_busy and circles.needs_close_reading:
            circles.check_native_call(lambda: self._close_reader.repeats_natively(key[1]), now)
        circles.judge(activity, is_busy, wakeups, now)

    def _read_closely(
        self,
        key: _ActorKey,
        activity: Activity,
        circles: CircleDetector,
        readings: list[Reading],
        now: float,
    ) -> None:
        """Read on while one of two doubts is open, since this look may be the last.

        New data may be real, or a torn read. On a loaded machine, one read has time for too few
        readings to tell, and an old change would then pass for a move at a later look.

        A busy thread that goes from line to line with the same data may be spinning. The count of
        readings that shows it begins again at each new line, and chance decides how late in a read
        a loop is first caught at one of its brief lines.
        """
        is_busy = activity.cpu >= BUSY
        may_take_time = self._close_reads_done < _SERIES_PER_LOOK
        wants_series = activity.moved and may_take_time and not is_busy
        self._close_reads_done += 1
        lines = {reading.user_position for reading in readings}
        has_stored_any = False
        for _ in range(MOST_TORN_READINGS + 1):
            close = self._close_reader.read(*key, is_busy, wants_series)
            for reading in close.readings:
                has_stored = circles.add_reading(reading, close.file_states, is_busy, now)
                activity.moved |= has_stored and not reading.polls
                has_stored_any |= has_stored
                lines.add(reading.user_position)
            may_spin = is_busy and may_take_time and len(lines) > 1 and circles.may_yet_repeat
            if has_stored_any or not (circles.may_have_stored or may_spin):
                return
            wants_series |= may_spin


def _record_new_thread(view: View, thread: Thread, now: float) -> _ActorRecord:
    record = _ActorRecord.first_seen(now)
    record.totals = view.scheduler_totals.get(thread.tid, SchedulerTotals())
    record.turns_when_moved = record.totals.turns
    record.reading = view.readings.get(thread.tid)
    record.recent_positions = (record.reading.position,) if record.reading else ()
    record.was_resting = _is_resting(thread)
    record.io_bytes = view.io_bytes.get(thread.tid, 0)
    record.bytes_received = signs_of_work.count_bytes_received(view.process, thread)
    return record


def _totals_with_turns(view: View, thread: Thread, record: _ActorRecord) -> SchedulerTotals:
    """Where turns are not counted, a thread in `time.sleep` is taken to wake once for each look."""
    totals = view.scheduler_totals.get(thread.tid, SchedulerTotals())
    if not totals.is_coarse:
        return totals
    sleeps = bool(thread.frames) and "time.sleep" in thread.frames[0].calls
    return totals._replace(turns=record.totals.turns + (1 if sleeps else 0))


def _measure_activity(
    thread: Thread,
    record: _ActorRecord,
    totals: SchedulerTotals,
    reading: Reading | None,
    now: float,
) -> Activity:
    """Return the thread's use of the CPU since the last look, and whether it has moved."""
    seconds = max(now - record.seen_at, 1e-6)
    running_ns = totals.running_ns - record.totals.running_ns
    queued_ns = totals.queued_ns - record.totals.queued_ns
    # Time spent waiting for a CPU is left out, so that a loaded machine does not hide work. A tenth
    # of the interval always counts.
    share = running_ns / max(seconds * 1e9 - queued_ns, seconds * 1e8)
    may_have_run_unseen = totals.is_coarse and reading is not None
    ran = totals != record.totals or may_have_run_unseen
    activity = Activity(round(seconds, 3), round(min(share, 1), 3), ran)
    activity.load = round(totals.running_ns / 1e9 / max(time.time() - thread.born, 0.1), 3)
    activity.moved = ran and _has_moved(thread, record, reading)
    return activity


def _has_moved(thread: Thread, record: _ActorRecord, reading: Reading | None) -> bool:
    """Return whether a thread that has run did more than tick."""
    last = record.reading
    if reading is None or last is None:
        # With no Python stack to compare, only a timed wait can be told to be a mere tick.
        return not (thread.syscall and thread.syscall.timed)
    if reading.polls and last.polls:
        return _differs(last, reading)
    is_resting = _is_resting(thread)
    if is_resting == record.was_resting:
        return _differs(last, reading) or signs_of_work.is_in_untimed_wait(thread)
    if is_resting:
        return True
    # A poller that is caught between two sleeps is at another line, so only its variables can tell.
    old_values = last.all_values
    return any(old_values.get(name, value) != value for name, value in reading.all_values.items())


def _note_failed_commands(
    process: Process, thread: Thread, record: _ActorRecord, now: float
) -> None:
    """The count is the whole process's. It goes to each thread that is inside `subprocess`."""
    new_failures = process.failed_children - record.failed_commands
    record.failed_commands = process.failed_children
    if 0 < new_failures < _MOST_FAILED_COMMANDS:
        if any(frame.module == "subprocess" for frame in thread.frames):
            record.circles.note_failed_commands(new_failures, now)


def _is_fed_within_one_call(thread: Thread, last: Reading | None, reading: Reading | None) -> bool:
    """Return whether a thread that has run is still at the user's same line, awaiting more data."""
    if not last or not reading or last.user_position != reading.user_position:
        return False
    return signs_of_work.is_woken_only_from_outside(thread)


def _has_finished_request(thread: Thread, is_in_user_code: bool) -> bool:
    """Return whether a server's thread has just begun a request, or is between two."""
    if thread.request:
        return thread.request.seconds < _NEW_REQUEST_SECONDS
    return not is_in_user_code


def _is_resting(thread: Thread) -> bool:
    return thread.state != "running" and not thread.wants_gil


def _differs(old: Reading, new: Reading) -> bool:
    return old.position != new.position or old.all_values != new.all_values
