"""Read a log block by block, and undo what terminals, Markdown and CI systems add to its lines.

Only one block is in memory at a time. Each regular expression runs only if a quick search for plain
text shows that the block needs it.
"""

import html
import re
from collections.abc import Iterator
from typing import TextIO

from hangcheck.errors import HangcheckError

_LONGEST_LINE = 16 << 20
_BLOCK_SIZE = 1 << 20
_MOST_PREFIXES = 8

_NOISE = re.compile(
    r"(?:\x1b|␛|\^\[|\\x1b|\\033)\[[0-9;?]*[A-Za-z]|\x1b\([A-B]"  # colours, however they are shown
    r"|[\ufeff\u200b]|\^C(?=\S|\n|$)"  # invisible characters, and the echo of Ctrl-C
    r"|--Type <RET> for more.*?without paging--c?|---Type <return> to continue.*?quit---|--More--"
)
_NOISE_SIGNS = ("\x1b", "␛", "^", "\\x1b", "\\033", "\ufeff", "\u200b", "--Type <", "--More")
_ESCAPED_TRACEBACK = re.compile(r"^.*\\n  File.*", re.MULTILINE)
"""A traceback inside a JSON log record, or the repr of one."""
_FLOWED_TRACEBACK = re.compile(r'\(most recent call last\): File ".*')
"""A traceback whose line breaks were lost to Markdown."""
_LOST_LINE_BREAK = re.compile(r' +(?=File "|KeyboardInterrupt\b)|(, line \d+, in \S+) +')
_PREFIX = re.compile(
    r"[ \t]*(?:"
    # A quotation, gdb's prompt, pytest's error lines, or the margin of an exception group
    r">(?!>> )|\(gdb\) |E {3}|\| "
    # 2026-01-02T03:04:05.678Z stderr F
    r"|\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?(?: |$)"
    r"(?:std(?:out|err) [FP] )?"
    # Jan  2 03:04:05 host app[7]:
    r"|[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d(?:\.\d+)? \S+ (?P<syslog>[^\s:]+):(?: |$)"
    # [rank0]:      [1,0]<stderr>:      0:
    r"|\[(?:rank|default)(?P<torch>\d+)\]:|\[\d+,(?P<mpi>\d+)\](?:<std\w+>:)?|(?P<srun>\d+):(?: |$)"
    # web-1  |      (Trainer pid=4107)
    r"|(?P<service>[A-Za-z][\w.-]*) +\|(?: |$)|\((?P<ray>\w+ pid=\d+)[^)]*\)"
    # [gw0]      [pod/web-1/app]
    r"|\[(?P<xdist>gw\d+|pod/[^\]]+)\]"
    r")"
)


def _tidy(text: str) -> str:
    if any(sign in text for sign in _NOISE_SIGNS):
        text = _NOISE.sub("", text)
    text = text.replace("\xa0", " ").replace("“", '"').replace("”", '"')
    if "\\n  File" in text:
        text = _ESCAPED_TRACEBACK.sub(
            lambda line: line[0].replace("\\n", "\n").replace('\\"', '"'), text
        )
    if "KeyboardInterrupt" in text and 'last): File "' in text:
        text = _FLOWED_TRACEBACK.sub(lambda line: _LOST_LINE_BREAK.sub(r"\1\n", line[0]), text)
    return html.unescape(text) if "&quot;, line" in text or "&lt;module" in text else text


def read_blocks(stream: TextIO) -> Iterator[str]:
    """Yield the tidied text, about a megabyte of whole lines at a time."""
    unfinished_line = ""
    while chunk := stream.read(_BLOCK_SIZE):
        text, _, unfinished_line = (unfinished_line + chunk.replace("\0", "")).rpartition("\n")
        if len(unfinished_line) > _LONGEST_LINE:
            raise HangcheckError(
                f"a line is longer than {_LONGEST_LINE >> 20} MiB, so it is no part of a dump: "
                "cut the dump out of the log"
            )
        yield _tidy(text)
    yield _tidy(unfinished_line)


def split_prefixes(line: str) -> tuple[str, int | None, str]:
    """Return a line's printer, its rank if a prefix gives that, and the rest of the line."""
    printer = ""
    rank = None
    start = 0
    for _ in range(_MOST_PREFIXES):
        if not (prefix := _PREFIX.match(line, start)):
            break
        start = prefix.end()
        if prefix.lastgroup in ("torch", "mpi", "srun"):
            rank = int(prefix[prefix.lastgroup][:9])
        elif prefix.lastgroup:
            printer = prefix[prefix.lastgroup]
    if rank is not None:
        printer = f"{printer} rank {rank}".strip()
    return printer, rank, line[start:].strip().strip("`")
