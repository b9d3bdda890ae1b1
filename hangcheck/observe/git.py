"""Ask git which commit the user's code is at, and which of its files are ignored.

The repository is the user's and may be in use. So git takes no lock here, starts no file monitor,
and has a time limit.
"""

import contextlib
import os
import subprocess
from pathlib import Path

_MOST_SECONDS = 3


def read_commit(folder: str) -> str:
    """Return the commit that is checked out in a folder, or "" if git does not say."""
    return _run_git(folder, "rev-parse", "HEAD") or ""


def has_changes(folder: str) -> bool | None:
    """Return whether tracked files differ from the commit, or None if git does not say."""
    changes = _run_git(folder, "status", "--porcelain", "--untracked-files=no")
    return None if changes is None else bool(changes)


def repository_of(folder: str) -> str:
    """Return the root of the repository in which a folder lies, or "" if there is none."""
    candidates = (Path(folder), *Path(folder).parents)
    return next((str(each) for each in candidates if os.path.exists(each / ".git")), "")


def ignored_among(folder: str, names: list[str], main_repository: str) -> set[str]:
    """Return those of a folder's entries that git ignores, or all of them if git does not say.

    `main_repository` is that of the script, which may ignore a whole clone inside it.
    """
    if not (repository := repository_of(folder)):
        return set()
    if main_repository and repository.startswith(f"{main_repository}/"):
        parent, name = os.path.split(repository)
        if ignored_among(parent, [name], main_repository):
            return set(names)
    # The user may not own the repository, as under sudo or in a container.
    options = ["-c", "safe.directory=*", "--literal-pathspecs"]
    command = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *names]
    listed = _run_git(folder, *options, *command)
    if listed is None:
        return set(names)
    return {name.rstrip("/") for name in listed.split("\0") if name}


def _run_git(folder: str, *words: str) -> str | None:
    """Return git's output, or None if it is missing, fails or takes too long."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *words],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_MOST_SECONDS,
            check=True,
        ).stdout.strip()
    return None
