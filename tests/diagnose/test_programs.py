"""The labelled programs, diagnosed from their recorded snapshots. See data/record.py."""

import builtins
import gzip
import json
import keyword
import random
import re
import sys
from collections import Counter
from dataclasses import replace

import pytest
import subjects
from support import DATA, one_quick

from hangcheck import libraries
from hangcheck.diagnose import Verdict
from hangcheck.model import codec
from hangcheck.model.snapshot import (
    Activity,
    Claim,
    Descriptor,
    Frame,
    Reach,
    Snapshot,
    Syscall,
    Thread,
)
from hangcheck.observe.source.scope import SYNC_METHODS
from hangcheck.scene.library import Libraries

RECORDED = sorted((DATA / "programs").glob("*.json.gz"))
IN_LIBRARIES = [subjects.recording(label["name"]) for label in subjects.LIBRARIES]
SAMPLE = random.Random(0).sample([path for path in RECORDED if path not in IN_LIBRARIES], 150)
SAMPLE += IN_LIBRARIES
# Each is stuck, but some live actor's code could reach what is awaited, or start a process.
UNPROVEN = set(json.loads((DATA / "programs/unproven.json").read_text()))
WRONG = {
    "sort_job_service": "A pipe's end is known by its process, whose main thread is at work.",
    "file_rendezvous_name_clash+churn": "The busy thread could write the file that is polled for.",
    "starved_executor_times_out": "The pool has been starved for 2 s, until a time limit frees it.",
    "grpc_deadline_ends_nested_wait": "The deadline that ends the wait is kept in native code.",
}
"""The recordings whose verdict is known to be wrong, each with the reason."""
USERS_OWN = re.compile(r"program\.py:\d|`\w|rocess \d|CONT \d|lock on \w")
NO_FAULT = ("slow", "unknown", "external-wait")


def name_of(path):
    return path.name.removesuffix(".json.gz")


def label_of(path):
    return subjects.BY_NAME[name_of(path).partition("+")[0]]


def gist(snapshot, known=None):
    verdict = Verdict(snapshot, known)
    found = verdict.diagnosis
    line = found.blame and found.blame.line
    stuck = [row.actor for row in found.stuck]
    return found.kind, found.certainty, line, stuck, verdict.progressing


def test_every_hang_is_recorded():
    assert {name_of(path) for path in RECORDED} >= {label["name"] for label in subjects.HANGS}


def recordings(healthy, expect_failures=True):
    def marks(path):
        reason = WRONG.get(name_of(path)) if expect_failures else None
        return [pytest.mark.xfail(reason=reason, strict=True)] if reason else []

    paths = (path for path in RECORDED if (label_of(path)["kind"] == "healthy") == healthy)
    cases = [pytest.param(path, id=name_of(path), marks=marks(path)) for path in paths]
    return pytest.mark.parametrize("path", cases)


@recordings(healthy=False)
def test_a_hang_gets_its_kind_and_line(path):
    label, verdict = label_of(path), Verdict(subjects.snapshot(path))
    found = verdict.diagnosis
    assert subjects.kind_is_right(label, found.kind), found.summary
    assert subjects.line_is_right(label, found.blame.file, found.blame.line), found.blame
    assert found.evidence and found.chain
    # A fix names a line, an object or a process of the user's, or else there is none.
    assert all(map(USERS_OWN.search, found.fixes)), found.fixes
    assert not libraries.known().failures
    if label["provable"] and name_of(path) not in UNPROVEN:
        assert found.stuck
        is_quiet = label["file"].startswith("hangs") and "+" not in path.name
        assert verdict.hung or not is_quiet


def test_most_hangs_get_a_fix():
    quiet = [p for p in RECORDED if "+" not in p.name and label_of(p)["kind"] != "healthy"]
    with_fix = [path for path in quiet if Verdict(subjects.snapshot(path)).diagnosis.fixes]
    assert len(with_fix) >= 0.7 * len(quiet)


@recordings(healthy=False, expect_failures=False)
def test_two_objects_never_get_one_name(path):
    names = {}
    for actor in Verdict(subjects.snapshot(path)).actors:
        resource = actor.wait.resource
        if resource.expression and resource.key and actor.wait.kind == "lock":
            identity = names.setdefault(resource.name, resource.identity)
            assert identity == resource.identity or not resource.is_shared, resource.name
            own = names.setdefault((actor.process.pid, resource.name), resource.identity)
            assert own == resource.identity, resource.name


@recordings(healthy=True, expect_failures=False)
def test_a_healthy_program_gets_no_proof(path):
    verdict = Verdict(subjects.snapshot(path))
    assert not verdict.hung and not verdict.proven


@recordings(healthy=True)
def test_a_healthy_program_gets_no_faults_kind(path):
    found = Verdict(subjects.snapshot(path)).diagnosis
    assert found.kind in NO_FAULT, found.summary


def watched_for_longer(snapshot):
    """A proof ends a watch at once. Without the proof, it would have gone on and seen no change."""
    verdict = Verdict(snapshot)
    for actor in verdict.actors if verdict.hung or verdict.proven else ():
        actor.thread_or_task.activity = Activity(1, ran=False, quiet=10)
    return snapshot


def test_the_general_rules_name_most_hangs_with_no_third_party_module():
    standard = Libraries(
        library
        for library in libraries.built_in()
        if any(name.partition(".")[0] in sys.stdlib_module_names for name in library.modules)
    )
    assert not standard.named("JAX") and standard.named("asyncio")
    results = Counter()
    for path in RECORDED:
        if (label := label_of(path))["needs"] and label["kind"] != "healthy":
            kind = Verdict(watched_for_longer(subjects.snapshot(path)), standard).diagnosis.kind
            is_right = subjects.kind_is_right(label, kind)
            results["right" if is_right else "unknown" if kind == "unknown" else "wrong"] += 1
    assert results.total() > 100
    assert results["wrong"] <= 0.05 * results.total(), results
    assert results["right"] >= 0.7 * results.total(), results


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_the_libraries_changes_no_verdict(seed):
    shuffled = random.Random(seed).sample(known := libraries.built_in(), len(known))
    known = Libraries(shuffled)
    known.all = shuffled  # Not even where it keeps them sorted.
    for path in SAMPLE[seed::3]:
        snapshot = subjects.snapshot(path)
        assert gist(snapshot, known) == gist(snapshot), path.name


def renamed(path, seed):
    """The snapshot of the same program with other names, some of them meant to mislead."""
    source = (subjects.FOLDER / label_of(path)["file"]).read_text()
    own = re.findall(r"(?:def |class |self\.|\bas |\bfor )(\w+)|^\s*(\w+) = ", source, re.MULTILINE)
    names = {name for pair in own for name in pair if name and not name.startswith("__")}
    # These are Python's own names, which the same text also uses on Python's objects.
    names -= {*SYNC_METHODS, *keyword.kwlist, *vars(builtins)}
    tricks = ["pool", "spooler", "reduce", "sleep", "recv", "lock", "barrier", "_on_sigint", "fork"]
    random.Random(seed).shuffle(tricks)
    fresh = (name for name in (*tricks, *(f"n{n}" for n in range(500))) if name not in source)
    table = dict(zip(sorted(names), fresh, strict=False))

    def text(value):
        return re.sub(r"\w+", lambda word: table.get(word[0], word[0]), value)

    def walk(value, is_users):
        if isinstance(value, list):
            return [walk(item, is_users) for item in value]
        if not isinstance(value, dict):
            return text(value) if is_users and isinstance(value, str) else value
        is_frame = "function" in value and "line" in value
        mine = not is_frame or value.get("user") or "target" in value
        spelled = ("function", "source", "target", "scope", "variables", "names", "sources")
        found = {}
        for key, item in value.items():
            if mine and key in ("refs", "globals"):
                found[key] = {text(name): address for name, address in item.items()}
            else:
                is_name = key == "name" and "type" in value
                found[key] = walk(item, is_users or is_name or (mine and key in spelled))
        return found

    return codec.validate(Snapshot, walk(json.loads(gzip.decompress(path.read_bytes())), False))


@pytest.mark.parametrize("seed", range(3))
def test_renaming_the_users_identifiers_changes_no_verdict(seed):
    changed = 0
    for path in SAMPLE[seed::3]:
        before, after = subjects.snapshot(path), renamed(path, seed)
        changed += before != after
        assert gist(after) == gist(before), path.name
    assert changed > 40


@pytest.mark.parametrize("seed", range(3))
def test_a_live_actor_that_can_reach_nothing_changes_no_stuck_set(seed):
    chance, tried = random.Random(seed), 0
    for path in SAMPLE[seed::3]:
        snapshot = subjects.snapshot(path)
        before = Verdict(snapshot)
        stuck = {(a.process.pid, a.name) for a in before._whole.proof.stuck}
        # The interpreter's own locks, such as a buffered file's, are open to any thread.
        if any(
            a.exact_wait.kind in ("native", "unknown") and a.frames
            for a in before._whole.proof.stuck
        ):
            continue
        tried += bool(stuck)
        process = chance.choice([p for p in snapshot.processes if p.threads])
        frames = [Frame("other.py", 3, "elsewhere", user=True)]
        thread = Thread(1, "added", daemon=True, state="running", frames=frames, reach=Reach())
        if chance.random() < 0.5:
            thread.state, thread.syscall = "blocked", Syscall("sleep", timed=True)
        thread.activity = Activity(1, chance.random(), moved=True)
        process.threads.append(thread)
        after = Verdict(snapshot)._whole.proof.stuck
        assert {(a.process.pid, a.name) for a in after} == stuck, path.name
    assert tried > 15


UNRELATED = {
    "reads a socket": ("socket", "readinto", Syscall("read", "recvfrom", fds=[900])),
    "accepts clients": ("socket", "accept", Syscall("accept", "accept4", fds=[901])),
    "waits in native code": ("other", "wait", Syscall("futex", "futex", address=8)),
    "waits in a library": ("threading", "wait", Syscall("futex", "futex", address=8)),
}


@pytest.mark.parametrize("sort", one_quick(UNRELATED))
def test_an_unrelated_actor_changes_no_kind(sort):
    (module, function, call), chance = UNRELATED[sort], random.Random(sort)
    hangs = [path for path in SAMPLE if label_of(path)["kind"] != "healthy"]
    for path in hangs:
        snapshot = watched_for_longer(subjects.snapshot(path))
        before = Verdict(snapshot).diagnosis.kind
        process = chance.choice([p for p in snapshot.processes if p.python and not p.forked])
        process.descriptors[900] = Descriptor("network", path="10.0.0.9:80", outside=True)
        process.descriptors[901] = Descriptor("listener", path="127.0.0.1:81", outside=True)
        frames = [Frame("a.py", 1, function, module), Frame("b.py", 3, "export", "unrelated")]
        thread = Thread(1, "added", 77, daemon=True, state="blocked", frames=frames, syscall=call)
        thread.activity, thread.reach = Activity(1, ran=False, quiet=10), Reach()
        thread.still, thread.born = True, snapshot.time
        process.threads.append(thread)
        assert Verdict(snapshot).diagnosis.kind == before, path.name


def with_another_class_of_lock(snapshot, inner):
    """Give the user's `with lock:` blocks a library's lock that blocks in these `inner` frames."""
    changed = 0
    for process in snapshot.processes:
        waiters = [t for t in process.threads if t.frames and t.frames[0].user and t.lock]
        locks = {t.lock for t in waiters if process.objects[t.lock].type == "_thread.lock"}
        frames = [frame for each in process.threads_and_tasks for frame in each.frames]
        holds = [hold for frame in frames for hold in frame.holds]
        locks &= {hold.lock for hold in holds} - {hold.lock for hold in holds if hold.bare}
        for frame in frames:
            frame.claims += [
                Claim(h.lock, [h.lock], line=h.line) for h in frame.holds if h.lock in locks
            ]
            frame.holds = [hold for hold in frame.holds if hold.lock not in locks]
        for thread in (thread for thread in waiters if thread.lock in locks):
            thread.frames[0].wants = Claim(thread.lock, [thread.lock], line=thread.frames[0].line)
            thread.frames[:0] = [replace(frame) for frame in inner]
            thread.lock, changed = 0, changed + 1
    return changed


ENTERS = Frame("locks.py", 9, "__enter__", "locks")
WAITS = Frame("threading.py", 327, "wait", "threading")


@pytest.mark.parametrize(
    "inner",
    [[WAITS, ENTERS], [WAITS, WAITS, ENTERS], [ENTERS]],
    ids=["condition", "event", "native"],
)
def test_another_class_of_lock_changes_no_kind(inner):
    tried = 0
    for path in RECORDED:
        if label_of(path)["kind"] in ("lock-cycle", "self-deadlock") and "+" not in path.name:
            snapshot = watched_for_longer(subjects.snapshot(path))
            before = Verdict(snapshot).diagnosis.kind
            if with_another_class_of_lock(snapshot, inner):
                tried += 1
                assert Verdict(snapshot).diagnosis.kind == before, path.name
    assert tried > 15


def test_a_ticker_whose_reach_is_not_listed_may_wake_anyone():
    snapshot = subjects.snapshot(subjects.recording("sentinel_skips_task_done", "pulse"))
    assert Verdict(snapshot).proven
    for party in snapshot.processes[0].threads_and_tasks:
        party.reach = party.reach and Reach(unlisted=True)
    assert not Verdict(snapshot).proven
