"""What the kernel says of a process and of each of its threads."""

import os
import re
import time

from hangcheck.model.snapshot import Process, State, Thread
from hangcheck.observe.cpython.memory import Memory
from hangcheck.observe.inspection import Counters
from hangcheck.observe.linux import proc, pthread, syscalls
from hangcheck.observe.signals import death_of, signal_name
from hangcheck.observe.tree import Member

_STATES: dict[bytes, State] = {
    b"R": "running", b"S": "blocked", b"D": "blocked", b"I": "blocked", b"T": "stopped",
    b"t": "stopped", b"Z": "zombie", b"X": "zombie",
}  # fmt: skip
_PF_FORKNOEXEC = 0x40
_STATUS = re.compile(rb"^(TracerPid|SigQ|SigCgt|ShdPnd):\s*(\w+)", re.MULTILINE)
_MACHINE = os.uname().machine
_LISTS_TIMERS = os.path.exists("/proc/self/timers")
_TICKS = os.sysconf("SC_CLK_TCK")
_BOOT = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def _time(ticks: float) -> float:
    return round(_BOOT + ticks / _TICKS, 2)


def _signals(mask: bytes) -> list[str]:
    bits = int(mask, 16)
    return [signal_name(n) for n in range(1, bits.bit_length() + 1) if bits >> (n - 1) & 1]


def _words(path: str) -> list[str]:
    data = proc.read(path).removesuffix(b"\0")
    return os.fsdecode(data).split("\0") if data else []


def threads(pid: int) -> set[int] | None:
    """A listing is not of one moment, and can miss both a thread that ends and its successor."""
    folder = f"/proc/{pid}/task"
    before, fields = proc.numbers(folder), proc.stat_fields(f"/proc/{pid}/stat")
    is_whole = fields and int(fields[20]) == len(before) and proc.numbers(folder) == before
    return set(before) if is_whole else None


def counters(pid: int) -> dict[int, Counters]:
    found = {}
    for tid in proc.numbers(f"/proc/{pid}/task"):
        totals = proc.read(f"/proc/{pid}/task/{tid}/schedstat").split()
        if totals and proc.has_scheduler_totals():
            found[tid] = Counters(int(totals[0]), int(totals[1]), int(totals[2]))
        elif fields := proc.stat_fields(f"/proc/{pid}/task/{tid}/stat"):
            ticks = int(fields[14]) + int(fields[15])
            found[tid] = Counters(ticks * 10**9 // _TICKS, is_coarse=True)
    return found


def _count_posix_timers(folder: str, status: dict[bytes, bytes]) -> int:
    """Return the number of the process's POSIX timers, or an upper bound on it.

    The `timers` file needs CONFIG_CHECKPOINT_RESTORE (fs/proc/base.c). Without it, `SigQ` has to
    do: that counts the user's queued signals, and each timer reserves one (alloc_posix_timer).
    """
    if _LISTS_TIMERS:
        return proc.read(f"{folder}/timers").count(b"ID:")
    return int(status.get(b"SigQ", 0))


def process_of(member: Member) -> Process | None:
    folder = f"/proc/{member.pid}"
    fields = proc.stat_fields(f"{folder}/stat")
    status = dict(_STATUS.findall(proc.read(f"{folder}/status")))
    if not fields or not status:
        return None
    process = Process(
        member.pid,
        member.ppid,
        _words(f"{folder}/cmdline"),
        os.fsdecode(fields[2]),
        "zombie" if member.zombie else "stopped" if fields[3] == b"T" else "unknown",
        _time(member.start),
        forked=bool(int(fields[9]) & _PF_FORKNOEXEC),
        traced=int(status.get(b"TracerPid", 0)) != 0,
        caught=_signals(status.get(b"SigCgt", b"0")),
        pending=_signals(status.get(b"ShdPnd", b"0")),
        posix_timers=_count_posix_timers(folder, status),
    )
    if member.zombie and len(fields) > 52 and (code := int(fields[52])):
        process.deaths = [death_of(member.pid, code)]
    return process


def has_lost_main_thread(pid: int) -> bool:
    """Return whether the main thread has ended, after which /proc/PID/fd and `maps` are empty."""
    return proc.stat_fields(f"/proc/{pid}/stat")[3:4] == [b"Z"]


def thread_of(pid: int, tid: int, memory: Memory | None) -> Thread:
    folder = f"/proc/{pid}/task/{tid}"
    fields = proc.stat_fields(f"{folder}/stat") or [b"", b"", b"", b"X"]
    state = _STATES.get(fields[3], "unknown")
    thread = Thread(tid, os.fsdecode(fields[2]), main=tid == pid, state=state)
    thread.born = _time(int(fields[22])) if len(fields) > 22 else 0.0
    if memory is None or state != "blocked":
        return thread
    line = proc.read(f"{folder}/syscall")
    thread.syscall = call = syscalls.decode(line, _MACHINE, pid, tid, memory.read)
    if line.startswith(b"running"):
        thread.state = "running"
    elif call and fields[3] == b"D":  # It waits for a device or a file system, come what may.
        call.call = "other"
    elif call and call.call == "futex":
        thread.native_lock, thread.mutex_owner = pthread.lock_at(memory, call.address)
    return thread


def environment(pid: int) -> dict[str, str]:
    """As it was when the program was started."""
    pairs = (word.partition("=") for word in _words(f"/proc/{pid}/environ"))
    return {name: value for name, _, value in pairs}


def traffic(pid: int, tid: int) -> int | None:
    """The bytes that a thread has read and written."""
    totals = proc.read(f"/proc/{pid}/task/{tid}/io").split()
    return int(totals[1]) + int(totals[3]) if totals else None


def signal_thread(pid: int, tid: int, number: int) -> None:
    calls = {name: call for call, name in syscalls.NUMBERS.get(_MACHINE, {}).items()}
    if "tgkill" in calls:
        proc.libc("syscall", calls["tgkill"], pid, tid, number)
