"""The schedule, with time as a number and the program as a function."""

import itertools
from typing import get_args

import pytest

from hangcheck.monitor.schedule import (
    NOTICE_AFTER,
    TICK,
    Conclusion,
    Observation,
    ProcessClocks,
    Schedule,
    Step,
)

RING = frozenset({"a", "b"})


def play(see, seconds, clocks=lambda now: now, main=lambda now: 0, has_sockets=False, **options):
    """Every step with its time, until the program would be ended."""
    schedule, steps = Schedule(0.0, options.pop("stall", None), **options), []
    now = 0.0
    while (now := round(now + schedule.pause(now), 6)) <= seconds:
        step = schedule.tick(now, ProcessClocks(clocks(now), int(main(now)), has_sockets))
        for _ in range(10):
            step = step.reason if isinstance(step, Conclusion) else step
            steps += [(step, now)] if step else []
            if step not in get_args(Step):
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
    return [step for step, _ in steps if step not in get_args(Step)]


def works(step, now):
    return Observation(0.001, progressing=True, threads=2)


def stands(step, now):
    return Observation(0.001, threads=2, looks_hung=True)


def server(deadlock_at, proof=(RING,), cost=0.001):
    def see(step, now):
        if now < deadlock_at or step == "sample_cpu_clocks":
            return Observation(cost, progressing=True, threads=100)
        if step == "find_resting_threads":
            return Observation(cost, resting=RING)
        seen = Observation(
            cost,
            progressing=True,
            threads=100,
            candidates=RING,
            candidates_await_holder=True,
            candidates_have_settled=True,
        )
        return seen._replace(proven=proof) if step == "try_proof" else seen

    return see


def test_a_main_thread_that_computes_is_never_looked_at():
    steps = play(works, 60, main=lambda now: now * 1e9, stall=1)
    assert {step for step, _ in steps} == {"sample_cpu_clocks", "find_resting_threads"}


def test_unless_its_waits_may_spin():
    steps = play(stands, 60, main=lambda now: now * 1e9, stall=2, may_spin=True)
    assert events(steps) == ["stalled"]


def test_a_tree_that_stands_still_is_proven_at_the_next_tick():
    steps = play(
        lambda step, now: Observation(blockers_changed=True, hung=True),
        5,
        clocks=lambda now: min(now, 0.1),
    )
    assert [step for step, _ in steps] == ["compare_blockers", "try_proof", "hung"]


def test_a_long_run_is_woken_for_less_often_and_still_proven_soon():
    ticks = []

    def see(step, now):
        return Observation(0.001, now < 100, blockers_changed=True, hung=now >= 100, threads=1)

    *_, (last, when) = play(see, 200, clocks=lambda now: ticks.append(now) or min(now, 100))
    assert last == "hung" and when <= 100.6 and len(ticks) < 0.5 * 100 / TICK


def test_one_still_state_is_tried_once():
    steps = play(
        lambda step, now: Observation(blockers_changed=True, threads=1), 9, clocks=lambda now: 0
    )
    assert len(times(steps, "try_proof")) == 1


def test_but_again_if_something_happened_to_run():
    seen = Observation(0.5, blockers_changed=True, has_passing_obstacle=True, threads=1)
    assert 2 <= len(times(play(lambda *_: seen, 9, clocks=lambda now: 0), "try_proof")) <= 4


def test_a_stall_comes_when_it_is_due_and_after_a_profile():
    *_, profile, stalled = play(stands, 60, stall=3)
    assert (profile[0], stalled[0]) == ("profile", "stalled") and 3 <= stalled[1] < 3.5


def test_the_profile_has_the_last_word():
    steps = play(
        lambda step, now: Observation(progressing=step == "profile", threads=1), 30, stall=2
    )
    assert events(steps) == [] and len(times(steps, "profile")) > 5


def test_a_likely_hang_is_told_after_ten_seconds_and_then_ever_more_rarely():
    told = times(play(stands, 100), "likely")
    assert [round(now) for now in told] == [NOTICE_AFTER, 3 * NOTICE_AFTER, 9 * NOTICE_AFTER]


def test_what_waits_by_design_is_not():
    assert events(play(lambda step, now: Observation(threads=1), 100)) == []


def test_a_stuck_set_in_a_long_running_server_is_told_once_within_two_seconds():
    steps = play(server(deadlock_at=500), 700)
    assert events(steps) == ["stuck_set"] and times(steps, "stuck_set")[0] <= 502


def test_or_ends_it_if_asked():
    assert events(play(server(deadlock_at=5), 60, end_if_stuck=True)) == ["hung"]


def test_each_of_two_sets_is_told():
    assert events(play(server(5, proof=(RING, frozenset("c"))), 60)) == ["stuck_set", "stuck_set"]


def test_candidates_that_cannot_be_proven_are_tried_ever_more_rarely():
    tries = times(play(server(5, proof=()), 600), "try_proof")
    assert len(tries) < 20 and tries[-1] - tries[-2] >= 60


LATE = frozenset({("a", "app.py:7")})


def test_a_long_wait_is_told_on_time_though_checks_stop_at_the_main_thread():
    told = []

    def see(step, now):
        if step in ("sample_cpu_clocks", "find_resting_threads", "check_progress"):
            return Observation(0.001, progressing=True, resting=RING if now < 1 else frozenset())
        seen = Observation(0.001, True, threads=3)
        if now < NOTICE_AFTER:
            return seen._replace(next_overdue=NOTICE_AFTER - now)
        seen = seen if told else seen._replace(overdue=LATE)
        told.extend([now] * (step == "judge_waits"))
        return seen

    steps = play(see, 60, main=lambda now: now * 1e6)
    [when] = times(steps, "likely_set")
    assert when < NOTICE_AFTER + 1 and len(times(steps, "check_all_actors")) < 5


def test_a_server_that_never_rests_is_found_and_then_sampled_steadily():
    def see(step, now):
        has_old_marks = step == "sample_marks" and 100 < now < 101
        return Observation(0.001, True, threads=3, is_server=now > 8, has_old_marks=has_old_marks)

    steps = play(see, 120, main=lambda now: now * 1e9, has_sockets=True)
    samples = times(steps, "sample_marks")
    assert samples[0] < 15 and max(b - a for a, b in itertools.pairwise(samples)) < 1.2
    assert any(100 < now < 101.2 for now in times(steps, "check_all_actors"))


def test_costly_looks_stay_within_one_per_cent_of_a_core():
    costs = {
        "sample_cpu_clocks": 0.002,
        "find_resting_threads": 0.004,
        "check_progress": 0.15,
        "check_all_actors": 0.15,
        "try_proof": 1.0,
    }

    def see(step, now):  # Something new is always at rest, and always looks suspicious.
        new = frozenset([now])
        return Observation(
            costs[step],
            True,
            resting=new,
            threads=100,
            candidates=new,
            candidates_have_settled=True,
            candidates_await_holder=True,
        )

    spent = sum(costs[step] for step, now in play(see, 4000) if now > 1000)
    assert spent / 3000 < 0.01


def test_after_a_failure_it_holds_off():
    schedule = Schedule(0.0, None)
    schedule.note_failure(1.0)
    assert schedule.tick(5.9, ProcessClocks(1, 0)) in (None, "check_all_actors")
    assert schedule.tick(6.1, ProcessClocks(2, 1)) is not None


@pytest.mark.parametrize(("threads", "longest"), [(100, 2.7), (500, 5.2), (5000, 10.2)])
def test_costly_samples_lie_far_apart_only_where_there_are_many_threads(threads, longest):
    samples = times(
        play(lambda *_: Observation(0.05, progressing=True, threads=threads), 60),
        "sample_cpu_clocks",
    )
    assert longest - 0.3 < max(b - a for a, b in itertools.pairwise(samples)) <= longest


@pytest.mark.parametrize(("stall", "most"), [(None, 20), (3, 61)])
def test_a_main_thread_at_work_is_checked_often_only_for_a_stall(stall, most):
    steps = play(lambda *_: Observation(0.0005, True), 70, main=lambda now: now * 1e6, stall=stall)
    assert most - 5 <= sum(now > 10 for now in times(steps, "check_progress")) <= most
