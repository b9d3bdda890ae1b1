"""`hangcheck cure`."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hangcheck import console, files
from hangcheck.cli import flags
from hangcheck.cli.experiment import conclude, progress
from hangcheck.errors import INTERRUPTED
from hangcheck.watching.options import Options
from hangcheck.watching.settings import with_settings

if TYPE_CHECKING:
    from hangcheck.experiments.cure.attempts import Attempts, Cure
    from hangcheck.model.diagnosis import Diagnosis

_WARNING = "your program will be run several times, with all its side effects"
_NO_LIMIT = "; a run that is only likely stuck lasts until --stall or --timeout"


def _cures(
    attempts: "Attempts",
    has_releases: bool,
    has_edits: bool,
    readable: list[str] | None,
    notes: list[str],
) -> "Iterator[Cure]":
    """Try the remedies, then newer releases, and then edits unless a release has passed."""
    from hangcheck.experiments.cure import patches, releases, remedies
    from hangcheck.model.secrets import secret_values
    from hangcheck.render.redact import local_redactor

    yield from remedies.cures(attempts)
    for each in releases.cures(attempts, notes.append) if has_releases else ():
        yield each
        if each.outcome == "passed":
            return
    redactor = local_redactor(secret_values(os.environ))

    def masked(patch: str) -> str:
        return redactor.text(patch, code=True) if attempts.runner.options.redact else patch

    if has_edits:
        yield from patches.cures(attempts, readable, masked, notes.append)


def _advice(diagnosis: "Diagnosis | None", cures: "list[Cure]", passed: "list[Cure]") -> list[str]:
    if not diagnosis:
        return ["There is no hang to cure. For a rare one, find a seed with `repeat --shake`."]
    if not passed:
        lines = [f"No cure {'helped' if cures else 'is known'} for this {diagnosis.kind}."]
    else:
        lines = [f"Use: `{each.change}`" for each in passed[:1] if not each.patch]
        lines += [f"Edit: {each.change}. The diff is below." for each in passed if each.patch]
    is_cured = passed and not passed[0].hides
    return lines if is_cured else [*lines, *(f"Fix: {fix}" for fix in diagnosis.fixes[:1])]


def cure(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="COMMAND...", show_default=False)
    ] = None,
    runs: Annotated[
        int,
        typer.Option("-n", "--runs", min=1, metavar="N", help="Runs to measure the hang rate."),
    ] = 10,
    shake: flags.Shake = None,
    timeout: flags.Timeout = None,
    stall: flags.Stall = None,
    json: flags.Json = None,
    markdown: flags.Markdown = None,
    out: flags.Out = None,
    no_releases: Annotated[
        bool, typer.Option("--no-releases", help="Do not download and try newer releases.")
    ] = False,
    no_edits: Annotated[bool, typer.Option("--no-edits", help="Do not try edits.")] = False,
    read: flags.Read = None,
    unconfined: flags.Unconfined = False,
) -> int:
    """Try workarounds, newer releases and small edits, and say which cure the hang.

    Your environment and your source stay as they are: each release goes into an environment of
    its own, and each edit runs on a copy in a sandbox and is printed as a diff. The exit status
    is 0 if a cure was found, and 1 if not.

    Example: hangcheck cure --stall 20s -- train.py
    """
    from hangcheck.experiments import visible
    from hangcheck.experiments.cure.attempts import SURE_RUNS, Attempts, passes_needed
    from hangcheck.experiments.repeat import Tally, describe_rate
    from hangcheck.experiments.trials import Runner
    from hangcheck.model.project import Findings
    from hangcheck.render import findings
    from hangcheck.render.publish import Publisher
    from hangcheck.watching.launch import check

    options = with_settings(timeout, stall, Options(json=json, out=out, shake=shake))
    files.check_writable(markdown, "--md")
    check(words := command or [])
    readable = None if unconfined else visible.paths_from_read_flags(read or [])
    console.complain(_WARNING + _NO_LIMIT * (not options.stall and not options.timeout))
    runner, tally = Runner(options._replace(end_if_stuck=True, with_agent=True)), Tally()
    cures: list[Cure] = []
    notes: list[str] = []
    hung = None
    with progress(0) as display:
        while tally.runs < runs and not tally.runs == tally.results["hung"] == SURE_RUNS:
            tally.add(trial := runner.run(words), 0)
            display.done(f"unchanged: {trial.result} {trial.detail}".strip())
            hung = hung or (trial.report if trial.result == "hung" else None)
        if hung:
            passes = passes_needed(tally.results["hung"], tally.runs)
            attempts = Attempts(runner, words, hung, passes, display.doing)
            for each in _cures(attempts, not no_releases, not no_edits, readable, notes):
                cures.append(each)
                display.done(f"{each.name}: {each.outcome}")
    passed = sorted((each for each in cures if each.outcome == "passed"), key=lambda c: c.hides)
    patch = next((each.patch for each in passed if each.patch), "")
    diagnosis, how_often = (
        hung.diagnosis if hung else None,
        describe_rate(tally.results["hung"], tally.runs),
    )
    lines = [f"With no change, {how_often}", *notes, *_advice(diagnosis, cures, passed)]
    if hung and (hang := findings.key(diagnosis)):
        publisher = Publisher(out)
        tried = [f"`{each.change}` passed {each.detail}" for each in passed if not each.patch]
        # A report is UTF-8, and the user's file need not be.
        shown = patch.encode(errors="replace").decode()
        publisher.add_findings(
            Findings([hang], rate=how_often, workarounds=tried, patch=shown), hung
        )
        lines += [f"Report: {publisher.folder}/"] * bool(publisher.folder)
    data: dict[str, Any] = {
        "command": words,
        "interrupted": display.interrupted,
        "diagnosis": diagnosis,
    }
    data |= {"runs": tally.runs, "hangs": tally.results["hung"], "cures": cures, "notes": notes}
    rows = [[each.name, each.outcome, each.detail] for each in cures]
    table = [["cure", "outcome", "detail"], *rows] if rows else []
    conclude(table, lines, data, options, markdown, patch)
    return INTERRUPTED if display.interrupted else int(not passed)


def register(app: typer.Typer) -> None:
    app.command(context_settings=flags.PROGRAM_LAST)(cure)
