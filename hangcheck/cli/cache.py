"""`hangcheck cache`."""

import typer

from hangcheck import console


def folder() -> None:
    """Print where the environments are kept. HANGCHECK_CACHE moves them.

    Example: du -sh "$(hangcheck cache dir)"
    """
    from hangcheck.experiments.environments import cache_folder

    console.show(cache_folder())


def clear() -> None:
    """Remove the environments.

    Example: hangcheck cache clear
    """
    from hangcheck.experiments.environments import clear_cache

    count = clear_cache()
    console.show(f"Removed {count} environment{'s' * (count != 1)}.")


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Find or clear the environments that matrix, bisect, cure and --isolated have made."
        "\n\nExample: hangcheck cache clear",
        rich_markup_mode=None,
    )
    group.command("dir")(folder)
    group.command()(clear)
    app.add_typer(group, name="cache")
