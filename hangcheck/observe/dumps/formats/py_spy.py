"""`py-spy dump`, with or without --native, --locals and --subprocesses."""

import re

from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Thread
from hangcheck.observe.dumps import frames
from hangcheck.observe.dumps.format import DumpFormat, header

# Python v3.11.7 (/usr/bin/python3.11)
_VERSION = re.compile(r"Python v(\d\S*)")


class PySpy(DumpFormat):
    signs = ("Thread ", "Process ")

    _margin = ""
    """The text that a logger has put before the thread's header, and so before its frames."""

    # Thread 4107 (idle): "MainThread"
    @header(
        r"Thread (?:(\d{1,20}|0x[0-9A-Fa-f]{1,16})|\S{1,20}) \((?=[iag)])(idle|active)?\+?(gil)?\)"
        r'(?::? "(.*)")?'
    )
    def _on_thread(self, match: re.Match[str]) -> None:
        self._margin = match.string[: match.start()]
        digits, state, gil, name = match.groups("")
        number = int(digits or "0", 16 if digits.startswith("0x") else 10)
        # The number is either the kernel's id or Python's ident, which is an address.
        tid, ident = (number, 0) if number < 1 << 32 else (0, number)
        thread = Thread(tid, name, ident, has_gil=bool(gil))
        thread.logged = Logged(active=state == "active" if state else None, among_all=True)
        self.builder.begin_thread("py-spy", thread, may_lack_id=True)

    # Process 4107: python train.py      Parent Process 4100: python launch.py
    @header(r"(Parent )?Process (\d{1,9}): (.*)")
    def _on_process(self, match: re.Match[str]) -> None:
        is_parent, pid, command = match.groups()
        if is_parent and self.builder.dump:
            self.builder.dump.ppid = int(pid)
        else:
            dump = self.builder.begin_dump("py-spy", int(pid))
            dump.argv = command.split()

    def reads(self, line: str) -> bool:
        dump = self.builder.dump
        thread = self.builder.thread
        if self._margin:
            line = frames.clean_source(line, self._margin)
        if dump and (match := _VERSION.match(line)):
            dump.python = match[1]
        elif not thread or not (parsed := frames.parse_bracketed(line)) or self.has_ended(thread):
            return False
        elif isinstance(parsed, str):
            self.add_native_frame(thread, parsed)
        else:
            self.add_parsed_frame(thread, parsed)
        return True
