"""Python 3.15's `python -m profiling.sampling dump`."""

import re

from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Thread
from hangcheck.observe.dumps.format import DumpFormat, header
from hangcheck.observe.dumps.found import logged


class Sampling(DumpFormat):
    signs = ("Stack dump",)

    # Stack dump for PID 4107, thread 4107 (main thread, has GIL, on CPU; most recent call last):
    @header(
        r"Stack dump(?: for PID (\d{1,9}))?(?:, thread (\d{1,20}))? \((.*)most recent call last"
    )
    def _on_stack(self, match: re.Match[str]) -> None:
        pid, tid, status = match.groups()
        if pid:
            self.builder.begin_dump("sampling", int(pid))
        thread = Thread(0, main="main thread" in status, logged=Logged())
        thread.has_gil = "has GIL" in status
        thread.wants_gil = "waiting for GIL" in status
        is_task = "task " in status
        if is_task:
            thread.name = status.partition(";")[0]
        else:
            thread.tid = int(tid or 0)
            logged(thread).active = "on CPU" in status
        dump = self.builder.begin_thread("sampling", thread, outermost_first=True, may_lack_id=True)
        # Without -a the tool prints only the main thread. So a second means that all are listed.
        if len(dump.threads) > 1 and not is_task:
            for listed in dump.threads[-2:]:
                if listed.logged:
                    listed.logged.among_all = True
