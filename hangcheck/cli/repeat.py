"""`hangcheck repeat`."""

import functools
from typing import Annotated

import typer

from hangcheck import console, files
from hangcheck.cli import flags
from hangcheck.cli.experiment import conclude, progress
from hangcheck.errors import INTERRUPTED
from hangcheck.watching.options import Options
from hangcheck.watching.settings import with_settings


def repeat(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="COMMAND...", show_default=False)
    ] = None,
    runs: Annotated[
        int, typer.Option("-n", "--runs", min=1, max=1_000_000, metavar="N", help="How many runs.")
    ] = 20,
    until_hang: Annotated[
        bool, typer.Option("--until-hang", help="Stop at the first hang.")
    ] = False,
    shake: Annotated[
        bool, typer.Option("--shake", help="Delay threads and tasks differently in each run.")
    ] = False,
    against: Annotated[
        str | None,
        typer.Option("--against", metavar="REPORT", help="Check that this report's hang is cured."),
    ] = None,
    jobs: flags.Jobs = 1,
    cpus: Annotated[
        list[str] | None,
        typer.Option("--cpus", metavar="A,B", help="Limit the runs to these core counts, in turn."),
    ] = None,
    timeout: flags.Timeout = None,
    stall: flags.Stall = None,
    end_if_stuck: flags.EndIfStuck = False,
    own: flags.Own = None,
    json: flags.Json = None,
    junit: flags.Junit = None,
    markdown: flags.Markdown = None,
    out: flags.Out = None,
    capture: Annotated[
        bool, typer.Option("--capture", help="Repeated runs always capture.")
    ] = True,
    with_locals: flags.Locals = False,
    no_redact: flags.NoRedact = False,
    show_all: flags.All = False,
    quiet: flags.Quiet = False,
) -> int:
    """Run a command many times: how often does it hang, and of what?

    With --shake, a race that hangs once in a thousand runs mostly does within twenty. Each hang
    then has a seed, for `hangcheck run --shake SEED`.

    Example: hangcheck repeat -n 50 --cpus 1,2 --stall 20s -- train.py
    """
    from hangcheck import api
    from hangcheck.experiments import confirm
    from hangcheck.experiments import repeat as experiment
    from hangcheck.experiments.shake import Shaker
    from hangcheck.experiments.trials import Runner, Trial
    from hangcheck.model.project import Findings
    from hangcheck.render import findings
    from hangcheck.render import junit as junit_format
    from hangcheck.render.publish import Publisher
    from hangcheck.watching.launch import check

    options = Options(
        json=json,
        junit=junit,
        out=out,
        capture=capture,
        with_locals=with_locals,
        redact=not no_redact,
        show_all=show_all,
        quiet=quiet,
    )
    options = with_settings(timeout, stall, options)
    question = confirm.Question.about(api.load(against), against) if against else None
    if question:
        shake, until_hang, end_if_stuck = shake or bool(question.seed), True, True
        if not (timeout or stall or options.timeout or options.stall):
            options = options._replace(stall=confirm.DEFAULT_STALL)
    options = options._replace(
        end_if_stuck=options.end_if_stuck or end_if_stuck or shake, own=tuple(own or options.own)
    )
    files.check_writable(markdown, "--md")
    words, counts = command or [], experiment.core_counts(cpus or []) or [0]
    check(words)
    runner, tally, cases = Runner(options), experiment.Tally(), []
    shaker = Shaker(runner, words)

    def one(number: int) -> tuple[Trial, int]:
        count = counts[number % len(counts)]
        cores = experiment.cores_for(number // len(counts), count)
        if question and question.seed and number < confirm.SEED_RUNS:
            question.note_run_with_seed(trial := runner.run(words, cpus=cores, shake=question.seed))
            return trial, count
        return shaker.run(cores) if shake else runner.run(words, cpus=cores), count

    with (
        progress(runs) as display,
        runner.in_parallel([functools.partial(one, n) for n in range(runs)], jobs) as results,
    ):
        for trial, count in results:
            tally.add(trial, count)
            cases.append(junit_format.case_for(trial.report)._replace(name=f"run {tally.runs}"))
            display.done(f"{trial.result} {trial.detail}".strip())
            if until_hang and trial.result == "hung":
                break
    if tally.seeds and not display.interrupted and not question:
        with progress(0) as shrinking:
            for group in (group for group in tally.groups.values() if group.kind != "slow"):
                tally.replace_seed(
                    group, Shaker(Runner(options), words).shrink(group.report, shrinking.doing)
                )
    publisher = Publisher(out, masking=False, everything=show_all)  # Each run has masked its own.
    for group in tally.groups.values():
        publisher.save(group.report)
        group.folder = publisher.folder
        if not quiet:
            console.say(f"\n{publisher.view(group.report, 2)}\n")
        publisher.tell_github(group.report)
        if (hang := findings.key(group.report.diagnosis)) and group.kind != "slow":
            rate = experiment.describe_rate(group.count, tally.runs) + " with --shake" * shake
            publisher.add_findings(Findings([hang], rate=rate))
    if tally.risks and not tally.seeds and not quiet:
        publisher.tell_risks(tally.risks)
    data = {"command": words, "interrupted": display.interrupted, **tally.data()}
    lines, is_good = tally.lines(), tally.results["passed"] == tally.runs
    if question:
        answer, why = question.answer(tally, is_whole=not display.interrupted)
        data["against"], is_good = question.data(answer), answer == "cured"
        lines = [why] if is_good else [*lines, why]
    table = [["runs", "result", "where", "report"], *tally.rows()]
    conclude(table, lines, data, options, markdown)
    if junit:
        files.write_or_fail(junit, junit_format.suite("hangcheck repeat", cases))
    return INTERRUPTED if display.interrupted else int(not is_good)


def register(app: typer.Typer) -> None:
    app.command(context_settings=flags.PROGRAM_LAST)(repeat)
