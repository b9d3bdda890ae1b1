"""Read the settings under `[tool.hangcheck]`, from the nearest pyproject.toml that has any."""

import os
from typing import Any

from hangcheck import files
from hangcheck.errors import HangcheckError, reason
from hangcheck.watching.options import (
    FLAGS,
    DurationFlag,
    Flag,
    Given,
    ListFlag,
    Options,
    PathFlag,
    Switch,
    with_limits,
)


def _flags_by_key() -> dict[str, Flag]:
    """Map each key to its flag. A key is a long flag, or its opposite, without the dashes."""
    flags = [flag for flag in FLAGS.values() if flag.is_setting]
    spelled = {flag.name: flag for flag in flags}
    spelled |= {flag.opposite: flag for flag in flags if isinstance(flag, Switch)}
    return {spelling.removeprefix("--"): flag for spelling, flag in spelled.items()}


def _table(path: str) -> Any:
    """Return the file's `tool.hangcheck` table, or None if it has none."""
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError as error:
        raise HangcheckError(f"cannot read {path}: {reason(error)}") from None
    if b"hangcheck" not in data.replace(b"\0", b""):
        return None  # Most files end here, which saves the time to import a parser.
    import tomli

    text = files.without_colour(files.decode(data))
    try:
        tools = tomli.loads(text).get("tool")
    except (tomli.TOMLDecodeError, RecursionError) as error:
        if "tool.hangcheck" not in text:
            return None  # The mistake is in some other tool's settings.
        raise HangcheckError(f"{path} is not valid TOML: {error}") from None
    return tools.get("hangcheck") if isinstance(tools, dict) else None


def _unknown(key: str, where: str) -> HangcheckError:
    import difflib

    (nearest,) = difflib.get_close_matches(key.lower(), _flags_by_key(), 1, 0)
    return HangcheckError(f"{where} is not a setting; the nearest is {nearest!r}")


def _entry(key: str, value: Any, path: str) -> tuple[str, Any]:
    """Check one setting from the file at `path`, and return its field and that field's value."""
    where = f"{path}: [tool.hangcheck] {key}"
    match flag := _flags_by_key().get(key):
        case None:
            raise _unknown(key, where)
        case DurationFlag():
            return flag.field, flag.seconds(value, f"{where} =")
        case Switch():
            if isinstance(value, bool):
                is_opposite = f"--{key}" == flag.opposite
                return flag.field, flag.read(not value if is_opposite else value)
            wanted = "true or false"
        case PathFlag():
            if value == files.STDOUT:
                return flag.field, value
            if isinstance(value, str) and value:
                target = os.path.join(os.path.dirname(path), os.path.expanduser(value))
                return flag.field, os.path.relpath(target)
            wanted = "a path"
        case ListFlag():
            items = [value] if isinstance(value, str) else value
            if isinstance(items, list) and all(isinstance(item, str) for item in items):
                return flag.field, flag.read(items)
            wanted = 'a list such as ["shop"]'
        case _:
            if type(value) in (str, int):
                return flag.field, flag.read(str(value))
            wanted = f"a {flag.metavar.lower()}"
    raise HangcheckError(f"{where} = {value!r} is not {wanted}")


def read() -> Given:
    """Return the project's settings. A path among them counts from the file's own folder."""
    folder, below = files.working_folder(), ""
    while folder != below:
        path = os.path.join(folder, "pyproject.toml")
        if (
            os.path.isfile(path)
            and os.access(path, os.R_OK)
            and (table := _table(path)) is not None
        ):
            if not isinstance(table, dict):
                raise HangcheckError(f"{path}: tool.hangcheck is not a table")
            return dict(_entry(key, value, path) for key, value in table.items())
        folder, below = os.path.dirname(folder), folder
    return {}


def for_run(given: Given) -> Options:
    """Return the options of a run: the project's settings, overridden by the given options."""
    # Only hangcheck passes --end-on-term, and then it has already applied the settings.
    project = {} if given.get("end_on_term") else read()
    options = Options(**project | given)
    if "stall" in given and "startup" not in given and not (options.stall or options.has_sign):
        return options._replace(startup=None)  # `--stall 0` lifts the project's --startup too.
    return options


def only(*names: str) -> Options:
    """Return the default options, with the project's settings for these fields alone."""
    return Options(**{name: value for name, value in read().items() if name in names})


GUARD_FIELDS = ("own", "out", "with_locals", "redact", "show_all", "with_code")


def for_guards() -> Options:
    """Return the settings that `watch()`, pytest and notebooks obey, which are about reports.

    The limits are left out, since a whole run's limit says nothing of a test's or a block's.
    """
    return only(*GUARD_FIELDS)


def with_settings(timeout: str | None, stall: str | None, options: Options) -> Options:
    """Add the settings that a command obeys when it runs the user's program many times."""
    project, options = read(), with_limits(timeout, stall, options)
    names = ["own", "end_if_stuck", "with_agent", "with_code", "kill_after"]
    names += [name for name, written in (("timeout", timeout), ("stall", stall)) if not written]
    return options._replace(**{name: project[name] for name in names if name in project})
