"""Code that runs inside the watched interpreter, and the names by which the watchdog finds it.

This folder goes on the program's PYTHONPATH, so that Python imports its `sitecustomize` at
start-up. That module loads the agent, and takes the folder off `sys.path` and out of the
environment again. The agent cannot import this file, so it spells out the names below itself.
"""

import os
import signal

FOLDER = os.path.dirname(os.path.abspath(__file__))

HOME = "_signal"
"""The built-in module that has the agent as an attribute. The agent is not in `sys.modules`."""
MODULE = "_hangcheck_agent"
CHILDREN = "_hangcheck_children"
PAST = "_hangcheck_past"
PROBE = "_hangcheck_probe"

VARIABLE = "HANGCHECK_AGENT"
"""The environment variable with the agent's settings. `settings_variable` makes its value."""
PROBE_VARIABLE = "HANGCHECK_PROBE"
"""The environment variable that names the folder with the probe's settings and its log."""
PYTEST_VARIABLE = "HANGCHECK_PYTEST"
"""The environment variable with the plugin's settings, under `run --pytest`."""

EXCEPTION_SUFFIXES = ("raised", "raised-before")
"""The suffixes of the journal's files that hold a process's latest exceptions."""
PAUSED = "probe.paused"
"""The probe sets this file's modification time to the end of its latest pause."""
PYTEST_LOCK = "pytest.lock"
"""The journal's file that the plugin's watchdogs lock, under `run --pytest`."""

# The signals that the watchdog sends to the program:
#   ASK       makes the agent answer the question that is in the journal.
#   DUMP_ALL  makes faulthandler dump the stack of every thread.
#   DUMP_ONE  makes faulthandler dump the stack of the thread that gets the signal.
#   WAKE      is the signal by which a guard's watchdog interrupts the main thread.
_LAST_SIGNAL = int(getattr(signal, "SIGRTMAX", 0))
if _LAST_SIGNAL:
    ASK = _LAST_SIGNAL - 3
    DUMP_ALL = _LAST_SIGNAL - 4
    DUMP_ONE = _LAST_SIGNAL - 5
    WAKE = _LAST_SIGNAL - 6
else:  # macOS has no real-time signals, but its programs all but never use these.
    ASK = 7  # SIGEMT
    DUMP_ALL = 29  # SIGINFO
    DUMP_ONE = 0  # There is no signal for this.
    WAKE = int(signal.SIGXCPU)


def settings_variable(journal: str, ptracer: int, is_readable: bool = False) -> "dict[str, str]":
    """Return the environment variable with the agent's settings.

    `journal` is the folder that the agent writes to, and `ptracer` the pid that may read the
    process under Yama. If the program's memory `is_readable`, DUMP_ALL gets a minus sign. That
    tells the agent that it can do without faulthandler, whose descriptor the program could see.
    """
    dump_all = -DUMP_ALL if is_readable else DUMP_ALL
    return {VARIABLE: f"{ASK},{dump_all},{DUMP_ONE},{ptracer},{journal}"}


def environment_with_agent(
    environment: "dict[str, str]", settings: "dict[str, str]"
) -> "dict[str, str]":
    """Return a copy of the environment in which a Python loads the agent, with these settings."""
    from hangcheck.agent._hangcheck_children import with_agent

    encoded = {
        os.fsencode(name): os.fsencode(value)
        for name, value in environment.items()
        if name != VARIABLE
    }
    changed = with_agent(encoded, os.fsencode(FOLDER), {})
    decoded = {os.fsdecode(name): os.fsdecode(value) for name, value in changed.items()}
    return {**decoded, **settings}


def environment_without_agent() -> "dict[str, str]":
    """Return this process's environment, for a child of hangcheck's own that must get no agent."""
    return {**os.environ, VARIABLE: ""}
