"""Gather the user's own code, the pins and the commit, so that the hang can be had elsewhere."""

import contextlib
import os
import re
import stat
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from hangcheck.model import paths
from hangcheck.model.project import Project
from hangcheck.model.snapshot import Snapshot
from hangcheck.observe import ownership
from hangcheck.observe.files import Files

_MOST_FILES, _MOST_CHARACTERS = 500, 3_000_000
_GIT_SECONDS = 3
_START_UP = ("sitecustomize", "usercustomize", "__editable__", "_editable_impl_")
_MAINS = ("__main__", "__mp_main__")


def _git(folder: str, *words: str) -> str | None:
    """The git command takes no lock, and runs no program that the repository's settings name."""
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *words]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True,
            errors="replace", timeout=_GIT_SECONDS, check=True,
        ).stdout.strip()  # fmt: skip
    return None


def _repository(folder: str) -> str:
    """The root of the git repository that a folder lies in; empty if there is none."""
    around = (Path(folder), *Path(folder).parents)
    return next((str(each) for each in around if os.path.exists(each / ".git")), "")


def _ignored(folder: str, names: list[str], project: str) -> set[str]:
    """The entries of a folder that git ignores; all of them if git does not say.

    `project` is the root of the script's repository, which may ignore a whole clone inside it.
    """
    if not (root := _repository(folder)):
        return set()
    outer, name = os.path.split(root)
    if project and root.startswith(f"{project}/") and _ignored(outer, [name], project):
        return set(names)
    # The user may not own the repository, as under sudo or in a container.
    words = ["-c", "safe.directory=*", "--literal-pathspecs", "ls-files", "-z", "--others"]
    listed = _git(folder, *words, "--ignored", "--exclude-standard", "--", *names)
    return (
        set(names) if listed is None else {each.rstrip("/") for each in listed.split("\0") if each}
    )


def _private(own: list[str], main: str, files: Files) -> set[str]:
    """The files that git ignores, and those that are closed to others while the script is not."""

    def is_closed(file: str) -> bool:
        return not os.stat(files.find(file)).st_mode & (stat.S_IRGRP | stat.S_IROTH)

    # An installed package counts as the user's only by their word, and git ignores its folder.
    places = [(file, files.find(file)) for file in own if not paths.site_of(file)]
    places += [(file, os.path.realpath(path)) for file, path in places]
    by_folder: dict[str, set[str]] = {}
    for _, path in places:
        by_folder.setdefault(os.path.dirname(path), set()).add(os.path.basename(path))
    project = _repository(os.path.dirname(files.find(main)))
    ignored = {
        os.path.join(folder, name)
        for folder, names in by_folder.items()
        for name in _ignored(folder, sorted(names), project)
    }
    found = {file for file, path in places if path in ignored}
    return found if main in own and is_closed(main) else found.union(filter(is_closed, own))


def _requirements(modules: Mapping[str, str], files: Files) -> dict[str, list[str]]:
    """A private module that no one's code asked for is some .pth file's."""
    tops: dict[str, set[str]] = {}
    for name, file in modules.items():
        is_public = (
            not name.startswith("_") and name.partition(".")[0] not in sys.stdlib_module_names
        )
        if is_public and (site := paths.site_of(file)) and not files.is_own(file):
            tops.setdefault(site, set()).add(file.removeprefix(site))
    pins = (ownership.pins(files.find(site), loaded) for site, loaded in tops.items())
    return {pin: packages for each in pins for pin, packages in each.items()}


def _place(name: str, file: str, root: str) -> str:
    if file.startswith(root.rstrip("/") + "/") and not paths.site_of(file):
        return os.path.relpath(file, root)
    if name in _MAINS:
        return os.path.basename(file)
    return name.replace(".", "/") + ("/__init__.py" if file.endswith("/__init__.py") else ".py")


def _command(argv: list[str], cwd: str, places: Mapping[str, str]) -> list[str]:
    words = [places.get(os.path.normpath(os.path.join(cwd, word)), word) for word in argv[1:]]
    if words and re.fullmatch(r"/.*/bin/[^/.]+", words[0]):
        return [os.path.basename(words[0]), *words[1:]]
    return ["python", *words]


def gather(
    snapshot: Snapshot, modules: Mapping[str, str], files: Files, with_code: bool
) -> Project:
    """`modules` gives the file of each that the program has imported."""
    own = {
        name: file
        for name, path in modules.items()
        if files.is_own(file := os.path.normpath(os.path.join(files.cwd, path)))
        if (path.endswith(".py") or name in _MAINS) and not name.startswith(_START_UP)
    }
    if files.scripts:  # At exit, the main module no longer has its file.
        own.setdefault("__main__", min(files.scripts))
    main, root = own.get("__main__", ""), files.cwd
    if main and not paths.site_of(main) and (root == "/" or not main.startswith(f"{root}/")):
        root = os.path.dirname(main)
    project, room = Project(provides=_requirements(modules, files)), _MOST_CHARACTERS
    places = {file: _place(name, file, root) for name, file in own.items()}
    own = {name: file for name, file in own.items() if os.path.exists(files.find(file))}
    withheld = _private(list(own.values()), main, files) if with_code else set(own.values())
    for name, file in sorted(own.items(), key=lambda item: item[0] != "__main__"):
        if name == "__mp_main__":
            continue
        place = project.modules[name] = places[file]
        text = "" if file in withheld else "".join(f"{row}\n" for row in files.source(file).lines)
        if file in withheld or len(text) > room or len(project.code) >= _MOST_FILES:
            project.left_out.append(place)
        else:
            project.code[place], room = text, room - len(text)
    argv = next((process.argv for process in snapshot.processes if process.python), [])
    project.command = _command(argv, files.cwd, places) if argv else []
    if commit := _git(files.find(root), "rev-parse", "HEAD"):
        changes = _git(files.find(root), "status", "--porcelain", "--untracked-files=no")
        project.commit, project.dirty = commit, None if changes is None else bool(changes)
    return project
