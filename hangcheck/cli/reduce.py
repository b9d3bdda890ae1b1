"""`hangcheck reduce`: its flags, and what it writes and says. The work is in `experiments/`."""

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
    from hangcheck.experiments.reduce.reduction import ReducedScript, Reduction

_MOST_JOBS = 16
_UNCONFINED_HINT = "a cut program can do anything; in a throwaway container, add --unconfined"


def _split_command(words: list[str]) -> tuple[str, str, list[str]]:
    """Return the interpreter, the script and the script's arguments."""
    first = words[0] if words else ""
    names_python = "python" in os.path.basename(first) and not first.endswith(".py")
    python, *rest = words if names_python else [active_python(), *words]
    if not rest or not rest[0].endswith(".py"):
        raise HangcheckError(
            "name a script to cut down, as in `hangcheck reduce -o small.py train.py`"
        )
    if os.sep in python:  # Trials run in another folder.
        python = os.path.abspath(python)
    return python, check(rest), rest[1:]


def _refuse_to_overwrite(output: str, script: str) -> None:
    from hangcheck.experiments.reduce.script import is_untouched_result

    if os.path.exists(output) and os.path.samefile(output, script):
        raise HangcheckError(f"-o {output} would overwrite the program itself")
    if os.path.isfile(output) and not is_untouched_result(files.read_text(output)):
        raise HangcheckError(f"-o {output} is there already, and is not as `reduce` left it")


def _describe_result(result: "ReducedScript", reduction: "Reduction", output: str) -> list[str]:
    from hangcheck.experiments.repeat import describe_rate

    assert reduction.hung and reduction.hung.project and reduction.oracle
    sources = reduction.hung.project.code.values()
    lines_before = sum(len(text.splitlines()) for text in sources)
    before = f"{lines_before} in {len(sources)} {'files' if len(sources) > 1 else 'file'}"
    after = f"{len(result.text.splitlines())} lines with its header"
    lines = [f"{output}: {after}, from {before}, with the same {reduction.oracle.kind}."]
    # The header makes a program with nothing to cut seem to have grown, so say what happened.
    if result.code_lines >= lines_before:
        lines.append("The code is no shorter than it was; the header makes it a scenario.")
    if result.runs:
        lines.append(describe_rate(result.hangs, result.runs))
    else:
        lines.append("The script hung once, and was not run again.")
    if not result.stands_alone:
        lines.append("The script still needs other files of the project beside it.")
    if reduction.ran_out_of_time:
        lines.append("The budget ran out, so a longer --budget may give a smaller script.")
    lines.append(f"To see the hang: `hangcheck scenario run {output}`")
    return lines


def _add_to_reports(
    result: "ReducedScript", reduction: "Reduction", output: str, out: str | None
) -> str:
    """Put the script into the saved reports of this hang, and return the folder of one."""
    from hangcheck.experiments.repeat import describe_rate
    from hangcheck.model.project import Findings
    from hangcheck.render import findings, private
    from hangcheck.render.publish import Publisher

    assert reduction.hung
    publisher = Publisher(out)
    original = publisher.masked(reduction.hung).diagnosis
    reduced = result.reports[0].diagnosis if result.reports else None
    if reduced and reduced.blame:
        reduced.blame.file = output  # In its trials, the script had the program's own name.
    hang_keys = list(filter(None, [findings.key(original), findings.key(reduced)]))
    how_often = f"{describe_rate(result.hangs, result.runs)}." if result.runs else ""
    publisher.add_findings(
        Findings(hang_keys, result.text, how_often), private.without_code(reduction.hung)
    )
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
    from hangcheck.experiments.reduce.budget import TimeBudget
    from hangcheck.experiments.reduce.reduction import NoHang, Reduction
    from hangcheck.experiments.trials import Runner
    from hangcheck.experiments.workspace import Workspace

    began = time.monotonic()
    time_budget = TimeBudget(parse_duration(budget, "--budget"))
    options = with_settings(None, stall, Options(json=json, out=out, shake=shake))
    # What a trial's handler for SIGTERM saves is thrown away, so it need not be waited for.
    options = options._replace(own=tuple(own or options.own), with_agent=True, kill_after=0.1)
    files.check_writable(output, "-o")
    python, script, arguments = _split_command(command or [])
    python = visible.behind_shim(python)
    _refuse_to_overwrite(output, script)
    readable = [*visible.needed_by(python, arguments), *visible.paths_from_read_flags(read or [])]
    workspace = Workspace(Runner(options), python, script, None if unconfined else readable)
    if why := workspace.why_not_confinable():
        raise HangcheckError(f"{why}: {_UNCONFINED_HINT}")
    jobs = jobs or min((os.cpu_count() or 1) + 1, _MOST_JOBS)
    reduction = Reduction(workspace, arguments, jobs, time_budget)
    lines = ["Nothing was written."]
    try:
        with progress(0) as display:
            reduction.cut(display.doing)
    except NoHang as error:
        lines = [f"Nothing was written: {error}."]
    if result := reduction.best_so_far():
        files.write_or_fail(output, result.text)  # The command may be killed while it confirms.
        with progress(0) as confirming:
            result = reduction.confirm(confirming.doing) or result
        files.write_or_fail(output, result.text)
        lines = _describe_result(result, reduction, output)
        if folder := _add_to_reports(result, reduction, output, out):
            lines.append(f"Report: {folder}/")
    trials = reduction.oracle.trials if reduction.oracle else 0
    seconds = time.monotonic() - began
    console.complain(f"{trials} trials in {format_duration(seconds)}")
    data: dict[str, Any] = {
        "command": command,
        "interrupted": display.interrupted,
        "trials": trials,
        "seconds": round(seconds, 1),
        "diagnosis": reduction.hung and reduction.hung.diagnosis,
    }
    if result:
        data |= {
            "output": output,
            "lines": result.text.count("\n"),
            "runs": result.runs,
            "hangs": result.hangs,
            "stands_alone": result.stands_alone,
        }
    conclude([], lines, data, options, None)
    return 0 if result else 1


def register(app: typer.Typer) -> None:
    app.command(context_settings=flags.PROGRAM_LAST)(reduce)
