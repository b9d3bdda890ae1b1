"""Read scenarios: scripts whose PEP 723 header says how they are expected to hang.

# /// script
# dependencies = ["jax"]
# [tool.hangcheck]
# kind = "callback-deadlock"
# ///
"""

import difflib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import tomli
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from hangcheck import files
from hangcheck.durations import parse_duration
from hangcheck.errors import HangcheckError
from hangcheck.model.diagnosis import Kind

HEALTHY = "healthy"
_KINDS = (*get_args(Kind), HEALTHY)
_KEYS = ("title", "kind", "timeout", "stall", "hangs-on", "fixed", "shake")
_PACKAGE = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Script:
    """A script, and what its header says of its environment."""

    path: str
    dependencies: list[Requirement] = field(default_factory=list)
    python: SpecifierSet = field(default_factory=SpecifierSet)
    title: str = ""
    kind: str = ""
    """The expected kind of hang, or `healthy`. It is empty unless the script is a scenario."""
    timeout: float | None = None
    stall: float | None = None
    hangs_on: list[Requirement] = field(default_factory=list)
    """The versions of packages with which the script is known to hang."""
    has_twin: bool = False
    """True if the script takes `--fixed`, with which it runs its cure and passes."""
    shake: str = ""

    @property
    def name(self) -> str:
        return Path(self.path).stem.replace("_", "-")

    def is_affected(self, versions: dict[str, str]) -> bool:
        """Return True if the script should hang with these versions of packages."""
        for requirement in self.hangs_on:
            version = versions.get(canonicalize_name(requirement.name))
            if version and not requirement.specifier.contains(version, prereleases=True):
                return False
        return True


def _header_toml(text: str) -> str:
    """Return the TOML in a script's header, or an empty text if it has none."""
    lines = [line.rstrip() for line in re.split(r"\r\n|\r|\n", text)]
    if "# /// script" not in lines:
        return ""
    start = lines.index("# /// script") + 1
    end = 0
    for number, line in enumerate(lines[start:], start):
        if not line.startswith("#"):
            break
        if line == "# ///":  # PEP 723 lets the last one close the block.
            end = number
    if not end:
        raise ValueError("`# /// script` has no closing `# ///`")
    # Leading blank lines make TOML's line numbers those of the file.
    return "\n" * start + "\n".join(line[1:].removeprefix(" ") for line in lines[start:end]) + "\n"


def _checked_value(table: dict[str, Any], key: str, kind: Any, default: Any, expected: str) -> Any:
    """Return a key's value, which must have a type that `expected` describes for the user."""
    value = table.get(key, default)
    if not isinstance(value, kind):
        raise ValueError(f"{key} must be {expected}")
    return value


def _requirements(table: dict[str, Any], key: str) -> list[Requirement]:
    items = _checked_value(table, key, list | str, [], 'a list such as ["jax>=0.4"]')
    try:
        return [Requirement(item) for item in ([items] if isinstance(items, str) else items)]
    except (InvalidRequirement, TypeError):
        raise ValueError(f'{key} = {items} is not a list such as ["jax>=0.4"]') from None


def _duration(table: dict[str, Any], key: str) -> float | None:
    return parse_duration(str(table[key]), key) if key in table else None


def _parse_script(path: str, text: str) -> Script:
    header = tomli.loads(_header_toml(text))
    python = SpecifierSet(
        _checked_value(header, "requires-python", str, "", 'text such as ">=3.9"')
    )
    tools = _checked_value(header, "tool", dict, {}, "a table")
    table = _checked_value(tools, "hangcheck", dict, {}, "a table")
    if unknown := [key for key in table if key not in _KEYS]:
        raise ValueError(f"[tool.hangcheck] has no key {unknown[0]!r}; it takes {', '.join(_KEYS)}")
    if "hangcheck" in tools and table.get("kind") not in _KINDS:
        raise ValueError(f"kind is {table.get('kind')!r}, and must be one of {', '.join(_KINDS)}")
    return Script(
        path,
        dependencies=_requirements(header, "dependencies"),
        python=python,
        title=_checked_value(table, "title", str, "", "text"),
        kind=table.get("kind", ""),
        timeout=_duration(table, "timeout"),
        stall=_duration(table, "stall"),
        hangs_on=_requirements(table, "hangs-on"),
        has_twin=_checked_value(table, "fixed", bool, "--fixed" in text, "true or false"),
        shake=str(_checked_value(table, "shake", str | int, "", "a seed")),
    )


def read_script(path: str) -> Script:
    text = files.read_text(path)
    try:
        return _parse_script(path, text)
    except (ValueError, InvalidSpecifier, HangcheckError) as error:
        raise HangcheckError(f"the header of {path} is broken: {error}") from None


def built_in() -> list[Script]:
    # In a checkout the folder lies beside the package, and in a wheel inside it.
    places = (_PACKAGE.parent / "scenarios", _PACKAGE / "scenarios")
    folder = next(place for place in places if (place / "lock_cycle.py").exists())
    return [read_script(str(path)) for path in sorted(folder.glob("*.py"))]


def find(name: str) -> Script:
    """Return a built-in scenario by its name, or the user's own by its path."""
    by_name = {script.name: script for script in built_in()}
    if name.replace("_", "-") in by_name:
        return by_name[name.replace("_", "-")]
    if name.endswith(".py") or os.sep in name or os.path.isfile(name):
        script = read_script(name)
        if not script.kind:
            raise HangcheckError(f"{name} is no scenario: its header has no [tool.hangcheck] table")
        return script
    nearest = difflib.get_close_matches(name, by_name, n=1, cutoff=0.4)
    hint = f"did you mean {nearest[0]}?" if nearest else "see `hangcheck scenario list`"
    raise HangcheckError(f"there is no scenario {name!r}: {hint}")


def collect(names: list[str]) -> list[Script]:
    """Return the named scenarios and those in the named folders, or else all the built-in ones."""
    if not names:
        return built_in()
    found = []
    for name in names:
        if os.path.isdir(name):
            scripts = (read_script(str(path)) for path in sorted(Path(name).glob("*.py")))
            found += [script for script in scripts if script.kind]
        else:
            found.append(find(name))
    return found
