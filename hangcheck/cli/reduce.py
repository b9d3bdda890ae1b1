"""`hangcheck reduce`."""

import os
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hangcheck import console, files
from hangcheck.cli import flags
from hangcheck.cli.experiment import conclude, progress
from hangcheck.durations import format_duration, parse_duration
from hangcheck.errors import HangcheckError
from hangcheck.watching.launch import active_python, check
from hangcheck.watching.options import Options
from hangcheck.watching.settings import with_settings

if TYPE_CHECKING:
    from hangcheck.experiments.reduce.reduction import Reduction, Result

_UNCONFINED = "a cut program can do anything; in a throwaway container, add --unconfined"


def _program(words: list[str], output: str) -> tuple[str, str, list[str]]:
    """The interpreter, the script and its arguments."""
    from hangcheck.experiments.reduce.script import is_untouched_result

    has_python = (
        bool(words) and "python" in os.path.basename(words[0]) and not words[0].endswith(".py")
    )
    python, *rest = words if has_python else [active_python(), *words]
    if not rest or not rest[0].endswith(".py"):
        raise HangcheckError(
            "name a script to cut down, as in `hangcheck reduce -o small.py train.py`"
        )
    script = check(rest)
    if os.path.exists(output) and os.path.samefile(output, script):
        raise HangcheckError(f"-o {output} would overwrite the program itself")
    if os.path.isfile(output) and not is_untouched_result(files.read_text(output)):
        raise HangcheckError(f"-o {output} is there already, and is not as `reduce` left it")
    return os.path.abspath(python) if os.sep in python else python, script, rest[1:]


def _lines(result: "Result", reduction: "Reduction", output: str) -> list[str]:
    from hangcheck.experiments.repeat import rate

    assert reduction.hung and reduction.hung.project and reduction.oracle
    before, oracle = reduction.hung.project.code, reduction.oracle
    lines_before = sum(len(text.splitlines()) for text in before.values())
    was = f"{lines_before} in {len(before)} file{'s' * (len(before) > 1)}"
    size = f"{len(result.text.splitlines())} lines with its header"
    lines = [f"{output}: {size}, from {was}, with the same {oracle.kind}."]
    # The header makes a program with nothing to cut seem to have grown, so say what happened.
    if result.code_lines >= lines_before:
        lines.append("The code is no shorter than it was; the header makes it a scenario.")
    return [
        *lines,
        rate(result.hangs, result.runs) if result.runs else "It hung once, and was not run again.",
        *["It still needs other files of the project beside it."] * (not result.stands_alone),
        *["The budget ran out, so it may get smaller yet."] * reduction.ran_out,
        f"To see it: `hangcheck scenario run {output}`",
    ]


def _tell_reports(result: "Result", reduction: "Reduction", output: str, out: str | None) -> str:
    from hangcheck.experiments.repeat import rate
    from hangcheck.model.project import Findings
    from hangcheck.render import findings, private
    from hangcheck.render.publish import Publisher

    assert reduction.hung
    publisher, small = Publisher(out), result.report.diagnosis if result.report else None
    if small and small.blame:
        small.blame.file = output
    hangs = [findings.key(publisher.masked(reduction.hung).diagnosis), findings.key(small)]
    told = rate(result.hangs, result.runs) + "." if result.runs else ""
    found = Findings(list(filter(None, hangs)), result.text, told)
    publisher.add_findings(found, private.without_code(reduction.hung))
    return publisher.folder


def reduce(
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The script to write.")
    ],
    command: Annotated[
        list[str] | None, typer.Argument(metavar="SCRIPT [ARG...]", show_default=False)
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option("--budget", metavar="D", help="End within this time, with the best."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Trials at a time.")
    ] = None,
    shake: flags.Shake = None,
    stall: flags.Stall = None,
    own: flags.Own = None,
    json: flags.Json = None,
    out: flags.Out = None,
    read: flags.Read = None,
    unconfined: flags.Unconfined = False,
) -> int:
    """Cut a program down to one small script with the same hang.

    Trials run on a copy. They can write nowhere else, have no network, and see only the project,
    its Python and the system's folders. Ctrl-C keeps the best so far.
    The exit status is 0 if a script was written, and 1 if not.

    Example: hangcheck reduce -o small.py -- train.py --epochs 3
    """
    from hangcheck.experiments import visible
    from hangcheck.experiments.reduce.budget import Budget
    from hangcheck.experiments.reduce.reduction import NoHang, Reduction
    from hangcheck.experiments.trials import Runner
    from hangcheck.experiments.workspace import Workspace

    began, limit = time.monotonic(), Budget(parse_duration(budget, "--budget"))
    options = with_settings(None, stall, Options(json=json, out=out, shake=shake))
    # What a trial's handler for SIGTERM saves is thrown away, so it need not be waited for.
    options = options._replace(own=tuple(own or options.own), with_agent=True, kill_after=0.1)
    files.check_writable(output, "-o")
    python, script, arguments = _program(command or [], output)
    paths = [*visible.needed_by(python, arguments), *visible.asked_for(read or [])]
    workspace = Workspace(Runner(options), python, script, None if unconfined else paths)
    if why := workspace.refusal():
        raise HangcheckError(f"{why}: {_UNCONFINED}")
    jobs = jobs or min((os.cpu_count() or 1) + 1, 16)
    reduction, lines = Reduction(workspace, arguments, jobs, limit), []
    try:
        with progress(0) as display:
            reduction.cut(display.doing)
    except NoHang as error:
        lines = [f"Nothing was written: {error}."]
    if result := reduction.best():
        files.write_or_fail(output, result.text)
        with progress(0) as confirming:
            result = reduction.confirmed(confirming.doing) or result
        files.write_or_fail(output, result.text)
        lines = _lines(result, reduction, output)
        lines += [
            f"Report: {folder}/"
            for folder in [_tell_reports(result, reduction, output, out)]
            if folder
        ]
    trials, seconds = reduction.oracle.trials if reduction.oracle else 0, time.monotonic() - began
    console.complain(f"{trials} trials in {format_duration(seconds)}")
    data: dict[str, Any] = {
        "command": command,
        "interrupted": display.interrupted,
        "trials": trials,
    }
    data |= {"seconds": round(seconds, 1), "diagnosis": reduction.hung and reduction.hung.diagnosis}
    if result:
        data |= {"output": output, "lines": result.text.count("\n"), "runs": result.runs}
        data |= {"hangs": result.hangs, "stands_alone": result.stands_alone}
    conclude([], lines or ["Nothing was written."], data, options, None)
    return int(result is None)


def register(app: typer.Typer) -> None:
    app.command(context_settings=flags.PROGRAM_LAST)(reduce)
