"""Try the edits that fit a hang, on a confined copy of the project, until one passes."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from hangcheck import files
from hangcheck.errors import HangcheckError
from hangcheck.experiments import visible
from hangcheck.experiments.cure import checks, edits
from hangcheck.experiments.cure.attempts import Attempts, Cure, Failure, failure_of
from hangcheck.experiments.cure.diff import diff
from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import Hang
from hangcheck.experiments.cure.source import Source
from hangcheck.experiments.cure.work import Work
from hangcheck.experiments.workspace import Ran, Workspace
from hangcheck.watching.launch import active_python, check

_MOST_EDITS = 10


class _Trials:
    """The runs of a program's copy, with one edit or another."""

    def __init__(self, attempts: Attempts, workspace: Workspace, arguments: list[str]) -> None:
        self._attempts, self._workspace, self._arguments = attempts, workspace, arguments
        self.hang = self._hang_of_copy()
        self._work = Work(self.hang)

    def _run(self, replaced: dict[str, bytes], **changes: bool) -> Ran:
        # What a trial's handler for SIGTERM saves is thrown away, so it need not be waited for.
        limits = {"stall": self._attempts.stall, "kill_after": 0.1, "is_brief": True}
        return self._workspace.run(replaced, self._arguments, False, **(limits | changes))

    def _hang_of_copy(self) -> Hang:
        """Run the copy as it is. Unless it has the same hang, an edit that passes shows nothing."""
        assert self._attempts.hung.diagnosis
        self._attempts.doing("running a copy of the program")
        for _ in range(self._attempts.passes):
            ran = self._run({}, is_brief=False, with_code=True)
            if ran.trial.kind == self._attempts.hung.diagnosis.kind:
                return Hang(ran.trial.report, self._sources(ran), f"{ran.folder}/copy")
        outcome = ran.trial.detail or "it passes"
        raise HangcheckError(f"on its confined copy the program does not hang alike ({outcome})")

    def _sources(self, ran: Ran) -> dict[str, Source]:
        project, found = ran.trial.report.project, {}
        for path in project.modules.values() if project else ():
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                if self._workspace.is_copied(path):
                    found[path] = Source(path, Path(self._workspace.root, path).read_bytes())
        return found

    @functools.cached_property
    def _notes_before(self) -> str:
        """The counts up to the hang. A run that passes, as a rare hang's may, gives none."""
        ran = self._run(self._work.files())
        return ran.notes if ran.trial.result == "hung" else ""

    def _run_once(self, draft: Draft) -> Failure | None:
        trial = self._run({draft.source.path: draft.data()}).trial
        if failure := failure_of(trial, self.hang.report):
            return failure
        why = checks.lost_output(self.hang.report, trial.report)
        return Failure("failed", why) if why else None

    def _count_once(self, draft: Draft) -> Failure | None:
        ran = self._run(self._work.files(draft))
        if failure := failure_of(ran.trial, self.hang.report):
            return failure
        why = self._work.shortfall(draft, self._notes_before, ran.notes)
        return Failure("failed", why) if why else None

    def make(self, name: str, draft: Draft) -> Cure:
        change = f"In {draft.source.path}, {draft.change}"
        cure = self._attempts.make(name, change, lambda: self._run_once(draft))
        if cure.outcome == "passed" and (failure := self._count_once(draft)):
            cure.outcome, cure.detail = failure
        if cure.outcome == "passed" and (error := checks.fatal_error(self.hang.report)):
            cure.detail += f", but the {error} that caused the hang is still raised"
            cure.hides = True
        if cure.outcome == "passed" and draft.caveat:
            cure.detail += f"; {draft.caveat}"
        return cure


def _workspace(attempts: Attempts, readable: list[str] | None) -> tuple[Workspace, list[str]]:
    """Return the workspace for a command, and the arguments that follow its script."""
    words = attempts.command
    if words[0].endswith(".py"):
        words = [active_python(), check(words), *words[1:]]
    program, *arguments = words
    program = os.path.abspath(program) if os.sep in program and "python" in program else program
    has_script = "python" in os.path.basename(program) and "".join(arguments[:1]).endswith(".py")
    script = arguments.pop(0) if has_script else ""
    if readable is not None:
        readable = [*visible.needed_by(attempts.python, [program, *arguments]), *readable]
    workspace = Workspace(attempts.runner, program, script, readable)
    if why := workspace.refusal():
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
        workspace, arguments = _workspace(attempts, readable)
        trials = _Trials(attempts, workspace, arguments)
        for name, draft in itertools.islice(edits.proposed(trials.hang), _MOST_EDITS):
            cure, source = trials.make(name, draft), draft.source
            if cure.outcome != "passed":
                yield cure
                continue
            cure.patch = diff(source.path, source.data, draft.data(), masked)
            if masked(cure.patch) != cure.patch:
                note("A line of the diff is masked, so make the edit by hand.")
            elif b"\r" in source.data or not cure.patch.isascii():
                note("A terminal may not show this diff's bytes as they are: take it from --json.")
            if not os.path.samefile(workspace.root, files.working_folder()):
                note(f"The diff's paths are relative to {workspace.root}.")
            yield cure
            return
    except HangcheckError as error:
        note(f"Edits could not be tried: {error}.")
