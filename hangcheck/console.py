"""Speak on a stream that may be closed, broken or full, without dying or hanging there."""

import contextlib
import os
import re
import select
import sys

_CONTROL = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_COMMAND = re.compile(r"^(\s*):(?=:)|(#)(?=#(?:vso)?\[)", re.MULTILINE)
_ASCII = str.maketrans("·▶│└─×…", "->|`-x~")
_PATIENCE = 2.0
_diverted: list[str] = []
_is_stdout_taken: list[bool] = []


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    code -= 0xDC00 if 0xDC80 <= code <= 0xDCFF else 0  # a byte that was not UTF-8
    return f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"


def plain(text: str) -> str:
    """Return the text as one line, in which nothing can act on a terminal."""
    return _CONTROL.sub(_escape, text)


def plain_lines(text: str) -> str:
    return "\n".join(map(plain, text.replace("\r\n", "\n").split("\n")))


def inert(text: str) -> str:
    """Break up what a CI runner would obey: `::` at the start of a line, and `##[` anywhere."""
    return _COMMAND.sub(lambda m: "#\\" if m[2] else f"{m[1]}\\:", text)


def uses_colour(fd: int) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (
        os.isatty(fd) and os.environ.get("TERM") != "dumb"
    )


def width(fd: int) -> int:
    if (columns := os.environ.get("COLUMNS", "")).isdecimal() and int(columns):
        return max(40, min(int(columns), 100))
    with contextlib.suppress(OSError):
        return max(40, min(os.get_terminal_size(fd).columns or 100, 100))
    return 100


def encode(text: str, encoding: str) -> bytes:
    """For a terminal that may lack the box-drawing characters."""
    return (text if "utf" in encoding.lower() else text.translate(_ASCII)).encode(
        encoding, "replace"
    )


def divert(path: str | None) -> None:
    """From now on, add what is said to this file instead."""
    _diverted[:] = [path] if path else []


def leave_stdout_to(path: str | None) -> str | None:
    """If a file is to go to stdout, a command's result goes to stderr instead. Return the path."""
    _is_stdout_taken.extend([True] * (path == "-"))
    return path


def say(text: str, wait: bool = True) -> bool:
    """Write to stderr, and return whether all of the text went out.

    If stderr is full, this waits a moment for a reader, or not at all without `wait`, and gives up.
    """
    if _diverted:
        with contextlib.suppress(OSError), open(_diverted[0], "ab") as file:
            file.write(encode(f"{text}\n", "utf-8"))
            return True
        return False
    encoding = getattr(sys.stderr, "encoding", None) or "utf-8"
    data = encode(f"{text}\n", encoding)
    with contextlib.suppress(OSError, ValueError):
        while data and select.select([], [2], [], _PATIENCE if wait else 0)[1]:
            data = data[os.write(2, data[: select.PIPE_BUF]) :]
    return not data


def show(text: str) -> None:
    """Print a command's result, in whatever encoding the terminal has."""
    if _is_stdout_taken:
        say(text)
    elif sys.stdout is not None:
        sys.stdout.buffer.write(encode(f"{text}\n", sys.stdout.encoding))
        sys.stdout.flush()


def complain(message: str) -> None:
    say(inert(f"hangcheck: {plain(message)}"))
