"""The process tree on Linux.

hangcheck makes itself a subreaper, so that a process which outlives its parent stays in the tree.
It sends signals through pidfds, so that none reaches a stranger that has been given an old pid.
"""

import contextlib
import os
import signal
import time

from hangcheck.observe.linux import proc
from hangcheck.observe.tree import Member, Tree

_PR_SET_CHILD_SUBREAPER = 36
_CPUCLOCK_SCHED = 2
_SCHEDSTAT_PATH = "/proc/{}/task/{}/schedstat"
_MOST_CLOCK_FILES = 256
_MOST_FDS_SEARCHED_FOR_SOCKETS = 64

_ProcEntry = tuple[int, int]
"""A pid and the inode of its folder in /proc. A later process with that pid has another inode."""


class LinuxTree(Tree):
    def __init__(self) -> None:
        super().__init__()
        self._reaper_pid = 0
        self._root_start: float | None = None
        self._inherited_files: set[str] | None = None
        self._outsiders: set[_ProcEntry] = set()
        """An outsider never becomes a descendant, so these processes are not read again."""
        self._clock_files: dict[tuple[int, int], int] = {}
        """Open `schedstat` files, by pid and thread id."""

    def adopt_orphans(self) -> dict[str, str]:
        proc.call_libc("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._reaper_pid = pid = os.getpid()
        self._inherited_files = _links_of(pid, proc.list_numbers(f"/proc/{pid}/fd"))
        # A shell that execs hangcheck hands it its own children, such as the `tee` of `>(tee)`.
        self.helper_pids |= set(map(int, proc.read(f"/proc/{pid}/task/{pid}/children").split()))
        return {}

    def inherited_files(self) -> set[str]:
        if self._inherited_files is None:  # hangcheck did not start this program.
            return _links_of(self.root, [0, 1, 2])
        return self._inherited_files

    def members(self) -> list[Member]:
        with os.scandir("/proc") as listing:
            entries = {(int(each.name), each.inode()) for each in listing if each.name.isdigit()}
        candidates = {
            entry: member
            for entry in entries - self._outsiders
            if (member := _read_member(entry[0]))
        }
        everyone = [member for member in candidates.values() if member.pid != os.getpid()]
        members = self._with_descendants(self._root_and_orphans(everyone), everyone)
        self._outsiders &= entries
        self._note_outsiders(candidates, members)
        return members

    def _root_and_orphans(self, everyone: list[Member]) -> list[Member]:
        if self._root_start is None:
            self._root_start = next((each.start for each in everyone if each.pid == self.root), 0)
        tops = []
        for member in everyone:
            is_root = member.pid == self.root and member.start == self._root_start
            is_our_child = self._reaper_pid and member.ppid == self._reaper_pid
            is_orphan = is_our_child and member.start >= self._root_start
            if (is_root or is_orphan) and member.pid not in self.helper_pids:
                tops.append(member)
        return tops

    def _note_outsiders(self, candidates: dict[_ProcEntry, Member], members: list[Member]) -> None:
        """Only the child of a known outsider is surely one too.

        A process whose parent has just died may yet turn up as an orphan of the tree.
        """
        outside = {0, *(pid for pid, _ in self._outsiders)}
        inside = {self._reaper_pid, *(member.pid for member in members)}
        for entry, member in sorted(candidates.items(), key=lambda item: item[1].start):
            if member.ppid in outside and member.pid not in inside:
                self._outsiders.add(entry)
                outside.add(member.pid)

    def process_clock(self, pid: int) -> int | None:
        try:
            # This is the id that clock_getcpuclockid(3) would return, which Python lacks.
            return time.clock_gettime_ns((~pid << 3) | _CPUCLOCK_SCHED)
        except OSError:
            return None

    def main_thread_clock(self) -> int | None:
        return self.thread_clock(self.root, self.root)

    def thread_clocks(self, pids: list[int]) -> set[tuple[int, int, int]]:
        threads = {(pid, tid) for pid in pids for tid in proc.list_numbers(f"/proc/{pid}/task")}
        self._keep_clock_files_open(threads)
        clocks = ((pid, tid, self.thread_clock(pid, tid)) for pid, tid in threads)
        return {(pid, tid, clock) for pid, tid, clock in clocks if clock is not None}

    def _keep_clock_files_open(self, threads: set[tuple[int, int]]) -> None:
        """Opening a file costs most of a poll. The limit leaves descriptors for other uses."""
        for ended in self._clock_files.keys() - threads:
            os.close(self._clock_files.pop(ended))
        room = min(os.sysconf("SC_OPEN_MAX") // 4, _MOST_CLOCK_FILES) - len(self._clock_files)
        for pid, tid in list(threads - self._clock_files.keys())[: max(room, 0)]:
            with contextlib.suppress(OSError):
                self._clock_files[pid, tid] = os.open(_SCHEDSTAT_PATH.format(pid, tid), os.O_RDONLY)

    def thread_clock(self, pid: int, tid: int) -> int | None:
        fd = self._clock_files.get((pid, tid))
        try:
            text = (
                proc.read(_SCHEDSTAT_PATH.format(pid, tid)) if fd is None else os.pread(fd, 100, 0)
            )
        except OSError:  # The thread has ended, and another may come to have its id.
            os.close(self._clock_files.pop((pid, tid)))
            return None
        return int(text.partition(b" ")[0]) if text and proc.has_scheduler_totals() else None

    def resident_bytes(self, pid: int) -> int:
        pages = proc.read(f"/proc/{pid}/statm").split()
        return int(pages[1]) * os.sysconf("SC_PAGE_SIZE") if len(pages) > 1 else 0

    def has_sockets(self, pid: int) -> bool:
        first_fds = proc.list_numbers(f"/proc/{pid}/fd")[:_MOST_FDS_SEARCHED_FOR_SOCKETS]
        links = _links_of(pid, [fd for fd in first_fds if fd > 2])
        return any(link.startswith("socket:") for link in links)

    def wait_site(self, pid: int, tid: int) -> str:
        return proc.read_wait_site(pid, tid)

    def wait_pattern(self, pid: int, tid: int) -> str:
        """The pattern is the call, its first four arguments and its site, with addresses masked."""
        words = proc.read(f"/proc/{pid}/task/{tid}/syscall").decode().split()
        masked = ("*" if len(word) > len("0xffffffff") else word for word in words[:5])
        return " ".join([*masked, *words[7:]])

    def send_signal(self, member: Member, number: int) -> None:
        # The pidfd is opened before the start time is checked, so that both are of one process.
        try:
            pidfd = os.pidfd_open(member.pid)
        except (OSError, AttributeError):
            pidfd = None  # The process is gone, or the kernel is older than 5.3.
        try:
            with contextlib.suppress(OSError):
                current = _read_member(member.pid)
                if current and current.start == member.start:
                    if pidfd is None:
                        os.kill(member.pid, number)
                    else:
                        signal.pidfd_send_signal(pidfd, number)
        finally:
            if pidfd is not None:
                os.close(pidfd)

    def lacks_handler(self, pid: int, number: int) -> bool:
        words = proc.read(f"/proc/{pid}/status").partition(b"\nSigCgt:")[2].split()
        return bool(words) and int(words[0], 16) & (1 << (number - 1)) == 0

    def journal_name(self, pid: int) -> str:
        from hangcheck.observe.linux import namespaces

        return namespaces.journal_name(pid)

    def can_read(self, child: int) -> bool:
        with contextlib.suppress(OSError), open(f"/proc/{child}/mem", "rb"):
            return bool(proc.read(f"/proc/{child}/syscall"))
        return False

    def yama_scope(self) -> int:
        return int(proc.read("/proc/sys/kernel/yama/ptrace_scope") or 0)


def _read_member(pid: int) -> Member | None:
    fields = proc.read_stat(f"/proc/{pid}/stat")
    if not fields:
        return None
    # A main thread that has ended looks like a zombie while the other threads live on.
    is_zombie = fields[proc.STAT_STATE] in (b"Z", b"X") and int(fields[proc.STAT_THREAD_COUNT]) <= 1
    return Member(pid, int(fields[proc.STAT_PARENT]), int(fields[proc.STAT_START_TICKS]), is_zombie)


def _links_of(pid: int, fds: list[int]) -> set[str]:
    return {proc.read_link(f"/proc/{pid}/fd/{fd}") for fd in fds}
