"""Try each collector on a child of our own."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hangcheck import agent
from hangcheck.model.snapshot import Process
from hangcheck.observe import tools
from hangcheck.observe.asking import AgentAsker
from hangcheck.observe.observer import Observer
from hangcheck.observe.platform import is_linux, new_tree
from hangcheck.observe.sandbox import detect_sandbox

# It ends by itself once hangcheck's end of its stdin closes.
_SUBJECT = """
import socket, sys, threading
near, far = socket.socketpair()
threading.Thread(target=near.recv, args=(1,), daemon=True).start()
print(flush=True)
sys.stdin.read()
"""
_CONTAINER = "In a container add --cap-add SYS_PTRACE; for another user's process use sudo."


class Check(NamedTuple):
    name: str
    works: bool
    gives: str
    advice: str


def _access_advice() -> str:
    if not is_linux():
        return (
            "This needs Linux. Here --timeout and --stall give faulthandler's stacks, and no proof."
        )
    if (inside := detect_sandbox()) and inside.hides_waits:
        return f"{inside.name} does not offer this."
    if (scope := new_tree().yama_scope()) > 1:
        return f"Yama's ptrace_scope is {scope}: use sudo, or boot with kernel.yama.ptrace_scope=1."
    return _CONTAINER


def _tool(name: str, gives: str, call: Callable[[], object]) -> Check:
    try:
        return Check(name, bool(call()), gives, _access_advice())
    except tools.ToolError as error:
        missing = "not installed" in str(error) or "No module" in str(error)
        advice = f"Try `pip install {name}`." if missing and is_linux() else _access_advice()
        return Check(name, False, gives, f"{error}. {advice}")


def _checks(observer: Observer, process: Process) -> Iterator[Check]:
    advice, threads = _access_advice(), process.threads
    yield Check(
        "agent",
        process.agent,
        "fork sites, thread deaths and timers, under `run`",
        "This Python ignores PYTHONPATH or sitecustomize, or TMPDIR cannot be written.",
    )
    yield Check(
        "kernel",
        any(t.syscall for t in threads),
        "what each thread waits in: needed for a proof",
        advice,
    )
    yield Check(
        "memory",
        any(t.frames for t in threads),
        "locks and their holders, queues, futures and asyncio tasks",
        advice,
    )
    ends = [end for end in process.descriptors.values() if end.kind == "unix"]
    yield Check(
        "sockets",
        any(end.timed is False and end.writers for end in ends),
        "peers and timeouts: proofs for waits on sockets",
        f"It needs Linux 5.6, pidfd_getfd and sock_diag. {advice}",
    )
    yield _tool(
        "py-spy",
        "optional: stacks of a Python too new for this release",
        lambda: tools.run_py_spy(process.pid, 10)[0],
    )
    yield _tool(
        "pystack",
        "native stacks: needed to prove a JAX hang",
        lambda: tools.run_pystack(process.pid, 20),
    )
    dump = AgentAsker(observer.tree, observer.journal).dump_all(process) if observer.journal else ""
    yield Check(
        "faulthandler",
        "File" in dump,
        "Python stacks where nothing may read the process",
        "It needs the agent.",
    )
    reads = any(t.frames for t in threads)
    open_to_all = reads and (new_tree().yama_scope() == 0 or os.geteuid() == 0)
    yama = (
        "Yama lets only a process's ancestors read it: use sudo, or `sysctl "
        "kernel.yama.ptrace_scope=0`."
    )
    yield Check(
        "attach",
        open_to_all,
        "reading processes that hangcheck did not start",
        yama if reads else advice,
    )


def examine() -> list[Check]:
    with tempfile.TemporaryDirectory(prefix="hangcheck-") as journal:
        tree = new_tree()
        environment = agent.environment_with_agent(
            dict(os.environ), agent.settings_variable(journal, tree.ptracer_pid())
        )
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [sys.executable, "-c", _SUBJECT], stdin=pipe, stdout=pipe, env=environment
        ) as child:
            assert child.stdout is not None
            child.stdout.readline()
            tree.root = child.pid
            observer = Observer(tree, os.getcwd(), journal)
            processes = observer.take_snapshot(settle=0.3).processes
            return list(_checks(observer, processes[0] if processes else Process(child.pid)))
