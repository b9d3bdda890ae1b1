"""The base class of the formats in `formats/`.

The parser offers each line to three methods, and stops at the first that takes it:

1. `reads` of the current format, which is the one whose header came last;
2. a `@header` method of any format whose `signs` the line has;
3. `reads_detail` of the current format.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from hangcheck.model.snapshot import Frame, Thread
from hangcheck.observe.dumps import frames
from hangcheck.observe.dumps.builder import DumpBuilder
from hangcheck.observe.dumps.found import logged

MOST_STRAY_LINES = 200
"""A dump is over after this many lines in a row that mean nothing."""
FEW_STRAY_LINES = 8
"""The same, for a format that is not in the middle of anything that a header has begun."""
LONGEST_SYMBOL = 200

# timeout: 300      timeout = 0.5
_TIMEOUT_VARIABLE = re.compile(r"timeout(?::| =) \d")

Sign = str | re.Pattern[str]
HeaderMethod = Callable[[Any, re.Match[str]], None]


def has_any_sign(signs: Sequence[Sign], text: str) -> bool:
    return any(sign in text if isinstance(sign, str) else sign.search(text) for sign in signs)


def header(pattern: str) -> Callable[[HeaderMethod], HeaderMethod]:
    """Mark a format's method as the one to call for a line in which this pattern is found."""

    def mark(method: HeaderMethod) -> HeaderMethod:
        method.__dict__["header"] = re.compile(pattern)
        return method

    return mark


class DumpFormat:
    """One tool's way to print stacks. By default its frames are spelt as in a traceback."""

    signs: ClassVar[tuple[Sign, ...]] = ()
    """Each header has one of these, so that the rest of a log can be skipped quickly."""
    stands_alone: ClassVar[bool] = False
    """True for one-line warnings, which may come in the middle of another format's lines."""
    headers: ClassVar[list[tuple[re.Pattern[str], HeaderMethod]]]
    """The class's own `@header` methods, in the order in which they are written."""

    def __init_subclass__(cls) -> None:
        methods = (each for each in vars(cls).values() if callable(each))
        cls.headers = [(each.header, each) for each in methods if hasattr(each, "header")]

    def __init__(self, builder: DumpBuilder) -> None:
        self.builder = builder
        self._awaiting_source: tuple[Thread, str] | None = None
        """The thread whose last frame gets the next line as its source, and that frame's margin."""

    @property
    def most_stray_lines(self) -> int:
        """The parser stops after this many lines in a row that mean nothing, if no dump is open."""
        return MOST_STRAY_LINES

    def reads(self, line: str) -> bool:
        """Take a line of this format's body, such as a frame. Return False if it is none."""
        thread = self.builder.thread
        parsed = frames.parse_quoted(line)
        if thread is None or parsed is None or self.has_ended(thread):
            return False
        self.add_parsed_frame(thread, parsed)
        return True

    def reads_detail(self, line: str) -> bool:
        """Take a line that is neither body nor header: a frame's source, or a variable."""
        awaiting = self._awaiting_source
        self._awaiting_source = None
        thread = self.builder.thread
        if _TIMEOUT_VARIABLE.match(line) and thread and thread.frames:
            logged(thread).timed |= thread.frames[-1].module in ("threading", "queue")
            return True
        if awaiting and not frames.EXCEPTION.match(line) and not frames.ELISION.match(line):
            thread, margin = awaiting
            source = frames.clean_source(line, margin)
            thread.frames[-1] = self.builder.found.frame_with_source(thread.frames[-1], source)
            return True
        return False

    def end_block(self) -> None:
        """Finish what the last header began. The parser calls this when the next header comes."""
        self.expect_no_source()

    def close(self) -> None:
        """Finish all that is open, since the printer has no more to say."""
        self.end_block()

    def expect_no_source(self) -> None:
        """Keep the next line from being taken for the source of the last frame."""
        self._awaiting_source = None

    def has_ended(self, thread: Thread) -> bool:
        """Return True if a title has come, so that a further frame belongs to another stack."""
        return bool(thread.frames) and self.builder.follows_title

    def add_parsed_frame(self, thread: Thread, parsed: frames.ParsedFrame) -> None:
        self.add_frame(thread, self.builder.found.frame(parsed.file, parsed.line, parsed.function))
        self._awaiting_source = (thread, parsed.margin) if parsed.source_follows else None

    def add_frame(self, thread: Thread, frame: Frame) -> None:
        thread.frames.append(frame)
        self.builder.found.count_frame(len(thread.frames), self.builder.dump)

    def add_native_frame(self, thread: Thread, symbol: str) -> None:
        self._awaiting_source = None
        thread.native.append(symbol[:LONGEST_SYMBOL])
        if symbol.partition(".")[0] == "take_gil":  # A compiler may add a suffix such as `.part.0`.
            thread.wants_gil = True
        self.builder.found.count_frame(len(thread.native), self.builder.dump)
