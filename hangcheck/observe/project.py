"""Gather the user's own code, the pinned requirements and the commit, to repeat a hang elsewhere.

A report is made to be shared. So a file that git ignores, or that only its owner may read, is named
in it but not included.
"""

import os
import re
import stat
import sys
from collections.abc import Mapping

from hangcheck.model import paths
from hangcheck.model.project import Project
from hangcheck.model.snapshot import Snapshot
from hangcheck.observe import git, ownership
from hangcheck.observe.files import Files

_MOST_FILES = 500
_MOST_CHARACTERS = 3_000_000
_START_UP_MODULES = ("sitecustomize", "usercustomize", "__editable__", "_editable_impl_")
"""These belong to the user's environment, and not to their program."""
_MAIN_MODULES = ("__main__", "__mp_main__")
"""The second is multiprocessing's other name for the first."""
_INSTALLED_COMMAND = re.compile(r"/.*/bin/[^/.]+")


def gather(
    snapshot: Snapshot, modules: Mapping[str, str], files: Files, with_code: bool
) -> Project:
    """Describe the program. `modules` gives the file of each module that it has imported."""
    user_modules = _user_modules(modules, files)
    main_file = user_modules.get("__main__", "")
    root = _project_root(main_file, files.cwd)
    packed_paths = {file: _packed_path(name, file, root) for name, file in user_modules.items()}
    existing = {
        name: file
        for name, file in user_modules.items()
        if os.path.exists(files.openable_path(file))
    }
    withheld = set(existing.values())
    if with_code:
        withheld = _private_files(list(existing.values()), main_file, files)

    project = Project(provides=_requirements(modules, files))
    _add_code(project, existing, packed_paths, withheld, files)
    if argv := next((process.argv for process in snapshot.processes if process.python), []):
        project.command = _portable_command(argv, files.cwd, packed_paths)
    if commit := git.read_commit(files.openable_path(root)):
        project.commit = commit
        project.dirty = git.has_changes(files.openable_path(root))
    return project


def _user_modules(modules: Mapping[str, str], files: Files) -> dict[str, str]:
    """Return the absolute path of each module that is the user's own source."""
    user_modules = {}
    for name, path in modules.items():
        file = os.path.normpath(os.path.join(files.cwd, path))
        is_source = path.endswith(".py") or name in _MAIN_MODULES
        if is_source and files.is_users_file(file) and not name.startswith(_START_UP_MODULES):
            user_modules[name] = file
    if files.scripts:  # At exit, the main module no longer has its file.
        user_modules.setdefault("__main__", min(files.scripts))
    return user_modules


def _project_root(main_file: str, cwd: str) -> str:
    """Return the working folder, or the script's own folder if the script lies elsewhere."""
    if not main_file or paths.site_of(main_file):
        return cwd
    is_below_cwd = cwd != "/" and main_file.startswith(f"{cwd}/")
    return cwd if is_below_cwd else os.path.dirname(main_file)


def _packed_path(module: str, file: str, root: str) -> str:
    """Return the file's path in the report. One outside the root goes where imports find it."""
    if file.startswith(root.rstrip("/") + "/") and not paths.site_of(file):
        return os.path.relpath(file, root)
    if module in _MAIN_MODULES:
        return os.path.basename(file)
    return module.replace(".", "/") + ("/__init__.py" if file.endswith("/__init__.py") else ".py")


def _add_code(
    project: Project,
    user_modules: Mapping[str, str],
    packed_paths: Mapping[str, str],
    withheld: set[str],
    files: Files,
) -> None:
    """Add each module's text for as long as there is room, the script's first."""
    room = _MOST_CHARACTERS
    for name, file in sorted(user_modules.items(), key=lambda item: item[0] != "__main__"):
        if name == "__mp_main__":
            continue
        path = project.modules[name] = packed_paths[file]
        if file in withheld:
            project.left_out.append(path)
            continue
        text = "".join(f"{line}\n" for line in files.source(file).lines)
        if len(text) > room or len(project.code) >= _MOST_FILES:
            project.left_out.append(path)
        else:
            project.code[path] = text
            room -= len(text)


def _private_files(user_files: list[str], main_file: str, files: Files) -> set[str]:
    """Return the files that git ignores, and those that are closed to others."""

    def is_closed_to_others(file: str) -> bool:
        return not os.stat(files.openable_path(file)).st_mode & (stat.S_IRGRP | stat.S_IROTH)

    ignored = _ignored_by_git(user_files, main_file, files)
    if main_file in user_files and is_closed_to_others(main_file):
        return ignored  # Where even the script is closed, the mode marks no file as special.
    return ignored.union(filter(is_closed_to_others, user_files))


def _ignored_by_git(user_files: list[str], main_file: str, files: Files) -> set[str]:
    """A file that is reached through a link is ignored if either the link or its target is."""
    # An installed package counts as the user's only by their word, and git ignores its folder.
    locations = [
        (file, files.openable_path(file)) for file in user_files if not paths.site_of(file)
    ]
    locations += [(file, os.path.realpath(path)) for file, path in locations]
    names_by_folder: dict[str, set[str]] = {}
    for _, path in locations:
        names_by_folder.setdefault(os.path.dirname(path), set()).add(os.path.basename(path))
    main_repository = git.repository_of(os.path.dirname(files.openable_path(main_file)))
    ignored_paths = {
        os.path.join(folder, name)
        for folder, names in names_by_folder.items()
        for name in git.ignored_among(folder, sorted(names), main_repository)
    }
    return {file for file, path in locations if path in ignored_paths}


def _requirements(modules: Mapping[str, str], files: Files) -> dict[str, list[str]]:
    """Return a pin for each distribution that the program has imported, with its packages."""
    loaded_by_site: dict[str, set[str]] = {}
    for name, file in modules.items():
        # A private top-level module was loaded by some .pth file, and no one's code asked for it.
        if name.startswith("_") or name.partition(".")[0] in sys.stdlib_module_names:
            continue
        if (site := paths.site_of(file)) and not files.is_users_file(file):
            loaded_by_site.setdefault(site, set()).add(file.removeprefix(site))
    requirements: dict[str, list[str]] = {}
    for site, loaded_files in loaded_by_site.items():
        requirements |= ownership.pinned_requirements(files.openable_path(site), loaded_files)
    return requirements


def _portable_command(argv: list[str], cwd: str, packed_paths: Mapping[str, str]) -> list[str]:
    """Rewrite a command line for the packed files, as `python app.py` or `pytest tests`."""
    words = [packed_paths.get(os.path.normpath(os.path.join(cwd, word)), word) for word in argv[1:]]
    if words and _INSTALLED_COMMAND.fullmatch(words[0]):
        return [os.path.basename(words[0]), *words[1:]]
    return ["python", *words]
