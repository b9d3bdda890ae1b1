"""Start a guard's watchdog, and answer the guarded process, which waits for that.

The answer is one line of JSON. It goes out before the costly imports.
"""

import contextlib
import fcntl
import importlib
import json
import os
import sys
from typing import Any

from hangcheck import agent, console, files
from hangcheck.errors import HangcheckError
from hangcheck.observe.platform import new_tree
from hangcheck.watching import settings
from hangcheck.watching.options import Options


def _options(changes: dict[str, Any]) -> Options:
    options = settings.for_guards()._replace(**changes)
    files.check_writable(changes.get("out"), "--hangcheck-out", folder=True)
    return options._replace(own=tuple(options.own))


def _answer(**fields: object) -> None:
    print(json.dumps(fields), flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def main(module: str, pid: int, journal: str, changes: dict[str, Any], more: Any) -> None:
    """`journal` is empty unless the process has an agent already."""
    if os.fork():  # The program must find no child that is not its own.
        os._exit(0)
    os.setsid()
    try:
        options = _options(changes)
        if not (folder := files.private_folder()):
            raise HangcheckError("there is no folder for temporary files: set TMPDIR")
    except HangcheckError as error:
        return _answer(error=str(error))
    try:
        if more.get("is_brought"):
            with contextlib.suppress(OSError):  # The lock lasts as long as this process does.
                lock = os.open(f"{journal}/{agent.PYTEST_LOCK}", os.O_CREAT | os.O_RDWR, 0o600)
                fcntl.flock(lock, fcntl.LOCK_SH)
        tree = new_tree(pid)
        root = tree.members()[0]
        variables = agent.settings_variable(folder, tree.ptracer_pid(), tree.can_read(pid))
        _answer(pid=os.getpid(), folder=folder, variables=variables)
        kind = importlib.import_module(module).WATCHDOG
        kind(tree, root, folder, journal or folder, options, more).watch()
    except Exception as error:
        if os.environ.get("HANGCHECK_DEBUG"):
            raise
        console.complain(
            f"the watchdog has stopped, and the program goes on without it ({error!r})"
        )
    finally:
        files.remove_folder(folder)
    os._exit(0)  # Whoever reads the program's stderr waits for this process too.


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
