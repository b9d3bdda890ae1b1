"""How readings from one look to the next become a thread's activity."""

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
