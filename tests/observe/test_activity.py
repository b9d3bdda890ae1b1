"""How readings from one look to the next become a thread's activity."""

import itertools
import types

import pytest

from hangcheck.model.snapshot import Frame, Process, Thread
from hangcheck.observe.activity import ActivityTracker
from hangcheck.observe.closer import CloseReadings
from hangcheck.observe.cpython.readings import Reading
from hangcheck.observe.cpython.stores import Contents
from hangcheck.observe.inspection import SchedulerTotals, View


def moves_of_a_busy_thread(stored, looks):
    """Each close read has time for one reading, whose data is the next of `stored`."""
    values = iter(stored)

    def read(*_):
        contents = Contents(user_digests={"table": next(values, stored[-1])})
        return CloseReadings([Reading(contents=contents)], {})

    tracker = ActivityTracker(types.SimpleNamespace(read=read, repeats_natively=lambda _: False))
    for second in range(looks + 1):
        thread = Thread(1, state="running", frames=[Frame("work.py", 1, "work", user=True)])
        totals = {1: SchedulerTotals(second * 10**9, 0, second)}
        tracker.update([View(Process(1, threads=[thread]), totals, {1: Reading()})], second, {})
        if thread.activity:
            yield thread.activity.moved


@pytest.mark.parametrize(
    ("stored", "moves"),
    [
        pytest.param([1, 2], [False, True, False, False, False], id="real change"),
        pytest.param([1, 2, 1], [False] * 5, id="torn read"),
    ],
)
def test_new_data_counts_at_the_look_that_finds_it_or_never(stored, moves):
    assert list(moves_of_a_busy_thread(stored, len(moves))) == moves


def last_look_at_a_busy_thread(lines, data=None):
    """Three looks find the thread at each of `lines` in turn, and then at the last two by turns."""
    lines = itertools.chain(lines, itertools.cycle(lines[-2:]))
    data = data or itertools.repeat(0)

    def reading(contents=None):
        line = next(lines)
        return Reading(position=line, user_position=line, instruction=line, contents=contents)

    def read(*_):
        stored = (Contents(user_digests={"table": next(data)}) for _ in range(16))
        return CloseReadings(list(map(reading, stored)), {})

    tracker = ActivityTracker(types.SimpleNamespace(read=read, repeats_natively=lambda _: False))
    for second in range(3):
        thread = Thread(1, state="running", frames=[Frame("work.py", 1, "work", user=True)])
        totals = {1: SchedulerTotals(second * 10**9, 0, second)}
        tracker.update([View(Process(1, threads=[thread]), totals, {1: reading()})], second, {})
    return thread.activity


@pytest.mark.parametrize("first_sight", range(2, 40))
def test_a_spin_is_seen_however_late_a_look_first_catches_it_at_a_brief_line(first_sight):
    usual = list(itertools.islice(itertools.cycle([20, 19]), first_sight))
    assert last_look_at_a_busy_thread([*usual, 23, 23, 23, 23, 20, 19]).repeats


def test_reading_on_takes_no_work_for_a_spin():
    changing_data = last_look_at_a_busy_thread([20, 19], data=itertools.count())
    ever_new_lines = last_look_at_a_busy_thread(list(range(500)))
    for activity in (changing_data, ever_new_lines):
        assert not activity.repeats
        assert not activity.circles
