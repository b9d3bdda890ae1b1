"""Build a run's reports, and keep one folder on disk for each incident that was told."""

import contextlib
import glob
import itertools
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from hangcheck import __version__, files
from hangcheck.diagnose.silence import with_silence
from hangcheck.errors import ENDED
from hangcheck.model.diagnosis import Diagnosis
from hangcheck.model.job import Job
from hangcheck.model.report import FORMAT, Load, Outcome, Report
from hangcheck.monitor import deadline
from hangcheck.observe import project
from hangcheck.observe.launchers import identify_rank
from hangcheck.render.publish import Publisher
from hangcheck.render.shelf import Shelf
from hangcheck.render.view import request_lines
from hangcheck.watching.options import Options

if TYPE_CHECKING:
    from hangcheck.alerts.sender import Sender
    from hangcheck.diagnose import Verdict
    from hangcheck.monitor.examiner import Examiner
    from hangcheck.monitor.incidents import Event, Incident
    from hangcheck.monitor.loop import Monitor
    from hangcheck.watching.capture import Capture
    from hangcheck.watching.probing import Probing

_MOST_NEAR_FILES = 500
_NEAR_FILES_SECONDS = 3.0
"""A folder near the script may hold millions of data files."""
_LARGEST_SCRIPT = 12_000
_PUBLISH_SECONDS = 120.0
_MAY_BE_BUFFERED = (
    "The program's stdout is not a terminal, so matching lines may still be in its buffer. "
    "Use `python -u` or `flush=True`."
)


def publisher_for(options: Options) -> Publisher:
    return Publisher(
        options.out, options.json, options.junit, options.redact, options.show_all, options.quiet
    )


def with_evidence(report: Report, verdict: "Verdict", examiner: "Examiner", code: bool) -> Report:
    report.diagnosis, report.snapshot = verdict.diagnosis, verdict.snapshot
    report.dumps = dict(examiner.evidence.collector.dumps)
    sources, modules = examiner.observer.files, examiner.evidence.modules
    examiner.observer.note_secrets_in([*verdict.snapshot.sources, *modules.values()])
    if modules:
        report.project = project.gather(verdict.snapshot, modules, sources, code)
    scripts = [
        s
        for s in sources.scripts
        if os.path.relpath(s, sources.cwd) in verdict.snapshot.sources
        or s in verdict.snapshot.sources
    ]
    # The one file with frames may be a private one, which is not among the code.
    saved = report.project.code if report.project else {}
    if (
        len(scripts) == 1
        and len(text := "\n".join(sources.source(scripts[0]).lines)) <= _LARGEST_SCRIPT
    ):
        report.script = text if f"{text}\n" in saved.values() else ""
    return report


class Reporter:
    def __init__(
        self,
        command: list[str],
        options: Options,
        started: float,
        monitor: "Monitor",
        capture: "Capture | None" = None,
        probing: "Probing | None" = None,
    ) -> None:
        self._command, self._options, self._started = command, options, started
        self._monitor, self._capture, self._probing = monitor, capture, probing
        self.publisher = publisher_for(options)
        self.told: dict[Incident, tuple[Report, Publisher]] = {}
        """The report of each incident that was told, and has not been cleared."""
        self.sender: Sender | None = None
        self._announced: dict[Incident, tuple[str, str, str, str]] = {}
        """What the last event of each open incident has said, but for the event's name."""
        self._shelf = Shelf()

    @property
    def interrupted(self) -> Report | None:
        """The report that Ctrl-C led to, which is the run's result if the program then exits."""
        return next((r for r, _ in self.told.values() if r.outcome == "interrupted"), None)

    def blank(self, outcome: Outcome, seconds: float | None = None) -> Report:
        elapsed = round(time.time() - self._started if seconds is None else seconds, 3)
        report = Report(FORMAT, outcome, None, __version__, self._command, self._started, elapsed)
        report.output = self._capture.text() if self._capture and self._options.capture else None
        return report

    def build(
        self, outcome: Outcome, verdict: "Verdict | None", seconds: float | None = None
    ) -> Report:
        report, monitor = self.blank(outcome, seconds), self._monitor
        # The first check cannot tell progress, and takes it for granted.
        schedule = monitor.schedule
        since = time.monotonic() - min(schedule.last_progress, schedule.stillness.last_ran)
        report.last_progress = round(time.time() - since, 3)
        report.exit_status = ENDED if outcome in ("hung", "stalled", "timeout") else None
        if verdict:
            report.snapshot = verdict.snapshot  # The stacks are worth having if a rule fails.
            monitor.examine(lambda e: with_evidence(report, verdict, e, self._options.with_code))
            self.publisher.secrets |= monitor.examiner.observer.secrets
            report.job = monitor.examine(lambda _: _job(verdict))
        report.load = [_load(pid, list(each)) for pid, each in monitor.load.samples.items()]
        self._add_probed(report)
        if outcome == "hung" and report.diagnosis and report.diagnosis.stuck:
            report.diagnosis.was_ended_for_a_part = report.diagnosis.certainty != "proven"
            report.diagnosis.certainty, report.diagnosis.doubts = "proven", []
        if report.diagnosis is None:
            why = f"{type(monitor.failure).__name__}: {monitor.failure}" if monitor.failure else ""
            summary = f"hangcheck could not examine the program ({why})."
            report.diagnosis = Diagnosis("unknown", "unknown", summary)
        return report

    def _add_probed(self, report: Report) -> None:
        if probing := self._probing:
            self._monitor.survive(lambda: probing.add_to(report))

    def _file_under(self, incident: "Incident", report: Report) -> Publisher:
        """Return a publisher that replaces the incident's earlier report, at the same path."""
        publisher = publisher_for(self._options)
        publisher.secrets |= self.publisher.secrets
        publisher.reuse = self.told[incident][1].folder if incident in self.told else ""
        self.told[incident] = (report, publisher)
        return publisher

    def _add_silence(self, report: Report) -> None:
        """Say which sign or rhythm has stopped. A job's report gets this after its merge."""
        silence = self._monitor.silence(is_stalled=report.outcome == "stalled")
        if not silence or not report.diagnosis or report.outcome == "hung":
            return
        report.silence, report.last_progress = silence, silence.last or self._started
        # The report is about the moment of the verdict, and gathering evidence took a while.
        until_verdict = round(self._started + report.seconds - report.last_progress, 3)
        silence.seconds = max(0.0, min(silence.seconds, until_verdict))
        report.diagnosis = with_silence(report.diagnosis, silence, self._started)
        # Before a program is ended, its buffers are flushed. A notice leaves them alone.
        if report.outcome == "observed" and self._options.progress and not os.isatty(1):
            report.diagnosis.doubts = [_MAY_BE_BUFFERED, *report.diagnosis.doubts]

    def publish(self, incident: "Incident", report: Report, show: bool = True) -> None:
        self._add_silence(report)
        with deadline.within(_PUBLISH_SECONDS):
            self._file_under(incident, report).publish(report, show)
        self._announce(incident)

    def tell_likely_hang(self, incident: "Incident", report: Report) -> None:
        self._add_silence(report)
        publisher, monitor = self._file_under(incident, report), self._monitor
        seconds = report.silence.seconds if report.silence else monitor.seconds_without_progress
        monitor.examine(lambda _: publisher.notice(report, seconds, self._options.stall))
        self._announce(incident)

    def tell(self, event: "Event") -> None:
        """Deal with an event of a program that is left running, or with an incident's end."""
        incident, verdict = event.incident, event.verdict
        if event.name in ("cleared", "ended"):
            self._close(event)
        elif verdict is None or (event.reason == "likely_set" and incident in self.told):
            return  # More have joined a hang that is known, which is no news for a person.
        elif event.actors or event.reason == "hung":
            self._tell_stuck_set(event, self._with_stacks(verdict))
        elif not self.told:
            self.tell_likely_hang(incident, self.build("observed", self._with_stacks(verdict)))

    def _with_stacks(self, verdict: "Verdict") -> "Verdict":
        return self._monitor.examine(lambda examiner: examiner.evidence.gather(verdict)) or verdict

    def _tell_stuck_set(self, event: "Event", verdict: "Verdict") -> None:
        report = self.build("observed", verdict)
        publisher = self._file_under(event.incident, report)

        def tell(_: "Examiner") -> None:
            report.diagnosis = verdict.about(event.actors)
            publisher.stuck(report, may_end=verdict.snapshot.origin == "run")

        self._monitor.examine(tell, _PUBLISH_SECONDS)
        self._announce(event.incident)

    def _announce(self, incident: "Incident") -> None:
        """Send the event of a report that has just been saved, or could not be."""
        publisher = self.told[incident][1]
        if (found := publisher.diagnosis) is None:
            return
        earlier = self._announced.get(incident)
        # Whoever pairs an incident's events does so by this, even if the diagnosis has changed.
        fingerprint = earlier[0] if earlier else found.fingerprint
        summary = " ".join([found.summary, *(f"Held up: {t}." for t in request_lines(found)[:1])])
        folder = publisher.folder and os.path.abspath(publisher.folder)
        self._announced[incident] = news = (fingerprint, found.kind, summary, folder)
        self._shelf.add(fingerprint, publisher.folder)
        if self.sender:
            self.sender.send("updated" if earlier else "opened", *news)

    def _close(self, event: "Event") -> None:
        if event.name == "cleared" and event.incident in self.told:
            self._monitor.survive(self.told.pop(event.incident)[1].clear)
        if (news := self._announced.pop(event.incident, None)) and self.sender:
            self.sender.send(event.name, *news)

    def write_exit(self, outcome: Outcome, status: int) -> Report:
        """Write the result of a program that has exited by itself."""
        report = self.interrupted or self.blank(outcome)
        if self.told and not self.interrupted:
            first, _ = next(iter(self.told.values()))
            report.diagnosis, report.snapshot = first.diagnosis, first.snapshot
            report.silence = first.silence
        report.exit_status = status
        self._add_probed(report)
        if report.output and self._options.redact and (self._options.json or self._options.junit):
            with contextlib.suppress(deadline.OutOfTime), deadline.within(_NEAR_FILES_SECONDS):
                for secrets in _secrets_near(self._command):
                    self.publisher.secrets |= secrets
        self.publisher.write_requested(report)
        if self._options.predict and not self._options.quiet:
            self.publisher.tell_risks(self.publisher.masked(report).risks)
        return report


def _secrets_near(command: list[str]) -> Iterator[set[str]]:
    """Yield the secrets of each source file near the program's script, the nearest first.

    A program that has exited cannot be asked which modules it had loaded.
    """
    from hangcheck.observe.files import Files
    from hangcheck.observe.source.secrets import secrets_in_source

    scripts = [word for word in command if word.endswith(".py")][:1]
    folder = glob.escape(os.path.dirname(scripts[0])) if scripts else ""
    patterns = (os.path.join(folder, each) for each in ("*.py", "*/*.py", "*/*/*.py"))
    paths = itertools.chain(scripts, *map(glob.iglob, patterns))
    sources = map(Files(files.working_folder()).source, itertools.islice(paths, _MOST_NEAR_FILES))
    return map(secrets_in_source, sources)


def _load(pid: int, samples: list[tuple[float, int, int]]) -> Load:
    steps = list(itertools.pairwise(samples))
    cpu = [max(0.0, (new[1] - old[1]) / 1e9 / max(new[0] - old[0], 0.1)) for old, new in steps]
    times, memory = [round(new[0], 1) for _, new in steps], [new[2] >> 20 for _, new in steps]
    return Load(pid, times, [round(each, 2) for each in cpu], memory)


def _job(verdict: "Verdict") -> Job | None:
    """A rank's report can be merged later, whether or not it was run with --job."""
    identity = identify_rank(os.environ, os.getpid())
    return identity and identity.job(verdict.as_rank(identity.rank))
