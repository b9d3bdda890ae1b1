"""The part of a guard that is in the process: start the watchdog, and tell it what runs.

This module also runs where hangcheck is not installed. See `agent/_hangcheck_plugin.py`.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
from types import FrameType
from typing import Any, Callable

from .. import agent, import_path
from ..agent import WAKE, sitecustomize
from ..errors import HangcheckError
from .channel import Mailbox, Phase

open_guards: list[Guard] = []
"""The innermost is the last."""


def _start(python: str, **settings: Any) -> dict[str, Any]:
    """Return the answer of `start.py`."""
    started = subprocess.run(
        [*import_path.command("hangcheck.guard.start", python), json.dumps(settings)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        env=agent.environment_without_agent(),
        check=False,
    )
    try:
        answer: dict[str, Any] = json.loads(started.stdout)
    except ValueError:
        answer = {"error": f"the watchdog did not start: can {python} import hangcheck?"}
    if "error" in answer:
        raise HangcheckError(answer["error"])
    return answer


class Guard:
    """For the main thread. `on_verdict` is called there as a signal handler, and may raise."""

    def __init__(
        self,
        module: str,
        on_verdict: Callable[[dict[str, Any]], None],
        python: str = "",
        changes: dict[str, Any] | None = None,
        **more: Any,
    ) -> None:
        """`module` has the watchdog, which gets the project's settings with these `changes`."""
        self.agent: Any = sitecustomize.load(agent.FOLDER)
        self._pid, journal = os.getpid(), self.agent.journal()
        settings = {"pid": self._pid, "journal": journal, "changes": changes or {}, "more": more}
        answer = _start(python or sys.executable, module=module, **settings)
        self.channel, self.phase, self._on_verdict = Mailbox(answer["folder"]), Phase(), on_verdict
        self._watchdog: int = answer["pid"]
        self._outer_handler = signal.signal(WAKE, self._on_signal)
        self._has_agent = not journal  # Else `hangcheck run` or an outer guard has put it there.
        if self._has_agent:
            with contextlib.suppress(OSError):
                self.agent.install(answer["variables"])
        self.agent.HANDLERS.pop(WAKE, None)  # hangcheck's own is no reason to wait
        for outer in open_guards[-1:]:
            outer.amend(defers=True)
        open_guards.append(self)

    def enter(self, phase: Phase) -> None:
        last, now = self.phase, self.channel.clock()
        began = last.began if phase.node == last.node and phase.what != "setup" else now
        self._set(phase._replace(number=last.number + 1, entered=now, began=began))

    def amend(self, **changes: Any) -> None:
        self._set(self.phase._replace(**changes))

    def _set(self, phase: Phase) -> None:
        if self.channel.getpid() == self._pid:  # A forked child is watched as a part of its parent.
            self.phase = phase
            self.channel.set_phase(phase)

    def ask(self, question: dict[str, Any], seconds: float) -> Any:
        """Wait for the watchdog's answer. Return None if there is none in time."""
        outer = self.phase
        if self.channel.getpid() != self._pid:
            return None
        self.channel.post("question", question)
        self.enter(Phase(0, "question", outer.node))
        try:
            return self.channel.await_(f"answer-{self.phase.number}", seconds)
        finally:
            self.enter(outer)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        verdict = self.channel.take("verdict")
        if verdict and verdict["number"] == self.phase.number:
            self.channel.post("accepted", self.phase.number)
            self._on_verdict(verdict)
        elif callable(self._outer_handler):
            self._outer_handler(number, frame)
