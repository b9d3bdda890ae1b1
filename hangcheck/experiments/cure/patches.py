"""Try the edits that fit a hang, on a confined copy of the project, until one passes."""

import functools
import itertools
import os
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hangcheck import files
from hangcheck.errors import HangcheckError
from hangcheck.experiments import visible
from hangcheck.experiments.cure import checks, edits
from hangcheck.experiments.cure.attempts import Attempts, Cure, CureFailure, failure_of
from hangcheck.experiments.cure.diff import diff
from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.source import EditableFile
from hangcheck.experiments.cure.work import WorkCounter
from hangcheck.experiments.workspace import RunOnCopy, Workspace
from hangcheck.watching.launch import active_python, check

_MOST_EDITS = 10


class _EditTrials:
    """The runs of a program's copy, with one edit or another."""

    def __init__(self, attempts: Attempts, workspace: Workspace, arguments: list[str]) -> None:
        self._attempts = attempts
        self._workspace = workspace
        self._arguments = arguments
        self.unreadable: dict[str, str] = {}
        """Says, by path, why a module of the copy could not be read for editing."""
        self.hang = self._hang_of_copy()
        self._work = WorkCounter(self.hang)

    def _run(self, replaced: dict[str, bytes], **changes: bool) -> RunOnCopy:
        # What a trial's handler for SIGTERM saves is thrown away, so it need not be waited for.
        limits: dict[str, Any] = {
            "stall": self._attempts.stall,
            "kill_after": 0.1,
            "is_brief": True,
        }
        limits.update(changes)
        return self._workspace.run(replaced, self._arguments, **limits)

    def _hang_of_copy(self) -> LocatedHang:
        """Run the copy as it is. Unless it has the same hang, an edit that passes shows nothing."""
        assert self._attempts.hung.diagnosis
        self._attempts.show_status("running a copy of the program")
        for _ in range(self._attempts.passes):
            run = self._run({}, is_brief=False, with_code=True)
            if run.trial.kind == self._attempts.hung.diagnosis.kind:
                return LocatedHang(
                    run.trial.report, self._editable_sources(run), f"{run.folder}/copy"
                )
        outcome = run.trial.detail or "it passes"
        raise HangcheckError(
            f"a copy of the program in the sandbox does not have the same hang ({outcome}); "
            "if it needs a file from elsewhere, add --read PATH"
        )

    def _editable_sources(self, run: RunOnCopy) -> dict[str, EditableFile]:
        """Return the modules that the run imported, and that a trial can replace."""
        project = run.trial.report.project
        sources = {}
        for path in project.modules.values() if project else ():
            if not self._workspace.is_copied(path):
                continue
            try:
                sources[path] = EditableFile(path, Path(self._workspace.root, path).read_bytes())
            except (OSError, SyntaxError, ValueError) as error:
                python = f"Python {platform.python_version()}"
                self.unreadable[path] = (
                    f"hangcheck, which runs on {python}, cannot read it: {error}"
                )
        return sources

    @functools.cached_property
    def _notes_before(self) -> str:
        """The counts up to the hang. A run that passes, as a rare hang's may, gives none."""
        run = self._run(self._work.counting_files())
        return run.notes if run.trial.result == "hung" else ""

    def _check_output(self, draft: Draft) -> CureFailure | None:
        trial = self._run({draft.source.path: draft.data()}).trial
        if failure := failure_of(trial, self.hang.report):
            return failure
        why = checks.lost_output(self.hang.report, trial.report)
        return CureFailure("failed", why) if why else None

    def _check_work(self, draft: Draft) -> CureFailure | None:
        run = self._run(self._work.counting_files(draft))
        if failure := failure_of(run.trial, self.hang.report):
            return failure
        why = self._work.shortfall(draft, self._notes_before, run.notes)
        return CureFailure("failed", why) if why else None

    def try_edit(self, name: str, draft: Draft) -> Cure:
        """Run the edited program until it has passed often enough, and then count its work."""
        change = f"In `{draft.source.path}`, {draft.change}"
        cure = self._attempts.try_cure(name, change, lambda: self._check_output(draft))
        if cure.outcome == "passed" and (failure := self._check_work(draft)):
            cure.outcome, cure.detail = failure
        if cure.outcome == "passed" and (error := checks.fatal_error(self.hang.report)):
            cure.detail += f", but the {error} that caused the hang is still raised"
            cure.hides = True
        if cure.outcome == "passed" and draft.caveat:
            cure.detail += f"; {draft.caveat}"
        return cure


def _prepare_workspace(
    attempts: Attempts, readable: list[str] | None
) -> tuple[Workspace, list[str]]:
    """Return the workspace for a command, and the arguments that follow its script."""
    words = attempts.command
    if words[0].endswith(".py"):
        words = [active_python(), check(words), *words[1:]]
    program, *arguments = words
    if os.sep in program and "python" in program:  # Trials run in another folder.
        program = os.path.abspath(program)
    if "python" in os.path.basename(program):
        program = visible.behind_shim(program)
    script = ""
    if "python" in os.path.basename(program) and arguments and arguments[0].endswith(".py"):
        script = arguments.pop(0)
    if readable is not None:
        python = visible.behind_shim(attempts.python)
        readable = [*visible.needed_by(python, [program, *arguments]), *readable]
    workspace = Workspace(attempts.runner, program, script, readable)
    if project := attempts.hung.project:
        workspace.import_from_copy(project.modules)
    if why := workspace.why_not_confinable():
        raise HangcheckError(f"{why}; in a throwaway container, add --unconfined")
    return workspace, arguments


def cures(
    attempts: Attempts,
    readable: list[str] | None,
    masked: Callable[[str], str],
    note: Callable[[str], None],
) -> Iterator[Cure]:
    """Yield the outcome of each edit until one passes. `note` gets what else the user must know.

    The trials can also read the `readable` paths. With None they are not confined.
    """
    if not attempts.hung.diagnosis or attempts.hung.diagnosis.kind not in edits.KINDS:
        return
    try:
        workspace, arguments = _prepare_workspace(attempts, readable)
        trials = _EditTrials(attempts, workspace, arguments)
        for name, draft in itertools.islice(edits.proposed(trials.hang), _MOST_EDITS):
            cure = trials.try_edit(name, draft)
            if cure.outcome != "passed":
                yield cure
                continue
            source = draft.source
            path = workspace.behind_links(source.path)  # `git apply` does not edit through a link.
            cure.patch = diff(path, source.data, draft.data(), masked)
            if masked(cure.patch) != cure.patch:
                note("A line of the diff is masked, so make the edit by hand.")
            elif b"\r" in source.data or not cure.patch.isascii():
                note("A terminal may not show this diff's bytes as they are: take it from --json.")
            if not os.path.samefile(workspace.root, files.working_folder()):
                note(f"The diff's paths are relative to {workspace.root}.")
            yield cure
            return
        if file := trials.hang.uneditable_file:
            why = "`cure` edits only what the program imports from the working folder"
            note(f"No edit was tried in `{file}`, because {trials.unreadable.get(file, why)}.")
    except HangcheckError as error:
        note(f"Edits could not be tried: {error}.")
