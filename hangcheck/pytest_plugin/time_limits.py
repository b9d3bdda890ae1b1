"""Beside pytest-timeout and `faulthandler_timeout`.

Their timers wake no test, and the watchdog must have a diagnosis ready before they end pytest.
"""

from __future__ import annotations

import contextlib
import math
import os
import threading
from typing import Any, Generator

import pytest

from ..guard.inside import Guard


class TimeLimits:
    def __init__(self, guard: Guard) -> None:
        self._guard, self._threads = guard, threading.enumerate
        self._list = os.listdir
        self._before: set[int] | None = None
        self._dumper: dict[int, None] = {}
        self._ends_at: float | None = None

    def _native_threads(self) -> set[int]:
        with contextlib.suppress(OSError):
            tids = set(map(int, self._list("/proc/self/task")))
            return tids - {getattr(thread, "native_id", 0) for thread in self._threads()}
        return set()

    def _reset(self) -> None:
        self._guard.agent.EXCUSED.clear()
        self._guard.agent.EXCUSED.update(self._dumper)
        self._guard.amend(cut_off=self._ends_at)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        seconds, self._before = 0.0, None
        with contextlib.suppress(ValueError):  # The plugin is off, or pytest is older than the key.
            seconds = float(item.config.getini("faulthandler_timeout") or 0)
            self._before = self._native_threads() if seconds > 0 else None
            if seconds > 0 and item.config.getini("faulthandler_exit_on_timeout"):
                self._ends_at = seconds
        yield
        if seconds > 0:
            self._dumper, self._ends_at = {}, None
            self._reset()

    def pytest_runtest_logstart(self) -> None:
        """faulthandler has just started its thread, which Python knows nothing of."""
        new = set() if self._before is None else self._native_threads() - self._before
        if len(new) == 1:
            self._dumper = dict.fromkeys(new)
            self._guard.agent.EXCUSED.update(self._dumper)
        if self._ends_at:
            self._guard.amend(
                cut_off=min(self._guard.phase.cut_off or self._ends_at, self._ends_at)
            )

    @pytest.hookimpl(hookwrapper=True, optionalhook=True)
    def pytest_timeout_set_timer(self, settings: Any) -> Generator[None, Any, None]:
        before, agent = self._threads(), self._guard.agent
        yield
        self._reset()
        timers = [thread.ident for thread in self._threads() if thread not in before]
        if timers:
            agent.EXCUSED.update(dict.fromkeys(timers))
        else:
            agent.excuse_alarm()
        self._guard.amend(cut_off=min(float(settings.timeout), self._ends_at or math.inf))

    @pytest.hookimpl(hookwrapper=True, optionalhook=True)
    def pytest_timeout_cancel_timer(self) -> Generator[None, Any, None]:
        yield
        self._reset()
