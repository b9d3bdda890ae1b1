"""Whose code a file is, told from its path alone, and which of that code calls no one back."""

import functools
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hangcheck.model.snapshot import Frame

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(.+)")
_CELL = re.compile(r"cell \d+( of kernel \d+)?")
_HOME = __file__.rpartition("/model/")[0] + "/"
_STANDARD = re.compile(
    r".*/(?:lib(?:64)?/(?:python|pypy)\d\.\d+t?|(?:[Pp]ython[\d.]*(?:-32)?|x64|[^/]*conda[^/]*|envs/[^/]+)"
    r"/Lib|Python\d+/lib)/(.+)"
)
_FROZEN = re.compile(r"<frozen ([\w.]+)>")
_LAUNCHER = re.compile(r".*/(?:s?bin|Scripts)/[^/.]+(?:\.exe)?$")
_FORKS = {"multiprocess": "multiprocessing", "_multiprocess": "_multiprocessing"}
_AGENT, PROBE = "<hangcheck agent>", "<hangcheck probe>"
_LEAVES = {
    "selectors": "select",
    "socket": "readinto accept",
    "subprocess": "_try_wait",
    "queue": "get put join task_done",
    "threading": "__enter__ __exit__ notify notify_all set wait join _release_save "
    "_wait_for_tstate_lock",
    "multiprocessing.connection": "_recv _send",
    "multiprocessing.popen_fork": "poll",
    "multiprocessing.synchronize": "wait __enter__",
}
_BENEATH_LEAVES = ("queue", "threading", "selectors", "ssl", "gevent", "eventlet")
_SLEEPS = re.compile(r"(?:time\.)?sleep\([^()]*\)$")


@functools.lru_cache(maxsize=4096)
def library_module(file: str) -> str:
    """The dotted module name of a library's file, or "" for the user's own."""
    path = file.replace("\\", "/")
    if path in (_AGENT, PROBE, "<hangcheck plugin>"):
        return "hangcheck.agent"
    if found := _FROZEN.match(path) or _INSTALLED.match(path) or _STANDARD.match(path):
        path = found[1]
    elif path.startswith(_HOME):
        path = f"hangcheck/{path.removeprefix(_HOME)}"
    elif _LAUNCHER.match(path):
        path = path.rpartition("/")[2]
    else:
        return ""
    return dotted(path)


def dotted(path: str) -> str:
    """The module in a file, given its path below a folder on `sys.path`."""
    return original(path.removesuffix(".py").removesuffix("/__init__").replace("/", "."))


@functools.lru_cache(maxsize=4096)
def site_of(file: str) -> str:
    """The site-packages folder that a file lies in; empty if there is none."""
    return file[: found.start(1)] if (found := _INSTALLED.match(file)) else ""


def cell(number: int, kernel: int = 0) -> str:
    """What stands for the file of a notebook's cell."""
    return f"cell {number}" + f" of kernel {kernel + 1}" * bool(kernel)


def is_cell(file: str) -> bool:
    return bool(_CELL.fullmatch(file))


def at(file: str, line: int) -> str:
    return f"{file}, line {line}" if is_cell(file) else f"{file}:{line}"


def original(name: str) -> str:
    """A dotted name as it is in the library of which this one is a fork."""
    top, dot, rest = name.partition(".")
    return _FORKS.get(top, top) + dot + rest


def relative(file: str, cwd: str) -> str:
    return file.removeprefix(cwd.rstrip("/") + "/") if cwd.strip("/") else file


def is_uncalled(inner: "Frame", outer: "Frame") -> bool:
    """Whether a frame stands on one that calls no such code, as a signal handler's does."""
    if outer.name in _LEAVES.get(outer.module, "").split():
        family = (*_BENEATH_LEAVES, outer.module.partition(".")[0])
        is_hook = outer.module == "queue" and inner.name in ("_put", "_get", "_qsize")
        return inner.module.partition(".")[0] not in family and not is_hook
    return bool(_SLEEPS.match(outer.source)) and inner.name != "sleep"
