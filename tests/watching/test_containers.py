"""A program in namespaces of its own, or in gVisor, gets the verdict that it would outside."""

import json
import os
import shutil

import psutil
import pytest
from support import (
    HANGCHECK,
    HEARTBEAT,
    PROVABLE,
    PYTHON,
    READY,
    RING,
    RING_LINE,
    one_line,
    one_quick,
    until,
)

from hangcheck.observe.root import Root

CONTAINER = ("unshare", "--map-root-user", "--pid", "--fork", "--mount-proc")
MUTEX = """
import ctypes
mutex = ctypes.create_string_buffer(64)
for _ in range(2): ctypes.CDLL(None).pthread_mutex_lock(mutex)
"""
DEAD_THREAD = """
import queue, threading
results = queue.Queue()
threading.Thread(target=lambda: results.put(1 / 0)).start()
results.get()
"""
FORK = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(int).result()
child = multiprocessing.get_context("fork").Process(target=lambda: pool.submit(int).result())
child.start()
child.join()
"""
SOCKETS = """
import multiprocessing
near, far = multiprocessing.Pipe()
multiprocessing.get_context("fork").Process(target=far.recv).start()
near.recv()
"""
STEADY = "import time\nfor step in range(24): time.sleep(0.25)\nprint('done')"


@pytest.mark.parametrize(
    ("code", "kind", "line"),
    one_quick(
        [
            (PROVABLE, "lock-cycle", RING_LINE),
            (MUTEX, "self-deadlock", 4),
            (DEAD_THREAD, "dead-worker", 4),
            (FORK, "fork-after-init", 7),
        ]
    ),
    ids=["ring", "mutex", "dead thread", "fork"],
)
def test_run_around_a_pid_namespace(lab, code, kind, line):
    done = lab.run(code, "--timeout", "60", python=(*CONTAINER, PYTHON))
    assert (done.verdict, done.line) == (("hung", kind, "proven"), line), done.err
    assert lab.survivors() == []


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="only root may enter a network namespace")
def test_unix_sockets_in_a_network_namespace(lab):
    outside = lab.run(SOCKETS, "--timeout", "60")
    inside = lab.run(SOCKETS, "--timeout", "60", python=(*CONTAINER, "--net", PYTHON))
    assert inside.verdict == outside.verdict and inside.report["outcome"] == "hung"


@pytest.mark.slow
def test_attach_from_the_host_reads_the_containers_own_files(lab):
    for folder in ("image/real", "app"):
        (lab.path / folder).mkdir(parents=True)
    lab.write(PROVABLE, "image/real/program.py")
    (lab.path / "image/program.py").symlink_to(lab.path / "app/real/program.py")
    enter = 'mount --bind image app && exec "$0" app/program.py'
    child = lab.start(*CONTAINER, "sh", "-c", enter, PYTHON)
    lab.wait_ready()
    lab.wait_at_rest(pid := psutil.Process(child.pid).children()[0].pid)
    done = lab.hangcheck("attach", pid, "--json", "result.json")
    assert (done.verdict, done.line) == (("observed", "lock-cycle", "proven"), RING_LINE)
    assert done.diagnosis["blame"]["source"] == "with second:"


CROWD = """
import os, time
for _ in range(15):
    os.fork() or time.sleep(3600)
if os.fork():
    os.wait()
"""


@pytest.mark.slow
def test_attach_to_many_processes_keeps_what_other_cores_found_of_the_container(lab):
    """The last child's ring is proven only by a second reading, of what its ticker can reach."""
    for folder in ("image", "app"):
        (lab.path / folder).mkdir()
    lab.write(CROWD + RING + HEARTBEAT + READY + "ring()", "image/program.py")
    enter = 'mount --bind image app && exec "$0" app/program.py'
    child = lab.start(*CONTAINER, "sh", "-c", enter, PYTHON)
    lab.wait_ready()
    root, *_, last = psutil.Process(child.pid).children(recursive=True)
    lab.wait_at_rest(last.pid)
    done = lab.hangcheck("attach", root.pid, "--json", "result.json")
    assert (done.diagnosis["kind"], done.diagnosis["blame"]["source"]) == (
        "lock-cycle",
        "with second:",
    )
    [ticker] = [
        t for t in done.report["snapshot"]["processes"][-1]["threads"] if "beat" in t["name"]
    ]
    assert ticker["reach"].get("gap") is None


@pytest.mark.slow
def test_attach_from_a_sidecar(lab):
    """It shares the pids, as `kubectl debug --target` does, and not the files."""
    (lab.path / "image").mkdir()
    (lab.path / "app").mkdir()
    lab.write(PROVABLE, "image/program.py")
    pod = f"""
        unshare --mount sh -c 'mount --bind image app && exec {PYTHON} app/program.py' &
        until [ -e ready ]; do sleep 0.1; done; sleep 1
        hangcheck attach --match app/program.py --json result.json
    """
    done = lab.call(*CONTAINER, "sh", lab.write(pod, "pod.sh"))
    assert (done.diagnosis["kind"], done.diagnosis["blame"]["source"]) == (
        "lock-cycle",
        "with second:",
    )


def test_links_are_followed_inside_the_root(tmp_path):
    (tmp_path / "srv/v2").mkdir(parents=True)
    (tmp_path / "app").symlink_to("/srv/current")
    (tmp_path / "srv/current").symlink_to("../../../srv/v2")
    (tmp_path / "loop").symlink_to("/loop")
    root = Root(str(tmp_path), "/", "")
    assert root.find("/app/x.py") == f"{tmp_path}/srv/v2/x.py"
    assert root.find("/loop/x.py").startswith(str(tmp_path))


def test_the_proc_of_another_namespace_is_refused(lab):
    done = lab.call(*CONTAINER[:-1], *HANGCHECK, "run", "touch", "ran")
    assert "--mount-proc" in one_line(done) and not (lab.path / "ran").exists()


@pytest.mark.slow
def test_journals_in_two_namespaces_are_kept_apart(lab):
    """Each program is process 1 of its own, and only one of them has lost a thread."""
    lab.write(DEAD_THREAD, "dies.py")
    lab.write(f"import threading\n{READY}threading.Event().wait()", "waits.py")
    inside = " ".join((*CONTAINER, PYTHON))
    script = f"{inside} waits.py & until [ -e ready ]; do sleep 0.1; done; {inside} dies.py"
    done = lab.hangcheck("run", "--stall", "2", "--json", "result.json", "sh", "-c", script)
    pythons = [p for p in done.report["snapshot"]["processes"] if p.get("agent")]
    assert {p["argv"][-1]: len(p.get("deaths", ())) for p in pythons} == {
        "waits.py": 0,
        "dies.py": 1,
    }
    until(lambda: not lab.survivors())


def in_gvisor(lab, *words):
    if not shutil.which("runsc"):
        assert not os.environ.get("CI"), "runsc should have been installed"
        pytest.skip("needs runsc")
    runsc = ["runsc", "--network=none", "--ignore-cgroups", *["--rootless"] * bool(os.geteuid())]
    return lab.call(*runsc, "do", "--cwd", lab.path, *HANGCHECK, *words)


@pytest.mark.slow
def test_gvisor_spares_a_loop_that_works(lab):
    done = in_gvisor(lab, "run", "--stall", "3", PYTHON, lab.write(STEADY))
    assert (done.status, done.out) == (0, "done\n"), done.err


@pytest.mark.slow
def test_gvisor_names_a_ring_without_a_proof(lab):
    done = in_gvisor(
        lab, "run", "--stall", "2", "--json", "/dev/stdout", PYTHON, lab.write(PROVABLE)
    )
    done.report = json.loads(done.out)
    assert (done.verdict, done.line) == (("stalled", "lock-cycle", "likely"), RING_LINE), done.err


@pytest.mark.slow
def test_doctor_names_the_sandbox(lab):
    assert "inside gVisor. It does not show what threads wait in" in in_gvisor(lab, "doctor").out
    assert "This runs inside" in lab.call(*CONTAINER, *HANGCHECK, "doctor").out
