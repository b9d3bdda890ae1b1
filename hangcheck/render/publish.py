"""Put a report where it is wanted: the terminal, its folder, and the files that were asked for."""

import contextlib
import os
import re
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from hangcheck import console, files
from hangcheck.durations import format_duration
from hangcheck.errors import HangcheckError, reason
from hangcheck.model import codec
from hangcheck.model.diagnosis import Diagnosis
from hangcheck.model.project import Findings
from hangcheck.model.races import Risk
from hangcheck.model.report import Report
from hangcheck.model.secrets import secret_values
from hangcheck.render import findings, formats, github, junit, private, shelf, text, view
from hangcheck.render.redact import local_redactor, redact
from hangcheck.render.saved import load_report

DEFAULT_FOLDER = "hangcheck-reports"
_PROBED = "-check"


def _program(command: list[str]) -> str:
    for word, following in zip(command, [*command[1:], ""], strict=False):
        if word.partition("::")[0].endswith((".py", ".ipynb")):
            return os.path.splitext(os.path.basename(word.partition("::")[0]))[0]
        if "python" in os.path.basename(command[0]) + " ".join(command[1:4]):
            if found := re.fullmatch(r"-[bBdEiIOPqsSuv]*([mc])(.*)", word, re.DOTALL):
                text = found[2] or following
                imported = re.findall(r"\b(?:import|from) +(\w+)", text)[:1]
                return text if found[1] == "m" else "-".join(["inline", *imported])
    return os.path.basename(command[0]) if command else ""


def _slug(command: list[str]) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", _program(command))[:40].strip("-.") or "report"


def _as_json(report: Report, path: str | None) -> str:
    """On stdout the program's own output comes first, so there the report is the last line."""
    return "\n" + codec.dumps(report, indent=None) if path == files.STDOUT else codec.dumps(report)


def _wrapped(words: str) -> str:
    return textwrap.fill(words, console.width(2), break_on_hyphens=False)


@dataclass
class Publisher:
    """A failure to write is told in a line, and never stops the rest."""

    out: str | None = None
    json: str | None = None
    junit: str | None = None
    masking: bool = True
    everything: bool = False
    quiet: bool = False
    secrets: set[str] = field(default_factory=lambda: secret_values(os.environ))
    folder: str = ""
    """The folder last saved."""
    reuse: str = ""
    """The folder of an earlier report of the same hang, whose path the user has been given."""
    suffix: str = ""
    """What a new folder's name ends in."""
    diagnosis: Diagnosis | None = None
    """That of the report last saved, masked."""
    _saved: Report | None = None

    def masked(self, report: Report) -> Report:
        """As it may be saved: with no secret, and no more of the user's text than was asked for."""
        return private.shown_only(redact(report, self.secrets) if self.masking else report)

    def _write(self, path: str, content: Callable[[], str | bytes]) -> bool:
        try:
            files.write_atomically(path, content())
        except OSError as error:
            console.complain(f"cannot write {path}: {reason(error)}")
            return False
        return True

    def write_json(self, report: Report, path: str) -> None:
        self._write(path, lambda: codec.dumps(self.masked(report), indent=None))

    def write_requested(self, report: Report, is_masked: bool = False) -> None:
        report = report if is_masked else self.masked(report)
        if self.json:
            self._write(self.json, lambda: _as_json(report, self.json))
        if self.junit:
            self._write(self.junit, lambda: junit.render(report))

    def _new_folder(self, report: Report) -> str:
        if os.path.isdir(self.reuse):
            folder, self.reuse = self.reuse, ""
            return folder
        parent = self.out or DEFAULT_FOLDER
        name = os.path.join(parent, f"{time.strftime('%Y%m%d-%H%M%S')}-{_slug(report.command)}")
        name += self.suffix
        try:
            for number in range(1, 100_000):
                with contextlib.suppress(FileExistsError):
                    os.makedirs(folder := name if number == 1 else f"{name}-{number}", 0o700)
                    files.give_to_caller(folder)
                    files.write_atomically(os.path.join(folder, ".gitignore"), "*\n")
                    return folder
        except OSError as error:
            console.complain(f"cannot save the report in {parent}: {reason(error)}")
        return ""

    def _fill(self, report: Report) -> None:
        self.diagnosis = report.diagnosis
        if not self.folder:
            return
        parent = os.path.dirname(self.folder)
        found = report.findings or findings.of(findings.key(report.diagnosis), parent)
        self._saved = report = replace(report, findings=found)
        rendered = formats.folder_files(report)
        if found:
            self._write(os.path.join(self.folder, findings.NAME), lambda: codec.dumps(found))
        for name in sorted(rendered, key=lambda name: name != "report.json"):
            if not self._write(os.path.join(self.folder, name), rendered[name].__str__):
                return
        self._write(
            os.path.join(self.folder, "report.zip"), lambda: formats.packed(report, rendered)
        )

    def save(self, report: Report) -> Report:
        """Save a report's folder, and return the report as saved."""
        report = self.masked(report)
        self.folder = self._new_folder(report)
        self._fill(report)
        return report

    def add_findings(self, new: Findings, report: Report | None = None) -> None:
        """To each saved report of that hang; if there is none, this one is saved with them."""
        parent, self.folder = self.out or DEFAULT_FOLDER, ""
        new = local_redactor(self.secrets).value(new) if self.masking else new
        known = findings.merged(findings.of(new.hangs[0], parent), new)
        same = [f for f in findings.folders(parent) if findings.key_of_folder(f) in known.hangs]
        for self.folder in reversed(same):
            with contextlib.suppress(HangcheckError):
                self._fill(replace(load_report(self.folder), findings=known))
        if report and not same:
            self.save(replace(report, findings=known))

    def view(self, report: Report, fd: int, headline: str = "") -> str:
        width, colour = console.width(fd), console.uses_colour(fd)
        return text.render(report, width, colour, self.everything, self.folder, headline)

    def publish(self, report: Report, show: bool = True) -> None:
        report = self.masked(report)
        self.write_requested(report, is_masked=True)
        self.folder = self._new_folder(report)
        if show and not self.quiet:
            console.say("\n" + self.view(report, 2))
        self._fill(report)
        if show:
            self.tell_github(report)

    def answer(self, report: Report) -> None:
        """On stdout, and before the files are made, which takes longer."""
        report = self.masked(report)
        self.folder = self._new_folder(report)
        try:
            console.show(self.view(report, 1))
        finally:
            self.write_requested(report, is_masked=True)
            self._fill(report)

    def answer_once(self, report: Report) -> None:
        """A probe asks again every few seconds, so it replaces its last report of the same hang."""
        parent = self.out or DEFAULT_FOLDER
        groups, _ = shelf.groups(parent) if os.path.isdir(parent) else ([], [])
        name = report.diagnosis.fingerprint if report.diagnosis else ""
        own = (g.report for g in groups if g.fingerprint == name and g.report.endswith(_PROBED))
        self.reuse, self.suffix = next(own, ""), _PROBED
        self.answer(report)

    def tell_github(self, report: Report) -> None:
        if github.is_active() and report.diagnosis:
            workspace = os.environ.get("GITHUB_WORKSPACE", "")
            console.say(github.annotation(report, files.working_folder(), workspace))
            github.add_summary(report)

    def tell_risks(self, risks: list[Risk]) -> None:
        """Show the risks that --predict found. The caller must have masked them."""
        console.say(text.render_risks(risks, console.width(2), console.uses_colour(2)))
        self.annotate_risks(risks)

    def annotate_risks(self, risks: list[Risk]) -> None:
        for risk in risks if github.is_active() else ():
            workspace = os.environ.get("GITHUB_WORKSPACE", "")
            console.say(github.warning(risk, files.working_folder(), workspace))

    def notice(self, report: Report, quiet_for: float, stall: float | None) -> None:
        """A likely hang: say so, and save a report that may yet be cleared."""
        report = self.save(report)
        if self.quiet:
            return
        advice = "Use --stall to end such runs."
        if report.silence and report.silence.step is not None:
            # --stall leaves a program alone if it computes, as this one may.
            advice = "Use --progress with --stall to end such runs."
        elif stall:
            advice = f"--stall ends it after {format_duration(stall)} without progress."
        headline = view.headline(report)
        if not report.silence:
            headline += f" · no progress for {format_duration(quiet_for)}"
        last = f"hangcheck: still watching, since the program may yet go on. {advice}"
        console.say(f"\n{self.view(report, 2, headline)}\n{_wrapped(last)}")

    def stuck(self, report: Report, may_end: bool = True) -> None:
        """A stuck set in a program that goes on: say so, and save its report."""
        report = self.masked(report)
        self.folder = self._new_folder(report)
        is_proven = bool(report.diagnosis and report.diagnosis.stuck)
        ending = (
            "The rest of the program still runs, so it was left alone (--end-if-stuck ends it)."
        )
        if not is_proven:
            ending = "This wait may yet end, so the program was left alone."
        if not may_end:
            ending = "The program was left alone, and is still being watched."
        if not self.quiet:
            console.say(f"\n{self.view(report, 2)}\n\n{_wrapped(ending)}")
        self._fill(report)
        if is_proven:
            self.tell_github(report)

    def clear(self) -> None:
        """The wait is over. Its report stays, since it may be all that explains what happened."""
        if self._saved and os.path.isdir(self.folder):
            self._fill(replace(self._saved, cleared=round(time.time(), 3)))
            if not self.quiet:
                console.complain(f"that wait is over, so {self.folder}/ is marked as cleared")
        self.folder, self._saved = "", None
