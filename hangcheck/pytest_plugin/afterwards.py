"""What is asked of the watchdog once a test is over: why it failed, and what it left stuck."""

from __future__ import annotations

import faulthandler
import threading
import warnings
from typing import Any, Callable, Generator

import pytest

from ..guard.inside import Guard

_PATIENCE = 30.0
_SHORTEST_WAIT = 0.25
"""The watchdog has had no look at a test that took less time than this."""
_TIMEOUT_WORDS = ("timeout", "timedout", "tooslow")


class DeadlockedThreadWarning(UserWarning):
    pass


def _is_timeout(call: pytest.CallInfo[None]) -> bool:
    """Whether the failure, or an exception that led to it, says that some time has run out."""
    assert call.excinfo is not None
    errors: list[Any] = [call.excinfo.value]
    for error in errors:  # The list grows.
        if any(word in type(error).__name__.lower() for word in _TIMEOUT_WORDS):
            return True
        if isinstance(error, BaseException) and len(errors) < 50:
            errors.append(error.__cause__ or error.__context__)
            if type(error).__name__.endswith("ExceptionGroup"):
                errors += getattr(error, "exceptions", ())
    modules = (entry.frame.f_globals.get("__name__") for entry in call.excinfo.traceback)
    return "pytest_timeout" in modules


def _native_id(thread: threading.Thread) -> int:
    return getattr(thread, "native_id", 0) or 0  # Python 3.7 does not tell.


class Afterwards:
    def __init__(self, guard: Guard, wants_explanation: Callable[[pytest.Item], bool]) -> None:
        self._guard, self._wants_explanation = guard, wants_explanation
        self._threads = threading.enumerate
        self._before: set[threading.Thread] = set()
        self._left: dict[int, tuple[str, Any]] = {}
        """By thread id, the passed test during which it began and where that test is."""
        self._is_clean = self._gets_answers = True

    def _new_threads(self) -> list[int]:
        return list(map(_native_id, set(self._threads()) - self._before))

    def _ask(self, **question: Any) -> Any:
        answer = self._guard.ask(question, _PATIENCE) if self._gets_answers else None
        self._gets_answers = answer is not None  # A watchdog that is gone costs only one wait.
        return answer

    def pytest_runtest_logstart(self) -> None:
        self._before, self._is_clean = set(self._threads()), True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo or not outcome.get_result().failed:
            return
        report, self._is_clean, threads = outcome.get_result(), False, self._new_threads()
        if not call.excinfo or not self._wants_explanation(item):
            return
        if threads or report.duration >= _SHORTEST_WAIT:
            _stop_timers(item)
            sections = self._ask(
                about="failure", is_timeout=_is_timeout(call), threads=threads, failed_at=call.stop
            )
            for title, text in sections or ():
                if hasattr(report.longrepr, "addsection"):
                    report.longrepr.addsection(title, text)
                else:
                    report.sections.append((title, text))

    def pytest_runtest_logfinish(self, nodeid: str, location: Any) -> None:
        for tid in self._new_threads() if self._is_clean else ():
            self._left[tid] = (nodeid, location)
        self._before = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """A test may be over before its threads meet, so they are looked at when all tests are."""
        alive = set(map(_native_id, self._threads())) - {0}
        if alive.isdisjoint(self._left) or session.config.pluginmanager.has_plugin("dsession"):
            return
        for tids, message in self._ask(about="deadlocks") or ():
            for node, location in dict(self._left[t] for t in tids if t in self._left).items():
                _warn(session.config, node, location, message)


def _stop_timers(item: pytest.Item) -> None:
    """They must not go off during the question. Their plugins stop them next, after any failure."""
    if hasattr(item.config.hook, "pytest_timeout_cancel_timer"):
        item.config.hook.pytest_timeout_cancel_timer(item=item)
    if item.config.pluginmanager.has_plugin("faulthandler"):
        faulthandler.cancel_dump_traceback_later()


def _warn(config: pytest.Config, node: str, location: Any, message: str) -> None:
    warning = DeadlockedThreadWarning(f"{node} left a deadlocked thread behind. {message}")
    recorded = warnings.WarningMessage(warning, type(warning), location[0], (location[1] or 0) + 1)
    config.hook.pytest_warning_recorded.call_historic(
        kwargs={"warning_message": recorded, "when": "runtest", "nodeid": node, "location": None}
    )
