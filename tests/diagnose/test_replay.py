"""Recorded snapshots, diagnosed again. To keep a wrong diagnosis fixed, add its report here."""

import gzip
import json

import pytest
import subjects
from support import DATA

from hangcheck.diagnose import diagnose
from hangcheck.experiments import scenarios
from hangcheck.model import codec
from hangcheck.model.snapshot import Syscall
from hangcheck.observe.files import Files


def load(path):
    return codec.loads(gzip.decompress(path.read_bytes()).decode())


@pytest.mark.parametrize("path", sorted(DATA.glob("replay/*.json.gz")), ids=lambda path: path.name)
def test_replay(path):
    report = load(path)
    found, saved = diagnose(report.snapshot), report.diagnosis
    assert (found.kind, found.certainty, str(found.blame), found.ranks) == (
        saved.kind,
        saved.certainty,
        str(saved.blame),
        saved.ranks,
    )


def test_each_recorded_scenario_has_the_kind_in_its_header():
    for script in scenarios.built_in():
        path = DATA / f"replay/{script.name.replace('-', '_')}.json.gz"
        if script.kind != scenarios.HEALTHY and not script.python:
            assert diagnose(load(path).snapshot).kind == script.kind


@pytest.mark.parametrize("file", ["<string>", "<frozen _collections_abc>"])
def test_a_pools_spinning_supervisor_is_no_progress_wherever_it_is_caught(file):
    snapshot = load(DATA / "replay/pool_callback.json.gz").snapshot
    (thread,) = [t for t in snapshot.processes[0].threads if "_handle_workers" in t.name]
    assert thread.activity.cpu > 0.5
    thread.frames.insert(0, Files("/").frame(file, 1, "helper"))
    assert diagnose(snapshot).kind == "callback-deadlock"


@pytest.mark.parametrize("starter", ["the program", "another library"])
def test_a_thread_that_only_queues_behind_a_long_native_call_is_no_deadlock(starter):
    snapshot = load(DATA / "replay/callback_behind_spinning_call.json.gz").snapshot
    (thread,) = [t for t in snapshot.processes[0].threads if t.mutex_owner]
    if starter == "the program":
        thread.started, thread.native = thread.frames[0], []
    else:
        thread.native = [*thread.native[:5], "_PyEval_Vector", "audio::pump()", "start_thread"]
    assert diagnose(snapshot).kind == "slow"


@pytest.mark.parametrize(
    ("source", "is_abandoned"),
    [("with self._lock:", True), ("with(self._lock):", True), ("without.acquire()", False)],
)
def test_a_librarys_lock_may_be_a_signal_unless_it_is_entered_by_with(source, is_abandoned):
    snapshot = load(DATA / "replay/abandoned_lock.json.gz").snapshot
    (process,) = snapshot.processes
    inner, outer = process.threads[0].frames
    process.objects[inner.refs["lock"]].name = ""  # Only the library's code names the lock.
    inner.file, inner.module, inner.user = "/site-packages/store.py", "store", False
    inner.source, outer.source = source, "store.save()"
    inner.refs, outer.refs = {"self._lock": inner.refs["lock"]}, {}
    assert (diagnose(snapshot).kind == "abandoned-lock") == is_abandoned


@pytest.mark.parametrize(("seconds", "kind"), [(0.5, "unknown"), (2, "gil-held")])
def test_a_thread_that_wants_the_gil_is_not_said_to_wake_on_a_timer(seconds, kind):
    snapshot = load(DATA / "replay/gil_held.json.gz").snapshot
    for thread in snapshot.processes[0].threads:
        thread.activity.quiet = seconds
    found = diagnose(snapshot)
    assert found.kind == kind
    assert "once it gets the GIL" in str(found) and "on a timer" not in str(found)


def test_names_of_files_and_functions_do_not_matter():
    text = gzip.decompress((DATA / "replay/pure_callback.json.gz").read_bytes()).decode()
    text = (
        json.dumps(json.loads(text))
        .replace("program.py", "lock_cycle.py")
        .replace("on_host", "fork")
    )
    assert diagnose(codec.loads(text).snapshot).kind == "callback-deadlock"


def polled_pool():
    return subjects.snapshot(subjects.recording("pool_respawns_while_polled"))


def wake(thread, state):
    """Put a thread where a look now and then finds a poller: just out of its timed wait."""
    thread.lock, thread.wants_gil = 0, state == "wants the GIL"
    thread.state = "blocked" if thread.wants_gil else "running"
    thread.syscall = Syscall("futex", "futex", timed=True) if thread.wants_gil else None


@pytest.mark.parametrize("state", ["runs", "wants the GIL"])
@pytest.mark.parametrize("wait", ["sleep", "timed wait"])
def test_a_poller_caught_between_two_waits_gets_the_same_diagnosis(wait, state):
    timed = load(DATA / "replay/pool_timed_wait.json.gz").snapshot
    snapshot = polled_pool() if wait == "sleep" else timed
    main, before = snapshot.processes[0].threads[0], diagnose(snapshot)
    assert main.syscall.timed and not main.wants_gil and before.kind != "unknown"
    wake(main, state)
    found = diagnose(snapshot)
    assert (found.summary, found.blame) == (before.summary, before.blame)


def test_a_poller_caught_with_the_gil_starves_no_one():
    snapshot = polled_pool()
    main, other, *_ = snapshot.processes[0].threads
    wake(main, "runs")
    wake(other, "wants the GIL")
    main.has_gil = main.activity.pinned = True
    assert diagnose(snapshot).kind == "dead-worker"
