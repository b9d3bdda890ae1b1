"""`run --pytest`: each pytest below gets the plugin, whose watchdog fails one test at a time."""

import fcntl
import json
import os
import sys
import time

from hangcheck import agent, console
from hangcheck.watching.options import Options
from hangcheck.watching.settings import GUARD_FIELDS

_LAST_WAIT = 10.0
_NO_PYTEST = (
    "--pytest had no effect, since no pytest loaded the plugin. That takes CPython 3.7 or later "
    "without -E or -I, and no script on the way that replaces PYTHONPATH."
)


def variables(options: Options) -> dict[str, str]:
    changes = {name: getattr(options, name) for name in GUARD_FIELDS}
    changes["out"] = os.path.abspath(options.out or "hangcheck-reports")
    settings = {"python": sys.executable, "options": changes, "stall": options.stall}
    return {agent.PYTEST_VARIABLE: json.dumps(settings)}


def is_watching(journal: str) -> bool:
    """Whether some pytest's watchdog is alive. Each holds a shared lock on one file."""
    try:
        with open(f"{journal}/{agent.PYTEST_LOCK}", "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def finish(journal: str) -> None:
    """A watchdog may still be writing the verdict of a pytest that was ended."""
    if not os.path.exists(f"{journal}/{agent.PYTEST_LOCK}"):
        console.complain(_NO_PYTEST)
    due = time.monotonic() + _LAST_WAIT
    while is_watching(journal) and time.monotonic() < due:
        time.sleep(0.005)
