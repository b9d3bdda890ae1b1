"""Run a program on a copy of the user's project, from which it cannot get out."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, NamedTuple

from hangcheck import files
from hangcheck.experiments import confine
from hangcheck.experiments.trials import Runner, Trial

_NOTES = "HANGCHECK_RECORD"
"""The variable that names the file in which a marked program takes its notes."""
_LARGEST, _MOST_BYTES, _MOST_FILES = 4 << 20, 32 << 20, 2000
_SKIPPED = (".git", "__pycache__", "hangcheck-reports")


class Ran(NamedTuple):
    trial: Trial
    notes: str
    folder: str


class Workspace:
    def __init__(
        self, runner: Runner, program: str, script: str, visible: list[str] | None
    ) -> None:
        """A trial sees the project and the `visible` paths. With None it is not confined.

        `program` runs the script. With no script, the project is the working folder.
        """
        cwd = files.working_folder()
        script = os.path.abspath(script) if script else ""
        is_below = not script or (cwd != "/" and PurePath(script).is_relative_to(cwd))
        self.root = cwd if is_below else os.path.dirname(script)
        self.script = script and os.path.relpath(script, self.root)
        self.runner, self._program, self._is_confined = runner, program, visible is not None
        self._folders: list[str] = []
        self._copied: list[str] = []
        self._linked: list[str] = []
        self._survey()
        links = filter(os.path.islink, (os.path.join(self.root, path) for path in self._linked))
        self._visible = [self.root, *links, *(visible or ())]

    def _front(self, folder: str) -> list[str]:
        """The command that confines the one after it."""
        words = [sys.executable, "-IS", confine.__file__, folder, *self._visible, "--"]
        return words if self._is_confined else []

    def _survey(self) -> None:
        """Sort the project's files into those that each trial copies, and those that it links to.

        Environments, and whatever is too large to copy so often, are linked and can only be read.
        """
        room, folders = _MOST_BYTES, [""]
        while folders:
            folder = folders.pop(0)
            for entry in os.scandir(os.path.join(self.root, folder)):
                path = os.path.join(folder, entry.name)
                is_full = len(self._folders) + len(self._copied) > _MOST_FILES
                # The script and the folders above it are copied whatever the limits say.
                is_needed = PurePath(self.script).is_relative_to(path)
                if entry.name in _SKIPPED or not os.access(entry.path, os.R_OK):
                    continue
                if entry.is_dir() and (
                    is_needed or not (is_full or entry.is_symlink() or _is_environment(entry.path))
                ):
                    folders.append(path)
                    self._folders.append(path)
                elif entry.is_file() and (
                    is_needed or (not is_full and entry.stat().st_size <= min(room, _LARGEST))
                ):
                    room -= entry.stat().st_size
                    self._copied.append(path)
                elif self._is_confined and len(self._linked) < _MOST_FILES:
                    self._linked.append(path)

    @contextmanager
    def _copy(self, is_bare: bool) -> Iterator[str]:
        with tempfile.TemporaryDirectory(prefix="hangcheck-", ignore_cleanup_errors=True) as made:
            folder = os.path.realpath(made)
            os.makedirs(os.path.dirname(f"{folder}/copy/{self.script}"))
            os.mkdir(f"{folder}/tmp")
            if not is_bare:
                self._copy_project(f"{folder}/copy")
            yield folder

    def _copy_project(self, target: str) -> None:
        for path in self._folders:
            os.makedirs(f"{target}/{path}", exist_ok=True)
        for path in self._copied:
            copy = shutil.copy(f"{self.root}/{path}", f"{target}/{path}")
            # A report leaves out a module that only its owner can read, but the reducer needs all.
            if PurePath(path).suffix == ".py":
                os.chmod(copy, os.stat(copy).st_mode | 0o644)
        for path in self._linked:
            os.symlink(f"{self.root}/{path}", f"{target}/{path}")

    def refusal(self) -> str:
        """Why trials cannot be confined here; empty if they can, or need not be."""
        if not self._is_confined:
            return ""
        with self._copy(is_bare=True) as folder:
            words = [*self._front(folder), sys.executable, "-c", ""]
            done = subprocess.run(
                words, cwd=folder, capture_output=True, text=True, errors="replace"
            )
        if done.returncode == 0:
            return ""
        return done.stderr.strip().rpartition("\n")[2] or "trials cannot be confined here"

    def is_copied(self, path: str) -> bool:
        """Whether a trial has a file of its own there, and not a link to the user's."""
        return path in self._copied

    def run(
        self,
        replaced: Mapping[str, str | bytes],
        arguments: list[str],
        is_bare: bool = False,
        **changes: Any,
    ) -> Ran:
        """Run a copy with some copied files replaced. If it `is_bare`, it has no other file."""
        with self._copy(is_bare) as folder:
            for path, content in replaced.items():
                assert self.is_copied(path)
                files.write_or_fail(f"{folder}/copy/{path}", content)
            variables = {"TMPDIR": f"{folder}/tmp", _NOTES: f"{folder}/notes"}
            variables |= {"PYTHONPATH": ""} if is_bare else {}
            front = self._front(folder)
            command = [self._program, *[self.script] * bool(self.script), *arguments]
            trial = self.runner.run_in(
                folder, command, variables, front=front, cwd=f"{folder}/copy", **changes
            )
            has_notes = os.path.isfile(f"{folder}/notes")
            return Ran(trial, files.read_text(f"{folder}/notes") if has_notes else "", folder)


def _is_environment(folder: str) -> bool:
    marks = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
    is_marked = any(os.path.exists(os.path.join(folder, mark)) for mark in marks)
    return is_marked or os.path.basename(folder) == "node_modules"
