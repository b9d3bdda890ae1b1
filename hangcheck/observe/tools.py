"""Run py-spy, pystack and the sampler of registers, each under a deadline."""

import contextlib
import json
import os
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass, field

from hangcheck import agent, import_path
from hangcheck.errors import reason

Stack = list[tuple[str, int, str]]


class ToolError(Exception):
    """A collector gave nothing; the message says why."""


@dataclass(slots=True)
class SpiedThread:
    ident: int
    tid: int
    name: str
    stack: Stack = field(default_factory=list)


def _run(name: str, command: list[str], seconds: float) -> str:
    try:
        # In a session of its own, the tool finishes and lets go even if hangcheck is killed.
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=agent.left_out(),
            start_new_session=True,
        )
    except OSError as error:
        raise ToolError(f"{name} cannot be run ({reason(error)})") from None
    with child:
        try:
            output, errors = child.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(OSError):
                os.killpg(child.pid, 9)
            raise ToolError(f"{name} did not finish in time") from None
    if child.returncode:
        lines = errors.decode(errors="replace").strip().splitlines()
        raise ToolError(f"{name} failed ({lines[0][:200] if lines else child.returncode})")
    return output.decode(errors="replace")


def py_spy(pid: int, seconds: float) -> tuple[list[SpiedThread], str]:
    """Python stacks and py-spy's own output. `--nonblocking` leaves the process undisturbed."""
    beside = shutil.which("py-spy", path=sysconfig.get_path("scripts"))
    program = os.environ.get("HANGCHECK_PY_SPY") or beside or shutil.which("py-spy")
    if not program:
        raise ToolError("py-spy is not installed")
    text = _run("py-spy", [program, "dump", "--nonblocking", "--json", "--pid", str(pid)], seconds)
    try:
        return [
            SpiedThread(
                int(thread["thread_id"]),
                int(thread["os_thread_id"] or 0),
                str(thread["thread_name"] or ""),
                [(str(f["filename"]), int(f["line"]), str(f["name"])) for f in thread["frames"]],
            )
            for thread in json.loads(text)
        ], text
    except (ValueError, TypeError, KeyError):
        raise ToolError("py-spy printed something other than a dump") from None


def pystack(pid: int, seconds: float) -> dict[int, list[str]]:
    """Native frames by thread id, innermost first. This stops the process while it lasts."""
    override = os.environ.get("HANGCHECK_PYSTACK")
    command = [override] if override else import_path.command("hangcheck.observe.pystack_helper")
    text = _run("pystack", [*command, str(pid), str(int(seconds) + 2)], seconds)
    try:
        return {int(tid): list(map(str, frames)) for tid, frames in json.loads(text).items()}
    except (ValueError, TypeError, AttributeError):
        raise ToolError("pystack printed something other than a dump") from None


def registers(tid: int, seconds: float) -> list[str]:
    """Digests of a running thread's registers and stack. Each stops that thread for an instant."""
    command = import_path.command("hangcheck.observe.linux.registers")
    return _run("the sampler of registers", [*command, str(tid)], seconds).split()
