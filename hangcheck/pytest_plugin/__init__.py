"""`pytest --hangcheck`. pytest loads this for everyone, so it does nothing unless asked.

All but `probing.py` must also run where hangcheck is not installed: see
`agent/_hangcheck_plugin.py`. The watchdog's side is `guard/tests.py`.
"""

from __future__ import annotations  # pytest 6 has no pytest.Parser or pytest.Config.

import sys
from typing import Any

import pytest

_NAME = "hangcheck-session"
_LIMITS = {
    "stall": "also fail a test after this long without progress",
    "timeout": "also fail a test that takes this long",
}


class _OnWindows:
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.line("hangcheck: Windows is not supported, so no test was watched")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hangcheck", "diagnose hung tests")
    group.addoption("--hangcheck", action="store_true", help="fail a test that is stuck for good")
    group.addoption("--no-hangcheck", action="store_true", help="watch no test, whatever is set")
    parser.addini("hangcheck", "fail a test that is stuck for good", type="bool", default=False)
    for name, text in _LIMITS.items():
        group.addoption(f"--hangcheck-{name}", metavar="D", help=text)
        parser.addini(f"hangcheck_{name}", text, default="")
    group.addoption(
        "--hangcheck-predict", action="store_true", help="say what could hang in another run"
    )
    group.addoption(
        "--hangcheck-shake", type=int, default=0, metavar="N",
        help="run each test N times, with its threads and tasks delayed differently",
    )  # fmt: skip
    group.addoption(
        "--hangcheck-out", metavar="DIR", help="save reports here, not in hangcheck-reports"
    )


def _ini(config: pytest.Config, name: str) -> Any:
    try:
        return config.getini(name)
    except (TypeError, ValueError) as error:
        if name == "hangcheck":
            raise pytest.UsageError(f"the ini key hangcheck is true or false: {error}") from None
        raise pytest.UsageError(f'write the ini key {name} as text, such as "30s"') from None


def _start(config: pytest.Config, options: Any, for_markers: bool = False) -> None:
    if options.no_hangcheck or config.pluginmanager.has_plugin(_NAME):
        return
    limits = {}
    for name in _LIMITS:
        given, key = getattr(options, f"hangcheck_{name}"), f"hangcheck_{name}"
        limits[name] = (given, f"--hangcheck-{name}") if given else (_ini(config, key) or None, key)
    for_all = options.hangcheck or _ini(config, "hangcheck") or any(v for v, _ in limits.values())
    brought = getattr(config.pluginmanager.getplugin(f"{__name__}.brought"), "SETTINGS", {})
    if brought and not limits["stall"][0]:
        limits["stall"] = (brought["stall"], "--stall")
    for_all = for_all or brought or options.hangcheck_predict or options.hangcheck_shake
    if options.hangcheck_shake < 0:
        raise pytest.UsageError("--hangcheck-shake needs a number of runs, such as 20")
    if (for_all or for_markers) and sys.platform == "win32":
        config.pluginmanager.register(_OnWindows(), _NAME)
    elif for_all or for_markers:
        from .session import Session

        session = Session(config, options, limits, bool(for_all), brought)
        config.pluginmanager.register(session, _NAME)
        if for_markers:
            session.pytest_sessionstart()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Early, so that the agent sees what conftest.py sets up, and a hang there is caught."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "hangcheck(on=True, stall=None, timeout=None): watch this test for a hang, or do not",
    )
    _start(config, config.option)  # An xdist worker gets its options only now.


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if any(item.get_closest_marker("hangcheck") for item in items):
        _start(config, config.option, for_markers=True)
