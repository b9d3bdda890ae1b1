"""Run py-spy, pystack and the sampler of registers, each in a process of its own with a deadline.

HANGCHECK_PY_SPY and HANGCHECK_PYSTACK name other programs to run in place of the first two.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sysconfig
from dataclasses import dataclass, field

from hangcheck import agent, import_path
from hangcheck.errors import reason

Stack = list[tuple[str, int, str]]
"""The file, line and function of each frame, the innermost first."""

_MOST_ERROR_CHARACTERS = 200


class ToolError(Exception):
    """A tool gave nothing. The message says why, as a clause for the report's notes."""


@dataclass(slots=True)
class DumpedThread:
    """One Python thread, as py-spy, faulthandler or the agent gives it."""

    ident: int
    """This is the value of `threading.get_ident()`."""
    tid: int
    """This is the kernel's id for the thread, or 0 if the tool does not know it."""
    name: str
    stack: Stack = field(default_factory=list)


def run_py_spy(pid: int, seconds: float) -> tuple[list[DumpedThread], str]:
    """Return the Python stacks, and py-spy's own output. The process is not disturbed."""
    beside_hangcheck = shutil.which("py-spy", path=sysconfig.get_path("scripts"))
    program = os.environ.get("HANGCHECK_PY_SPY") or beside_hangcheck or shutil.which("py-spy")
    if not program:
        raise ToolError("py-spy is not installed")
    command = [program, "dump", "--nonblocking", "--json", "--pid", str(pid)]
    text = _run_tool("py-spy", command, seconds)
    threads = []
    try:
        for thread in json.loads(text):
            stack = [
                (str(frame["filename"]), int(frame["line"]), str(frame["name"]))
                for frame in thread["frames"]
            ]
            tid = int(thread["os_thread_id"] or 0)
            name = str(thread["thread_name"] or "")
            threads.append(DumpedThread(int(thread["thread_id"]), tid, name, stack))
    except (ValueError, TypeError, KeyError):
        raise ToolError("py-spy printed something other than a dump") from None
    return threads, text


def run_pystack(pid: int, seconds: float) -> dict[int, list[str]]:
    """Return the native frames by thread id, innermost first. The process is stopped meanwhile."""
    override = os.environ.get("HANGCHECK_PYSTACK")
    command = [override] if override else import_path.command("hangcheck.observe.pystack_helper")
    own_limit = int(seconds) + 2  # The helper ends itself then, in case hangcheck has died.
    text = _run_tool("pystack", [*command, str(pid), str(own_limit)], seconds)
    try:
        return {int(tid): list(map(str, frames)) for tid, frames in json.loads(text).items()}
    except (ValueError, TypeError, AttributeError):
        raise ToolError("pystack printed something other than a dump") from None


def sample_registers(tid: int, seconds: float) -> list[str]:
    """Return digests of a running thread's registers and stack. Each stops it for an instant."""
    command = import_path.command("hangcheck.observe.linux.registers")
    return _run_tool("the sampler of registers", [*command, str(tid)], seconds).split()


def _run_tool(name: str, command: list[str], seconds: float) -> str:
    """Return the command's output, or raise ToolError."""
    try:
        # In a session of its own, the tool finishes and lets go even if hangcheck is killed.
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=agent.environment_without_agent(),
            start_new_session=True,
        )
    except OSError as error:
        raise ToolError(f"{name} cannot be run ({reason(error)})") from None
    with child:
        try:
            output, errors = child.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
            raise ToolError(f"{name} did not finish in time") from None
    if child.returncode:
        lines = errors.decode(errors="replace").strip().splitlines()
        detail = lines[0][:_MOST_ERROR_CHARACTERS] if lines else child.returncode
        raise ToolError(f"{name} failed ({detail})")
    return output.decode(errors="replace")
