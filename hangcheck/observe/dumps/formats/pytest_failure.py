"""A pytest failure's traceback, which is where pytest-timeout's signal leaves the main thread.

pytest prints each frame in one of two styles, and mixes them in one traceback:

    def test_site():                        tests/test_site.py:15: in test_site
    >   pool.map(render, pages)                 pool.map(render, pages)
    tests/test_site.py:15:

Only the end of a failure says whether it is a timeout, so the frames are kept until then.
"""

import re

from hangcheck.model.snapshot import Frame, Thread
from hangcheck.observe.dumps.builder import DumpBuilder
from hangcheck.observe.dumps.format import DumpFormat, header
from hangcheck.observe.dumps.found import LONGEST_SOURCE_LINE

# ________ test_site ________
_TITLE = re.compile(r"^_{3,} .+ _{3,}$")
# ---- Captured stdout call ----      ==== short test summary info ====
_NEXT_SECTION = re.compile(r"([-=+])\1{2,} .+ \1{3,}$")
# tests/test_site.py:15: in test_site      tests/test_site.py:15: Failed
_PLACE = re.compile(r"(\S+\.py|<[^>]+>):(\d{1,9}):(?: in (\S+)| \w+)?$")
# def test_site():
_DEFINITION = re.compile(r"(?:async )?def (\w+)\(")
_TIMED_OUT = re.compile(r"Failed: Timeout \(?>")
_MOST_FRAMES = 2000


class PytestFailure(DumpFormat):
    signs = ("___ ",)

    def __init__(self, builder: DumpBuilder) -> None:
        super().__init__(builder)
        self._frames: list[Frame] = []
        self._is_in_failure = False
        self._has_timed_out = False
        self._source_comes_next = False
        """True after the place of a frame in the short style."""
        self._function = ""
        """The function of a frame in the long style, whose place is yet to come."""
        self._source = ""
        """The latest line of that frame's source."""

    @header(_TITLE.pattern)
    def _on_title(self, _: re.Match[str]) -> None:
        self.builder.end_dump()
        self._is_in_failure = True

    def reads(self, line: str) -> bool:
        if _TITLE.match(line) or _NEXT_SECTION.match(line) or len(self._frames) > _MOST_FRAMES:
            self.end_block()
        if not self._is_in_failure:
            return False
        if _TIMED_OUT.match(line):
            self._has_timed_out = True
        elif place := _PLACE.match(line):
            self._read_place(place)
        elif self._source_comes_next:
            self._frames[-1] = self.builder.found.frame_with_source(self._frames[-1], line)
            self._source_comes_next = False
        elif definition := _DEFINITION.match(line):
            self._function = self._function or definition[1]  # A later one is an inner function.
        elif line.strip("^~_ "):  # The rest are markers under a line, and rules between frames.
            self._source = line[:LONGEST_SOURCE_LINE]
        return True

    def _read_place(self, place: re.Match[str]) -> None:
        file, number, function = place.groups()
        is_short_style = bool(function)
        source = "" if is_short_style else self._source
        function = function or self._function or "?"
        self._frames.append(self.builder.found.frame(file, int(number), function, source))
        self._function = ""
        self._source_comes_next = is_short_style

    def end_block(self) -> None:
        if self._has_timed_out:
            main = Thread(0, main=True, frames=self._frames[::-1])
            self.builder.begin_thread("pytest-timeout", main, in_new_dump=True)
            self.builder.thread = None  # The other threads follow, in the captured output.
        self._frames = []
        self._function = ""
        self._is_in_failure = False
        self._has_timed_out = False
        self._source_comes_next = False
