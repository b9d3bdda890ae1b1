"""Read what /proc says of a process and of each of its threads, whatever language it runs."""

import os
import re
import time

from hangcheck.model.snapshot import Process, State, Thread
from hangcheck.observe.cpython.memory import Memory
from hangcheck.observe.inspection import SchedulerTotals
from hangcheck.observe.linux import proc, pthread, syscalls
from hangcheck.observe.signals import death_of, signal_name
from hangcheck.observe.tree import Member

_STATES: dict[bytes, State] = {
    b"R": "running", b"S": "blocked", b"D": "blocked", b"I": "blocked", b"T": "stopped",
    b"t": "stopped", b"Z": "zombie", b"X": "zombie",
}  # fmt: skip
_PF_FORKNOEXEC = 0x40
"""The kernel sets this flag at a fork, and clears it at an exec."""
_STATUS_LINE = re.compile(rb"^(TracerPid|SigQ|SigCgt|ShdPnd):\s*(\w+)", re.MULTILINE)
_MACHINE = os.uname().machine
_LISTS_TIMERS = os.path.exists("/proc/self/timers")
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_BOOTED_AT = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def read_process(member: Member) -> Process | None:
    """Return a process without its threads, or None if it is gone."""
    folder = f"/proc/{member.pid}"
    fields = proc.read_stat(f"{folder}/stat")
    status = dict(_STATUS_LINE.findall(proc.read(f"{folder}/status")))
    if not fields or not status:
        return None
    process = Process(
        member.pid,
        member.ppid,
        argv=_read_strings(f"{folder}/cmdline"),
        name=os.fsdecode(fields[proc.STAT_NAME]),
        started=_wall_time(member.start),
        forked=bool(int(fields[proc.STAT_FLAGS]) & _PF_FORKNOEXEC),
        traced=int(status.get(b"TracerPid", 0)) != 0,
        caught=_signals_in(status.get(b"SigCgt", b"0")),
        pending=_signals_in(status.get(b"ShdPnd", b"0")),
        posix_timers=_count_posix_timers(folder, status),
    )
    if member.zombie:
        process.state = "zombie"
        if len(fields) > proc.STAT_EXIT_CODE and (wait_status := int(fields[proc.STAT_EXIT_CODE])):
            process.deaths = [death_of(member.pid, wait_status)]
    elif fields[proc.STAT_STATE] == b"T":
        process.state = "stopped"
    return process


def read_thread(pid: int, tid: int, memory: Memory | None) -> Thread:
    """Return a thread's state. Its system call is decoded only if `memory` is given."""
    folder = f"/proc/{pid}/task/{tid}"
    fields = proc.read_stat(f"{folder}/stat")
    if not fields:
        return Thread(tid, main=tid == pid, state="zombie")
    state = _STATES.get(fields[proc.STAT_STATE], "unknown")
    thread = Thread(tid, os.fsdecode(fields[proc.STAT_NAME]), main=tid == pid, state=state)
    if len(fields) > proc.STAT_START_TICKS:
        thread.born = _wall_time(int(fields[proc.STAT_START_TICKS]))
    if memory is None or state != "blocked":
        return thread
    line = proc.read(f"{folder}/syscall")
    thread.syscall = call = syscalls.decode(line, _MACHINE, pid, tid, memory.read)
    if line.startswith(b"running"):  # The thread has woken since its state was read.
        thread.state = "running"
    elif call and fields[proc.STAT_STATE] == b"D":
        call.call = "other"  # Whatever the call is, it waits for a device or a file system.
    elif call and call.call == "futex":
        thread.native_lock, thread.mutex_owner = pthread.identify_lock(memory, call.address)
    return thread


def has_lost_main_thread(pid: int) -> bool:
    """Return whether the main thread has ended, after which /proc/PID/fd and `maps` are empty."""
    fields = proc.read_stat(f"/proc/{pid}/stat")
    return bool(fields) and fields[proc.STAT_STATE] == b"Z"


def list_threads(pid: int) -> set[int] | None:
    """Return the ids of all threads at one moment, or None if some came or went just then.

    A listing takes time, and can miss both a thread that ends and its successor. So two listings
    must agree with each other, and with the kernel's count in between.
    """
    folder = f"/proc/{pid}/task"
    tids = proc.list_numbers(folder)
    fields = proc.read_stat(f"/proc/{pid}/stat")
    if not fields or int(fields[proc.STAT_THREAD_COUNT]) != len(tids):
        return None
    return set(tids) if proc.list_numbers(folder) == tids else None


def read_scheduler_totals(pid: int) -> dict[int, SchedulerTotals]:
    """Return each thread's totals by its id. Where `schedstat` has none, clock ticks must do."""
    totals = {}
    for tid in proc.list_numbers(f"/proc/{pid}/task"):
        words = proc.read(f"/proc/{pid}/task/{tid}/schedstat").split()
        if words and proc.has_scheduler_totals():
            totals[tid] = SchedulerTotals(int(words[0]), int(words[1]), int(words[2]))
        elif fields := proc.read_stat(f"/proc/{pid}/task/{tid}/stat"):
            ticks = int(fields[proc.STAT_USER_TICKS]) + int(fields[proc.STAT_SYSTEM_TICKS])
            totals[tid] = SchedulerTotals(ticks * 10**9 // _TICKS_PER_SECOND, is_coarse=True)
    return totals


def read_initial_environment(pid: int) -> dict[str, str]:
    """Return the environment with which the program was started. Later changes do not show."""
    pairs = (entry.partition("=") for entry in _read_strings(f"/proc/{pid}/environ"))
    return {name: value for name, _, value in pairs}


def read_io_bytes(pid: int, tid: int) -> int | None:
    """Return how many bytes a thread has read and written, or None if the kernel does not say."""
    words = proc.read(f"/proc/{pid}/task/{tid}/io").split()  # rchar: N wchar: N ...
    return int(words[1]) + int(words[3]) if words else None


def signal_thread(pid: int, tid: int, signal_number: int) -> None:
    numbers = {name: number for number, name in syscalls.NAMES.get(_MACHINE, {}).items()}
    if "tgkill" in numbers:
        proc.call_libc("syscall", numbers["tgkill"], pid, tid, signal_number)


def _count_posix_timers(folder: str, status: dict[bytes, bytes]) -> int:
    """Return the number of the process's POSIX timers, or an upper bound on it.

    The `timers` file needs CONFIG_CHECKPOINT_RESTORE (fs/proc/base.c). Without it, `SigQ` has to
    do: that counts the user's queued signals, and each timer reserves one (alloc_posix_timer).
    """
    if _LISTS_TIMERS:
        return proc.read(f"{folder}/timers").count(b"ID:")
    return int(status.get(b"SigQ", 0))


def _wall_time(ticks_since_boot: float) -> float:
    return round(_BOOTED_AT + ticks_since_boot / _TICKS_PER_SECOND, 2)


def _signals_in(mask: bytes) -> list[str]:
    """Return the names of the signals in a hexadecimal mask, whose lowest bit is signal 1."""
    bits = int(mask, 16)
    numbers = range(1, bits.bit_length() + 1)
    return [signal_name(number) for number in numbers if bits >> (number - 1) & 1]


def _read_strings(path: str) -> list[str]:
    data = proc.read(path).removesuffix(b"\0")
    return os.fsdecode(data).split("\0") if data else []
