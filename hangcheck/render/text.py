"""The terminal view: the answer first, on one screen."""

import re
import textwrap

from hangcheck.console import inert, plain
from hangcheck.model import paths
from hangcheck.model.diagnosis import Blame, Diagnosis, State, Suspect
from hangcheck.model.races import Risk
from hangcheck.model.report import Report
from hangcheck.render import view

Line = list[tuple[str, str]]
"""Pieces of text, each with its style."""

_ROWS, _GROUPS, _FRAMES, _DEEPEST = 10, 5, 5, 8
_LISTED = 5
_SCREEN = 23
"""Lines above the prompt. A job's verdict gives up its blank ones to fit."""
_STYLES: dict[State, str] = {
    "stuck for good": "bold red",
    "partly stuck for good": "bold red",
    "likely stuck": "bold yellow",
    "maybe stuck": "bold",
    "still working": "bold green",
    "nothing is stuck": "bold green",
}


class _Page:
    def __init__(self, width: int) -> None:
        self.width = width
        self.lines: list[Line] = []

    def add(self, *pieces: tuple[str, str], fit: bool = True) -> None:
        room, line = self.width if fit else 10_000, []
        for text, style in pieces:
            text = plain(text).expandtabs(4)
            if room > 0:
                line.append((text if len(text) <= room else text[: room - 1] + "…", style))
            room -= len(text)
        self.lines.append(line)

    def flow(self, lead: str, *pieces: tuple[str, str]) -> None:
        """Styled text that wraps between words, and goes on beneath its own start."""
        line: Line = [(lead, "dim")]
        used, hang = len(lead), " " * min(len(lead) + 2, self.width // 2)
        for text, style in pieces:
            for word in re.findall(r" *[^ ]+", plain(text).expandtabs(4)):
                if used + len(word) > self.width and len(line) > 1:
                    self.lines.append(line)
                    line, used, word = [(hang, "")], len(hang), word.lstrip()
                if len(line) > 1 and line[-1][1] == style:
                    line[-1] = (line[-1][0] + word, style)
                else:
                    line.append((word, style))
                used += len(word)
        self.lines.append(line)

    def prose(self, text: str, indent: str = "", style: str = "") -> None:
        lines = textwrap.wrap(
            plain(text),
            self.width,
            initial_indent=indent,
            subsequent_indent=indent * 2,
            break_on_hyphens=False,
            break_long_words=False,
        )
        self.lines += [[(line, style)] for line in lines]

    def section(self, title: str, items: list[str]) -> None:
        if items:
            self.heading(title)
            for item in items:
                self.prose(item, "  ")

    def heading(self, title: str) -> None:
        self.lines += [[], [(title, "bold")]]


def _blame(page: _Page, blame: Blame) -> None:
    page.add()
    where = f" in {blame.function}" if blame.function else ""
    page.flow("  ", (str(blame), "bold cyan"), (where, ""))
    near = {
        n: blame.context[n]
        for n in (blame.line - 1, blame.line)
        if blame.context.get(n, "").strip()
    }
    _source(page, near or ({blame.line: blame.source} if blame.source else {}), blame.line)


def _source(page: _Page, lines: dict[int, str], marked: int) -> None:
    margin = min((len(text) - len(text.lstrip()) for text in lines.values()), default=0)
    for number, text in lines.items():
        own = number == marked
        gutter = f"  {'▶' if own else ' '} {number:>{len(str(max(lines)))}} │ "
        page.add((gutter, "red" if own else "dim"), (text[margin:], "bold" if own else "dim"))


def _suspects(page: _Page, suspects: list[Suspect], blame: Blame | None, everything: bool) -> None:
    """Only the likeliest gets its source lines, so that the verdict stays on one screen."""
    page.heading("Suspects")
    for suspect in suspects:
        place = paths.at(_short(suspect.file), suspect.line)
        title = ((place, "cyan"), (view.suspect_title(suspect), "bold"))
        page.flow("  ", *title, (f": {suspect.why}", ""))
        if (everything or suspect is suspects[0]) and str(suspect) != str(blame):
            _source(page, view.source_lines(suspect), suspect.line)


def _chain(page: _Page, diagnosis: Diagnosis, everything: bool) -> None:
    page.heading("Who waits for whom")
    rows = list(zip(diagnosis.chain, view.depths(diagnosis.chain), strict=True))
    # However long the chain, each place in the user's code at which someone is stuck is shown.
    places = {str(link.place): index for index, (link, _) in reversed(list(enumerate(rows)))}
    kept = [row for i, row in enumerate(rows) if everything or i < _ROWS or i in places.values()]
    for link, depth in kept:
        lead = "  " + ("   " * (min(depth, _DEEPEST) - 1) + "└─ " if depth else "")
        if not link.label:
            page.flow(lead, (link.text, "yellow"))
            continue
        place = f"  {paths.at(_short(link.place.file), link.place.line)}" if link.place else ""
        page.flow(lead, (view.link_label(link), "bold"), (place, "cyan"), (f"  {link.text}", ""))
    if len(rows) > len(kept):
        page.add((f"  … and {len(rows) - len(kept)} more", "dim"))


def _short(file: str) -> str:
    return file if len(file) <= 40 else "…/" + "/".join(file.split("/")[-2:])


def _ranks(page: _Page, diagnosis: Diagnosis, everything: bool) -> None:
    page.heading("Ranks")
    for group in diagnosis.groups if everything else diagnosis.groups[:_ROWS]:
        ranks = (
            group.ranks
            if len(group.ranks) < 40 or everything
            else f"{group.ranks[:30].rpartition(',')[0]},… ({group.count})"
        )
        place = f" at {paths.at(_short(group.place.file), group.place.line)}" if group.place else ""
        lead = f"  {'▶' if group.culprit else ' '} "
        page.flow(lead, (ranks, "bold"), (f"  {group.text}{place}", ""))


def _folded_stacks(page: _Page, groups: list[view.StackGroup]) -> None:
    for group in groups:
        page.add((f"  {group.title}", "bold"))
        rows: list[Line] = []
        for user, frames in group.runs:
            if user:
                rows += [
                    [(f"    {view.frame_title(f)}", "cyan"), (f"  {f.source}", "")] for f in frames
                ]
            else:
                more = f" and {len(frames) - 1} more in libraries" if len(frames) > 1 else ""
                name = f"{frames[0].module or frames[0].file}.{frames[0].name}"
                rows.append([(f"    {name}{more}", "dim")])
        for row in rows[:_FRAMES]:
            page.add(*row)


def _stacks(page: _Page, report: Report, everything: bool) -> int:
    """Add the stacks worth the room, and return how many threads are left unseen."""
    groups = view.stack_groups(report)
    if everything and groups:
        page.heading("Stacks, innermost frame first")
        for group in groups:
            page.add((f"  {group.title}", "bold"), fit=False)
            own = {view.frame_title(frame) for frame in group.frames if frame.user}
            for line in group.lines():
                page.add((f"    {line}", "cyan" if line in own else "dim"), fit=False)
        return 0
    shown = []
    is_dump = report.snapshot is not None and report.snapshot.origin == "dump"
    if report.diagnosis and (report.diagnosis.kind == "unknown" or is_dump):
        shown = [group for group in groups if group.frames][:_GROUPS]
    if shown:
        page.heading("Stacks, innermost frame first")
        _folded_stacks(page, shown)
    named = {row.actor for row in report.diagnosis.others} if report.diagnosis else set()
    unseen = (g for g in groups if not g.in_chain and not any(g is s for s in shown))
    return sum(key not in named for group in unseen for key in group.keys)


def _lay_out(
    report: Report, width: int, everything: bool, folder: str, headline: str
) -> list[Line]:
    page, diagnosis = _Page(width), report.diagnosis
    style = _STYLES[diagnosis.state if diagnosis else "nothing is stuck"]
    page.flow("", ("hangcheck:", "bold"), (f" {headline or view.headline(report)}", style))
    if diagnosis is None:
        return page.lines + (_risks(report.risks, width) if report.risks else [])
    page.add()
    page.prose(diagnosis.summary)
    if diagnosis.blame:
        _blame(page, diagnosis.blame)
    page.section("Held up", view.request_lines(diagnosis))
    if len(diagnosis.groups) > 2 or (everything and diagnosis.groups):
        _ranks(page, diagnosis, everything)
    if diagnosis.chain and (len(diagnosis.groups) <= 4 or everything):
        _chain(page, diagnosis, everything)
    if others := view.stuck_elsewhere(diagnosis):
        page.heading("Also likely stuck")
        for label, row in others:
            place = f"  {paths.at(_short(row.place.file), row.place.line)}" if row.place else ""
            page.flow("  ", (label, "bold"), (place, "cyan"), (f"  {row.text}", ""))
    if suspects := diagnosis.suspects if everything else view.news(diagnosis):
        _suspects(page, suspects, diagnosis.blame, everything)
    evidence = diagnosis.evidence[0 if everything else diagnosis.restated :]
    page.section("Evidence", evidence if everything else evidence[:3])
    page.section("How it came about", view.shaking_lines(report))
    page.section("Fix", view.fix_lines(diagnosis))
    doubts = diagnosis.doubts if everything else [] if diagnosis.stuck else diagnosis.doubts[:2]
    page.section(view.doubts_title(diagnosis), doubts)
    for title, lines in view.tracebacks(report) if everything else ():
        page.heading(title)
        for line in lines:
            page.add((f"  {line}", ""), fit=False)
    hidden = _stacks(page, report, everything)
    page.section("Notes", report.snapshot.notes if report.snapshot else [])
    last = [f"{hidden} other stack{'s' * (hidden > 1)} not shown (--all)."] if hidden else []
    last += [f"Full report: {folder}/"] if folder else []
    if folder and report.project and (code := list(report.project.code)):
        shown = code if everything else code[:_LISTED]
        more = f" and {len(code) - len(shown)} more (--all)" * (len(code) > len(shown))
        last.insert(-1, f"The report has your code, masked: {', '.join(shown)}{more}.")
    if last:
        page.add()
        for part in [" ".join(last)] if len(" ".join(last)) <= width else last:
            page.flow("", (part, "dim"))
    if diagnosis.groups and not everything and len(page.lines) > _SCREEN:
        return page.lines[:2] + list(filter(None, page.lines[2:]))
    return page.lines


def paint(text: str, style: str) -> str:
    from rich.color import ColorSystem
    from rich.style import Style

    return Style.parse(style).render(text, color_system=ColorSystem.STANDARD) if style else text


def render(
    report: Report,
    width: int = 100,
    colour: bool = False,
    everything: bool = False,
    folder: str = "",
    headline: str = "",
) -> str:
    """Return the report as a terminal shows it. `headline` replaces its usual first line."""
    return _joined(_lay_out(report, width, everything, folder, headline), colour)


def render_risks(risks: list[Risk], width: int = 100, colour: bool = False) -> str:
    return _joined(_risks(risks, width), colour)


def _risks(risks: list[Risk], width: int) -> list[Line]:
    page = _Page(width)
    count = f"{len(risks) or 'no'} risk{'s' * (len(risks) > 1)} of a hang in what this run did"
    page.flow("", ("hangcheck:", "bold"), (f" {count}", "bold yellow" if risks else ""))
    for risk in risks:
        page.add()
        page.flow("", (risk.kind, "bold"), (f"  {risk.summary}", ""))
        for line in risk.lines[:_ROWS]:
            place = paths.at(_short(line.file), line.line)
            page.add((f"  {place}", "cyan"), (f"  {line.source}", "bold"))
            page.flow("    ", (line.text, ""))
        page.flow("  ", ("Fix:", "bold"), (f" {risk.fix}", ""))
    return page.lines


def _joined(lines: list[Line], colour: bool) -> str:
    return inert(
        "\n".join(
            "".join(paint(text, style) if colour else text for text, style in line)
            for line in lines
        )
    )
