"""Run uv, through whichever package index the user has set up for it or for pip."""

import configparser
import functools
import os
import re
import shutil
import subprocess
import sys

from hangcheck.errors import HangcheckError

_SECONDS = 1800
_UNREACHABLE = re.compile(
    r"Failed to fetch|error sending request|dns error|Connection refused|network was disabled"
    r"|invalid peer certificate|401 Unauthorized",
)
_UV_INDEXES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_NO_INDEX")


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
    found = dict(parser["global"]) if "global" in parser else {}
    return found | {
        k[4:].lower().replace("_", "-"): v for k, v in os.environ.items() if k.startswith("PIP_")
    }


@functools.cache
def _environment() -> dict[str, str]:
    """uv does not read pip's settings, so they stand in where it has none of its own."""
    environment = {
        k: v
        for k, v in os.environ.items()
        if k not in ("VIRTUAL_ENV", "UV_PYTHON", "UV_SYSTEM_PYTHON")
    }
    config = os.path.expanduser(os.environ.get("XDG_CONFIG_HOME", "~/.config"))
    configured = any(map(os.path.exists, ("uv.toml", f"{config}/uv/uv.toml", "/etc/uv/uv.toml")))
    pip = _pip_settings()
    if (
        not configured
        and not any(name in environment for name in _UV_INDEXES)
        and "index-url" in pip
    ):
        environment["UV_DEFAULT_INDEX"] = pip["index-url"]
    return environment | {"NO_COLOR": "1", "UV_NO_PROGRESS": "1"}


def _cause(errors: str) -> str:
    lines = (
        line
        for line in errors.splitlines()
        if not line.startswith(("Using ", "warning:", "Resolved "))
    )
    text = " ".join(re.sub(r"[×╰─▶│├]|\berror:|\bcause:", " ", " ".join(lines)).split())
    text = re.sub(r"(?<=://)[^/@\s]+@", "", text.partition(" hint:")[0])
    text = text.removeprefix("No solution found when resolving dependencies").lstrip(": ")
    return text if len(text) <= 300 else text[:300].rpartition(" ")[0] + " …"


def _program() -> str:
    """The user's own comes first, as it matches their settings and their cache."""
    from uv import find_uv_bin

    return shutil.which("uv") or find_uv_bin()


def uv(*arguments: str, given: str = "") -> str:
    """uv's output. An unreachable index is no cell's fault, and stops the whole command."""
    try:
        done = subprocess.run(
            [_program(), *arguments],
            input=given,
            capture_output=True,
            text=True,
            errors="replace",
            env=_environment(),
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InstallError(f"uv did not finish in {_SECONDS // 60} minutes") from None
    if done.returncode in (-2, 130):
        raise KeyboardInterrupt
    if done.returncode and arguments[0] == "pip" and _UNREACHABLE.search(done.stderr):
        raise HangcheckError(f"the package index cannot be reached: {_cause(done.stderr)}")
    if done.returncode:
        raise InstallError(_cause(done.stderr))
    return done.stdout
