"""Decide whether a command can be handed the agent without noticing.

The agent travels in PYTHONPATH. A Python takes it out again. A launcher such as uv, mpirun or a
shell script passes it on to the Python behind it, which does no harm unless it uses that variable.
"""

import contextlib
import os
import re
import stat

from hangcheck.agent._hangcheck_children import python_arguments, reads_environment

_MOST_FILES, _MOST_BYTES = 200, 1 << 18
_READ_UNASKED = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile", "Justfile")}
_FILE_NAME = re.compile(r"[\w./+@-]+")
_USES_PATH = re.compile(
    r"PYTHONPATH|\bprintenv\b|\bexport -p|(?:^|[;&|(])\s*(?:\S*/)?env\s*(?:$|[;|>)])", re.M
)


def _executable_path(program: str) -> str:
    """Return the file that exec would run for this name, or the name itself if there is none.

    `shutil.which` does the same, but importing shutil would delay the start of every run.
    """
    if os.sep not in program:
        for folder in os.get_exec_path():
            path = os.path.join(folder, program)
            if os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    return program


def _script(path: str) -> str:
    """The text of a file that a launcher may obey; empty for any other, and for Python's own."""
    with contextlib.suppress(OSError, ValueError):
        info = os.stat(path)  # Reading a FIFO or a file of /proc would take the program's input.
        is_small = stat.S_ISREG(info.st_mode) and 0 < info.st_size <= _MOST_BYTES
        if is_small and not path.endswith(".py") and python_arguments(path, []) is None:
            with open(path, errors="replace") as file:
                return "" if "\0" in (text := file.read()) else text
    return ""


def _uses_import_path(command: list[str]) -> bool:
    """Whether PYTHONPATH is used by the command's words, or by any script that they lead to."""
    program = _executable_path(command[0])
    unasked = _READ_UNASKED.get(os.path.basename(program), ())
    texts = [(text, "") for text in (" ".join(command), *command[1:], program, *unasked)]
    seen: set[str] = set()
    for text, folder in texts:  # The list grows as scripts are read.
        if _USES_PATH.search(text):
            return True
        for name in _FILE_NAME.findall(text):
            # A script often names its neighbours as "$(dirname "$0")/env.sh".
            for path in {name, os.path.join(folder, name.lstrip("/"))} - seen:
                seen.add(path)
                if len(texts) < _MOST_FILES and (script := _script(path)):
                    texts.append((script, os.path.dirname(path)))
    return False


def takes_agent(command: list[str]) -> bool:
    """Whether the command is a Python that loads the agent, or a launcher that ignores it."""
    arguments = python_arguments(_executable_path(command[0]), command)
    return not _uses_import_path(command) if arguments is None else reads_environment(arguments)
