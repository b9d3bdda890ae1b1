"""Read the text files that users bring, and write ours so that none is ever half there."""

import contextlib
import io
import os
import re
import stat
from typing import Any

from hangcheck.errors import HangcheckError, reason

STDOUT = "-"
"""In place of a file's name."""


def open_text(stream: "io.BufferedReader[Any]") -> io.TextIOWrapper:
    """UTF-8, UTF-16 or UTF-32, with any line ends. A bad byte spoils one character."""
    import json

    while (start := stream.peek(4)).startswith(bytes(4)):  # The hole that log rotation leaves.
        stream.read(len(start) - len(start.lstrip(b"\0")))
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)), errors="replace")


def decode(data: bytes) -> str:
    return open_text(io.BufferedReader(io.BytesIO(data))).read()


def without_colour(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)


def read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return without_colour(decode(file.read()))
    except OSError as error:
        raise HangcheckError(f"cannot read {path}: {reason(error)}") from None


def _is_stream(path: str) -> bool:
    """/dev/stdout, a FIFO or the like, which must be written to and not replaced."""
    try:
        return (
            path == STDOUT
            or path.startswith(("/dev/std", "/dev/fd/"))
            or not stat.S_ISREG(os.stat(path).st_mode)
        )
    except OSError:
        return False


def give_to_caller(file: str | int) -> None:
    """Under sudo, a private file is of use only if it belongs to the user who asked for it."""
    with contextlib.suppress(OSError, KeyError, ValueError):
        if os.geteuid() == 0:
            os.chown(file, int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"]))


def _take_over_rights(fd: int, path: str) -> None:
    """Give a new file the mode and the owner of the one that it will replace, if there is one."""
    try:
        old = os.stat(path)
    except FileNotFoundError:
        return give_to_caller(fd)
    with contextlib.suppress(OSError):  # Some file systems have neither.
        os.fchmod(fd, stat.S_IMODE(old.st_mode))
        os.fchown(fd, old.st_uid, old.st_gid)


def append(path: str, content: str | bytes) -> None:
    """The file is opened anew each time, so that it can be rotated."""
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK  # A FIFO may have no reader.
    with open(os.dup(1) if path == STDOUT else os.open(path, flags, 0o600), "wb") as file:
        if path != STDOUT:
            os.set_blocking(file.fileno(), True)
        file.write(content.encode() if isinstance(content, str) else content)


def write_atomically(path: str, content: str | bytes) -> None:
    """A new file is private to its owner, since it may quote the user's code."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    if _is_stream(path):
        return append(path, data)
    path = os.path.realpath(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    partial = f"{os.path.dirname(path)}/.{os.urandom(6).hex()}.partial"
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            _take_over_rights(file.fileno(), path)
            file.write(data)
        os.replace(partial, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise


def write_or_fail(path: str, content: str | bytes) -> None:
    try:
        write_atomically(path, content)
    except OSError as error:
        raise HangcheckError(f"cannot write {path}: {reason(error)}") from None


def check_writable(path: str | None, option: str, folder: bool = False) -> None:
    """Fail now rather than after the run. Nothing is left behind."""
    if path is None:
        return
    if not path or (not folder and (os.path.isdir(path) or path.endswith("/"))):
        raise HangcheckError(f"cannot write {option} {path!r}: that is not a file's name")
    if not folder and _is_stream(path):
        return
    parent = os.path.realpath(path) if folder else os.path.dirname(os.path.realpath(path))
    if not folder and not os.path.lexists(parent):
        raise HangcheckError(f"cannot write {option} {path}: there is no folder {parent}")
    while not os.path.lexists(parent):
        parent = os.path.dirname(parent)
    probe = os.path.join(parent, f".{os.urandom(6).hex()}.partial")
    try:
        os.close(os.open(probe, os.O_CREAT | os.O_EXCL | os.O_WRONLY))
        os.unlink(probe)
    except OSError as error:
        raise HangcheckError(f"cannot write {option} {path}: {reason(error)}") from None


def working_folder() -> str:
    """The root, once the real one has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return "/"


def open_descriptors() -> list[int]:
    """A bare container may lack /dev/fd, and macOS has no /proc."""
    folder = "/proc/self/fd" if os.path.isdir("/proc/self/fd") else "/dev/fd"
    return list(map(int, os.listdir(folder)))


def private_folder() -> str:
    """A new folder that only this user can enter; empty if there is nowhere to make one."""
    for parent in filter(None, (os.environ.get("TMPDIR"), "/tmp", "/dev/shm")):
        with contextlib.suppress(OSError):
            os.mkdir(path := os.path.abspath(f"{parent}/hangcheck-{os.urandom(8).hex()}"), 0o700)
            return path
    return ""


def remove_folder(folder: str) -> None:
    for _ in range(3):  # A daemon of the program may write into it meanwhile.
        with contextlib.suppress(OSError):
            for name in os.listdir(folder):
                os.unlink(os.path.join(folder, name))
            os.rmdir(folder)
            return
