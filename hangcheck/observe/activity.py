"""What each thread and task has been doing, from one look to the next.

Any change is motion, and sets `Activity.moved`. Whether that motion gets anywhere is a second
question, which `circles.py` answers.
"""

import itertools
import sys
import time
from collections.abc import Hashable
from dataclasses import dataclass, field

from hangcheck.libraries import known
from hangcheck.model.snapshot import Activity, Process, Thread
from hangcheck.observe.circles import Course
from hangcheck.observe.closer import Closer
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.inspection import Counters, View
from hangcheck.scene.actors import BUSY

_FEWEST_SAMPLES = 8
_NEW_REQUEST, _FADE = 0.1, 0.8
_MOST_PLACES, _MOST_CLOSE = 16, 12
_MOST_FAILED = 100_000
"""A larger count was read from a number that had just been freed."""
_TRICKLE = 4096
"""Bytes a second: more than a spinner prints, or a poller reads."""


@dataclass(slots=True)
class _Record:
    time: float
    since: float
    """When it was last seen to move."""
    course: Course
    counters: Counters = field(default_factory=Counters)
    turns: int = 0
    """The thread's turns on a CPU at `since`."""
    reading: Reading | None = None
    """The last reading taken at rest, since a poller is now and then caught between sleeps."""
    resting: bool = False
    traffic: int = 0
    received: int = 0
    backlog: int = 0
    pace: float = 0.0
    places: tuple[Hashable, ...] = ()
    """Where its last moves have taken it."""
    name: str = ""
    runs_own_code: bool = False
    """The user's code has been seen on the stack. A library's housekeeping has no course."""
    serves: bool = False
    """The thread has been seen with a request that can be told from the next one."""
    failed: int = 0
    clients: frozenset[bytes] | None = None


def _differs(old: Reading, new: Reading) -> bool:
    return old.position != new.position or old.all_values != new.all_values


def _settled(samples: list[Reading]) -> bool:
    """Whether the later samples only repeat the earlier ones, in place and in every variable."""
    half = len(samples) // 2
    seen: tuple[dict[Hashable, list[Hashable]], ...] = ({}, {})
    for index, sample in enumerate(samples):
        for name, value in (*sample.all_values.items(), ("position", sample.position)):
            seen[index >= half].setdefault(name, []).append(value)
    return all(
        not set(values).isdisjoint(seen[1][name]) and len({*values, *seen[1][name]}) <= half
        for name, values in seen[0].items()
        # A helper that was caught only now and then has not shown all its values.
        if min(len(values), len(seen[1].get(name, ()))) >= max(2, half // 3)
    )


def _woke_for_a_reason(thread: Thread) -> bool:
    """An untimed wait ends only because data, a lock or a child's end has come."""
    return bool(thread.syscall and not thread.syscall.timed)


def _woke_from_outside(thread: Thread) -> bool:
    """Whoever wakes a thread through a lock of their own process must show progress themselves."""
    call = thread.syscall
    is_for_data = call is not None and call.call not in ("futex", "sleep") and not call.timed
    return is_for_data or bool(call and call.shared and not call.timed)


def _woke_early(process: Process, thread: Thread, turns: int, seconds: float) -> bool:
    """A poll has ended more often than its time limit explains, so data or clients came."""
    call = thread.syscall
    if call is None or call.call != "poll" or not call.limit:
        return False
    ends = map(process.descriptors.get, call.fds)
    if not call.write_fds and all(end and end.kind == "event" for end in ends):
        return False  # Only its peers wake it, as when gRPC's threads take turns to poll.
    expiries = seconds / call.limit
    return turns > 1.5 * expiries + 2 or (turns > 0 and expiries < 0.2)


def _received(process: Process, thread: Thread) -> int:
    ends = map(process.descriptors.get, thread.syscall.fds if thread.syscall else ())
    return sum(end.received for end in ends if end)


def _backlog(process: Process, thread: Thread) -> int:
    """How much lies in the queues that the thread has to do with."""
    keys = {key for frame in thread.frames for key in frame.refs.values()} & process.objects.keys()
    return sum(process.objects[key].values.get("size", 0) for key in keys)


def _works_out_of_sight(process: Process, thread: Thread, reading: Reading | None) -> bool:
    """Native code paces itself, and its variables cannot be seen; so any I/O is taken for work."""
    call = thread.syscall
    if call is None or not call.timed or call.call == "futex":
        return False
    if reading is None or not thread.frames:
        return not process.python and call.call == "sleep"
    calls = thread.frames[0].calls
    if call.call == "sleep":
        return bool(calls) and "time.sleep" not in calls and "select.select" not in calls
    ends = map(process.descriptors.get, call.fds)
    return any(end and end.kind == "pipe" and end.writers != [process.pid] for end in ends)


def _polls_natively(thread: Thread) -> bool:
    """Native code sleeps between two tries for a lock, as SQLite does."""
    if not thread.syscall or thread.syscall.call != "sleep" or not thread.frames:
        return False
    calls = (name.rpartition(".") for name in thread.frames[0].calls)
    return any(known().has_trait("polls", owner, method) for owner, _, method in calls)


def _schedules_unseen(process: Process, thread: Thread, reading: Reading | None) -> bool:
    """A third party's event loop, whose coroutines or callbacks are not read. Its timers may be
    mere ticks or all the work that there is, and what cannot be judged is not stalled."""
    call, top = thread.syscall, next(iter(thread.frames), None)
    if not call or call.call != "poll" or not top or (reading and reading.is_whole):
        return False
    caller = next((f for f in thread.frames if f.module not in ("selectors", "select")), top)
    package = caller.module.partition(".")[0]
    library = known().of_module(caller.module)
    if not package or package in sys.stdlib_module_names or (library and library.threads):
        return False
    ends = map(process.descriptors.get, call.fds)
    if all(end and end.kind == "pipe" and process.pid not in end.writers for end in ends):
        return False  # It only reads a child's output. A loop would have a way to wake itself.
    return call.timed and (len(call.fds) > 1 or call.name.startswith("epoll"))


class Tracker:
    def __init__(self, closer: Closer) -> None:
        self._closer, self._close_left = closer, 0
        self._records: dict[tuple[int, int], _Record] = {}

    def position(self, pid: int, tid: int) -> Hashable:
        """Where the thread was last seen at rest."""
        record = self._records.get((pid, tid))
        return record.reading.position if record and record.reading else None

    def shows_new_state(self, pid: int, tid: int, reading: Reading) -> bool:
        """Whether a reading between two looks has a thread's variables as they never were."""
        record = self._records.get((pid, tid))
        return record is not None and record.course.note_variables(reading, time.monotonic())

    def update(
        self, views: list[View], now: float, bursts: dict[tuple[int, int], list[Reading]]
    ) -> None:
        """Give each thread and task its Activity. One that is new since the last look has none."""
        old, self._records, self._close_left = self._records, {}, _MOST_CLOSE
        for view in views:
            pid = view.process.pid
            for thread in view.process.threads:
                key = (pid, thread.tid)
                burst = bursts.get(key, [])
                self._records[key] = self._follow_thread(view, thread, old.get(key), burst, now)
            for task in view.process.tasks:
                key = (pid, task.key)
                name = "" if task.runtime else task.name  # A new one may have an old one's address.
                record = last if (last := old.get(key)) and last.name == name else None
                record = self._records[key] = record or _Record(
                    now, now, Course.beginning(now), name=name
                )
                reading = view.readings.get(task.key)
                if record.reading and reading:
                    moved = _differs(record.reading, reading)
                    task.activity = Activity(round(now - record.time, 3), moved=moved)
                    if any(frame.loop and frame.user for frame in task.frames):
                        self._follow_course(key, task.activity, record, [reading], int(moved), now)
                    self._close(task.activity, record, reading, 0, now)
                record.reading = reading

    def _follow_thread(
        self, view: View, thread: Thread, record: _Record | None, burst: list[Reading], now: float
    ) -> _Record:
        counters, reading = view.counters.get(thread.tid, Counters()), view.readings.get(thread.tid)
        if counters.is_coarse and record:  # One that is in a sleep is taken to wake from it.
            sleeps = bool(thread.frames) and "time.sleep" in thread.frames[0].calls
            counters = counters._replace(turns=record.counters.turns + sleeps)
        traffic = view.traffic.get(thread.tid, record.traffic if record else 0)
        resting = thread.state != "running" and not thread.wants_gil
        if record is None:
            return _Record(
                now,
                now,
                Course.beginning(now),
                counters,
                counters.turns,
                reading,
                resting,
                traffic,
                _received(view.process, thread),
                places=(reading.position,) if reading else (),
            )
        activity = thread.activity = self._thread(thread, record, counters, reading, resting, now)
        self._judge_burst(thread, burst)
        process, key = view.process, (view.process.pid, thread.tid)
        failed, record.failed = process.failed_children - record.failed, process.failed_children
        if 0 < failed < _MOST_FAILED and any(
            frame.module == "subprocess" for frame in thread.frames
        ):
            record.course.note_failed_commands(failed, now)
        if self._takes_in_data(process, thread, record, reading, traffic, counters, now):
            activity.moved = True
            record.course.note_work(now)
        is_same_call = (
            reading and record.reading and reading.own_position == record.reading.own_position
        )
        if activity.ran and is_same_call and _woke_from_outside(thread):
            record.course.note_work(now)
        is_in_own_code = any(frame.user for frame in thread.frames)
        record.runs_own_code |= is_in_own_code
        request = thread.request
        record.serves |= bool(request and (request.identity or request.key))
        if record.serves and (request.seconds < _NEW_REQUEST if request else not is_in_own_code):
            record.course = Course.beginning(now)  # Each request is a new state.
        elif reading and record.runs_own_code:
            turns = counters.turns - record.counters.turns
            self._follow_course(key, activity, record, [*burst, reading], turns, now)
        self._close(activity, record, reading, counters.turns, now)
        if reading and (resting or not record.resting or activity.moved):
            record.reading, record.resting = reading, resting
        record.counters, record.traffic = counters, traffic
        return record

    def _takes_in_data(
        self,
        process: Process,
        thread: Thread,
        record: _Record,
        reading: Reading | None,
        traffic: int,
        counters: Counters,
        now: float,
    ) -> bool:
        """Whether the thread has consumed or moved data, or may have where that cannot be seen."""
        received, backlog = _received(process, thread), _backlog(process, thread)
        has_received = received > record.received > 0
        is_draining = 0 < backlog < record.backlog
        record.received, record.backlog = received or record.received, backlog
        polls = bool(reading and reading.polls) or _polls_natively(thread)
        if polls or not (thread.activity and thread.activity.ran):
            return False
        moved_bytes = traffic - record.traffic
        return (
            process.opaque
            or has_received
            or is_draining
            or moved_bytes > _TRICKLE * (1 + now - record.time)
            or (moved_bytes > 0 and _works_out_of_sight(process, thread, reading))
            or _schedules_unseen(process, thread, reading)
            or _woke_early(process, thread, counters.turns - record.turns, now - record.since)
            or self._has_new_clients(process, thread, record)
        )

    def _has_new_clients(self, process: Process, thread: Thread, record: _Record) -> bool:
        if not (thread.syscall and thread.syscall.timed):
            return False
        before, record.clients = record.clients, self._closer.clients(process, thread)
        return before is not None and not record.clients <= before

    def _follow_course(
        self,
        key: tuple[int, int],
        activity: Activity,
        record: _Record,
        readings: list[Reading],
        wakeups: int,
        now: float,
    ) -> None:
        course, is_busy = record.course, activity.cpu >= BUSY
        for reading in readings if activity.ran else ():
            course.add(reading, {}, is_busy, now)
        if activity.ran and course.is_stale and self._close_left:
            self._close_left -= 1
            close = self._closer.read(
                *key, is_busy, activity.moved and self._close_left > _MOST_CLOSE - 3
            )
            for reading in close.readings:
                has_stored = course.add(reading, close.files, is_busy, now)
                activity.moved |= has_stored and not reading.polls
        if is_busy and course.is_stale:
            course.check_native_call(lambda: self._closer.repeats_natively(key[1]), now)
        course.judge(activity, is_busy, wakeups, now)

    def _thread(
        self,
        thread: Thread,
        record: _Record,
        counters: Counters,
        reading: Reading | None,
        resting: bool,
        now: float,
    ) -> Activity:
        seconds = max(now - record.time, 1e-6)
        run, ready = counters.run - record.counters.run, counters.ready - record.counters.ready
        # Time spent waiting for a CPU is left out, so a loaded machine does not hide work.
        share = run / max(seconds * 1e9 - ready, seconds * 1e8)
        ran = counters != record.counters or (counters.is_coarse and reading is not None)
        activity = Activity(round(seconds, 3), round(min(share, 1), 3), ran)
        activity.load = round(counters.run / 1e9 / max(time.time() - thread.born, 0.1), 3)
        if not activity.ran:
            return activity
        if reading is None or record.reading is None:
            # With no Python stack to compare, only a timed wait can be told to be a mere tick.
            activity.moved = not (thread.syscall and thread.syscall.timed)
        elif reading.polls and record.reading.polls:
            activity.moved = _differs(record.reading, reading)
        elif resting == record.resting:
            activity.moved = _differs(record.reading, reading) or _woke_for_a_reason(thread)
        else:
            before, values = record.reading.all_values, reading.all_values.items()
            activity.moved = resting or any(before.get(key, new) != new for key, new in values)
        return activity

    def _judge_burst(self, thread: Thread, samples: list[Reading]) -> None:
        activity = thread.activity
        if activity is None or len(samples) < _FEWEST_SAMPLES or not activity.ran:
            return
        places = [sample.instruction for sample in samples]
        turns = sum(a != b for a, b in itertools.pairwise(places))
        if not _settled(samples):
            activity.moved = True
        elif not turns:
            activity.pinned = True
        elif turns >= len(set(places)) and not _woke_for_a_reason(thread):  # It came back.
            activity.looping, activity.moved = True, False

    def _close(
        self, activity: Activity, record: _Record, reading: Reading | None, turns: int, now: float
    ) -> None:
        if activity.moved:
            # Only a loop has a pace. The steps of a start-up say nothing of the wait after them.
            place = reading.position if reading else None
            # A step that is seen late makes the next seem short, so a longer pace fades slowly.
            pace = max(now - record.since, _FADE * record.pace)
            record.pace = round(pace, 3) if place in record.places else 0.0
            record.places = (place, *record.places)[:_MOST_PLACES]
            record.since, record.turns = now, turns
        activity.pace = record.pace
        activity.quiet, activity.wakeups = round(now - record.since, 3), turns - record.turns
        record.time = now
