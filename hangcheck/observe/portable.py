"""The tree and the inspector for a platform without Linux's /proc, which is macOS above all.

psutil shows each process's state and CPU time, but neither its threads' waits nor its memory. So a
process is seen as one thread, and nothing is ever proven.
"""

import contextlib
import os

import psutil

from hangcheck.model.snapshot import Process, State, Thread
from hangcheck.observe.files import Files
from hangcheck.observe.inspection import Inspector, LookDepth, SchedulerTotals, View
from hangcheck.observe.tree import Member, Tree

_MARKER_VARIABLE = "HANGCHECK_TREE"
_STATES: dict[str, State] = {psutil.STATUS_STOPPED: "stopped", psutil.STATUS_ZOMBIE: "zombie"}


class PortableTree(Tree):
    """With no subreaper, an orphan is known from an earlier listing, or by its environment."""

    def __init__(self) -> None:
        super().__init__()
        self._marker = ""
        self._is_member: dict[tuple[int, float], bool] = {}
        """This has every process by pid and start time, so each environment is read once."""

    def adopt_orphans(self) -> dict[str, str]:
        self._marker = os.urandom(8).hex()
        return {_MARKER_VARIABLE: self._marker}

    def journal_name(self, pid: int) -> str:
        # On a Linux that is made to take this path, the agent still names its pid namespace.
        with contextlib.suppress(OSError):
            return f"{pid}-{os.stat('/proc/self/ns/pid').st_ino}"
        return super().journal_name(pid)

    def members(self) -> list[Member]:
        everyone = _list_other_processes()
        earlier = self._is_member
        self._is_member = {}
        tops = []
        for member in everyone:
            key = (member.pid, member.start)
            self._is_member[key] = earlier[key] if key in earlier else self._has_marker(member)
            if member.pid == self.root or self._is_member[key]:
                tops.append(member)
        members = self._with_descendants(tops, everyone)
        self._is_member |= {(member.pid, member.start): True for member in members}
        return members

    def _has_marker(self, member: Member) -> bool:
        with contextlib.suppress(psutil.Error, OSError):
            return psutil.Process(member.pid).environ().get(_MARKER_VARIABLE) == self._marker
        return False

    def process_clock(self, pid: int) -> int | None:
        with contextlib.suppress(psutil.Error):
            return _cpu_ns(psutil.Process(pid))
        return None

    def send_signal(self, member: Member, number: int) -> None:
        with contextlib.suppress(psutil.Error):
            if (process := psutil.Process(member.pid)).create_time() == member.start:
                process.send_signal(number)


class PortableInspector(Inspector):
    def read_view(
        self, member: Member, files: Files, depth: LookDepth, last: View | None
    ) -> View | None:
        process = Process(member.pid, member.ppid, started=member.start)
        view = View(process, note="this platform does not show what its threads wait in")
        try:
            handle = psutil.Process(member.pid)
            process.state = _STATES.get(handle.status(), "unknown")
            if process.state != "zombie":
                process.name = handle.name()
                process.argv = handle.cmdline()
                process.threads = [Thread(member.pid, main=True, state=process.state)]
                view.scheduler_totals = {member.pid: SchedulerTotals(_cpu_ns(handle))}
                view.environment = handle.environ()
        except psutil.NoSuchProcess:
            return None
        except (psutil.Error, OSError):
            pass  # The process is closed to us, and what was read so far must do.
        view.is_python = "python" in process.name.lower()
        return view


def _list_other_processes() -> list[Member]:
    members = []
    for process in psutil.process_iter(["ppid", "create_time", "status"], ad_value=0):
        if process.pid != os.getpid():
            info = process.info
            is_zombie = info["status"] == "zombie"
            members.append(Member(process.pid, info["ppid"], info["create_time"], is_zombie))
    return members


def _cpu_ns(process: psutil.Process) -> int:
    times = process.cpu_times()
    return int((times.user + times.system) * 1e9)
