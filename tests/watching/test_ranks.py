"""The shared-folder protocol, with plain processes as ranks. Real engines are in test_launchers."""

import json
import shutil

import pytest
from support import HANGCHECK, PYTHON, one_line, until

# A stand-in for the library, so that its frames are those of a collective.
LIBRARY = """
import os, time
def barrier():
    open(f"arrived-{os.environ['RANK']}", "w").close()
    while sum(name.startswith("arrived") for name in os.listdir()) < int(os.environ["WORLD_SIZE"]):
        if os.path.exists("closed"):
            raise ConnectionError("closed by peer")
        time.sleep(0.05)
"""
PROGRAM = """
import os, sys, threading, time
from torch.distributed.distributed_c10d import barrier
def save():
    {}
if os.environ["RANK"] == "2":
    save()
barrier()
"""
AWAY = "threading.Event().wait(999)"
KILL = "os.kill(os.getpid(), 9)"


def start(lab, body, ranks=(0, 1, 2), watched=True, limit=("--stall", "1.5")):
    library = lab.path / "site-packages/torch/distributed"
    library.mkdir(parents=True, exist_ok=True)
    (library / "distributed_c10d.py").write_text(LIBRARY)
    for name in ("torch", "torch/distributed"):
        (lab.path / "site-packages" / name / "__init__.py").touch()
    for arrived in lab.path.glob("arrived-*"):
        arrived.unlink()
    program = [PYTHON, lab.write(PROGRAM.format(body)), lab.path.name]
    watch = [*HANGCHECK, "run", "--job", "job", *limit, "--json", "result.json", "--"]
    env = {"WORLD_SIZE": "3", "PYTHONPATH": str(lab.path / "site-packages")}
    return [lab.start(*watch * watched, *program, env=env | {"RANK": str(rank)}) for rank in ranks]


def job(lab, body, **options):
    children = start(lab, body, **options)
    errors = "".join(child.communicate(timeout=120)[1] for child in children)
    return [child.returncode for child in children], errors


def merged(lab, folder="job"):
    return lab.hangcheck("merge", folder, "--json", "result.json")


@pytest.mark.slow
def test_a_rank_that_is_elsewhere(lab):
    statuses, errors = job(lab, AWAY)
    assert statuses == [124] * 3
    assert errors.count("ended by --stall") == 1
    expected = "Ranks 0-1 wait in barrier at program.py:8; rank 2 is in save() at program.py:5."
    assert json.loads((lab.path / "result.json").read_text())["diagnosis"]["summary"] == expected
    done = merged(lab)
    assert (done.verdict, done.diagnosis["ranks"], done.line) == (
        ("observed", "collective-mismatch", "likely"),
        [2],
        5,
    )
    for form in ("text", "md", "html", "junit"):
        assert (
            "rank 2 is in save" in lab.hangcheck("report", lab.folders()[0], "--format", form).out
        )


@pytest.mark.slow
def test_a_deadlocked_rank_gives_its_own_diagnosis(lab):
    assert job(lab, "lock = threading.Lock(); lock.acquire(); lock.acquire()")[0][2] == 124
    assert merged(lab).diagnosis["ranks"] == [2]


@pytest.mark.slow
def test_a_straggler_is_waited_for(lab):
    assert job(lab, "for step in range(25): time.sleep(0.2)") == ([0, 0, 0], "")
    assert not lab.folders()


@pytest.mark.slow
def test_a_dead_rank_and_then_a_missing_one_in_the_same_folder(lab):
    statuses, errors = job(lab, KILL)
    assert statuses == [124, 124, -9] and "rank 2 has died by signal 9" in errors
    statuses, errors = job(lab, AWAY, ranks=(0, 1))
    assert statuses == [124, 124] and "rank 2 has left no readable report" in errors
    assert "died" not in merged(lab).out


@pytest.mark.slow
def test_a_rank_of_a_job_tells_what_it_died_of(lab):
    errors = " ".join(job(lab, "raise ValueError('bad shard')")[1].split())
    assert "rank 2 has died of ValueError: bad shard at program.py:5" in errors


@pytest.mark.slow
@pytest.mark.parametrize("before", ["", "threading.Timer(999, int).start(); "])
def test_a_rank_under_a_launcher_tells_what_it_died_of(lab, before):
    """With the timer, the rank cannot exit."""
    start(lab, f"{before}raise ValueError('bad shard')", ranks=())
    launcher = f"for rank in 0 1 2; do RANK=$rank {PYTHON} program.py {lab.path.name} & done; wait"
    env = {"WORLD_SIZE": "3", "PYTHONPATH": str(lab.path / "site-packages")}
    flags = ("--stall", "2", "--json", "result.json")
    done = lab.hangcheck("run", *flags, "--", "sh", "-c", launcher, env=env)
    assert "rank 2 has died of ValueError: bad shard at program.py:5" in done.diagnosis["summary"]


def die_before_the_peers_start(lab):
    assert job(lab, KILL, ranks=[2])[0] == [-9]


@pytest.mark.slow
def test_an_early_death_counts_in_its_own_job_and_not_in_the_next(lab):
    die_before_the_peers_start(lab)
    assert "rank 2 has died by signal 9" in job(lab, AWAY, ranks=[0])[1]
    errors = job(lab, AWAY, ranks=[1])[1]
    assert "ranks 0,2 have left no readable report" in errors and "died" not in errors


@pytest.mark.slow
def test_an_early_death_does_not_count_after_its_launcher_ended_that_job(lab):
    die_before_the_peers_start(lab)
    [peer] = start(lab, AWAY, ranks=[0], limit=())
    until((lab.path / "arrived-0").exists)
    peer.terminate()
    assert peer.wait(60) == -15
    errors = job(lab, AWAY, ranks=[0])[1]
    assert "ranks 1-2 have left no readable report" in errors and "died" not in errors


@pytest.mark.slow
@pytest.mark.parametrize(("waits", "words"), [(True, "waits in barrier"), (False, "has died")])
def test_a_rank_whose_peer_was_ended_on_a_host_with_another_disk(lab, waits, words):
    [child] = start(lab, AWAY, ranks=[0], limit=("--stall", "4"))
    until(lambda: not waits or list(lab.path.glob("job/*/answer-0")))
    (lab.path / "closed").touch()
    assert child.wait(60) == 1
    assert f"Rank 0 {words}" in merged(lab).diagnosis["summary"]


@pytest.mark.slow
def test_an_exited_rank_copied_files_and_a_damaged_one(lab):
    assert job(lab, "sys.exit()")[0] == [124, 124, 0]
    for number, path in enumerate(sorted(lab.path.glob("job/*/rank-*.json"))):
        (lab.path / f"copy/host{number}").mkdir(parents=True)
        shutil.copy(path, lab.path / f"copy/host{number}/report.json")
    assert "rank 2 has exited" in merged(lab, "copy").diagnosis["summary"]
    damaged = lab.path / "copy/host1/report.json"
    damaged.write_text(damaged.read_text()[:500])
    done = merged(lab, "copy")
    assert "copy/host1/report.json" in done.out and done.diagnosis["ranks"] == [1, 2]


@pytest.mark.slow
def test_attach_covers_a_job_that_already_hangs(lab):
    children = start(lab, AWAY, watched=False)
    until(lambda: len(list(lab.path.glob("arrived-*"))) == 2)
    lab.wait_at_rest(children[2].pid)
    done = lab.hangcheck(
        "attach", "--match", f"program.py {lab.path.name}", "--job", "job", "--json", "result.json"
    )
    assert done.diagnosis["ranks"] == merged(lab).diagnosis["ranks"] == [2]


def test_bad_input(lab):
    assert "needs a rank" in one_line(lab.hangcheck("run", "--job", "job", "true"))
    assert "No such file" in one_line(merged(lab, "absent"))
    assert "no rank's report" in one_line(merged(lab, "."))


@pytest.mark.slow
def test_a_rank_that_starts_during_a_round_calls_it_off(lab):
    early = start(lab, "pass", ranks=(0, 1))
    until(lambda: list(lab.path.glob("job/*/answer-1")))
    late = lab.start(
        *early[0].args,
        env={"RANK": "2", "WORLD_SIZE": "3", "PYTHONPATH": str(lab.path / "site-packages")},
    )
    assert [child.wait(60) for child in (*early, late)] == [0, 0, 0]


@pytest.mark.slow
def test_with_no_limit_the_job_gets_one_notice(lab):
    children = start(lab, AWAY, limit=())
    [folder] = until(lambda: list(lab.path.glob("hangcheck-reports/*/report.zip")), 60)
    assert "rank 2 is in save()" in lab.hangcheck("report", folder).out
    assert [child.poll() for child in children] == [None] * 3


@pytest.mark.slow
def test_a_rank_that_joined_an_older_jobs_folder_follows_its_peers(lab):
    old = start(lab, AWAY, ranks=(0, 1), limit=())
    until(lambda: len(list(lab.path.glob("arrived-*"))) == 2)
    for child in old:
        child.terminate()
        child.wait(60)
    [first] = start(lab, AWAY, ranks=[2], limit=("--stall", "8"))
    until(lambda: list(lab.path.glob("job/*/started-2")))
    statuses, errors = job(lab, AWAY, ranks=(0, 1), limit=("--stall", "8"))
    assert statuses == [124, 124] and "rank 2 is in save()" in errors + first.communicate()[1]
    assert "rank 2 is in save()" in merged(lab).diagnosis["summary"]
