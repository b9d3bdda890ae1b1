"""Markdown to paste into an issue. It fits GitHub's limit whatever the program's size."""

import re

from hangcheck.console import plain, plain_lines
from hangcheck.model.diagnosis import Blame, Diagnosis
from hangcheck.model.project import Findings
from hangcheck.model.report import Report
from hangcheck.render import timeline, view

LIMIT = 65_536
LONGEST_LINE, MOST_OUTPUT = 300, 16_000
"""In characters. No format holds more of a line of source, or of the program's output."""
JAX_SYSTEM_FIELD = "System info (python version, jaxlib version, accelerator, etc.)"
_MOST_MOMENTS, _MOST_LOADS = 20, 6
_CODE = re.compile(r"(`[^`|]+`)")
_SPECIAL = re.compile(
    r"[\\`*\[\]<>|~&!#$]|(?<!\w)_|_(?!\w)|^[-+=]|(?:(?<=^\d)|(?<=^\d\d))[.)](?= |$)"
)
_LINKED = re.compile(r"(@|://|www(?=\.))")


def inline(text: str, most: int = 1500) -> str:
    """Text that stays text: no markup, HTML, link or mention. `Names` keep their backticks."""
    text = plain(text if len(text) <= most else text[:most] + "…")
    parts = _CODE.split(text)
    for index in range(0, len(parts), 2):
        parts[index] = _LINKED.sub("\\1\u200b", _SPECIAL.sub(r"\\\g<0>", parts[index]))
    return "".join(parts)


def fenced(text: str, language: str = "text", most: int = 6000) -> str:
    text = plain_lines(text).rstrip("\n")
    if len(text) > most:
        text = (
            text[:most].rpartition("\n")[0] + "\n… cut to fit"
            if "\n" in text[:most]
            else text[:most] + " …"
        )
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`+", text)), 0)
    return f"{fence}{language}\n{text}\n{fence}"


def table(header: list[str], rows: list[list[str]]) -> str:
    """Padded, so that it reads well as plain text too."""
    cells = [[inline(cell, 400) for cell in row] for row in (header, *rows)]
    widths = [min(max(3, *map(len, column)), 60) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _list(title: str, items: list[str]) -> list[str]:
    return (
        [f"**{title}**", "\n".join(f"- {inline(item, 600)}" for item in items[:8])] if items else []
    )


def _chain(diagnosis: Diagnosis) -> str:
    lines = []
    for link, depth in zip(diagnosis.chain, view.depths(diagnosis.chain), strict=True):
        lead = "   " * (min(depth, 12) - 1) + "└─ " if depth else ""
        words = (view.link_label(link), str(link.place or ""), link.text)
        lines.append(lead + plain("  ".join(filter(None, words))))
    return "\n".join(lines)


def _findings(found: Findings | None) -> list[str]:
    """Render the experiments' findings, which a maintainer asks for first."""
    parts = []
    if found and found.script:
        parts += [
            f"**Minimal script.** {inline(found.script_rate)}",
            fenced(found.script, "python", 12_500),
        ]
    if found:
        rows = [("Hang rate", found.rate), ("Release", found.release)]
        rows += [("Workaround", text) for text in found.workarounds[:8]]
        parts += ["\n".join(f"- **{name}:** {inline(text, 600)}" for name, text in rows if text)]
    if found and found.patch:
        parts += ["**It passes with this edit.**", fenced(found.patch, "diff")]
    return list(filter(None, parts))


def _source(place: Blame, title: str) -> str:
    lines = [
        f"{'▶' if number == place.line else ' '} {number:>4} │ {text[:LONGEST_LINE]}"
        for number, text in view.source_lines(place).items()
    ]
    return fenced("\n".join([plain(title), *lines]), most=3000)


def _verdict(report: Report) -> list[str]:
    parts, diagnosis = [f"**hangcheck: {inline(view.headline(report))}**"], report.diagnosis
    if diagnosis is None:
        risks = [f"{risk.summary} ({', '.join(map(str, risk.lines))})" for risk in report.risks]
        return parts + _list("Risks", risks)
    parts.append(inline(diagnosis.summary))
    if blame := diagnosis.blame:
        parts.append(_source(blame, f"{blame} in {blame.function}"))
    parts += _list("Held up", view.request_lines(diagnosis))
    if diagnosis.groups:
        rows = [
            [g.ranks, g.text, str(g.place or ""), "culprit" * g.culprit]
            for g in diagnosis.groups[:12]
        ]
        parts.append(table(["ranks", "what they do", "where", ""], rows))
    if diagnosis.chain:
        parts += ["**Who waits for whom**", fenced(_chain(diagnosis), most=4000)]
    parts += _list("Also likely stuck", view.stuck_lines(diagnosis))
    parts += ["**Suspects**"] * bool(diagnosis.suspects)
    for suspect in diagnosis.suspects:
        parts += [inline(suspect.why), _source(suspect, f"{suspect}{view.suspect_title(suspect)}")]
    parts += _list("How it came about", view.shaking_lines(report))
    parts += _list("Evidence", diagnosis.evidence) + _list("Fix", view.fix_lines(diagnosis))
    return parts + _list(view.doubts_title(diagnosis), diagnosis.doubts)


def _stacks(report: Report, room: int) -> list[str]:
    groups, parts = view.stack_groups(report), list[str]()
    for index, group in enumerate(groups):
        count = len(group.labels)
        title = (
            f"Stack {index + 1}: {count} thread{'s' * (count > 1)}"
            + ", on the chain" * group.in_chain
        )
        lines = (f"  {plain(line[: LONGEST_LINE + 4])}" for line in group.lines(native_frames=12))
        part = _folded(title, fenced("\n".join([plain(group.title), *lines])))
        if (room := room - _size([part])) < 200:
            parts.append(f"{len(groups) - index} more stacks are in the HTML and JSON reports.")
            break
        parts.append(part)
    return ["**Stacks**, innermost frame first", *parts] if parts else []


def _timeline(report: Report) -> list[str]:
    if not (moments := timeline.moments(report)[-_MOST_MOMENTS:]):
        return []
    story = [f"{timeline.clock(each.time)}  {each.text[:LONGEST_LINE]}" for each in moments]
    story += [timeline.load_words(load) for load in report.load[:_MOST_LOADS] if load.times]
    title = f"Timeline, up to {timeline.clock(moments[-1].time, with_date=True)}"
    return [_folded(title, fenced("\n".join(map(plain, story))))]


def _size(parts: list[str]) -> int:
    """In bytes, which is never less than however GitHub counts characters."""
    return sum(len(part.encode()) + 2 for part in parts)


def render(report: Report, limit: int = LIMIT, with_timeline: bool = True) -> str:
    system = report.snapshot.system if report.snapshot else None
    is_jax = system is not None and "jax" in system.imported
    head = ["### Description", *_findings(report.findings), *_verdict(report)]
    extras = (
        [["**Command**", fenced(view.command_line(report), "sh", 12_000)]] if report.command else []
    )
    for title, lines in reversed(view.tracebacks(report)):
        extras.insert(0, [f"**{inline(title)}**", fenced("\n".join(lines), most=20_000)])
    if report.script and not (report.findings and report.findings.script):
        extras.append([_folded("Script to reproduce it", fenced(report.script, "python", 12_500))])
    if report.output:
        last = report.output[-MOST_OUTPUT:]
        extras.append([_folded("Last output", fenced(last, most=2 * MOST_OUTPUT))])
    if commands := view.other_commands(report):
        extras.append([_folded("Its processes", fenced("\n".join(commands), "sh", 12_000))])
    tail = _list("Notes", report.snapshot.notes if report.snapshot else [])
    if report.project and report.project.code:
        names = ", ".join(report.project.code)
        tail.append(inline(f"The zip and the JSON also hold these files, whole: {names}.", 4000))
    if lines := view.system_lines(report):
        tail += [
            f"### {JAX_SYSTEM_FIELD if is_jax else 'System info'}",
            fenced("\n".join(map(plain, lines)), most=4000),
        ]
    tail.append(inline(view.masked_note(report)))
    while _size(head + tail) > limit - 500 and len(head) > 2:
        head.pop()
    for extra in extras:
        if _size(head + extra + tail) < limit * 0.7:
            head += extra
    stacks = _stacks(report, limit - _size(head + tail) - 100)
    # The timeline only gets the room that is left, since `private.py` goes by the page without it.
    story = _timeline(report) if with_timeline else []
    if _size(head + story + stacks + tail) < limit:
        head += story
    return "\n\n".join(head + stacks + tail) + "\n"
