"""Put signal numbers and wait statuses into words."""

import os
import signal

from hangcheck.model.snapshot import Death


def signal_name(number: int) -> str:
    """Return a name such as "SIGTERM". Most real-time signals have none, and become "SIG40"."""
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"


def death_of(pid: int, status: int) -> Death:
    """Describe a process's end from its wait status. The pid is 0 where it is not known."""
    death = Death("process", f"process {pid}" if pid else "a child process", "", pid=pid)
    if os.WIFSIGNALED(status):
        death.signal = signal_name(os.WTERMSIG(status))
        death.cause = f"killed by {death.signal}"
    else:
        death.status = os.WEXITSTATUS(status)
        death.cause = f"exited with status {death.status}"
    return death
