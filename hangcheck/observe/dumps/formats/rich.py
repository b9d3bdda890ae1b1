"""Rich's boxed tracebacks. They say what IPython's do, so each line is respelt as IPython's."""

import re

from hangcheck.observe.dumps.format import header
from hangcheck.observe.dumps.formats.ipython import IPython

# │ /srv/app/train.py:31 in main │
_FRAME = re.compile(r"(\S.*):(\d{1,9}) in ?([\w.<>]+)$")
# │ ❱ 31 │   │   loader.join() │
_SOURCE_LINE = re.compile(r"(❱ +)?(\d{1,9})(?: |$)(.*)")
_LONGEST_WRAPPED = 500


class Rich(IPython):
    signs = ("─ Traceback",)

    _wrapped = ""
    """The lines so far of a frame whose path is too long for the box."""

    # ╭──── Traceback (most recent call last) ────╮
    @header(r"─ Traceback \(most recent call last\) ─")
    def _on_box(self, _: re.Match[str]) -> None:
        self.begin_traceback()
        self._wrapped = ""

    def reads(self, line: str) -> bool:
        if self._thread is None or not line.startswith("│"):
            return super().reads(line)
        text = line.strip("│ ")
        wrapped = self._wrapped
        self._wrapped = ""
        lost_space = " " if text.startswith("in ") else ""
        if not wrapped and (source := _SOURCE_LINE.match(text)):
            arrow = "-> " if source[1] else ""
            super().reads(f"{arrow}{source[2]} {source[3].replace('│', ' ')}")
        elif frame := _FRAME.match(wrapped + lost_space + text):
            super().reads(f"File {frame[1]}:{frame[2]}, in {frame[3]}")
        elif text and len(wrapped) < _LONGEST_WRAPPED:
            self._wrapped = wrapped + text
        return True
