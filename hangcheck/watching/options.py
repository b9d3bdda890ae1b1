"""The options of a run, and the one table of the flags that set them.

Four things are made from `FLAGS`: the quick parser below, typer's parser and help
(`cli/flags.py`), the keys of `[tool.hangcheck]` (`settings.py`), and the command line of a run
that hangcheck starts itself. To add an option, add a field to `Options` and a row to `FLAGS`.

Every `hangcheck run` imports this module before it starts the program, so keep its imports cheap.
"""

import re
from typing import Any, NamedTuple

from hangcheck import files
from hangcheck.durations import parse_duration, seconds_in
from hangcheck.errors import HangcheckError


class Options(NamedTuple):
    """Everything that the user asked of a run. The help in `FLAGS` explains each field."""

    timeout: float | None = None
    stall: float | None = None
    json: str | None = None
    junit: str | None = None
    out: str | None = None
    job: str | None = None
    capture: bool = False
    with_locals: bool = False
    redact: bool = True
    show_all: bool = False
    quiet: bool = False
    end_on_term: bool = False
    end_if_stuck: bool = False
    with_agent: bool = True
    own: tuple[str, ...] = ()
    messages: str | None = None
    predict: bool = False
    shake: str | None = None
    probe: str | None = None
    with_code: bool = False
    agrees: bool = False
    is_brief: bool = False
    kill_after: float = 30.0
    debug: bool = False
    error_file: str | None = None
    progress: str | None = None
    progress_file: str | None = None
    startup: float | None = None
    notice: float = 10.0
    events: str | None = None
    on_hang: str | None = None
    metrics: str | None = None
    restarts: int = 0
    pytest: bool = False

    @property
    def has_alerts(self) -> bool:
        return bool(self.events or self.on_hang or self.metrics)

    @property
    def has_sign(self) -> bool:
        """True if the user has named a sign of progress. An empty flag lifts a project's."""
        return bool(self.progress or self.progress_file)

    def arguments(self) -> list[str]:
        """Return the flags that give another `hangcheck run` these options."""
        changed = (flag for flag in FLAGS.values() if getattr(self, flag.field) != flag.default)
        return [word for flag in changed for word in flag.words(getattr(self, flag.field))]


Given = dict[str, Any]
"""The options that the user named, by their fields in `Options`."""


class Flag:
    """A flag that takes a value. Each subclass is for another type of value."""

    def __init__(
        self,
        name: str,
        metavar: str,
        help: str,
        *,
        field: str = "",
        short: str = "",
        is_internal: bool = False,
        is_setting: bool = True,
    ) -> None:
        self.name, self.metavar, self.help, self.short = name, metavar, help, short
        self.field = field or name.removeprefix("--").replace("-", "_")
        """The field of `Options` that the flag sets."""
        self.default = Options._field_defaults[self.field]
        self.is_internal = is_internal
        """True for a flag that only hangcheck passes, to a copy of itself. Help leaves it out."""
        self.is_setting = is_setting and not is_internal
        """True if the flag is also a key of `[tool.hangcheck]`."""

    def read(self, written: Any) -> Any:
        """Turn what a parser found on the command line into the field's value."""
        return written

    def words(self, value: Any) -> list[str]:
        """Return the words that set the field to this value, which is not its default."""
        return [f"{self.name}={value}"]


class PathFlag(Flag):
    """A flag that names a file or a folder to write."""


class WatchedPathFlag(PathFlag):
    """A flag that names a file or a folder that the program writes, and hangcheck only reads."""


class ListFlag(Flag):
    """A flag that can be given many times."""

    def read(self, written: list[str]) -> tuple[str, ...]:
        return tuple(written)

    def words(self, value: tuple[str, ...]) -> list[str]:
        return [f"{self.name}={item}" for item in value]


class DurationFlag(Flag):
    """A flag that takes a time, such as 90 or 10m."""

    def read(self, written: str) -> float | None:
        return self.seconds(written, self.name)

    def seconds(self, value: object, source: str) -> float | None:
        """Read a number or a text. An error names `source` as the place where it was written."""
        seconds = seconds_in(value, source)
        # For a limit such as --stall, 0 means None: no limit. --kill-after always has a value,
        # and there 0 means no time at all.
        return 0.0 if seconds is None and self.default is not None else seconds


class CountFlag(Flag):
    """A flag that takes a whole number."""

    def read(self, written: str) -> int:
        if not written.isdecimal() or len(written) > 9:
            raise HangcheckError(f"{self.name} {written!r} is not a whole number, such as 3")
        return int(written)


class Switch(Flag):
    """A flag with no value, which turns its field to the opposite of the default."""

    def __init__(self, name: str, help: str, **details: Any) -> None:
        super().__init__(name, "", help, **details)

    @property
    def opposite(self) -> str:
        """The flag that overrides this one in a project's settings; empty if it is no setting."""
        if not self.is_setting:
            return ""
        word = self.name.removeprefix("--")
        return f"--{word.removeprefix('no-')}" if word.startswith("no-") else f"--no-{word}"

    def read(self, written: bool) -> bool:
        """`written` is True for the flag itself, and False for its opposite."""
        return bool(not self.default if written else self.default)

    def words(self, value: bool) -> list[str]:
        return [self.name]


_TABLE = (
    DurationFlag("--timeout", "D", "End the program after this long."),
    DurationFlag("--stall", "D", "End the program after this long without progress."),
    Flag("--progress", "REGEX", "Count only a matching line of output as progress."),
    WatchedPathFlag("--progress-file", "PATH", "Count only a change to this path as progress."),
    DurationFlag("--startup", "D", "Allow this long for the first progress."),
    DurationFlag("--kill-after", "D", "Give a SIGTERM handler this long (default 30s)."),
    DurationFlag("--notice", "D", "Report a wait that lasts this long (default 10s)."),
    CountFlag("--restarts", "N", "Start the program again after a hang, up to N times."),
    PathFlag("--events", "FILE", "Append a JSON line when a hang begins, changes or ends."),
    Flag("--on-hang", "COMMAND", "Run this when a hang begins or ends, with JSON on stdin."),
    Flag("--metrics", "HOST:PORT", "Serve Prometheus metrics and /healthz at this address."),
    Switch("--pytest", "Fail each hung test, and let the others run.", is_setting=False),
    Switch("--end-if-stuck", "End the program even if only a part is stuck for good."),
    Switch(
        "--no-agent", "Load nothing into the program. Verdicts then say less.", field="with_agent"
    ),
    ListFlag("--own", "PACKAGE", "Count an installed package as your own code."),
    Switch("--predict", "If this run passes, say what could hang in another."),
    Flag("--shake", "SEED", "Replay the delays of a seed from `repeat --shake`."),
    PathFlag("--json", "FILE", "Write the result as JSON; - is stdout."),
    PathFlag("--junit", "FILE", "Write the result as JUnit XML."),
    PathFlag("--out", "DIR", "Save reports here, not in hangcheck-reports."),
    PathFlag("--job", "DIR", "Watch one rank of a job whose ranks share this folder."),
    Switch("--capture", "Copy the end of the program's output into the report."),
    Switch("--locals", "Put local variables in the report.", field="with_locals"),
    Switch("--no-redact", "Do not mask secrets, user names or host names.", field="redact"),
    Switch(
        "--code", "Put your modules in the report, so that its zip can be run.", field="with_code"
    ),
    Switch(
        "--yes",
        "Run the program in a report's zip without asking.",
        field="agrees",
        is_setting=False,  # A project's file must not agree to running a stranger's code.
    ),
    Switch("--all", "Show every stack.", field="show_all"),
    Switch("--quiet", "Print no diagnosis; only save it.", short="-q"),
    Switch("--debug", "Log to stderr how the diagnosis is reached."),
    # The experiments and the Python API pass the rest to the runs that they start.
    Switch("--end-on-term", "End the program's whole tree on SIGTERM.", is_internal=True),
    Switch(
        "--brief",
        "Write only the diagnosis to the JSON file, and at once: for trials by the hundred.",
        field="is_brief",
        is_internal=True,
    ),
    Flag("--messages", "FILE", "Write hangcheck's messages here, not to stderr.", is_internal=True),
    Flag("--error-file", "FILE", "If hangcheck fails, write the reason here.", is_internal=True),
    Flag("--probe", "DIR", "The probe's folder, for the caller to read.", is_internal=True),
)
FLAGS = {flag.name: flag for flag in _TABLE}
"""Every flag of `hangcheck run`, in the order of its help. Other commands take some of them."""


def read_given(written: dict[Flag, Any]) -> Given:
    """Turn what either parser found for each flag into the values of the options."""
    return {flag.field: flag.read(value) for flag, value in written.items()}


def _flag_spelled(word: str) -> Flag | None:
    for flag in FLAGS.values():
        opposite = flag.opposite if isinstance(flag, Switch) else ""
        if word in (flag.name, flag.short, opposite):
            return flag
    return None


def parse_run(words: list[str]) -> tuple[list[str], Given] | None:
    """Parse the words after `hangcheck run` into the command and the options, without typer.

    The result is None for --help and for any mistake. The caller then lets typer explain.
    """
    written: dict[Flag, Any] = {}
    rest = list(words)
    while rest and rest[0].startswith("-"):
        if (word := rest.pop(0)) == "--":
            break
        spelling, equals, value = word.partition("=")
        flag = _flag_spelled(spelling)
        if flag is None:
            return None
        if isinstance(flag, Switch):
            if equals:
                return None
            written[flag] = spelling != flag.opposite
            continue
        if not equals:
            if not rest:
                return None
            value = rest.pop(0)
        written[flag] = [*written.get(flag, []), value] if isinstance(flag, ListFlag) else value
    return rest, read_given(written)


def _check_pattern(pattern: str) -> None:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        message = f"--progress {pattern!r} is not a regular expression: {error}"
        raise HangcheckError(message) from None


def checked(options: Options) -> Options:
    """Refuse options that conflict, or a path that cannot be written, before any program starts."""
    if (options.predict or options.shake) and not options.with_agent:
        raise HangcheckError("--predict and --shake need the agent: leave --no-agent out")
    if options.shake == "" or (options.shake or "").startswith("-"):
        raise HangcheckError("--shake needs a seed: any number, or one from `repeat --shake`")
    if options.startup and not (options.stall or options.has_sign):
        raise HangcheckError(
            "--startup needs a limit to extend: add --stall, --progress or --progress-file"
        )
    if options.restarts and options.job is not None:
        raise HangcheckError(
            "one rank cannot restart alone: use --restarts on the launcher, or leave --job out"
        )
    if options.pytest and not options.with_agent:
        raise HangcheckError("--pytest needs the agent: leave --no-agent out")
    if options.pytest and (options.has_alerts or options.has_sign or options.job is not None):
        raise HangcheckError(
            "--pytest judges each test by itself, so it cannot go with --progress, "
            "--progress-file, --events, --on-hang, --metrics or --job"
        )
    if options.progress:
        _check_pattern(options.progress)
    for flag in FLAGS.values():
        if isinstance(flag, PathFlag) and not isinstance(flag, WatchedPathFlag):
            files.check_writable(getattr(options, flag.field), flag.name, flag.metavar == "DIR")
    return options


def with_limits(timeout: str | None, stall: str | None, options: Options) -> Options:
    """Return checked options, with --timeout and --stall as the user wrote them."""
    options = options._replace(
        timeout=parse_duration(timeout, "--timeout"), stall=parse_duration(stall, "--stall")
    )
    return checked(options)
