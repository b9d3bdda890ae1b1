"""The process tree on Linux: a subreaper keeps orphans in it, and pidfds make signals safe."""

import contextlib
import os
import signal
import time

from hangcheck.observe.linux import proc
from hangcheck.observe.tree import Member, Tree

_PR_SET_CHILD_SUBREAPER = 36
_CLOCK = "/proc/{}/task/{}/schedstat"
_MOST_KEPT = 256


def _member(pid: int) -> Member | None:
    fields = proc.stat_fields(f"/proc/{pid}/stat")
    if not fields:
        return None
    # A main thread that has ended looks like a zombie while the other threads live on.
    zombie = fields[3] in (b"Z", b"X") and int(fields[20]) <= 1
    return Member(pid, int(fields[4]), int(fields[22]), zombie)


def _targets(pid: int, fds: list[int]) -> set[str]:
    return {proc.link(f"/proc/{pid}/fd/{fd}") for fd in fds}


class LinuxTree(Tree):
    def __init__(self) -> None:
        super().__init__()
        self._reaper = 0
        self._given: set[str] | None = None
        self._root_start: float | None = None
        self._outsiders: set[tuple[int, int]] = set()
        self._clock_files: dict[tuple[int, int], int] = {}

    def adopt_orphans(self) -> dict[str, str]:
        proc.libc("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._reaper = pid = os.getpid()
        self._given = _targets(pid, proc.numbers(f"/proc/{pid}/fd"))
        # A shell that execs hangcheck hands it its own children, such as the `tee` of `>(tee)`.
        self.ignored |= set(map(int, proc.read(f"/proc/{pid}/task/{pid}/children").split()))
        return {}

    def members(self) -> list[Member]:
        # An outsider never becomes a descendant, and a reused pid gets a new inode.
        with os.scandir("/proc") as entries:
            keys = {(int(e.name), e.inode()) for e in entries if e.name.isdigit()}
        read = {key: member for key in keys - self._outsiders if (member := _member(key[0]))}
        everyone = [member for member in read.values() if member.pid != os.getpid()]
        if self._root_start is None:
            self._root_start = next((m.start for m in everyone if m.pid == self.root), 0)
        tops = [
            m
            for m in everyone
            if (m.pid == self.root and m.start == self._root_start)
            or (self._reaper and m.ppid == self._reaper and m.start >= self._root_start)
            if m.pid not in self.ignored
        ]
        found = self._descend(tops, everyone)
        # Only a process whose parent is a known outsider is one for sure: one whose parent has
        # just died may turn up as an orphan of the tree.
        self._outsiders &= keys
        outside = {0, *(pid for pid, _ in self._outsiders)}
        inside = {self._reaper, *(member.pid for member in found)}
        for key, member in sorted(read.items(), key=lambda item: item[1].start):
            if member.ppid in outside and member.pid not in inside:
                self._outsiders.add(key)
                outside.add(member.pid)
        return found

    def cpu(self, pid: int) -> int | None:
        try:
            return time.clock_gettime_ns((~pid << 3) | 2)  # the process's CPUCLOCK_SCHED
        except OSError:
            return None

    def resident(self, pid: int) -> int:
        pages = proc.read(f"/proc/{pid}/statm").split()[1:2]
        return int(pages[0]) * os.sysconf("SC_PAGE_SIZE") if pages else 0

    def has_sockets(self, pid: int) -> bool:
        fds = [fd for fd in sorted(proc.numbers(f"/proc/{pid}/fd"))[:64] if fd > 2]
        return any(target.startswith("socket:") for target in _targets(pid, fds))

    def main_cpu(self) -> int | None:
        return self.thread_clock(self.root, self.root)

    def thread_clocks(self, pids: list[int]) -> set[tuple[int, int, int]]:
        threads = {(pid, tid) for pid in pids for tid in proc.numbers(f"/proc/{pid}/task")}
        for gone in self._clock_files.keys() - threads:
            os.close(self._clock_files.pop(gone))
        # Opening a file costs most of a poll, so some are kept, leaving descriptors for the rest.
        room = min(os.sysconf("SC_OPEN_MAX") // 4, _MOST_KEPT) - len(self._clock_files)
        for pid, tid in list(threads - self._clock_files.keys())[: max(room, 0)]:
            with contextlib.suppress(OSError):
                self._clock_files[pid, tid] = os.open(_CLOCK.format(pid, tid), os.O_RDONLY)
        clocks = ((pid, tid, self.thread_clock(pid, tid)) for pid, tid in threads)
        return {(pid, tid, clock) for pid, tid, clock in clocks if clock is not None}

    def thread_clock(self, pid: int, tid: int) -> int | None:
        fd = self._clock_files.get((pid, tid))
        try:
            text = proc.read(_CLOCK.format(pid, tid)) if fd is None else os.pread(fd, 100, 0)
        except OSError:  # It has ended, and another may come to have its id.
            os.close(self._clock_files.pop((pid, tid)))
            return None
        return int(text.partition(b" ")[0]) if text and proc.has_scheduler_totals() else None

    def wait_site(self, pid: int, tid: int) -> str:
        words = proc.read(f"/proc/{pid}/task/{tid}/syscall").split()
        return b" ".join(words[7:]).decode()

    def wait_pattern(self, pid: int, tid: int) -> str:
        words = proc.read(f"/proc/{pid}/task/{tid}/syscall").decode().split()
        return " ".join([*("*" if len(word) > 10 else word for word in words[:5]), *words[7:]])

    def send(self, member: Member, number: int) -> None:
        try:
            handle = os.pidfd_open(member.pid)
        except (OSError, AttributeError):
            handle = None  # gone, or a kernel before 5.3
        try:
            with contextlib.suppress(OSError):
                if (now := _member(member.pid)) and now.start == member.start:
                    if handle is None:
                        os.kill(member.pid, number)
                    else:
                        signal.pidfd_send_signal(handle, number)
        finally:
            if handle is not None:
                os.close(handle)

    def has_dropped(self, pid: int, number: int) -> bool:
        mask = proc.read(f"/proc/{pid}/status").partition(b"\nSigCgt:")[2].split()[:1]
        return bool(mask) and not int(mask[0], 16) >> (number - 1) & 1

    def alias(self, pid: int) -> str:
        from hangcheck.observe.linux import namespaces

        return namespaces.alias(pid)

    def can_read(self, child: int) -> bool:
        with contextlib.suppress(OSError), open(f"/proc/{child}/mem", "rb"):
            return bool(proc.read(f"/proc/{child}/syscall"))
        return False

    def yama_scope(self) -> int:
        return int(proc.read("/proc/sys/kernel/yama/ptrace_scope") or 0)

    def given(self) -> set[str]:
        return _targets(self.root, [0, 1, 2]) if self._given is None else self._given
