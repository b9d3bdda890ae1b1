"""lldb's `bt` and `bt all`."""

import re

from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Thread
from hangcheck.observe.dumps.format import DumpFormat, header

# frame #2: 0x00000001000da1cb Python`PyThread_acquire_lock + 107
_FRAME = re.compile(r"frame #\d+: 0x[0-9a-f]+(?: [^`]+`([^\s(]+))?")


class Lldb(DumpFormat):
    signs = ("thread #", "frame #0: ")

    # * thread #1, queue = 'com.apple.main-thread', stop reason = signal SIGSTOP
    @header(r"^(?:\* )?thread #(\d{1,9})(?:[,:]|$)")
    def _on_thread(self, match: re.Match[str]) -> None:
        thread = Thread(0, ident=int(match[1]), main=match[1] == "1", logged=Logged(among_all=True))
        self.builder.begin_thread("lldb", thread)

    # frame #0: 0x00007fff01 libsystem_kernel.dylib`__recvfrom + 10
    @header(r"frame #0: 0x[0-9a-f]+ [^`]+`")
    def _on_first_frame(self, match: re.Match[str]) -> None:
        self.builder.begin_thread("lldb", Thread(0))
        self.reads(match.string)

    def reads(self, line: str) -> bool:
        if (thread := self.builder.thread) and (match := _FRAME.search(line)):
            self.add_native_frame(thread, match[1] or "??")
            return True
        return False
