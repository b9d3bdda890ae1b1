"""IPython's and Jupyter's tracebacks, which show the lines around each frame's own."""

import re
from typing import ClassVar

from hangcheck.model.snapshot import Thread
from hangcheck.observe.dumps import frames
from hangcheck.observe.dumps.builder import DumpBuilder
from hangcheck.observe.dumps.endings import classify_and_trim
from hangcheck.observe.dumps.format import (
    FEW_STRAY_LINES,
    MOST_STRAY_LINES,
    DumpFormat,
    Sign,
    header,
)
from hangcheck.observe.dumps.found import LONGEST_SOURCE_LINE, Dump

# Cell In[1], line 3      Cell In [4], line 9, in load(path)      Input In [2], in <cell line: 1>()
_CELL = r"^(?:Cell|Input) In ?\[(?P<cell>\d*)\](?:, line \d+)?(?:, in (?P<cell_name>[\w.<>]+))?"
# File ~/lib/queue.py:171, in Queue.get(self, block, timeout)
_FILE = r"^File (?P<file>[^\"].*?):\d+(?:, in (?P<name>[\w.<>]+)|$)"
# /usr/lib/python3.7/queue.py in get(self, block, timeout)      <ipython-input-3-9f> in <module>
_OLD = r"^(?P<old_file>\S.*\.(?:py[cx]?|so)|<[\w-]+>) in (?P<old_name><[\w: ]+>|[\w.]+(?=\())"
_FRAME = re.compile(f"{_CELL}|{_FILE}|{_OLD}")
_LINE_NUMBER = re.compile(r"(?:, line |:)(\d{1,9})(?:,|$)")
# ----> 3 listing.wait()      4 rows = listing.stdout.readlines()
_SOURCE_LINE = re.compile(r"(-*> ?)?(\d{1,9})(?: (.*)|$)")


class IPython(DumpFormat):
    signs: ClassVar[tuple[Sign, ...]] = (
        "most recent call",
        "Cell In",
        "Input In",
        ".py in ",
        "<ipython-",
        re.compile(r"\.py:\d+, in "),
    )

    def __init__(self, builder: DumpBuilder) -> None:
        super().__init__(builder)
        self._thread: Thread | None = None
        self._exception = ""
        self._was_interrupted = False
        """After the traceback of a Ctrl-C, any further ones only show the way out."""

    @property
    def most_stray_lines(self) -> int:
        return MOST_STRAY_LINES if self._thread else FEW_STRAY_LINES

    def begin_traceback(self, exception: str = "") -> None:
        self._thread = Thread(0, main=True)
        self._exception = exception

    # KeyboardInterrupt                         Traceback (most recent call last)
    @header(r"^([A-Z]\w+) *Traceback \(most recent call last\)$")
    def _on_traceback(self, match: re.Match[str]) -> None:
        self.begin_traceback(match[1])

    @header(_FRAME.pattern)
    def _on_first_frame(self, match: re.Match[str]) -> None:
        self.begin_traceback()
        self.reads(match.string)

    def reads(self, line: str) -> bool:
        thread = self._thread
        if thread is None:
            return False
        if (match := _SOURCE_LINE.match(line)) and thread.frames:
            self._read_source_line(thread, match)
        elif match := _FRAME.match(line):
            self._read_frame(thread, match)
        elif frames.EXCEPTION.match(line):
            self._exception = self._exception or line
            self.end_block()
        else:
            return False
        return True

    def _read_frame(self, thread: Thread, match: re.Match[str]) -> None:
        file = match["file"] or match["old_file"] or f"<cell {match['cell']}>"
        name = match["cell_name"] or match["name"] or match["old_name"] or "<module>"
        if name.startswith("<cell"):
            name = "<module>"
        number = _LINE_NUMBER.search(match[0])  # Where this is absent, the arrow will give it.
        self.add_frame(
            thread, self.builder.found.frame(file, int(number[1]) if number else 0, name)
        )

    def _read_source_line(self, thread: Thread, match: re.Match[str]) -> None:
        found = self.builder.found
        frame = thread.frames[-1]
        has_arrow = bool(match[1])
        number = int(match[2])
        text = match[3] or ""
        # The arrow of a four-digit line is a lone `>`, which is removed with a paste's quoting.
        if has_arrow or (number == frame.line and not frame.source):
            source = text.strip()[:LONGEST_SOURCE_LINE]
            thread.frames[-1] = found.frame(frame.file, number, frame.function, source)
        if frame.user:
            found.add_source_line(frame.file, number, text)

    def end_block(self) -> None:
        thread = self._thread
        self._thread = None
        if thread is None or self._was_interrupted:
            return
        if self._exception:
            ending = classify_and_trim(self._exception, thread.frames)
        elif any(frame.source for frame in thread.frames):
            ending = "timeout"  # The traceback is cut off, which makes it as doubtful as that.
        else:
            return
        if ending == "error":
            return
        dump = Dump("traceback", self.builder.printer, self.builder.rank, threads=[thread])
        dump.outermost_first = [thread]
        dump.is_doubtful = ending != "interrupt"
        self.builder.found.add_dump(dump)
        self._was_interrupted = ending == "interrupt" and bool(thread.frames)
