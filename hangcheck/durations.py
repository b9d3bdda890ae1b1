"""Durations as GNU timeout writes them."""

from __future__ import annotations

import re

from .errors import HangcheckError

_DURATION = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)([smhd]?)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_duration(text: str | None, option: str) -> float | None:
    """Seconds; None for no limit, which is also what 0 means."""
    if text is None:
        return None
    found = _DURATION.fullmatch(text.strip())
    if not found:
        raise HangcheckError(f"{option} {text!r} is not a duration: write 90, 1.5s, 10m, 2h or 1d")
    return float(found[1]) * _SECONDS[found[2]] or None


def seconds_in(value: object, option: str) -> float | None:
    """The same for a value from Python or TOML, which may be a number."""
    return parse_duration(None if value is None else str(value), option)


def format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
