"""Traits of Linux and its C library on which a proof depends, each checked or copied here."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import READY, until

from hangcheck.model.snapshot import Process, Syscall, Thread
from hangcheck.observe.linux import alarms, borrowing, descriptors, inspector, kernel, locks, proc
from hangcheck.observe.observer import Observer
from hangcheck.observe.platform import new_tree
from hangcheck.observe.tree import Member


def describe(fd, call="read"):
    """Return this process as it would be read if a thread were blocked on the descriptor."""
    process = Process(os.getpid(), threads=[Thread(1, syscall=Syscall(call, fds=[fd]))])
    descriptors.DescriptorReader([process], set(), thorough=True).fill_in()
    return process


def test_a_scheduler_that_counts_nothing_shows_no_standstill(monkeypatch):
    read, pid = proc.read, os.getpid()
    monkeypatch.setattr(proc, "read", lambda at: b"0 0 0\n" if "schedstat" in at else read(at))
    monkeypatch.setattr(proc, "has_scheduler_totals", proc.has_scheduler_totals.__wrapped__)
    before = kernel.read_scheduler_totals(pid)[pid]
    assert not kernel.read_scheduler_totals(pid)[pid].shows_no_run_since(before)
    assert new_tree(pid).thread_clock(pid, pid) is None


def test_a_posix_timer_counts_where_the_kernel_lists_none(lab, monkeypatch):
    create = "ctypes.CDLL('librt.so.1').timer_create(1, None, ctypes.byref(ctypes.c_void_p()))"
    child = lab.stuck(f"import ctypes, time\n{create}\n{READY}time.sleep(99)")
    read = proc.read
    monkeypatch.setattr(proc, "read", lambda at: b"" if at.endswith("/timers") else read(at))
    monkeypatch.setattr(kernel, "_LISTS_TIMERS", False)
    assert kernel.read_process(Member(child.pid, 0, 0)).posix_timers


@pytest.mark.parametrize("name", ["timerfd", "pidfd", "signalfd"])
def test_a_file_is_not_known_by_its_name(tmp_path, name):
    with open(tmp_path / name, "w") as file:
        assert describe(file.fileno()).descriptors[file.fileno()].kind == "file"


@pytest.mark.parametrize(("caught", "is_ruled_out"), [([], True), (["SIGALRM"], False)])
def test_a_handler_shows_that_the_c_library_may_have_set_an_alarm(lab, caught, is_ruled_out):
    child = lab.start("cat", stdin=subprocess.PIPE)
    lab.wait_at_rest(child.pid)
    assert (
        alarms.is_alarm_ruled_out(Process(child.pid, caught=caught), [shutil.which("cat")])
        == is_ruled_out
    )


@pytest.mark.parametrize("name", ["libc-client.so", "libgone.so (deleted)"])
def test_only_the_c_library_goes_unsearched_for_alarms(lab, monkeypatch, name):
    (lab.path / "libc-client.so").write_bytes(b"\x7fELF\0alarm\0")
    files = {"/lib/libc.so.6": 0, str(lab.path / name): 0}
    monkeypatch.setattr(alarms.Maps, "file_starts", lambda _: files)
    assert not alarms.is_alarm_ruled_out(Process(os.getpid()), [sys.executable])


def test_an_io_uring_with_no_mapping():
    io_uring_setup, parameters = 425, ctypes.create_string_buffer(120)
    fd = ctypes.CDLL(None).syscall(io_uring_setup, 4, parameters)
    if fd < 0:
        pytest.skip("io_uring is not allowed here")
    try:
        assert describe(fd).async_io
    finally:
        os.close(fd)


def test_a_queued_descriptor_where_fdinfo_does_not_count_them(lab, monkeypatch):
    read = proc.read
    monkeypatch.setattr(
        proc, "read", lambda at, **how: read(at, **how).replace(b"scm_fds", b"other")
    )
    code = "import os, socket\nnear, far = socket.socketpair()\n"
    code += READY + "input()\nsocket.send_fds(near, [b'x'], [1])\nprint(flush=True)\ninput()"
    child = lab.stuck(code, stdin=subprocess.PIPE)

    def is_exposed():
        process = Process(child.pid, threads=[Thread(1, syscall=Syscall("read", fds=[0]))])
        descriptors.DescriptorReader([process], set(), thorough=True).fill_in()
        return process.exposed

    assert not is_exposed()
    print(file=child.stdin, flush=True)
    child.stdout.readline()
    assert is_exposed()


@pytest.mark.parametrize("memory_opens", [False, True])
def test_a_process_whose_main_thread_has_ended_hides_its_files(lab, monkeypatch, memory_opens):
    code = (
        "import ctypes, threading, time\nthreading.Thread(target=time.sleep, args=[99]).start()\n"
    )
    child = lab.stuck(code + READY + "ctypes.CDLL(None).pthread_exit(0)")
    until(lambda: b") Z " in Path(f"/proc/{child.pid}/stat").read_bytes())
    if memory_opens:
        live_memory = inspector.LiveMemory
        monkeypatch.setattr(inspector, "LiveMemory", lambda _: live_memory(os.getpid()))
    snapshot = Observer(new_tree(child.pid), str(lab.path)).take_snapshot()
    assert not snapshot.closed and "its main thread has ended" in snapshot.notes[0]


def test_a_lock_with_more_waiters_than_fit_in_a_page(lab):
    code = f"""
import fcntl, os, threading, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # Each CPU lists its newest lock first.
held, newer = open("held", "w"), open("newer", "w")
fcntl.flock(held, fcntl.LOCK_EX)
fcntl.flock(newer, fcntl.LOCK_EX)
for _ in range(100):
    threading.Thread(target=fcntl.flock, args=(open("held"), fcntl.LOCK_SH)).start()
{READY}time.sleep(99)
"""
    child = lab.stuck(code)
    assert locks.locks_blocking(child.pid, str((lab.path / "held").stat().st_ino))


@pytest.mark.parametrize("kind", ["file", "fifo"])
def test_a_file_is_never_borrowed(tmp_path, monkeypatch, kind):
    monkeypatch.delattr(borrowing, "_borrow")
    (os.mkfifo if kind == "fifo" else Path.touch)(tmp_path / "awaited")
    with open(tmp_path / "awaited", "r+b", buffering=0) as file:
        assert describe(file.fileno()).descriptors[file.fileno()].kind == kind
