"""What counts as progress, on snapshots that are made up or changed."""

import pytest
import subjects
from support import DATA

from hangcheck.diagnose import Verdict
from hangcheck.model.snapshot import Activity, Process, Reach, Snapshot, Thread


@pytest.mark.parametrize(("libraries", "progressing"), [(["MPI"], False), ([], True)])
def test_a_finished_rank_caught_running_makes_none(libraries, progressing):
    thread = Thread(7, main=True, state="running", activity=Activity(1, 0.05, ran=True, moved=True))
    process = Process(7, python="3.11", threads=[thread], libraries=libraries)
    assert Verdict(Snapshot([process])).progressing == progressing


@pytest.mark.parametrize("can_wake", [True, False])
def test_a_worker_that_paused_during_a_close_look_counts_if_it_can_wake_the_main_thread(can_wake):
    close, later = (
        subjects.snapshot(DATA / "looks/worker_between_two_steps.json.gz") for _ in "12"
    )
    if not can_wake:
        close.processes[0].threads[2].reach = Reach()
    worker = later.processes[0].threads[2]
    worker.reach, worker.activity = None, Activity(1, ran=True, moved=True)
    assert not Verdict(close).progressing and Verdict(later).progressing
    assert Verdict(later).progresses_despite(Verdict(close).stall) == can_wake


def test_a_clients_work_is_its_servers_progress():
    paused, works = (
        subjects.snapshot(DATA / "looks/client_between_two_calls.json.gz") for _ in "12"
    )
    paused.processes[1].threads[0].activity = Activity(1, ran=False)
    assert not Verdict(paused).progressing
    assert Verdict(works).progresses_despite(Verdict(paused).stall)


@pytest.mark.parametrize("is_missed", [False, True])
def test_a_thread_that_the_look_missed_may_be_the_waker(is_missed):
    snapshot = subjects.snapshot(DATA / "programs/last_rank_one_batch_short.json.gz")
    snapshot.complete, snapshot.closed = False, True
    snapshot.processes[0].has_unread_threads = is_missed
    assert bool(Verdict(snapshot).proven) != is_missed


@pytest.mark.parametrize("has_it", [False, True])
def test_a_newcomer_that_has_what_is_awaited_is_progress(has_it):
    snapshot = subjects.snapshot(DATA / "looks/worker_between_two_steps.json.gz")
    process = snapshot.processes[0]
    process.newcomers = Reach(list(process.objects) * has_it)
    assert Verdict(snapshot).progressing == has_it


@pytest.mark.parametrize("have_ended", [False, True])
@pytest.mark.parametrize(
    ("look", "is_shared"),
    [("programs/double_forked_writer", True), ("looks/worker_between_two_steps", False)],
)
def test_orphans_that_end_are_progress_if_a_process_could_end_the_wait(look, is_shared, have_ended):
    snapshot = subjects.snapshot(DATA / f"{look}.json.gz")
    snapshot.orphans_ended = have_ended
    assert Verdict(snapshot).progressing == (have_ended and is_shared)


def test_tasks_that_were_only_counted_may_wake_while_their_loop_runs():
    snapshot = subjects.snapshot(subjects.recording("async_inventory_sync"))
    assert Verdict(snapshot).proven
    for task in snapshot.processes[0].tasks:
        task.stands_for = 1
    assert not Verdict(snapshot).proven


def test_a_thread_that_is_proven_stuck_has_left_its_loop():
    snapshot = subjects.snapshot(subjects.recording("jax_callbacks_outlive_their_reader"))
    for thread in (t for t in snapshot.processes[0].threads if t.frames and not t.main):
        thread.activity = Activity(1, moved=True, circles=3.0)
    assert Verdict(snapshot).diagnosis.kind == "exit-blocked"


@pytest.mark.parametrize("is_older", [True, False])
def test_of_a_thread_and_a_fork_in_the_same_tick_the_lower_id_came_first(is_older):
    snapshot = subjects.snapshot(subjects.recording("forked_export_beside_disk_gauge"))
    parent, child = snapshot.processes
    child.fork = None  # As under `attach`, no agent has seen the fork.
    for number, thread in enumerate(parent.threads[1:], 1):
        thread.born, thread.tid = child.started, child.pid + (-number if is_older else number)
    assert (Verdict(snapshot).diagnosis.kind == "fork-after-init") == is_older


def test_a_read_that_is_one_turn_of_a_loop_does_not_wait_for_a_dead_child():
    snapshot = subjects.snapshot(subjects.recording("forkserver_child_exits_pipe_kept"))
    assert Verdict(snapshot).diagnosis.kind == "dead-worker"
    snapshot.processes[0].threads[0].activity = Activity(1, circles=3.0)
    assert Verdict(snapshot).diagnosis.kind != "dead-worker"
