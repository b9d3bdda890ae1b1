"""A guard that ends before its process does, as those of `watch()` and of a notebook can."""

import signal
import time
from typing import Any

from hangcheck import files
from hangcheck.agent import WAKE
from hangcheck.guard.channel import Phase
from hangcheck.guard.inside import Guard, open_guards
from hangcheck.observe.platform import new_tree


class ClosingGuard(Guard):
    def __init__(self, *arguments: Any, **more: Any) -> None:
        super().__init__(*arguments, **more)
        self._its_tree = new_tree(self._watchdog)
        self._its_tree.members()  # From now on it tells the watchdog from an heir to its pid.

    def close(self) -> None:
        """Leave nothing behind."""
        if self.channel.getpid() != self._pid or self not in open_guards:
            return
        self.enter(Phase())
        open_guards.remove(self)
        for _ in range(2000):  # Until it is gone it could still signal, and that would be fatal.
            if not (alive := [member for member in self._its_tree.members() if not member.zombie]):
                break
            for member in alive:
                self._its_tree.send_signal(member, signal.SIGKILL)
            time.sleep(0.001)
        if self._has_agent:
            self.agent.uninstall()
        signal.signal(WAKE, self._outer_handler or signal.SIG_DFL)
        self.agent.HANDLERS.pop(WAKE, None)
        files.remove_folder(self.channel.folder)
        for outer in open_guards[-1:]:
            outer.amend(defers=False)
