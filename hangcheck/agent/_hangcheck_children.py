"""Hand the agent to a new program, but only to one that will take it out of sight again.

The agent travels in PYTHONPATH. A Python that loads it puts that variable back as it was. Any other
program would see the change, and a shell's `${PYTHONPATH:-lib}` would go wrong.

Like the agent, this module runs in the watched interpreter, and uses nothing that can be patched.
"""

import sys
from os import fsencode
from posix import O_NONBLOCK, O_RDONLY, X_OK, access, close, read
from posix import open as open_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable

_PATH_VARIABLE = b"PYTHONPATH"
_AGENT_VARIABLE = b"HANGCHECK_AGENT"


def _is_interpreter(path: bytes) -> bool:
    """Return True for python, python3.11 or python3.13t, but not for python3-config."""
    return path.rpartition(b"/")[2].rstrip(b"0123456789.dmt") == b"python"


def _first_line(path: bytes) -> bytes:
    try:
        fd = open_file(path, O_RDONLY | O_NONBLOCK)
        try:
            return read(fd, 256).partition(b"\n")[0]
        finally:
            close(fd)
    except OSError:
        return b""


def python_arguments(path: "Any", argv: "Iterable[Any]") -> "list[bytes] | None":
    """Return the interpreter's arguments, or None if the file is no Python and no script for one.

    For a script these are the words after the interpreter on its `#!` line.
    """
    file = fsencode(path)
    if _is_interpreter(file):
        return [fsencode(word) for word in argv][1:]
    line = _first_line(file)
    words = line[2:].split() if line.startswith(b"#!") else []
    for index, word in enumerate(words):
        if _is_interpreter(word):
            return words[index + 1 :]
    return None


def reads_environment(arguments: "list[bytes]") -> bool:
    """Return False for a Python under -E, -I or -S, which would not load the agent."""
    words = iter(arguments)
    for word in words:
        if not word.startswith(b"-") or word.startswith(b"--"):
            break
        for index, letter in enumerate(word):
            if letter in b"EIS":
                return False
            if letter in b"cm":  # The interpreter's own options end here.
                return True
            if letter in b"WX":  # These take a value, whose letters are no options.
                if index == len(word) - 1:
                    next(words, None)  # The value is the next word.
                break
    return True


def loads_agent(candidates: "Iterable[bytes]", argv: "Iterable[Any]") -> bool:
    """Return True if the first executable among these files is a Python that loads the agent."""
    for path in candidates:
        if access(path, X_OK):
            arguments = python_arguments(path, argv)
            return arguments is not None and reads_environment(arguments)
    return False


def inherited_environment() -> "dict[bytes, bytes]":
    """Return what a child gets by default. `os.environ` would lack what putenv() has set."""
    posix = sys.modules["posix"]
    if sys.version_info >= (3, 9):
        # A new copy of the module reads the C library's environment afresh.
        imp = sys.modules["_imp"]
        posix = imp.create_builtin(posix.__spec__)
        imp.exec_builtin(posix)
    return dict(posix.environ)


def with_agent(
    environment: "dict[bytes, bytes]", folder: bytes, variables: "dict[bytes, bytes]"
) -> "dict[bytes, bytes]":
    """Return a copy of the environment in which a Python loads the agent from `folder`.

    An environment that has HANGCHECK_AGENT already is left as it is. There that variable either
    names another watchdog, or is empty to say that no agent is wanted.
    """
    if _AGENT_VARIABLE in environment:
        return environment
    old_path = environment.get(_PATH_VARIABLE)
    # An empty entry would mean the working folder. So an empty PYTHONPATH is spelt as the folder
    # twice, which sitecustomize.py turns back into an empty one.
    path = folder if old_path is None else folder + b":" + (old_path or folder)
    return {**variables, **environment, _PATH_VARIABLE: path}
