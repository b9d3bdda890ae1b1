"""The labelled programs, diagnosed from their recorded snapshots. See data/record.py."""

import builtins
import gzip
import json
import keyword
import random
import re

import pytest
import subjects
from support import DATA

from hangcheck import libraries
from hangcheck.diagnose import Verdict
from hangcheck.model import codec
from hangcheck.model.snapshot import Activity, Frame, Reach, Snapshot, Syscall, Thread
from hangcheck.observe.source.scope import METHODS
from hangcheck.scene.library import Libraries

RECORDED = sorted((DATA / "programs").glob("*.json.gz"))
IN_LIBRARIES = [subjects.recording(label["name"]) for label in subjects.LIBRARIES]
SAMPLE = random.Random(0).sample([path for path in RECORDED if path not in IN_LIBRARIES], 150)
SAMPLE += IN_LIBRARIES
# Each is stuck, but some live actor's code could reach what is awaited, or start a process.
UNPROVEN = set(json.loads((DATA / "programs/unproven.json").read_text()))
CALLED_SLOW = {
    "sort_job_service",  # A pipe's end is known by its process, whose main thread is at work.
    "file_rendezvous_name_clash+churn",  # The busy thread could write the file that is polled for.
    "grpc_nested_calls_fill_server+probed",  # Beside a listener, a library's wait may be a park.
}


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


@pytest.mark.parametrize("path", RECORDED, ids=name_of)
def test_verdict(path):
    label, verdict = label_of(path), Verdict(subjects.snapshot(path))
    if label["kind"] == "healthy":
        assert not verdict.hung and not verdict.proven
        return
    found = verdict.diagnosis
    if name_of(path) in CALLED_SLOW:
        assert found.kind == "slow"
        return
    assert subjects.kind_is_right(label, found.kind), found.summary
    assert subjects.line_is_right(label, found.blame.file, found.blame.line), found.blame
    assert found.fixes and found.evidence and found.chain
    if label["provable"] and name_of(path) not in UNPROVEN:
        assert found.stuck
        is_quiet = label["file"].startswith("hangs") and "+" not in path.name
        assert verdict.hung or not is_quiet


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
    names -= {*METHODS, *keyword.kwlist, *vars(builtins), "self", "run", "handle", "emit"}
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


def test_a_ticker_whose_reach_is_not_listed_may_wake_anyone():
    snapshot = subjects.snapshot(subjects.recording("sentinel_skips_task_done", "pulse"))
    assert Verdict(snapshot).proven
    for party in snapshot.processes[0].threads_and_tasks:
        party.reach = party.reach and Reach(unlisted=True)
    assert not Verdict(snapshot).proven
