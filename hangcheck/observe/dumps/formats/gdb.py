"""gdb's `bt`, and the `py-bt` and `py-bt-full` of CPython's extension, for one thread or all.

With that extension, `bt` also shows Python frames, as the arguments of native ones. Those are used
only until `py-bt` lists the same thread's frames properly.
"""

import re

from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Thread
from hangcheck.observe.dumps import frames
from hangcheck.observe.dumps.builder import DumpBuilder
from hangcheck.observe.dumps.format import DumpFormat, header
from hangcheck.observe.dumps.found import logged

# #3  0x00007f5c in PyThread_acquire_lock_timed (lock=0x55) at thread_pthread.h:497
_NATIVE_FRAME = re.compile(
    r"#(\d+)\s+(?:0x[0-9a-f]+ (?:in )?)?(<signal handler called>|.+?(?= \())"
)
# #12 Frame 0x7f48, for file spooler.py, line 11, in flush (self=...)      ... (f=Frame 0x7f48, for
_PYTHON_FRAME = re.compile(
    r"(?:^(?:#\d+ +)?|\bf(?:rame)?=(?:f(?:rame)?@entry=)?)Frame (?P<address>0x[0-9a-f]+), "
    r"for file (?P<file>.+?), line (?P<line>\d{1,9}), in (?P<name>\S+)"
)
# <built-in method acquire of _thread.lock object at remote 0x7f48>
_BUILTIN = re.compile(r"(?:#\d+ +)?<built-in (?:method|function) (\w+)(?: of ([\w.]+) object)?")
# #4 Waiting for the GIL
_REMARK = re.compile(r"(?:#\d+ +)?(Waiting for (?:the GIL|a lock)|Garbage-collecting)")


class Gdb(DumpFormat):
    signs = (
        "Thread ",
        "to thread ",
        "most recent call",
        ", for file ",
        "<built-in ",
        re.compile(r"#\d+ +[0_]"),
        "#0 ",
    )

    def __init__(self, builder: DumpBuilder) -> None:
        super().__init__(builder)
        self._has_native_frame = False
        """True once a native frame has come since the last header."""
        self._frames_are_from_bt = False
        """True if the thread's Python frames so far are ones that `py-bt` should replace."""
        self._last_frame_address = ""
        """Several native frames in a row may have the same Python frame as an argument."""

    # Thread 2 (Thread 0x7f5c (LWP 4108) "python"):      Thread 1 (LWP 4107 of process 4107):
    # [Switching to thread 2 (Thread 0x7f5c (LWP 4108))]
    @header(
        r"(?:Thread|\[Switching to thread) (\d+) \((?=Thread|LWP|process)"
        r"(?:Thread 0x([0-9a-f]{1,16}) ?)?(?:\(?(?:LWP|process) (\d{1,9}))?.*\)[:\]]"
    )
    def _on_thread(self, match: re.Match[str]) -> None:
        number, ident, tid = match.groups()
        thread = Thread(int(tid or 0), "", int(ident or "0", 16), main=number == "1")
        thread.logged = Logged(among_all=match[0].startswith("Thread"))
        self._has_native_frame = False
        self._last_frame_address = ""
        # `bt` and then `py-bt` list the same threads twice.
        dump = self.builder.dump
        thread_id = (thread.tid, thread.ident)
        if dump and dump.tool == "gdb" and thread_id in dump.threads_by_id:
            self.builder.thread = dump.threads_by_id[thread_id]
            self._frames_are_from_bt = True
        else:
            self.builder.begin_thread("gdb", thread, may_lack_id=True)

    # Traceback (most recent call first):
    @header(r"Traceback \(most recent call first\)")
    def _on_py_bt(self, _: re.Match[str]) -> None:
        dump = self.builder.dump
        thread = self.builder.thread
        is_in_gdb_dump = dump is not None and dump.tool == "gdb"
        if thread and is_in_gdb_dump and (self._frames_are_from_bt or not thread.frames):
            thread.frames = []
            self._frames_are_from_bt = False
        else:
            self._begin_unnamed_thread()

    # #0  0x00007f5c in recv ()      #12 Frame 0x7f48, for file ...      #11 <built-in method ...
    @header(
        r"^#(?:0\s+.+ \(|\d+\s+0x[0-9a-f]+ in )|^(?:#\d+ +)?Frame 0x[0-9a-f]+, for file "
        r"|^#\d+ +<built-in "
    )
    def _on_first_frame(self, match: re.Match[str]) -> None:
        self._begin_unnamed_thread()
        self.reads(match.string)

    def _begin_unnamed_thread(self) -> None:
        """With no `thread apply all`, each further stack is taken for another thread's."""
        self._has_native_frame = False
        self._frames_are_from_bt = False
        self._last_frame_address = ""
        names_process = frames.names_process(self.builder.line_above)
        self.builder.line_above = ""
        self.builder.begin_thread("gdb", Thread(0), in_new_dump=names_process, may_lack_id=True)

    def reads(self, line: str) -> bool:
        thread = self.builder.thread
        if thread is None or (self.has_ended(thread) and not line.startswith("#")):
            return False
        if match := _BUILTIN.match(line):
            self.expect_no_source()
            if not thread.frames and not logged(thread).builtin:  # Only the innermost can wait.
                name, owner = match.groups()
                logged(thread).builtin = name if owner in (None, "module") else f"{owner}.{name}"
        elif match := _REMARK.match(line):
            self.expect_no_source()
            thread.wants_gil |= match[1].endswith("GIL")
        elif match := _PYTHON_FRAME.match(line):
            if thread.native and not line.startswith("#"):  # gdb has wrapped a native frame's line.
                self._add_frame_from_argument(thread, match)
            else:
                self._add_frame_from_py_bt_full(thread, match)
        elif match := _NATIVE_FRAME.match(line):
            return self._read_native_frame(thread, match)
        else:
            return super().reads(line)
        return True

    def _add_frame_from_py_bt_full(self, thread: Thread, match: re.Match[str]) -> None:
        if self._frames_are_from_bt:
            thread.frames = []
            self._frames_are_from_bt = False
        parsed = frames.ParsedFrame(
            match["file"], int(match["line"]), match["name"], source_follows=True
        )
        self.add_parsed_frame(thread, parsed)

    def _read_native_frame(self, thread: Thread, match: re.Match[str]) -> bool:
        """Return False for a frame #0 that begins the stack of another unnamed thread."""
        had_native_frame = self._has_native_frame
        self._has_native_frame = True
        if int(match[1][:9]) == 0:
            if had_native_frame and not (thread.tid or thread.ident):
                return False
            # gdb prints frame #0 as it switches to a thread, and `bt` prints it again.
            thread.native = []
        self.add_native_frame(thread, match[2])
        if argument := _PYTHON_FRAME.search(match.string):
            self._add_frame_from_argument(thread, argument)
        return True

    def _add_frame_from_argument(self, thread: Thread, match: re.Match[str]) -> None:
        has_better_frames = thread.frames and not self._frames_are_from_bt
        if has_better_frames or match["address"] == self._last_frame_address:
            return
        self._frames_are_from_bt = True
        self._last_frame_address = match["address"]
        frame = self.builder.found.frame(match["file"], int(match["line"]), match["name"])
        self.add_frame(thread, frame)
