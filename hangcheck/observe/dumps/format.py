"""What a format is, and the sheet on which the formats of one printer write what they read."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from hangcheck.model.snapshot import Frame, Thread
from hangcheck.observe.dumps import frames
from hangcheck.observe.dumps.found import Dump, Found, logged

BARE = "bare"
"""The form of a stack that has lost its header. It joins whichever dump it stands beside."""
PATIENCE = 200

# auditor:      child (started with stderr=PIPE):      # Thread 2
_TITLE = re.compile(
    r"(?!(?:Arguments|Locals|try|else|finally):)(?:[\w#*][\w #*.'-]{0,60}(?:\(.{0,80}\))?:\**$"
    r"|[#*=-]+ *(?i:thread|process|main|parent|child|rank|worker))"
)
# timeout: 300      timeout = 0.5
_TIME_LIMIT = re.compile(r"timeout(?::| =) \d")

Sign = str | re.Pattern[str]
Step = Callable[[Any, re.Match[str]], None]


@dataclass
class Sheet:
    found: Found
    source: str = ""
    rank: int | None = None
    dump: Dump | None = None
    thread: Thread | None = None
    before: str = ""
    """The last line with words in it, if no format had a use for it."""
    gap: bool = False
    """A blank line came just before this one."""

    def end(self) -> None:
        if self.dump:
            self.found.add(self.dump)
        self.dump = self.thread = None

    def begin(self, form: str, pid: int = 0) -> Dump:
        self.end()
        self.dump = Dump(form, self.source, self.rank, pid)
        return self.dump

    def start(
        self, form: str, thread: Thread, fresh: bool = False, outermost_first: bool = False
    ) -> Dump:
        """Begin a thread, in a new dump if the format changes or the thread is there already."""
        dump, key = self.dump, (thread.tid, thread.ident)
        if dump is None or fresh or key in dump.seen or {dump.form, form} - {BARE, dump.form}:
            adopts = dump and not fresh and dump.form == BARE and len(dump.threads) == 1
            dump = dump if dump and adopts else self.begin(form)
        if form != BARE:
            dump.form, dump.loose = form, False
        if form != BARE or any(key):
            dump.seen[key] = thread
        dump.threads.append(thread)
        dump.outermost_first += [thread] * outermost_first
        self.found.check(dump)
        self.thread = thread
        return dump

    @property
    def is_titled(self) -> bool:
        """Someone has written a title above this line."""
        return bool(self.before and _TITLE.match(self.before))


def header(pattern: str) -> Callable[[Step], Step]:
    """Mark a method of a Format as the one to call for a line in which this pattern is found."""

    def mark(step: Step) -> Step:
        step.__dict__["header"] = re.compile(pattern)
        return step

    return mark


class Format:
    """One tool's way to print stacks. By default its frames are spelt as in a traceback."""

    signs: ClassVar[tuple[Sign, ...]] = ()
    """Each header has one of these, so that the rest of a log can be skipped quickly."""
    aside: ClassVar[bool] = False
    """This format's lines stand alone, and may come in the middle of another format's."""
    headers: ClassVar[list[tuple[re.Pattern[str], Step]]]

    def __init_subclass__(cls) -> None:
        steps = (step for step in vars(cls).values() if callable(step))
        cls.headers = [(step.header, step) for step in steps if hasattr(step, "header")]

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self._unsourced: tuple[Thread, str] | None = None

    @property
    def patience(self) -> int:
        """After how many lines in a row that mean nothing it is over."""
        return PATIENCE

    def reads(self, line: str) -> bool:
        """Take a line of its body; asked before any header is looked for."""
        thread, spelt = self.sheet.thread, frames.quoted(line)
        if thread is None or spelt is None or self.is_over(thread):
            return False
        self.add(thread, spelt)
        return True

    def notes(self, line: str) -> bool:
        """Take a line that is neither body nor header: a frame's source, or its variables."""
        unsourced, self._unsourced = self._unsourced, None
        thread = self.sheet.thread
        if _TIME_LIMIT.match(line) and thread and thread.frames:
            logged(thread).timed |= thread.frames[-1].module in ("threading", "queue")
        elif unsourced and not frames.EXCEPTION.match(line) and not frames.ELISION.match(line):
            stack, source = unsourced[0].frames, frames.source(line, unsourced[1])
            stack[-1] = self.sheet.found.with_source(stack[-1], source)
        else:
            return False
        return True

    def leave(self) -> None:
        """Another format's header has come."""
        self._unsourced = None

    def close(self) -> None:
        """The printer has no more to say."""
        self.leave()

    def is_over(self, thread: Thread) -> bool:
        """Whether a further frame belongs to a stack that has lost its header."""
        return bool(thread.frames) and self.sheet.is_titled

    def add(self, thread: Thread, spelt: frames.Spelt) -> None:
        self.add_frame(thread, self.sheet.found.frame(spelt.file, spelt.line, spelt.function))
        self._unsourced = (thread, spelt.margin) if spelt.has_source else None

    def add_frame(self, thread: Thread, frame: Frame) -> None:
        thread.frames.append(frame)
        self.sheet.found.check_depth(len(thread.frames), self.sheet.dump)

    def add_native(self, thread: Thread, symbol: str) -> None:
        self._unsourced = None
        thread.native.append(symbol[:200])
        thread.wants_gil |= symbol.partition(".")[0] == "take_gil"
        self.sheet.found.check_depth(len(thread.native), self.sheet.dump)
