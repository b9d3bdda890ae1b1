"""faulthandler's dump of every thread, and its C stack."""

import re

from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Frame, Thread
from hangcheck.observe.dumps.format import DumpFormat, header

# Binary file "python", at _Py_DumpStack+0x42 [0x5b705d6b1a82]
_C_FRAME = re.compile(r'Binary file ".*?"(?:, at ([^+ ]*))?')
# Fatal Python error: Segmentation fault      ("Aborted" is often a timeout's own signal.)
_CRASH = re.compile(r"Fatal Python error: (Segmentation fault|Bus error|Illegal instruction)")


class Faulthandler(DumpFormat):
    signs = ("most recent call", "Timeout (", "Fatal Python")

    # Thread 0x00007f5c [worker] (most recent call first):
    @header(
        r"(?:(?:Current thread|Thread) (?:0x([0-9a-f]{1,16})|\S{1,20})(?: \[(.*)\])?|Stack)"
        r" \(most recent call first\)"
    )
    def _on_thread(self, match: re.Match[str]) -> None:
        ident, name = match.groups()
        # A dump of one thread says only "Stack". In a dump of all, the ids may be blanked out.
        is_of_all_threads = not match[0].startswith("Stack")
        thread = Thread(0, name or "", int(ident or "0", 16))
        thread.logged = Logged(among_all=is_of_all_threads)
        self.builder.begin_thread("faulthandler", thread, may_lack_id=is_of_all_threads)

    # Current thread's C stack trace (most recent call first):
    @header(r"Current thread's C stack trace")
    def _on_c_stack(self, _: re.Match[str]) -> None:
        """The native frames that follow go to the thread that was read last."""

    # Timeout (0:00:05)!      Fatal Python error: Aborted
    @header(r"Timeout \(\d+:[\d:.]+\)!|Fatal Python error:")
    def _on_new_dump(self, match: re.Match[str]) -> None:
        self.builder.end_dump()
        if crash := _CRASH.search(match.string):
            self.builder.found.crash = crash[1]

    def reads(self, line: str) -> bool:
        thread = self.builder.thread
        if thread and (match := _C_FRAME.search(line)):
            self.add_native_frame(thread, match[1] or "??")
        elif thread and line == "...":  # faulthandler cuts a deep stack short with this.
            self.add_frame(thread, Frame("<omitted>", 0, "more frames"))
        else:
            return super().reads(line)
        return True

    def reads_detail(self, line: str) -> bool:
        return False  # faulthandler prints no source and no variables.
