"""The plugin inside pytest: tell the watchdog what runs, and fail a test when it says so."""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import sys
import threading
from typing import Any, Generator

import pytest

from ..durations import seconds_in
from ..errors import HangcheckError
from ..guard.channel import Phase
from ..guard.inside import Guard
from .afterwards import Afterwards
from .time_limits import TimeLimits

_CONTROLLER = "HANGCHECK_PYTEST_CONTROLLER"
_DEBUGGERS = ("pydevd", "debugpy")

Wrapper = Generator[None, Any, Any]
"""In pluggy's old style, which every version has: it is sent the outcome, and never an error."""


def _marked(
    on: bool = True, *, stall: object = None, timeout: object = None
) -> dict[str, Any] | None:
    """The limits that a marker gives; None if it turns watching off."""
    given = {"stall": stall, "timeout": timeout}
    return {n: seconds_in(v, n) for n, v in given.items() if v is not None} if on else None


class Session:
    def __init__(
        self,
        config: pytest.Config,
        options: Any,
        limits: dict[str, tuple[Any, str]],
        for_all: bool,
        brought: dict[str, Any],
    ) -> None:
        """`limits` has each one's value, and where that was given. `brought` is `brought.py`'s."""
        self._config, self._for_all, self._first_verdict, self._status = config, for_all, "", 0
        self._hung: list[str] = []
        self._guard: Guard | None = None
        # A debugger makes a test wait for a person, so hangcheck stands down.
        self._is_on = (
            not any(name in sys.modules for name in _DEBUGGERS)
            and threading.current_thread() is threading.main_thread()
        )
        try:
            self._limits: dict[str, Any] = {n: seconds_in(*given) for n, given in limits.items()}
            self._guard = self._start(options, brought) if self._is_on else None
        except HangcheckError as error:
            raise pytest.UsageError(str(error)) from None
        self._enter("start-up", "conftest.py")
        config.add_cleanup(lambda: self._enter("idle"))

    def _start(self, given: Any, brought: dict[str, Any]) -> Guard:
        is_worker = "PYTEST_XDIST_WORKER" in os.environ and _CONTROLLER in os.environ
        xml, changes = getattr(given, "xmlpath", None), dict(brought.get("options", {}))
        if given.hangcheck_out is not None:
            changes["out"] = given.hangcheck_out
        plugins = self._config.pluginmanager
        capture = plugins.getplugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            guard = Guard(
                "hangcheck.guard.tests",
                self._on_verdict,
                brought.get("python", ""),
                changes,
                junit=xml and os.path.abspath(os.path.expanduser(os.path.expandvars(xml))),
                controller=os.environ[_CONTROLLER] if is_worker else None,
                forgets_deaths=True,
                shakes=bool(given.hangcheck_shake),
                is_brought=bool(brought),
            )
        if not is_worker:
            os.environ[_CONTROLLER] = guard.channel.folder
        plugins.register(Afterwards(guard, self._wants_explanation), "hangcheck-afterwards")
        plugins.register(TimeLimits(guard), "hangcheck-time-limits")
        if given.hangcheck_predict or given.hangcheck_shake:
            if brought:
                raise HangcheckError(
                    "--hangcheck-predict and --hangcheck-shake need hangcheck installed beside "
                    "pytest, and no `run --pytest`. Or use `run --predict` or `repeat --shake`."
                )
            from .probing import ProbePlugin

            probing = ProbePlugin(
                guard.channel.folder, given.hangcheck_predict, given.hangcheck_shake
            )
            plugins.register(probing, "hangcheck-probing")
        return guard

    def _wants_explanation(self, item: pytest.Item) -> bool:
        """A test that the watchdog itself has failed has its verdict already."""
        return self._is_on and not self._hung and self._limits_for(item) is not None

    @property
    def _phase(self) -> Phase:
        return self._guard.phase if self._guard else Phase()

    def _limits_for(self, item: pytest.Item | None) -> dict[str, Any] | None:
        """None if it is not to be watched."""
        marker = item.get_closest_marker("hangcheck") if item else None
        if item is None or marker is None:
            return self._limits if self._for_all else None
        try:
            own = _marked(*marker.args, **marker.kwargs)
        except (TypeError, HangcheckError) as error:
            why = str(error).replace("_marked() ", "")
            raise pytest.UsageError(f"{item.nodeid}: @pytest.mark.hangcheck: {why}") from None
        return None if own is None else {**self._limits, **own}

    def _enter(self, what: str, node: str = "", limits: dict[str, Any] | None = None) -> None:
        if self._guard:
            limits = self._limits_for(None) if limits is None else limits
            what = what if self._is_on and limits is not None else "idle"
            stall, timeout = (limits["stall"], limits["timeout"]) if limits else (None, None)
            if what == "between":  # The test's own time is not up, and the whole run is at stake.
                stall, timeout = stall or timeout, None
            self._guard.enter(Phase(0, what, node, stall, timeout, self._phase.cut_off))
            self._first_verdict = ""

    def _during(self, what: str, node: str, item: pytest.Item | None = None) -> Wrapper:
        outer, limits = self._phase, self._limits_for(item)
        self._enter("idle" if limits is None else what, node, limits)
        self._hung.clear()
        self._record_deaths()
        try:
            return (yield)
        finally:
            self._enter(outer.what, node if outer.what == "between" else outer.node)

    def _on_verdict(self, verdict: dict[str, Any]) -> None:
        __tracebackhide__ = True
        assert self._guard is not None
        if self._phase.what in ("start-up", "finish", "exit"):  # There is no test to fail.
            for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
                with contextlib.suppress(Exception):
                    stream.flush()
            self._guard.channel.exit(self._status or 1)
        # Clean-up may hang again on the same cause, such as a pool's exit joining its workers.
        is_first, self._first_verdict = (
            not self._first_verdict,
            self._first_verdict or verdict["message"],
        )
        self._hung.append(self._first_verdict)
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        if is_first and self._phase.what == "call" and callable(on_ctrl_c):
            if getattr(on_ctrl_c, "__module__", "").startswith("trio."):
                # An error in the midst of its loop would break trio. This one goes to the test.
                on_ctrl_c(signal.SIGINT, sys._getframe(2))
                return
        raise pytest.fail.Exception(self._first_verdict, pytrace=False) from None

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        """From now on pytest's own code is watched too: it takes locks that a test may keep."""
        self._enter("idle" if self._config.pluginmanager.has_plugin("dsession") else "between")

    def _record_deaths(self) -> None:
        """pytest has a hook for them, which the agent does not see. Up to 8.3, each phase has."""
        guard, inner = self._guard, getattr(threading, "excepthook", None)
        owner = getattr(inner, "func", inner)  # It may be a partial.
        if guard and inner and str(getattr(owner, "__module__", "")).startswith("_pytest"):

            def record(arguments: Any) -> None:
                with contextlib.suppress(Exception):
                    guard.agent.thread_died(None, arguments)
                inner(arguments)

            threading.excepthook = record

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            self._limits_for(item)  # A bad marker is told before any test runs.

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        yield from self._during("collect", collector.nodeid)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        yield from self._during("setup", item.nodeid, item)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        outcome = yield from self._during("call", item.nodeid, item)
        # An event loop may have wrapped the interruption, or the test may have caught it.
        is_told = outcome.excinfo and outcome.excinfo[0] is pytest.fail.Exception
        if self._hung and not is_told:
            failure = pytest.fail.Exception(self._hung[0], pytrace=False)
            if not hasattr(outcome, "force_exception"):  # pluggy 1.0
                raise failure
            outcome.force_exception(failure)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Wrapper:
        yield from self._during("teardown", item.nodeid, item)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._guard and (report.when == "call" or not report.passed):
            details = "" if report.passed else report.longreprtext[-20_000:]
            seconds = report.duration if type(report.duration) is float else 0.0
            self._guard.channel.add_result(
                [*map(str, (report.nodeid, report.when, report.outcome)), seconds, details]
            )

    def pytest_enter_pdb(self) -> None:
        self._is_on = False
        self._enter("idle")

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        """xdist: a worker that could not be interrupted was ended by its watchdog."""
        channel = self._guard.channel if self._guard else None
        for name in os.listdir(channel.folder) if channel else ():
            crash = channel.take(name) if channel and name.startswith("crash-") else None
            if channel and crash:
                if crash["node"] == crashitem:
                    report.longrepr = crash["message"]
                else:
                    channel.post(name, crash)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_sessionfinish(self, exitstatus: int) -> Wrapper:
        self._status = int(exitstatus)
        if self._config.pluginmanager.has_plugin("dsession"):  # xdist's workers watch themselves
            yield
        else:
            yield from self._during("finish", "the end of the session")

    def pytest_unconfigure(self) -> None:
        # pytest.main() may return into a longer program, so wait for the interpreter's real exit.
        # threading runs these before it joins threads, and atexit's only after.
        register = getattr(threading, "_register_atexit", atexit.register)
        with contextlib.suppress(RuntimeError):
            register(self._enter, "exit", "the interpreter's exit")
