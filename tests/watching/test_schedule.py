"""The schedule, with time as a number and the program as a function."""

import itertools
from typing import get_args

import pytest

from hangcheck.watching.schedule import NOTICE_AFTER, TICK, Event, Look, Pulse, Schedule, Seen

RING = frozenset({"a", "b"})


def play(see, seconds, clocks=lambda now: now, main=lambda now: 0, **options):
    """Every step with its time, until the program would be ended."""
    schedule, steps = Schedule(0.0, options.pop("stall", None), **options), []
    now = 0.0
    while (now := round(now + schedule.pause(now), 6)) <= seconds:
        step = schedule.tick(now, Pulse(clocks(now), int(main(now))))
        for _ in range(10):
            steps += [(step, now)] if step else []
            if step not in get_args(Look):
                break
            step = schedule.after(step, see(step, now), now)
        else:
            raise AssertionError(f"the steps go on for ever: {steps[-10:]}")
        if step in ("hung", "stalled"):
            break
    return steps


def times(steps, *names):
    return [now for step, now in steps if step in names]


def events(steps):
    return [step for step, _ in steps if step in get_args(Event)]


def works(step, now):
    return Seen(0.001, progressing=True, threads=2)


def stands(step, now):
    return Seen(0.001, threads=2, worth_telling=True)


def server(deadlock_at, proof=(RING,), cost=0.001):
    def see(step, now):
        if now < deadlock_at or step == "poll":
            return Seen(cost, progressing=True, threads=100)
        if step == "repoll":
            return Seen(cost, resting=RING)
        seen = Seen(cost, progressing=True, threads=100, suspects=RING, held=True, settled=True)
        return seen._replace(proven=proof) if step == "prove" else seen

    return see


def test_a_main_thread_that_computes_is_never_looked_at():
    steps = play(works, 60, main=lambda now: now * 1e9, stall=1)
    assert {step for step, _ in steps} == {"poll", "repoll"}


def test_unless_its_waits_may_spin():
    steps = play(stands, 60, main=lambda now: now * 1e9, stall=2, may_spin=True)
    assert events(steps) == ["stalled"]


def test_a_tree_that_stands_still_is_proven_at_the_next_tick():
    steps = play(
        lambda step, now: Seen(changed=True, hung=True), 5, clocks=lambda now: min(now, 0.1)
    )
    assert [step for step, _ in steps] == ["check", "prove", "hung"]


def test_a_long_run_is_woken_for_less_often_and_still_proven_soon():
    ticks = []

    def see(step, now):
        return Seen(0.001, now < 100, changed=True, hung=now >= 100, threads=1)

    *_, (last, when) = play(see, 200, clocks=lambda now: ticks.append(now) or min(now, 100))
    assert last == "hung" and when <= 100.6 and len(ticks) < 0.5 * 100 / TICK


def test_one_still_state_is_tried_once():
    steps = play(lambda step, now: Seen(changed=True, threads=1), 9, clocks=lambda now: 0)
    assert len(times(steps, "prove")) == 1


def test_but_again_if_something_happened_to_run():
    seen = Seen(0.5, changed=True, passing=True, threads=1)
    assert 2 <= len(times(play(lambda *_: seen, 9, clocks=lambda now: 0), "prove")) <= 4


def test_a_stall_comes_when_it_is_due_and_after_a_study():
    *_, study, stalled = play(stands, 60, stall=3)
    assert (study[0], stalled[0]) == ("study", "stalled") and 3 <= stalled[1] < 3.5


def test_the_study_has_the_last_word():
    steps = play(lambda step, now: Seen(progressing=step == "study", threads=1), 30, stall=2)
    assert events(steps) == [] and len(times(steps, "study")) > 5


def test_a_likely_hang_is_told_after_ten_seconds_and_then_ever_more_rarely():
    told = times(play(stands, 100), "likely")
    assert [round(now) for now in told] == [NOTICE_AFTER, 3 * NOTICE_AFTER, 9 * NOTICE_AFTER]


def test_what_waits_by_design_is_not():
    assert events(play(lambda step, now: Seen(threads=1), 100)) == []


def test_a_stuck_set_in_a_long_running_server_is_told_once_within_two_seconds():
    steps = play(server(deadlock_at=500), 700)
    assert events(steps) == ["stuck"] and times(steps, "stuck")[0] <= 502


def test_or_ends_it_if_asked():
    assert events(play(server(deadlock_at=5), 60, end_if_stuck=True)) == ["hung"]


def test_each_of_two_sets_is_told():
    assert events(play(server(5, proof=(RING, frozenset("c"))), 60)) == ["stuck", "stuck"]


def test_suspects_that_cannot_be_proven_are_tried_ever_more_rarely():
    tries = times(play(server(5, proof=()), 600), "prove")
    assert len(tries) < 20 and tries[-1] - tries[-2] >= 60


def test_a_likely_set_beside_a_working_main_thread_is_told_once():
    seen = Seen(0.001, progressing=True, threads=3)
    steps = play(lambda step, now: seen._replace(aside=now > 12 and RING), 60, stall=2)
    assert events(steps) == ["aside"]


def test_a_likely_set_is_looked_at_again_though_glances_stop_at_the_main_thread():
    def see(step, now):
        if step in ("poll", "repoll", "glance"):
            return Seen(0.001, progressing=True, resting=RING if now < 1 else frozenset())
        return Seen(0.001, True, threads=3, young=RING, aside=now > NOTICE_AFTER and RING)

    steps = play(see, 60, main=lambda now: now * 1e6)
    [told] = times(steps, "aside")
    assert told < NOTICE_AFTER + 2 and len(times(steps, "scan")) < 5


def test_costly_looks_stay_within_one_per_cent_of_a_core():
    costs = {"poll": 0.002, "repoll": 0.004, "glance": 0.15, "scan": 0.15, "prove": 1.0}

    def see(step, now):  # Something new is always at rest, and always looks suspicious.
        new = frozenset([now])
        return Seen(
            costs[step], True, resting=new, threads=100, suspects=new, settled=True, held=True
        )

    spent = sum(costs[step] for step, now in play(see, 4000) if now > 1000)
    assert spent / 3000 < 0.01


def test_after_a_failure_it_holds_off():
    schedule = Schedule(0.0, None)
    schedule.failed(1.0)
    assert schedule.tick(5.9, Pulse(1, 0)) in (None, "scan")
    assert schedule.tick(6.1, Pulse(2, 1)) is not None


@pytest.mark.parametrize(("threads", "longest"), [(100, 2.7), (500, 5.2), (5000, 10.2)])
def test_costly_polls_lie_far_apart_only_where_there_are_many_threads(threads, longest):
    polls = times(play(lambda *_: Seen(0.05, progressing=True, threads=threads), 60), "poll")
    assert longest - 0.3 < max(b - a for a, b in itertools.pairwise(polls)) <= longest


@pytest.mark.parametrize(("stall", "most"), [(None, 20), (3, 61)])
def test_a_main_thread_at_work_is_glanced_at_often_only_for_a_stall(stall, most):
    steps = play(lambda *_: Seen(0.0005, True), 70, main=lambda now: now * 1e6, stall=stall)
    assert most - 5 <= sum(now > 10 for now in times(steps, "glance")) <= most
