"""The ways in which most tools spell a frame. Above each pattern are lines that it matches."""

import re
from typing import NamedTuple

from hangcheck.model.snapshot import Frame

# File "train.py", line 31, in main      File: "train.py", in main      File train.py, line 31
_QUOTED = re.compile(
    r"""File:? (?:"(?P<file>[^"]{1,1000})"|'?(?P<plain>[^\s'",]+\.py)'?(?=,))"""
    r"(?:,? line (?P<line>-?\d{1,9}|\?+|\w+|\.+))?(?:(?P<comma>,?) in\b ?(?P<name>[^\s(]*))?"
)
# main (train.py:31)      sem_wait (libc.so.6)
_BRACKETED = re.compile(
    r"(?:[-*+•] +)?(?P<name>.*?) ?(?<!\S)\((?P<file><[^>]*>|(?:[^()]|\([^()]*\))+?)"
    r"(?::(?P<line>\d{1,9}))?\)(?:$|\s+(?=[^\w\s(])|\s+(?=\([a-z ]+\)$)|\s\s+(?!\())"
)
_LONGEST_BRACKETED = 1500
# train.py(31)main()      train.py:31: in main      train.py:31 main      train.py (31): main
_FILE_FIRST = re.compile(
    r"(\S+\.py|<[^>]+>)(?: ?\((\d{1,9})\):? ?|:(\d{1,9})(?::? in)? )([\w.<>]+)(?:\(\))?(?:->.*)?$"
)
_PYTHON_NAME = re.compile(r"[\w.<>*]*$")
_BINARY_FILE = re.compile(r"\.(so|dll|dylib|pyd)\b|^python[\d.]*$")
_PROCESS_WORD = re.compile(r"(?i)\b(?:parent|child|(?:sub)?process|pid|rank ?\d+)\b")
# <-- stuck here      ← here
_REMARK = re.compile(r"\s+(?:<[-=]{2,}|<- |<<<|[←⬅👈]).*")
# ...      [... pytest frames ...]      <snip>      [Previous line repeated 3 more times]
ELISION = re.compile(r"[\[(<]?\s*(?:\.{3}|…|snip|Previous line repeated)")
# KeyboardInterrupt      json.decoder.JSONDecodeError: Expecting value
EXCEPTION = re.compile(
    r"(?:[\w.]*(?:Error|Exception|Interrupt|Exit|Empty|Full|Timeout|Exceeded)"
    r"|[\w.]+\.[A-Z]\w+(?=:)|socket\.timeout|Failed(?=: Timeout))(?::|$)"
)


class ParsedFrame(NamedTuple):
    file: str
    line: int
    function: str
    source_follows: bool = False
    """True if this spelling has the frame's source on the next line."""
    margin: str = ""
    """The text that a logger has put before the frame, and so before its source too."""


def parse_quoted(line: str) -> ParsedFrame | None:
    """Parse a frame as a traceback or faulthandler spells it."""
    match = _QUOTED.search(line)
    if not match or (match["line"] is None and match["name"] is None):
        return None
    number = int(match["line"]) if (match["line"] or "").isdigit() else 0
    # Markdown takes `<module>` for a tag, and leaves nothing of it.
    name = "?" if match["name"] is None else match["name"] or "<module>"
    source_follows = match["comma"] != ""  # faulthandler prints no comma here, and no source.
    margin = line[: match.start()]
    return ParsedFrame(match["file"] or match["plain"], number, name, source_follows, margin)


def parse_bracketed(line: str) -> ParsedFrame | str | None:
    """Parse a frame as py-spy spells it. For a native frame, return its symbol."""
    match = _BRACKETED.match(line) if ")" in line and len(line) < _LONGEST_BRACKETED else None
    if not match or line.startswith(("Thread ", "Process ", "Parent Process ")):
        return None
    file, name = match.group("file", "name")
    is_script = match["line"] and "." not in file.rpartition("/")[2]  # such as bin/gunicorn
    if _PYTHON_NAME.match(name) and (is_script or file.endswith((".py", ".pyx", ">"))):
        # Markdown may have turned `__init__` into `**init**`.
        return ParsedFrame(file, int(match["line"] or 0), name.replace("**", "__") or "<module>")
    return name if match["line"] or _BINARY_FILE.search(file) else None


def parse_file_first(line: str) -> ParsedFrame | None:
    """Parse a frame as pdb, pytest's short tracebacks or CPython's gdbinit spell it."""
    match = _FILE_FIRST.match(line)
    if match is None:
        return None
    is_gdbinit = "): " in line
    return ParsedFrame(match[1], int(match[2] or match[3]), match[4], source_follows=not is_gdbinit)


def clean_source(line: str, margin: str = "") -> str:
    """Return a line of source without a logger's margin, a reader's remark or pdb's arrow."""
    # Only the margin's start is compared, since the rest may be a time that differs on each line.
    if margin.strip() and line[:2] == margin[:2] and margin[0] != "(":
        line = line[len(margin.rstrip()) :].strip()
    return _REMARK.sub("", line).removeprefix("-> ")


def starts_thread(frame: Frame) -> bool:
    """Return True for the outermost frame of a thread. Python 2 has two underscores in its name."""
    return frame.module == "threading" and frame.name in ("_bootstrap", "__bootstrap")


def names_process(title: str) -> bool:
    """Return True if a title that someone has written above a stack speaks of a process."""
    return bool(_PROCESS_WORD.search(title[:200])) and "thread" not in title.lower()
