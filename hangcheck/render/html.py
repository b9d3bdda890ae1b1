"""Render a report as one self-contained page, which loads nothing from the network."""

import functools
import os
from typing import NamedTuple

import jinja2

from hangcheck.console import plain_lines
from hangcheck.model import paths
from hangcheck.model.diagnosis import Link
from hangcheck.model.report import Report
from hangcheck.model.snapshot import Process
from hangcheck.render import timeline, view

_WIDTH, _HEIGHT, _GAP, _INDENT, _CHARACTERS = 740, 50, 22, 36, 95


class _Node(NamedTuple):
    link: Link
    x: int
    y: int
    title: str
    text: str
    target: str
    blamed: bool


def _fit(text: str) -> str:
    return text if len(text) <= _CHARACTERS else text[: _CHARACTERS - 1] + "…"


def _closes_ring(chain: list[Link], link: Link) -> bool:
    """Whether the link leads back up its own branch, and not across to one already drawn."""
    above = link.parent
    while above is not None and above != link.back:
        above = chain[above].parent
    return above is not None


def _graph(report: Report, targets: dict[str, str]) -> dict[str, object]:
    """Nodes one below the other, indented under whoever waits for them; rings loop back."""
    chain = report.diagnosis.chain if report.diagnosis else []
    blame = report.diagnosis.blame if report.diagnosis else None
    nodes: dict[int, _Node] = {}
    edges, rings = list[str](), list[str]()
    levels = [min(depth, 8) for depth in view.depths(chain)]
    right = max(levels, default=0) * _INDENT + _WIDTH + 38
    for index, (link, level) in enumerate(zip(chain, levels, strict=True)):
        parent = nodes.get(-1 if link.parent is None else link.parent)
        if parent and link.back in nodes:
            back, is_ring = nodes[link.back], _closes_ring(chain, link)
            lane, arrival = (right - 14, back.y + 12) if is_ring else (right, back.y + 24)
            path = f"M{parent.x + _WIDTH} {parent.y + 38}H{lane}V{arrival}H{back.x + _WIDTH + 3}"
            (rings if is_ring else edges).append(path)
            continue
        place = (
            f"{paths.at(link.place.file.rpartition('/')[2], link.place.line)}" if link.place else ""
        )
        title = _fit(f"{view.link_label(link)}  {place}".strip())
        blamed = bool(blame and link.place and str(blame) == str(link.place))
        x, y = 2 + level * _INDENT, 2 + len(nodes) * (_HEIGHT + _GAP)
        nodes[index] = _Node(
            link, x, y, title, _fit(link.text), targets.get(link.actor, ""), blamed
        )
        if parent:
            edges.append(
                f"M{parent.x + 16} "
                f"{parent.y + _HEIGHT}V{y + _HEIGHT // 2}H{max(x - 2, parent.x + 18)}"
            )
    size = {"width": right + 4, "height": max(0, len(nodes) * (_HEIGHT + _GAP) - _GAP + 4)}
    return {
        "nodes": list(nodes.values()),
        "edges": edges,
        "rings": rings,
        "box": (_WIDTH, _HEIGHT),
        **size,
    }


def _process_tree(processes: list[Process]) -> list[tuple[int, Process]]:
    children: dict[tuple[str, int], list[Process]] = {}
    known = {(process.host, process.pid) for process in processes}
    stack = []
    for process in reversed(processes):
        if (process.host, process.ppid) in known and process.ppid != process.pid:
            children.setdefault((process.host, process.ppid), []).append(process)
        else:
            stack.append((0, process))
    rows = []
    while stack:
        rows.append(row := stack.pop())
        stack += [(row[0] + 1, child) for child in children.pop((row[1].host, row[1].pid), ())]
    return rows


def _finalize(value: object) -> object:
    return plain_lines(value) if type(value) is str else value


@functools.cache
def template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(os.path.dirname(__file__)),
        autoescape=True,
        finalize=_finalize,
        trim_blocks=True,
        optimized=False,  # Optimising takes longer than it saves in a few uses.
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.j2")


def render(report: Report) -> str:
    groups, moments = view.stack_groups(report), timeline.moments(report)
    targets = {key: f"stack-{n}" for n, group in enumerate(groups, 1) for key in group.keys}
    return template().render(
        report=report,
        diagnosis=report.diagnosis,
        view=view,
        groups=groups,
        timeline=timeline,
        moments=moments,
        chart=timeline.chart(report, moments),
        targets=targets,
        graph=_graph(report, targets),
        processes=_process_tree(report.snapshot.processes if report.snapshot else []),
        sources=report.snapshot.sources if report.snapshot else {},
    )
