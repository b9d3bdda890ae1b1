import os
import select
import socket
import struct
import time

import pytest

from hangcheck.observe.linux.syscalls import decode

MEMORY = {
    0x1000: struct.pack("ihhihh", 5, 1, 0, 6, 4, 0),
    0x2000: bytes([0b1000]),
    0x99: struct.pack("qq", 1, 500_000_000),
}


def decoded(machine, number, *arguments):
    words = [*arguments, *[0] * (6 - len(arguments)), 0x7FFC00000000, 0x7F0000000000]
    line = f"{number} {' '.join(map(hex, words))}".encode()
    return decode(line, machine, 0, 0, lambda address, size: MEMORY[address][:size])


@pytest.mark.parametrize(
    ("x86_64", "aarch64", "arguments", "expected"),
    [
        (202, 98, (0x50, 0x189, 0, 0), {"call": "futex", "timed": False, "address": 0x50}),
        (202, 98, (0x50, 0x80, 0, 0x99), {"call": "futex", "timed": True}),
        (202, 98, (0x50, 0x81), {"call": "other"}),
        (0, 63, (4,), {"call": "read", "fds": [4]}),
        (44, 206, (4,), {"call": "write", "write_fds": [4]}),
        (61, 260, (0xFFFFFFFF,), {"call": "child", "pid": 0}),
        (247, 95, (1, 42), {"call": "child", "pid": 42}),
        (72, 25, (3, 7), {"call": "file-lock", "fds": [3]}),
        (271, 73, (0x1000, 2, 0), {"call": "poll", "timed": False, "fds": [5], "write_fds": [6]}),
        (271, 73, (0, 0, 0), {"call": "signal"}),
        (270, 72, (4, 0x2000, 0, 0, 0x99), {"call": "poll", "limit": 1.5, "fds": [3]}),
        (230, 115, (), {"call": "sleep", "timed": True}),
        (426, 426, (), {"call": "other"}),
    ],
)
def test_both_architectures(x86_64, aarch64, arguments, expected):
    for machine, number in (("x86_64", x86_64), ("aarch64", aarch64)):
        call = decoded(machine, number, *arguments)
        assert {name: getattr(call, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("number", "arguments", "clock", "is_deadline"),
    [
        (202, (0x50, 0x89, 0, 0x77), time.monotonic, True),
        (202, (0x50, 0x189, 0, 0x77), time.time, True),
        (202, (0x50, 0x80, 0, 0x77), time.monotonic, False),
        (230, (1, 1, 0x77), time.monotonic, True),
        (230, (1, 0, 0x77), time.monotonic, False),
    ],
)
def test_only_a_deadline_tells_how_long_is_left(monkeypatch, number, arguments, clock, is_deadline):
    monkeypatch.setitem(MEMORY, 0x77, struct.pack("qq", int(clock()) + 3650, 0))
    assert decoded("x86_64", number, *arguments).left // 100 == 36 * is_deadline


def test_another_architecture_is_not_guessed_at():
    assert decoded("riscv64", 98, 0x50, 0).call == "other"


@pytest.mark.parametrize(
    ("events", "fds", "write_fds"),
    [(select.POLLWRNORM, [], [5]), (select.POLLRDNORM | select.POLLOUT, [5], [5])],
)
def test_the_other_names_for_readable_and_writable(monkeypatch, events, fds, write_fds):
    monkeypatch.setitem(MEMORY, 0x77, struct.pack("ihh", 5, events, 0))
    call = decoded("x86_64", 271, 0x77, 1)
    assert (call.fds, call.write_fds) == (fds, write_fds)


def waiting_on(epoll):
    line = f"232 {epoll.fileno():#x} 0x0 0x1 0xffffffff 0x0 0x0 0x7ffc00000000 0x7f0000000000"
    return decode(line.encode(), "x86_64", os.getpid(), 0, None)


@pytest.fixture
def pipe():
    ends = os.pipe()
    yield ends
    for fd in ends:
        os.close(fd)


def test_an_edge_triggered_wait_for_room_alone_is_a_write(pipe):
    with select.epoll() as epoll:
        epoll.register(pipe[1], select.EPOLLOUT | select.EPOLLET)
        assert waiting_on(epoll).write_fds == [pipe[1]]


@pytest.mark.parametrize("successor", [socket.socket, select.epoll])
def test_a_reused_number_does_not_stand_for_the_file_that_epoll_has(pipe, successor):
    with select.epoll() as epoll, successor() as other, open(os.dup(pipe[0])) as copy:
        epoll.register(copy, select.EPOLLIN)
        assert waiting_on(epoll).fds == [copy.fileno()]
        os.dup2(other.fileno(), copy.fileno())
        assert waiting_on(epoll).fds == [-1]


def test_a_fifo_is_no_epoll_whatever_its_name(tmp_path):
    os.mkfifo(tmp_path / "eventpoll")
    with select.epoll() as epoll, open(tmp_path / "eventpoll", "r+b", buffering=0) as fifo:
        epoll.register(fifo, select.EPOLLIN)
        assert waiting_on(epoll).fds == [fifo.fileno()]
