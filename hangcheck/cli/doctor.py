"""`hangcheck doctor`."""

import textwrap

import typer

from hangcheck import console


def doctor() -> None:
    """Check what hangcheck can read on this machine, and say how to enable the rest.

    Example: hangcheck doctor
    """
    from hangcheck.observe.sandbox import detect_sandbox
    from hangcheck.watching.doctor import examine

    if inside := detect_sandbox():
        console.show(
            textwrap.fill(f"This runs inside {inside.name}. {inside.limitations}", 100) + "\n"
        )
    for check in examine():
        console.show(f"{'ok' if check.works else 'NO':<3} {check.name:<14} {check.gives}")
        if not check.works:
            console.show(
                textwrap.fill(
                    check.advice, 100, initial_indent=" " * 19, subsequent_indent=" " * 19
                )
            )


def register(app: typer.Typer) -> None:
    app.command()(doctor)
