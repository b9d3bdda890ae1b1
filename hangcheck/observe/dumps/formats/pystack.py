"""`pystack remote` and `pystack core`."""

import re

from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Thread
from hangcheck.observe.dumps.format import DumpFormat, header

# (C) File "futex.c", line 57, in wait (libc.so.6)
_NATIVE = re.compile(r'\(C\) File ".*?", line \S+ in (.+)')


class Pystack(DumpFormat):
    signs = ("most recent call",)

    # Traceback for thread 4107 (python) [Has the GIL] (most recent call last):
    @header(r"Traceback for thread (\d{1,9}) (?:\((.*)\) )?\[(.*)\] \(most recent call last\)")
    def _on_thread(self, match: re.Match[str]) -> None:
        tid, _, status = match.groups()
        thread = Thread(int(tid), logged=Logged(among_all=True))
        thread.has_gil = "Has the GIL" in status
        thread.wants_gil = "Waiting for the GIL" in status
        self.builder.begin_thread("pystack", thread, outermost_first=True)

    def reads(self, line: str) -> bool:
        if (thread := self.builder.thread) and (match := _NATIVE.search(line)):
            without_library = match[1].rpartition(" (")[0]
            self.add_native_frame(thread, without_library or match[1])
            return True
        return super().reads(line)
