"""Keep the user's modules out of hangcheck's own processes.

They inherit PYTHONPATH, since the program must. A project's `signal.py` or `psutil.py` on it would
be imported in place of the real one. This module imports nothing that could be shadowed so.
"""

from __future__ import annotations

import os
import sys

_RUN_MODULE = (
    "import sys, hangcheck.import_path as path; path.put_users_last(); import runpy; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


def put_users_last() -> None:
    """The user's folders stay on the path, since hangcheck itself may be installed in one."""
    entries = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *sys.path[:1]]
    try:
        users = set(map(os.path.abspath, entries))
    except OSError:  # The working folder has been deleted.
        users = set(entries)
    standard = os.path.dirname(os.__file__)
    sys.path.sort(key=lambda folder: folder in users and folder != standard)


def command(module: str, python: str = "") -> list[str]:
    """The command that runs one of hangcheck's modules in a process of its own."""
    return [python or sys.executable, "-P", "-c", _RUN_MODULE, module]
