"""The dump that one printer is in the middle of.

All formats of a printer write to one builder, because a paste may mix them: pytest prints the main
thread and pytest-timeout the others, or the first thread has lost its header.
"""

import re
from dataclasses import dataclass

from hangcheck.model.snapshot import Thread
from hangcheck.observe.dumps.found import Dump, FoundDumps

BARE = "bare"
"""This stands for the tool of a stack with no header, which joins the dump that it is next to."""

# auditor:      child (started with stderr=PIPE):      # Thread 2
_TITLE = re.compile(
    r"(?!(?:Arguments|Locals|try|else|finally):)(?:[\w#*][\w #*.'-]{0,60}(?:\(.{0,80}\))?:\**$"
    r"|[#*=-]+ *(?i:thread|process|main|parent|child|rank|worker))"
)


def _can_join(dump: Dump, tool: str, thread_id: tuple[int, int]) -> bool:
    if dump.tool == BARE and len(dump.threads) == 1:
        return True  # That lone stack is taken for the first thread, which has lost its header.
    return tool in (BARE, dump.tool) and thread_id not in dump.threads_by_id


@dataclass
class DumpBuilder:
    found: FoundDumps
    printer: str = ""
    rank: int | None = None
    dump: Dump | None = None
    thread: Thread | None = None
    """The thread that further frames belong to."""
    line_above: str = ""
    """The last line with words in it, if no format had a use for it. It may be a title."""
    follows_blank_line: bool = False

    @property
    def follows_title(self) -> bool:
        """True if someone has written a title, such as `child:`, above the present line."""
        return bool(self.line_above and _TITLE.match(self.line_above))

    def end_dump(self) -> None:
        if self.dump:
            self.found.add_dump(self.dump)
        self.dump = None
        self.thread = None

    def begin_dump(self, tool: str, pid: int = 0) -> Dump:
        self.end_dump()
        self.dump = Dump(tool, self.printer, self.rank, pid)
        return self.dump

    def begin_thread(
        self,
        tool: str,
        thread: Thread,
        *,
        in_new_dump: bool = False,
        outermost_first: bool = False,
        may_lack_id: bool = False,
    ) -> Dump:
        """Begin a thread. A new dump begins too if the tool changes, or the thread comes again.

        Two threads with no id count as the same one, unless the tool's threads `may_lack_id`.
        """
        thread_id = (thread.tid, thread.ident)
        dump = self.dump
        if dump is None or in_new_dump or not _can_join(dump, tool, thread_id):
            dump = self.begin_dump(tool)
        if tool != BARE:
            dump.tool = tool
            dump.is_doubtful = False
        if any(thread_id) or not may_lack_id:
            dump.threads_by_id[thread_id] = thread
        dump.threads.append(thread)
        if outermost_first:
            dump.outermost_first.append(thread)
        self.found.check_threads(dump)
        self.thread = thread
        return dump
