"""The user's signs, --startup and rhythms, with time as a number."""

import pytest

from hangcheck.monitor.rhythm import Rhythms
from hangcheck.monitor.schedule import NOTICE_AFTER, Conclusion, Observation, Schedule
from hangcheck.monitor.signs import Sighting, SignSchedule
from hangcheck.scene.beats import Bar, Beats, LoopState


def conclusions(signs, seconds, stall=None, startup=None, possible=()):
    schedule, found = SignSchedule(0, stall, startup), []
    for now in range(seconds):
        schedule.note(Sighting(sure=now) if now in signs else Sighting())
        schedule.note(Sighting(possible=now) if now in possible else Sighting())
        if reason := schedule.overdue(now):
            schedule.note_told(now)
            found.append((reason, now))
    return found


def test_a_stall_counts_from_the_last_sign():
    assert conclusions(range(0, 50, 4), 55, stall=5) == [("stalled", 53)]


def test_with_no_stall_each_silence_gets_one_notice():
    assert conclusions([1, 100], 999) == [("silent", 11), ("silent", 110)]


def test_a_long_stall_has_its_notice_first_and_is_repeated_only_after_as_long_again():
    assert conclusions([], 70, stall=30) == [("silent", 10), ("stalled", 30), ("stalled", 60)]


def test_startup_lasts_until_the_first_sign_and_never_shortens_a_limit():
    assert conclusions([], 61, stall=5, startup=60) == [("stalled", 60)]
    assert conclusions([20], 26, stall=5, startup=60) == [("stalled", 25)]
    assert conclusions([], 6, stall=5, startup=1) == [("stalled", 5)]


def test_a_possible_sign_defers_the_end_but_brings_no_second_notice():
    assert conclusions([], 43, stall=30, possible=[12]) == [("silent", 10), ("stalled", 42)]


@pytest.mark.parametrize(("checks_with_progress", "is_stalled"), [(2, False), (3, True)])
def test_startup_with_no_sign_lasts_until_progress_is_seen(checks_with_progress, is_stalled):
    schedule = Schedule(0, 5)
    schedule.startup.until = 60
    for now in range(checks_with_progress):
        schedule.after("check_progress", Observation(progressing=True), now)
    stands = Observation(looks_hung=True)
    assert schedule.after("profile", stands, 30) == (Conclusion("stalled") if is_stalled else None)
    assert schedule.after("profile", stands, 60) == Conclusion("stalled")


def breaks(read, seconds, cost=0.0, resumed=lambda now: -1):
    """Return the time of each break."""
    rhythms, found = Rhythms(0), []
    while (now := rhythms.next_reading) < seconds:
        found += [now] if rhythms.note(read(now), cost, now, resumed(now)) else []
    return found


def bar(steps, step):
    def read(now):
        past = [at for at in steps if at <= now]
        return Beats(now, [Bar(1, "bar", len(past), step, max(past), True)], [])

    return read


def loop(steps, left_at=float("inf")):
    def read(now):
        state = LoopState(1, "a.py:1", sum(at <= now for at in steps))
        return Beats(now, [], [state] if now < left_at else [])

    return read


def test_a_bar_breaks_once_after_ten_steps_or_the_notice_time():
    assert breaks(bar(range(20), 0.1), 999) == [19 + NOTICE_AFTER]
    assert breaks(bar(range(0, 41, 5), 5), 999) == [40 + 50]


def test_a_few_steps_are_no_rhythm():
    assert breaks(bar(range(3), 1), 999) == breaks(loop(range(3)), 999) == []


def test_a_pause_that_ended_is_not_told_again_but_a_longer_one_is():
    steps = [*range(10), *range(30, 40), *range(60, 70)]
    first, second = breaks(bar(steps, 1), 999)
    assert first == 19 and second > 69 + 60


def test_time_under_ctrl_z_is_no_break():
    assert breaks(bar(range(9), 1), 999, resumed=lambda now: min(now, 100)) == [110]


def test_a_loop_breaks_only_while_the_program_is_in_it():
    assert breaks(loop(range(8)), 999) == [17]
    assert breaks(loop(range(8), left_at=9), 999) == []


def test_a_loop_is_judged_by_its_longest_step():
    assert breaks(loop([1, 2, 3, 4, 8, 9]), 48) == []


def test_costly_readings_are_rare_and_still_find_the_break():
    times = []
    read = loop([tenth / 10 for tenth in range(1000)])
    (found,) = breaks(lambda now: times.append(now) or read(now), 999, cost=0.001)
    assert 110 <= found <= 120 and len(times) < 125
