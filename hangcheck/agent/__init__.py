"""Code for the watched interpreter, and the little that the watchdog must know of it.

This folder goes on the program's PYTHONPATH. Its `sitecustomize` takes it off `sys.path` and out
of the environment again.
"""

import os
import signal

FOLDER = os.path.dirname(os.path.abspath(__file__))
HOME, MODULE = "_signal", "_hangcheck_agent"
"""The agent is kept as an attribute of a built-in module, and not in `sys.modules`."""
CHILDREN, PAST = "_hangcheck_children", "_hangcheck_past"
RAISED = ("raised", "raised-before")
"""The suffixes of the files that hold a process's latest exceptions."""
VARIABLE = "HANGCHECK_AGENT"
PROBE, PROBE_VARIABLE = "_hangcheck_probe", "HANGCHECK_PROBE"
"""The variable names the folder with the probe's settings and its log."""
PAUSED = "probe.paused"
PYTEST_VARIABLE, PYTEST_LOCK = "HANGCHECK_PYTEST", "pytest.lock"
"""For `run --pytest`: the plugin's settings, and the journal's file that its watchdogs lock."""

# macOS has no real-time signals; there, programs all but never use SIGEMT and SIGINFO.
_LAST = int(getattr(signal, "SIGRTMAX", 0))
ASK, DUMP_ALL, DUMP_ONE = (_LAST - 3, _LAST - 4, _LAST - 5) if _LAST else (7, 29, 0)
WAKE = _LAST - 6 if _LAST else int(signal.SIGXCPU)
"""By this one, a guard's watchdog interrupts the main thread."""


def variables(journal: str, ptracer: int, is_readable: bool = False) -> "dict[str, str]":
    """The agent's settings: its signals, who may read the process under Yama, and the journal.

    Where the program `is_readable`, a minus sign says that it can do without faulthandler's
    descriptor.
    """
    return {VARIABLE: f"{ASK},{'-' * is_readable}{DUMP_ALL},{DUMP_ONE},{ptracer},{journal}"}


def added_to(environment: "dict[str, str]", settings: "dict[str, str]") -> "dict[str, str]":
    """A copy of the environment in which a Python loads the agent, with these settings."""
    from hangcheck.agent._hangcheck_children import with_agent

    own = {os.fsencode(n): os.fsencode(v) for n, v in environment.items() if n != VARIABLE}
    changed = with_agent(own, os.fsencode(FOLDER), {})
    return {**{os.fsdecode(n): os.fsdecode(v) for n, v in changed.items()}, **settings}


def left_out() -> "dict[str, str]":
    """This process's environment, for a helper of hangcheck's to which no agent is to be handed."""
    return {**os.environ, VARIABLE: ""}
