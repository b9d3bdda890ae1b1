"""Keep out of a report whatever of the user's text `report.md` does not show.

The diagnosis reads much more source than a reader needs. People read the Markdown, and then attach
the zip. So the Markdown is made first, and decides what the other formats may hold.
"""

import functools
import re
from dataclasses import replace
from typing import TypeVar

from hangcheck.console import plain, plain_lines
from hangcheck.model import paths
from hangcheck.model.diagnosis import Blame, Diagnosis, Place
from hangcheck.model.leads import Leads
from hangcheck.model.report import Report
from hangcheck.model.snapshot import Death, Frame, Loop, PastEvent, Process, Snapshot, Task, Thread
from hangcheck.render import markdown

Shown = TypeVar("Shown", bound=Blame)
Party = TypeVar("Party", Thread, Task)
_WORD = re.compile(r"\w+")


class _Trimmer:
    def __init__(self, report: Report) -> None:
        # The timeline is left out, since it quotes whatever the snapshot is allowed to keep.
        self._page = markdown.render(report, with_timeline=False)
        self._words = set(_WORD.findall(self._page.replace("\\_", "_")))
        self._whole = set(report.project.code if report.project else ())
        """The files that the user has asked to be saved."""
        self.text = functools.cache(self._text)
        self.has_words = functools.cache(self._has_words)

    def _text(self, text: str) -> str:
        """A line, as far as the page shows it."""
        text = text[: markdown.LONGEST_LINE]
        return text if plain(text.strip()) in self._page and self.has_words(text) else ""

    def output(self, output: str) -> str:
        """A page that is nearly full leaves the program's output out."""
        return output if plain_lines(output).rstrip("\n") in self._page else ""

    def _has_words(self, expression: str) -> bool:
        return self._words.issuperset(
            w for w in _WORD.findall(plain(expression)) if not w.isdigit()
        )

    def _name(self, name: str) -> str:
        return name if self._whole or self.has_words(name) else ""

    def frame(self, frame: Frame) -> Frame:
        if frame.module or frame.file in self._whole:
            if not frame.statement and not frame.locals:
                return frame
            return replace(frame, statement=self._name(frame.statement), locals=self._locals(frame))
        loop = frame.loop
        return replace(
            frame,
            source=self.text(frame.source),
            refs={name: key for name, key in frame.refs.items() if self.has_words(name)},
            loop=loop and self._loop(loop),
            locals=self._locals(frame),
        )

    def _loop(self, loop: Loop) -> Loop:
        values = {
            n: v for n, v in loop.values.items() if plain(v) in self._page and self.has_words(v)
        }
        variables = list(filter(self.has_words, loop.variables))
        test = self.text(loop.test)
        return replace(loop, variables=variables, test=test, values=values if test else {})

    def _locals(self, frame: Frame) -> dict[str, str]:
        return {n: v for n, v in frame.locals.items() if plain(f"{n} = {v}") in self._page}

    def _frames(self, frames: list[Frame]) -> list[Frame]:
        return list(map(self.frame, frames))

    def _cause(self, cause: str) -> str:
        """An exception that the page leaves out keeps only its type."""
        return cause if all(map(self.has_words, cause.splitlines())) else cause.partition(":")[0]

    def command(self, words: list[str]) -> list[str]:
        """A very long one is cut short on the page."""
        return [word if all(map(self.has_words, word.split("\n"))) else "…" for word in words]

    def _death(self, death: Death) -> Death:
        earlier = [
            replace(each, cause=self._cause(each.cause), frames=self._frames(each.frames))
            for each in death.earlier
        ]
        return replace(
            death,
            cause=self._cause(death.cause),
            frames=self._frames(death.frames),
            names=list(filter(self._name, death.names)),
            earlier=earlier,
        )

    def _event(self, event: PastEvent) -> PastEvent:
        return replace(
            event,
            actor=self._name(event.actor),
            cause=self._cause(event.cause),
            frames=self._frames(event.frames),
            names=list(filter(self._name, event.names)),
        )

    def _party(self, party: Party) -> Party:
        request = party.request and replace(party.request, name=self._name(party.request.name))
        return replace(party, frames=self._frames(party.frames), request=request)

    def _process(self, process: Process) -> Process:
        threads = [
            replace(self._party(t), started=t.started and self.frame(t.started))
            for t in process.threads
        ]
        if fork := process.fork:
            lost = [replace(each, frames=self._frames(each.frames)) for each in fork.lost]
            fork = replace(fork, frames=self._frames(fork.frames), lost=lost)
        objects = {
            key: replace(obj, name=self._name(obj.name), kept_as=self._name(obj.kept_as))
            for key, obj in process.objects.items()
            if obj.name or obj.kept_as
        }
        return replace(
            process,
            argv=self.command(process.argv),
            threads=threads,
            tasks=list(map(self._party, process.tasks)),
            objects=process.objects | objects,
            fork=fork,
            deaths=list(map(self._death, process.deaths)),
            past=list(map(self._event, process.past)),
            globals={name: key for name, key in process.globals.items() if self._name(name)},
        )

    def snapshot(self, snapshot: Snapshot) -> Snapshot:
        sources = {
            file: lines
            if file in self._whole
            else {number: text for number, line in lines.items() if (text := self.text(line))}
            for file, lines in snapshot.sources.items()
        }
        sites = [
            site
            for site in snapshot.sites
            if site.file in self._whole or self.has_words(f"{site.function} {site.target}")
        ]
        processes = list(map(self._process, snapshot.processes))
        # The leads refer to one another, so they are kept whole or not at all.
        files = {each.file for each in snapshot.leads.statements if not each.module}
        files |= {need.file for need in snapshot.leads.needs if not paths.library_module(need.file)}
        leads = snapshot.leads if files <= self._whole else Leads()
        return replace(snapshot, processes=processes, sources=sources, sites=sites, leads=leads)

    def _place(self, place: Place | None) -> Place | None:
        return place and replace(place, source=self.text(place.source))

    def _lines(self, place: Shown) -> Shown:
        context = {number: self.text(line) for number, line in place.context.items()}
        return replace(place, source=self.text(place.source), context=context)

    def diagnosis(self, found: Diagnosis) -> Diagnosis:
        blame, suspects = found.blame and self._lines(found.blame), map(self._lines, found.suspects)
        rows = {
            name: [replace(row, place=self._place(row.place)) for row in getattr(found, name)]
            for name in ("chain", "groups", "stuck", "others")
        }
        return replace(found, blame=blame, suspects=list(suspects), **rows)  # type: ignore[arg-type]


def _last_output(output: str) -> str:
    """Return the end of the output from a line's start, so that no secret is cut in two."""
    tail = output[-markdown.MOST_OUTPUT :]
    return output if tail == output else tail.partition("\n")[2] or tail


def shown_only(report: Report) -> Report:
    """The report with no text of the user's but what its Markdown shows, and `project.code`."""
    report = replace(report, output=report.output and _last_output(report.output))
    if report.snapshot is None and report.diagnosis is None:
        return report
    trimmer, project = _Trimmer(report), report.project
    if project and not project.code:  # Its first word is always plain `python` or a program's name.
        project = replace(
            project, command=project.command[:1] + trimmer.command(project.command[1:])
        )
    return replace(
        report,
        command=trimmer.command(report.command),
        project=project,
        output=report.output and trimmer.output(report.output),
        diagnosis=report.diagnosis and trimmer.diagnosis(report.diagnosis),
        snapshot=report.snapshot and trimmer.snapshot(report.snapshot),
    )


def without_code(report: Report) -> Report:
    """The report as it would have been saved without `--code`, and with no script or diff."""
    project, findings = report.project, report.findings
    if project:
        project = replace(project, code={}, left_out=[*project.left_out, *project.code])
    findings = findings and replace(findings, script="", script_rate="", patch="")
    return shown_only(replace(report, project=project, findings=findings, script=""))
