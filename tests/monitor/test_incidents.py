"""The life of an incident, with stand-ins for the verdicts."""

import time
from types import SimpleNamespace

import pytest

from hangcheck.monitor.incidents import Incidents
from hangcheck.monitor.schedule import Schedule

RING = frozenset({("a", "app.py:7"), ("b", "app.py:7")})
OTHER = frozenset({("c", "app.py:9")})


def verdict(stuck="", moved=(), bug=None):
    rows = [SimpleNamespace(actor=actor) for actor in stuck]

    def stands(actors, seconds=0):
        return bool(actors) and actors not in moved

    def about(actors):
        return SimpleNamespace(stuck=rows, chain=[], fingerprint=bug or actors)

    return SimpleNamespace(about=about, has_all=stands, still_holds=stands)


def names(events):
    return [event.name for event in events]


@pytest.fixture
def schedule():
    return Schedule(time.monotonic(), None)


@pytest.fixture
def incidents(schedule):
    return Incidents(schedule, lambda work: work())


def test_a_likely_hang_that_is_proven_and_then_ended_is_one_incident(incidents):
    events = [
        incidents.record("likely", verdict()),
        incidents.record("stuck_set", verdict("ab"), RING),
        incidents.record("hung", verdict("ab")),
        *incidents.close(exited_by_itself=False),
    ]
    assert names(events) == ["opened", "updated", "updated", "ended"]
    assert len({event.incident for event in events}) == 1
    assert [event.outcome for event in events] == [None, None, "hung", None]


def test_progress_clears_a_hang_of_the_whole_program_once(incidents, schedule):
    incidents.record("likely", verdict())
    assert incidents.clear_recovered(verdict()) == []
    schedule.note_progress(time.monotonic() + 1)
    assert names(incidents.clear_recovered(None)) == ["cleared"]
    assert incidents.clear_recovered(None) == []


def test_a_stuck_set_is_cleared_only_when_its_own_actors_move_on(incidents, schedule):
    incidents.record("stuck_set", verdict(), RING)
    other = incidents.record("likely_set", verdict(), OTHER)
    schedule.note_progress(time.monotonic() + 60)
    [cleared] = incidents.clear_recovered(verdict(moved=[OTHER]))
    assert (other.name, cleared.incident) == ("opened", other.incident)


def test_the_same_bug_in_another_worker_joins_the_open_incident(incidents):
    first = incidents.record("likely_set", verdict(bug="f00d"), RING)
    assert incidents.covers(("z", "app.py:7")) and not incidents.covers(("c", "app.py:9"))
    second = incidents.record("likely_set", verdict(bug="f00d"), OTHER)
    assert (second.name, second.incident) == ("updated", first.incident)


def test_clean_up_after_ctrl_c_is_no_recovery(incidents, schedule):
    incidents.record("stuck_set", verdict(), RING)
    assert incidents.record("interrupted", verdict("ab")).name == "updated"
    schedule.note_progress(time.monotonic() + 1)
    assert incidents.clear_recovered(verdict(moved=[RING])) == []
    schedule.note_progress(time.monotonic() + 60)
    assert names(incidents.clear_recovered(None)) == ["cleared"]


def test_an_exit_clears_what_was_only_likely(incidents):
    incidents.record("stuck_set", verdict(), RING)
    incidents.record("likely_set", verdict(), OTHER)
    incidents.record("likely", verdict())
    assert names(incidents.close(exited_by_itself=True)) == ["ended", "cleared", "cleared"]
