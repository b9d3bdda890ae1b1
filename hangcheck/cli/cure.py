"""`hangcheck cure`."""

from typing import Annotated, Any

import typer

from hangcheck import console, files
from hangcheck.cli import flags
from hangcheck.cli.experiment import conclude, progress
from hangcheck.errors import INTERRUPTED
from hangcheck.watching.options import Options
from hangcheck.watching.settings import with_settings

_WARNING = "the program will be run several times, with all that it does each time"
_NO_LIMIT = "; a hang with no proof lasts until --stall or --timeout"


def cure(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="COMMAND...", show_default=False)
    ] = None,
    runs: Annotated[
        int,
        typer.Option("-n", "--runs", min=1, metavar="N", help="Runs to see how often it hangs."),
    ] = 10,
    shake: flags.Shake = None,
    timeout: flags.Timeout = None,
    stall: flags.Stall = None,
    json: flags.Json = None,
    markdown: flags.Markdown = None,
    out: flags.Out = None,
) -> int:
    """Try the remedies that need no edit, and tell which make the program pass.

    The exit status is 0 if one did, and 1 if not.

    Example: hangcheck cure --stall 20s -- train.py
    """
    from hangcheck.experiments import cure as experiment
    from hangcheck.experiments.repeat import Tally, rate
    from hangcheck.experiments.trials import Runner
    from hangcheck.model.project import Findings
    from hangcheck.render import findings
    from hangcheck.render.publish import Publisher
    from hangcheck.watching.launch import check

    options = with_settings(timeout, stall, Options(json=json, out=out, shake=shake))
    files.check_writable(markdown, "--md")
    check(words := command or [])
    console.complain(_WARNING + _NO_LIMIT * (not options.stall and not options.timeout))
    runner, tally = Runner(options._replace(end_if_stuck=True, with_agent=True)), Tally()
    cures: list[experiment.Cure] = []
    hung = None
    with progress(0) as display:
        while tally.runs < runs and not tally.runs == tally.results["hung"] == experiment.SURE_RUNS:
            tally.add(trial := runner.run(words), 0)
            display.done(f"as it is: {trial.result} {trial.detail}".strip())
            hung = hung or (trial.report if trial.result == "hung" else None)
            if hung and not experiment.fitting(hung):
                break
        if hung:
            passes = experiment.passes_needed(tally.results["hung"], tally.runs)
            attempts = experiment.Attempts(runner, words, hung, passes)
            for remedy in experiment.fitting(hung):
                cures.append(attempts.make(remedy, display.doing))
                display.done(f"{remedy.name}: {cures[-1].outcome}")
    passed = sorted((each for each in cures if each.outcome == "passed"), key=lambda c: c.hides)
    lines = [f"As it is, {rate(tally.results['hung'], tally.runs)}"]
    diagnosis = hung.diagnosis if hung else None
    if not diagnosis:
        lines.append("There is no hang to cure. For a rare one, find a seed with `repeat --shake`.")
    elif passed:
        lines.append(f"Use: `{passed[0].change}`")
    else:
        how = "helped" if cures else "is known"
        lines.append(f"No remedy without an edit {how} for this {diagnosis.kind}.")
    if diagnosis and (not passed or passed[0].hides):
        lines += [f"Fix: {fix}" for fix in diagnosis.fixes[:1]]
    if hung and (hang := findings.key(diagnosis)):
        publisher, tried = Publisher(out), [f"`{c.change}` passed {c.detail}" for c in passed]
        publisher.add_findings(
            Findings([hang], rate=rate(tally.results["hung"], tally.runs), workarounds=tried), hung
        )
        lines += [f"Report: {publisher.folder}/"] * bool(publisher.folder)
    data: dict[str, Any] = {
        "command": words,
        "interrupted": display.interrupted,
        "diagnosis": diagnosis,
    }
    data |= {"runs": tally.runs, "hangs": tally.results["hung"], "cures": cures}
    rows = [[each.name, each.outcome, each.detail] for each in cures]
    conclude(
        [["remedy", "outcome", "detail"], *rows] if rows else [], lines, data, options, markdown
    )
    return INTERRUPTED if display.interrupted else int(not passed)


def register(app: typer.Typer) -> None:
    app.command(context_settings=flags.PROGRAM_LAST)(cure)
