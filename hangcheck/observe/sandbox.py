"""Tell which container or sandbox hangcheck itself runs in, and what that hides from it."""

import os
from typing import NamedTuple

_GVISOR_KERNEL_VERSION = "#1 SMP Sun Jan 10 15:06:54 PST 2016"
"""gVisor always gives this version, which is set in its pkg/sentry/syscalls/linux/linux64.go."""
_CONTAINERS_BY_MARKER_FILE = {
    "/var/run/secrets/kubernetes.io": "a Kubernetes pod",
    "/.dockerenv": "Docker",
    "/run/.containerenv": "Podman",
    "/.singularity.d": "Apptainer",
}
_HOST_PID_NAMESPACE = "pid:[4026531836]"
"""The kernel's first pid namespace has a fixed inode, PROC_PID_INIT_INO."""


class Sandbox(NamedTuple):
    name: str
    limitations: str
    """The sentences that `hangcheck doctor` prints after "This runs inside NAME."."""
    hides_waits: bool = False


def has_foreign_proc() -> bool:
    """Return whether /proc is of another pid namespace, whose numbers name other processes."""
    return _read_link("/proc/self") not in ("", str(os.getpid()))


def detect_sandbox() -> Sandbox | None:
    """Return the sandbox around this process, or None if there is no sign of one."""
    if os.uname().version == _GVISOR_KERNEL_VERSION:
        return Sandbox(
            "gVisor",
            "It does not show what threads wait in, so nothing is proven and only --stall or "
            "--timeout ends a program. Stacks, lock holders and progress are still read.",
            hides_waits=True,
        )
    markers = _CONTAINERS_BY_MARKER_FILE.items()
    name = next((name for marker, name in markers if os.path.exists(marker)), "")
    if not name and _read_link("/proc/self/ns/pid") in ("", _HOST_PID_NAMESPACE):
        return None
    return Sandbox(
        name or "a pid namespace",
        "Processes outside it cannot be seen, so a wait on one is never proven. Whatever else it "
        "forbids is marked NO below.",
    )


def _read_link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""
