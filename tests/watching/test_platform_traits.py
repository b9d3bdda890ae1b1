"""Traits of other systems, each copied by a stand-in."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig

import pytest
from support import HANGCHECK, PROVABLE, PYTHON, RING_LINE

from hangcheck import libraries
from hangcheck.observe.linux import descriptors
from hangcheck.watching.attach import Target
from hangcheck.watching.options import Options

FILE_RING = """
import fcntl, multiprocessing
def copy(first, second):
    with open(first, "w") as a, open(second, "w") as b:
        fcntl.flock(a, fcntl.LOCK_EX)
        both.wait()
        open("ready", "w")
        fcntl.flock(b, fcntl.LOCK_EX)
both = multiprocessing.Barrier(2)
multiprocessing.get_context("fork").Process(target=copy, args="ab").start()
copy("b", "a")
"""
TASK_RING = """
import asyncio, uvloop
async def main(lock):
    async with lock, lock:
        pass
uvloop.run(main(asyncio.Lock()))
"""


@pytest.mark.parametrize("name", ["libmpi.so.40", "libmpich.so.12", "libmpi_gnu_123.so.12"])
def test_mpi_under_its_names(name):
    assert "MPI" in libraries.known().mapped([f"/usr/lib/{name}"])


@pytest.mark.slow
def test_file_locks_where_fdinfo_has_no_inode(lab, monkeypatch):
    read = descriptors.read_fdinfo_field
    monkeypatch.setattr(
        descriptors, "read_fdinfo_field", lambda *at: "" if at[2] == "ino" else read(*at)
    )
    assert Target(lab.stuck(FILE_RING).pid, Options()).report(False).diagnosis.kind == "lock-cycle"


@pytest.mark.slow
def test_a_proof_under_uvloop(lab):
    pytest.importorskip("uvloop")
    if tuple(map(int, os.uname().release.split(".")[:2])) < (5, 18):
        pytest.skip("this kernel does not show what is in an io_uring")
    assert lab.run(TASK_RING, "--timeout", "60").verdict == ("hung", "self-deadlock", "proven")


@pytest.mark.slow
def test_attach_after_libpython_was_replaced(lab):
    if os.geteuid() or not sysconfig.get_config_var("Py_ENABLE_SHARED"):
        pytest.skip("this needs root, and a Python with a shared library")
    shared = os.path.join(*map(sysconfig.get_config_var, ("LIBDIR", "INSTSONAME")))
    copy = shutil.copy(shared, lab.path)
    child = lab.stuck(PROVABLE, sys.executable, env={"LD_PRELOAD": copy})
    os.unlink(copy)
    done = lab.hangcheck("attach", child.pid, "--json", "result.json")
    assert (done.diagnosis["kind"], done.line) == ("lock-cycle", RING_LINE)


@pytest.mark.slow
def test_with_no_dev_fd(lab):
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("this user may make no namespaces")
    bare = 'mount -t tmpfs none /dev; : >/dev/null; exec "$@"'
    command = [*HANGCHECK, "run", "--", PYTHON, "-c", "print('fine')"]
    done = lab.call("unshare", "--mount", "sh", "-ec", bare, "sh", *command)
    assert (done.status, done.out) == (0, "fine\n"), done.err


@pytest.mark.slow
def test_a_blocking_send_has_no_time_limit(lab):
    with socket.create_server(("127.0.0.1", 0)) as server:
        link = f"socket.create_connection({server.getsockname()})"
        done = lab.run(f"import socket\n{link}.sendall(bytes(64 << 20))", "--stall", "3")
    assert "with no time limit" in done.diagnosis["summary"]


@pytest.mark.slow
def test_a_rank_that_is_proven_stuck_beside_one_at_work(lab):
    code = """
import os, queue
if os.environ["RANK"] == "1":
    queue.Queue().get()
n = 1
while True:
    n = n * 7 % 1000003
"""
    command = lab.command(code, "--job", "job", "--stall", "60")
    _, stuck = (lab.start(*command, env={"RANK": n, "WORLD_SIZE": "2"}) for n in "01")
    found = lab.finish(stuck).diagnosis
    assert (found["kind"], found["ranks"]) == ("orphaned-wait", [1])
