"""The way in for `hangcheck run --pytest`. See `agent/_hangcheck_plugin.py`.

It turns the plugin on for the user's own pytest and its xdist workers, and not for any pytest that
a test starts.
"""

from __future__ import annotations

import json
import sys
from typing import Any

import pytest

from .. import agent
from ..agent import sitecustomize

pytest_plugins = [__package__]
SETTINGS: dict[str, Any] = json.loads(sys.modules[__name__.partition(".")[0]].SETTINGS)
"""hangcheck's own `python`, the `options` for reports, and the `stall` for each test."""

_agent = sitecustomize.load(agent.FOLDER)
_config: Any = sys.modules["_pytest.config"]


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.set_blocked("hangcheck")  # An installed copy would add the same options.
    _config.default_plugins = tuple(name for name in _config.default_plugins if name != __name__)
    _agent.SEEKS_PYTEST.clear()


def pytest_sessionstart(session: pytest.Session) -> None:
    if not session.config.pluginmanager.has_plugin("dsession"):  # xdist has workers to start.
        _agent.keep_from_children(agent.PYTEST_VARIABLE)


def pytest_unconfigure() -> None:
    _config.default_plugins += (__name__,)  # A script may call pytest.main() again.
