"""Run uv, through whichever package index the user has set up for it or for pip."""

import configparser
import functools
import os
import re
import shutil
import signal
import subprocess
import sys

from hangcheck.errors import HangcheckError

_MOST_SECONDS = 1800
_LONGEST_SUMMARY = 300
_UNREACHABLE = re.compile(
    r"Failed to fetch|error sending request|dns error|Connection refused|network was disabled"
    r"|invalid peer certificate|401 Unauthorized",
)
_PROGRESS_LINES = ("Using ", "warning:", "Resolved ")
_PYTHON_VARIABLES = ("VIRTUAL_ENV", "UV_PYTHON", "UV_SYSTEM_PYTHON")
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_NO_INDEX")


class InstallError(Exception):
    """An environment could not be installed. The caller may go on with the others."""


def _pip_settings() -> dict[str, str]:
    parser = configparser.RawConfigParser()
    config = os.environ.get("XDG_CONFIG_HOME", "~/.config")
    paths = ["/etc/pip.conf", "~/.pip/pip.conf", f"{config}/pip/pip.conf", f"{sys.prefix}/pip.conf"]
    try:
        parser.read([*map(os.path.expanduser, paths), os.environ.get("PIP_CONFIG_FILE", "")])
    except (configparser.Error, UnicodeError):
        return {}
    settings = dict(parser["global"]) if "global" in parser else {}
    for name, value in os.environ.items():
        if name.startswith("PIP_"):  # PIP_INDEX_URL overrides `index-url`, and so on.
            settings[name.removeprefix("PIP_").lower().replace("_", "-")] = value
    return settings


def _has_settings_for_uv() -> bool:
    config = os.path.expanduser(os.environ.get("XDG_CONFIG_HOME", "~/.config"))
    has_file = any(map(os.path.exists, ("uv.toml", f"{config}/uv/uv.toml", "/etc/uv/uv.toml")))
    return has_file or any(name in os.environ for name in _INDEX_VARIABLES)


@functools.cache
def _variables_for_uv() -> dict[str, str]:
    """Return uv's environment, in which no variable points it at the user's own Python."""
    variables = {name: value for name, value in os.environ.items() if name not in _PYTHON_VARIABLES}
    # uv does not read pip's settings, so pip's index stands in where uv has none of its own.
    if not _has_settings_for_uv() and (index_url := _pip_settings().get("index-url")):
        variables["UV_DEFAULT_INDEX"] = index_url
    return variables | {"NO_COLOR": "1", "UV_NO_PROGRESS": "1"}


def _summarise_errors(errors: str) -> str:
    """Put uv's report of an error on one short line, with no login in any address."""
    lines = (line for line in errors.splitlines() if not line.startswith(_PROGRESS_LINES))
    text = " ".join(re.sub(r"[×╰─▶│├]|\berror:|\bcause:", " ", " ".join(lines)).split())
    text = re.sub(r"(?<=://)[^/@\s]+@", "", text.partition(" hint:")[0])
    text = text.removeprefix("No solution found when resolving dependencies").lstrip(": ")
    if len(text) > _LONGEST_SUMMARY:
        return text[:_LONGEST_SUMMARY].rpartition(" ")[0] + " …"
    return text


def _uv_executable() -> str:
    """Prefer the user's own uv, which matches their settings and their cache, to hangcheck's."""
    from uv import find_uv_bin

    return shutil.which("uv") or find_uv_bin()


def run_uv(*arguments: str) -> str:
    """Return uv's output, or raise InstallError if it fails.

    An unreachable index would fail every other install too, so that raises HangcheckError, which
    stops the whole command.
    """
    try:
        done = subprocess.run(
            [_uv_executable(), *arguments],
            input="",
            capture_output=True,
            text=True,
            errors="replace",
            env=_variables_for_uv(),
            timeout=_MOST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InstallError(f"uv did not finish in {_MOST_SECONDS // 60} minutes") from None
    if done.returncode in (-signal.SIGINT, 128 + signal.SIGINT):
        raise KeyboardInterrupt
    if done.returncode and arguments[0] == "pip" and _UNREACHABLE.search(done.stderr):
        raise HangcheckError(
            f"the package index cannot be reached: {_summarise_errors(done.stderr)}"
        )
    if done.returncode:
        raise InstallError(_summarise_errors(done.stderr))
    return done.stdout
