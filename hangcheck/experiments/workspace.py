"""Run a program on a copy of the user's project, from which it cannot get out.

`reduce` and `cure` run code that no one has reviewed: dropping one `if` can arm an `rmtree`. So
each trial gets a fresh copy in a temporary folder, and `confine.py` keeps it in there.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, NamedTuple

from hangcheck import files
from hangcheck.experiments import confine
from hangcheck.experiments.trials import EarlyEnd, Runner, Trial
from hangcheck.model.project import import_folders

_NOTES_VARIABLE = "HANGCHECK_RECORD"
"""This names the file to which `reduce/recorder.py` and `cure/counter.py` write their notes."""
_LARGEST_COPIED_FILE = 4 << 20
_MOST_COPIED_BYTES = 32 << 20
_MOST_FILES = 2000
_SKIPPED_NAMES = (".git", "__pycache__", "hangcheck-reports")


class RunOnCopy(NamedTuple):
    trial: Trial
    notes: str
    folder: str
    """The trial's temporary folder, which is gone by now. The project was in `copy` below it."""


def _is_environment_or_cache(folder: str) -> bool:
    marks = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
    is_marked = any(os.path.exists(os.path.join(folder, mark)) for mark in marks)
    return is_marked or os.path.basename(folder) == "node_modules"


def _project_root(script: str) -> str:
    """Return the working folder, unless that is the root or the script lies outside it."""
    folder = files.working_folder()
    if not script or (folder != "/" and PurePath(script).is_relative_to(folder)):
        return folder
    return os.path.dirname(script)


class Workspace:
    def __init__(
        self, runner: Runner, program: str, script: str, visible: list[str] | None
    ) -> None:
        """Prepare for trials in which `program` runs `script`, which is empty if there is none.

        A trial can read the project and the `visible` paths. With None it is not confined at all.
        """
        self.runner = runner
        self._program = program
        self._is_confined = visible is not None
        self.root = _project_root(script and os.path.abspath(script))
        self.script = script and os.path.relpath(script, self.root)
        self._folders: list[str] = []
        self._copied: list[str] = []
        self._linked: list[str] = []
        self._import_folders: list[str] = []
        self._sort_project_files()
        links = filter(os.path.islink, (os.path.join(self.root, path) for path in self._linked))
        self._visible = [self.root, *links, *(visible or ())]

    def _confining_command(self, folder: str) -> list[str]:
        """Return the words that go in front of a command to confine it to a folder."""
        if not self._is_confined:
            return []
        return [sys.executable, "-IS", confine.__file__, folder, *self._visible, "--"]

    def _sort_project_files(self) -> None:
        """Sort the project's files into those that each trial copies, and those that it links to.

        Environments, and whatever is too large to copy so often, are linked and can only be read.
        An unconfined trial could write through a link, so it gets none.
        """
        bytes_left = _MOST_COPIED_BYTES
        pending = deque([""])
        while pending:
            folder = pending.popleft()
            for entry in os.scandir(os.path.join(self.root, folder)):
                if entry.name in _SKIPPED_NAMES or not os.access(entry.path, os.R_OK):
                    continue
                path = os.path.join(folder, entry.name)
                # The script and the folders above it are copied whatever the limits say.
                leads_to_script = PurePath(self.script).is_relative_to(path)
                should_copy = leads_to_script or self._has_room_for(entry, bytes_left)
                if should_copy and entry.is_dir():
                    pending.append(path)
                    self._folders.append(path)
                elif should_copy and entry.is_file():
                    bytes_left -= entry.stat().st_size
                    self._copied.append(path)
                elif self._is_confined and len(self._linked) < _MOST_FILES:
                    self._linked.append(path)

    def _has_room_for(self, entry: os.DirEntry[str], bytes_left: int) -> bool:
        if len(self._folders) + len(self._copied) > _MOST_FILES:
            return False
        if entry.is_dir():
            return not entry.is_symlink() and not _is_environment_or_cache(entry.path)
        return entry.is_file() and entry.stat().st_size <= min(bytes_left, _LARGEST_COPIED_FILE)

    @contextmanager
    def _trial_folder(self) -> Iterator[str]:
        with tempfile.TemporaryDirectory(prefix="hangcheck-", ignore_cleanup_errors=True) as path:
            folder = os.path.realpath(path)
            os.makedirs(os.path.dirname(f"{folder}/copy/{self.script}"))
            os.mkdir(f"{folder}/tmp")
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

    def why_not_confinable(self) -> str:
        """Say why trials cannot be confined here. The text is empty if they can, or need not be."""
        if not self._is_confined:
            return ""
        with self._trial_folder() as folder:
            words = [*self._confining_command(folder), sys.executable, "-c", ""]
            done = subprocess.run(
                words, cwd=folder, capture_output=True, text=True, errors="replace"
            )
        if done.returncode == 0:
            return ""
        return done.stderr.strip().rpartition("\n")[2] or "trials cannot be confined here"

    def behind_links(self, path: str) -> str:
        """Return the copied file to which a path of the project leads, or else the path itself."""
        target = os.path.realpath(os.path.join(self.root, path))
        target = os.path.relpath(target, os.path.realpath(self.root))
        return target if self.is_copied(target) else path

    def import_from_copy(self, modules: Mapping[str, str]) -> None:
        """Have each trial import these modules from its copy. They are paths, by module name.

        After `pip install -e`, Python would import the user's own files, and miss any edit.
        """
        paths = {name: self.behind_links(path) for name, path in modules.items()}
        copied = {name: path for name, path in paths.items() if self.is_copied(path)}
        self._import_folders = import_folders(copied)

    def is_copied(self, path: str) -> bool:
        """Return True if a trial has its own file at this path, and not a link to the user's."""
        return path in self._copied

    def run(
        self,
        replaced: Mapping[str, str | bytes],
        arguments: list[str],
        alone: bool = False,
        abandon_on: re.Pattern[bytes] | None = None,
        **option_changes: Any,
    ) -> RunOnCopy:
        """Run a fresh copy, in which some files are replaced. With `alone`, it has only those.

        As soon as the output matches `abandon_on`, the trial is ended and TrialAbandoned is raised.
        """
        # Outside a confinement, only the watchdog can find and end all of a trial's processes.
        ending_signal = confine.KILL_ALL if self._is_confined else signal.SIGTERM
        with self._trial_folder() as folder:
            variables = {"TMPDIR": f"{folder}/tmp", _NOTES_VARIABLE: f"{folder}/notes"}
            if alone:
                variables["PYTHONPATH"] = ""
            else:
                self._copy_project(f"{folder}/copy")
                if copies := [f"{folder}/copy/{each}" for each in self._import_folders]:
                    entries = filter(None, [*copies, os.environ.get("PYTHONPATH")])
                    variables["PYTHONPATH"] = os.pathsep.join(entries)
            for path, content in replaced.items():
                assert self.is_copied(path)  # A write to a link would change the user's file.
                files.write_or_fail(f"{folder}/copy/{path}", content)
            script = [self.script] if self.script else []
            trial = self.runner.run_in(
                folder,
                [self._program, *script, *arguments],
                variables,
                wrapper=self._confining_command(folder),
                cwd=f"{folder}/copy",
                early_end=EarlyEnd(abandon_on, ending_signal) if abandon_on else None,
                **option_changes,
            )
            notes = files.read_text(f"{folder}/notes") if os.path.isfile(f"{folder}/notes") else ""
            return RunOnCopy(trial, notes, folder)
