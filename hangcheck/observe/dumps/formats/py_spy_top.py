"""A screen of `py-spy top`.

The screen lists functions with their shares of the samples, and no stacks. So threads are made up
from it: a function with much time of its own is where a thread stands, and those that are nearly
always on a stack are its callers.
"""

import re
from typing import NamedTuple

from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Frame, Thread
from hangcheck.observe.dumps import frames
from hangcheck.observe.dumps.builder import DumpBuilder
from hangcheck.observe.dumps.format import DumpFormat, header

_NUMBER = r"(\d{1,9}(?:\.\d+)?)"
#  0.00% 100.00%   0.000s     3.00s   deliver (notifier.py)
_ROW = re.compile(rf"^{_NUMBER}% +{_NUMBER}% +(?:{_NUMBER}s +{_NUMBER}s +)?(\S.*\))$")
_MOST_ROWS = 200
_BUSY_GIL_PERCENT = 50
_STARTING_FUNCTIONS = ("run", "_bootstrap_inner", "_bootstrap", "<module>", "_run_code")
"""The functions that a stack begins with, in the order in which they lie beneath each other."""
_WAITING_PACKAGES = (
    "threading", "selectors", "ssl", "socket", "queue", "multiprocessing", "concurrent",
)  # fmt: skip
"""The packages that a waiting stack ends in, the innermost first."""


class _FunctionRow(NamedTuple):
    own_time: float
    total_time: float
    """This includes the time in the functions that it calls."""
    frame: Frame | str
    """A native function has only its symbol."""


def _likely_depth(frame: Frame) -> tuple[int, int]:
    """Order callers from the inside out: the waits, other libraries, the user, a thread's start."""
    package = frame.module.partition(".")[0]
    if frame.name in _STARTING_FUNCTIONS and (frame.name != "run" or package == "threading"):
        return 3, _STARTING_FUNCTIONS.index(frame.name)
    if package in _WAITING_PACKAGES:
        return 0, _WAITING_PACKAGES.index(package)
    return (2, 0) if frame.user else (1, 0)


def _thread_at(frame: Frame | str) -> Thread:
    return Thread(0, native=[frame]) if isinstance(frame, str) else Thread(0, frames=[frame])


def _make_up_threads(rows: list[_FunctionRow], gil_percent: float) -> list[Thread]:
    most_time = max(row.own_time for row in rows)
    innermost = [row for row in rows if row.own_time >= most_time / 3]
    is_computing = gil_percent >= _BUSY_GIL_PERCENT
    if is_computing:  # The other rows are likely to be the same thread at other moments.
        innermost = innermost[:1]
    threads = [_thread_at(row.frame) for row in innermost]
    not_exiting = [
        each for each in threads if not each.frames or each.frames[0].name != "_shutdown"
    ]
    if len(not_exiting) == 1:  # Otherwise there is no telling whose callers the rest are.
        steady = (row for row in rows if row not in innermost and row.total_time >= 0.8 * most_time)
        callers = [row.frame for row in steady if isinstance(row.frame, Frame)]
        not_exiting[0].frames += sorted(callers, key=_likely_depth)
    if is_computing:
        threads[0].has_gil = True
        threads[0].logged = Logged(active=True)
    return threads


class PySpyTop(DumpFormat):
    signs = ("Collecting samples", "GIL: ", re.compile(r"\.\d\d% +\d+\.\d\d%"))

    def __init__(self, builder: DumpBuilder) -> None:
        super().__init__(builder)
        self._rows: list[_FunctionRow] = []
        self._gil_percent = 0.0

    # GIL: 0.00%, Active: 9.00%, Threads: 2
    @header(rf"GIL: {_NUMBER}%, Active")
    def _on_summary(self, match: re.Match[str]) -> None:
        self._gil_percent = float(match[1])

    @header(_ROW.pattern)
    def _on_first_row(self, match: re.Match[str]) -> None:
        self.reads(match.string)

    def reads(self, line: str) -> bool:
        row = _ROW.match(line)
        if not row or not (parsed := frames.parse_bracketed(row[5])):
            return False
        if len(self._rows) < _MOST_ROWS:
            frame = parsed if isinstance(parsed, str) else self.builder.found.frame(*parsed[:3])
            # The columns in seconds are used if the screen has them, and else those in percent.
            own, total = row.group(3, 4) if row[3] else row.group(1, 2)
            self._rows.append(_FunctionRow(float(own), float(total), frame))
        return True

    def end_block(self) -> None:
        if self._rows:
            dump = self.builder.begin_dump("py-spy top")
            dump.threads = _make_up_threads(self._rows, self._gil_percent)
        self._rows = []
