"""`hangcheck smoke`."""

from typing import TYPE_CHECKING, Annotated

import typer

from hangcheck import console, files
from hangcheck.cli import flags
from hangcheck.cli.experiment import aligned, progress
from hangcheck.errors import INTERRUPTED

if TYPE_CHECKING:
    from hangcheck.experiments.smoke import ScenarioCheck


def _junit(checks: "list[ScenarioCheck]") -> bytes:
    from hangcheck.render import junit, text

    cases = []
    for check in checks:
        report = check.trial.report if check.trial else None
        case = junit.Case("hangcheck.smoke", check.name, report.seconds if report else 0)
        if report is None:
            case = case._replace(result="skipped", message=check.observed)
        elif check.verdict == "mismatch":
            message = f"expected {check.expected}, observed {check.observed}"
            details = f"{text.render(report)}\n\n{report.output or ''}"
            case = case._replace(result="failure", message=message, details=details)
        cases.append(case)
    return junit.suite("hangcheck smoke", cases)


def smoke(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH]...", help="Scenarios, or folders of them. Default: the built-in ones."
        ),
    ] = None,
    isolated: flags.Isolated = False,
    junit: flags.Junit = None,
) -> int:
    """Check that each scenario hangs as its header says, and passes with --fixed.

    Example: hangcheck smoke --junit smoke.xml
    """
    from hangcheck.experiments import scenarios
    from hangcheck.experiments import smoke as experiment

    files.check_writable(junit, "--junit")
    plan, checks = experiment.plan(scenarios.collect(paths or [])), []
    with progress(len(plan)) as display:
        for script, fixed in plan:
            display.doing(script.name + " --fixed" * fixed)
            checks.append(check := experiment.check(script, fixed, isolated))
            display.done(f"{check.name}: {check.verdict}")
    rows = [
        [c.verdict.replace("mismatch", "MISMATCH"), c.name, c.expected, c.observed] for c in checks
    ]
    counts = {v: sum(check.verdict == v for check in checks) for v in ("ok", "mismatch", "skipped")}
    console.show(aligned([["", "scenario", "expected", "observed"], *rows]))
    console.show(
        f"\n{counts['ok']} as expected, {counts['mismatch']} not, {counts['skipped']} skipped"
    )
    if junit:
        files.write_or_fail(junit, _junit(checks))
    if display.interrupted:
        return INTERRUPTED
    if not counts["ok"] + counts["mismatch"]:
        console.complain("no scenario could run")
    return int(bool(counts["mismatch"]) or not counts["ok"])


def register(app: typer.Typer) -> None:
    app.command()(smoke)
