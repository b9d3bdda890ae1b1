"""Traits of Linux and its C library on which a proof depends, each checked or copied here."""

import os

from hangcheck.model.snapshot import Process, Syscall, Thread
from hangcheck.observe.linux import descriptors, kernel, proc
from hangcheck.observe.platform import new_tree


def describe(fd, call="read"):
    """Return this process as it would be read if a thread were blocked on the descriptor."""
    process = Process(os.getpid(), threads=[Thread(1, syscall=Syscall(call, fds=[fd]))])
    descriptors.Descriptors([process], set(), thorough=True).fill()
    return process


def test_a_scheduler_that_counts_nothing_shows_no_standstill(monkeypatch):
    read, pid = proc.read, os.getpid()
    monkeypatch.setattr(proc, "read", lambda at: b"0 0 0\n" if "schedstat" in at else read(at))
    monkeypatch.setattr(proc, "has_scheduler_totals", proc.has_scheduler_totals.__wrapped__)
    before = kernel.counters(pid)[pid]
    assert not kernel.counters(pid)[pid].stands(before)
    assert new_tree(pid).thread_clock(pid, pid) is None
