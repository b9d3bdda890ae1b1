"""The allow-list of a trial: the paths that it may read, beside the system's own folders."""

import contextlib
import json
import os
import shutil
import subprocess
import sys

import hangcheck
from hangcheck.errors import HangcheckError

# An editable install may be found by an import hook, and so be on no import path.
_PRINT_IMPORT_PATHS = """
import glob, json, sys, urllib.parse
paths = [sys.executable, sys.prefix, sys.base_prefix, *sys.path[1:]]
for folder in sys.path[1:]:
    for name in glob.glob(glob.escape(folder) + "/*.dist-info/direct_url.json"):
        with open(name) as file:
            origin = json.load(file)
        if origin.get("dir_info", {}).get("editable"):
            paths.append(urllib.parse.unquote(urllib.parse.urlsplit(origin["url"]).path))
print(json.dumps(paths))
"""
_PATH_VARIABLES = ("PATH", "LD_LIBRARY_PATH")
_SECONDS_TO_ANSWER = 30


def paths_of_python(python: str, cwd: str = "/") -> list[str]:
    """Return the interpreter's file and, if it answers, the folders that it imports from."""
    paths = [shutil.which(python) or python]
    with contextlib.suppress(OSError, ValueError, IndexError, subprocess.SubprocessError):
        done = subprocess.run(
            [python, "-c", _PRINT_IMPORT_PATHS], stdin=subprocess.DEVNULL, capture_output=True,
            cwd=cwd, timeout=_SECONDS_TO_ANSWER,
        )  # fmt: skip
        paths += json.loads(done.stdout.splitlines()[-1])
    return paths


def behind_shim(python: str) -> str:
    """Return the interpreter that a shim of pyenv, asdf or mise starts; any other one as it is.

    A shim is a script that needs its manager's own folders, which a trial does not see. It chooses
    the interpreter by the working folder.
    """
    is_shim = os.path.basename(os.path.dirname(shutil.which(python) or "")) == "shims"
    return next(iter(paths_of_python(python, cwd=".")[1:]), python) if is_shim else python


def _path_in(argument: str) -> str:
    """Return the absolute path in an argument such as `/data` or `--input=/data`, if it has one."""
    while argument and not os.path.isabs(argument):
        argument = argument.partition("=")[2]
    return argument


def needed_by(python: str, arguments: list[str]) -> list[str]:
    """Return the paths that a trial needs to run a script with this Python and these arguments."""
    paths = paths_of_python(python)
    # A `hangcheck run` watches each trial from inside the confinement.
    paths += [*paths_of_python(sys.executable), *hangcheck.__path__]
    for variable in _PATH_VARIABLES:
        paths += os.environ.get(variable, "").split(os.pathsep)
    paths += map(_path_in, arguments)
    # A relative path lies in the project, which is visible anyway. The root would show everything.
    return sorted({path for path in paths if os.path.isabs(path) and os.path.realpath(path) != "/"})


def paths_from_read_flags(paths: list[str]) -> list[str]:
    """Return the paths that were given with --read, which must exist."""
    if missing := [path for path in paths if not os.path.exists(path)]:
        raise HangcheckError(f"--read {missing[0]}: there is no such file or folder")
    return list(map(os.path.abspath, paths))
