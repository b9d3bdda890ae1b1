"""The whole stack of one thread or task, with its locals: `hangcheck report --actor`."""

from hangcheck.console import inert, plain
from hangcheck.errors import HangcheckError
from hangcheck.model.names import actor_key, actor_label
from hangcheck.model.report import Report
from hangcheck.model.snapshot import Process, Task, Thread
from hangcheck.render import view

_MOST_STACKS, _MOST_NAMES = 3, 12


def _names(process: Process, party: Thread | Task) -> set[str]:
    """`Thread-1 (load)` also answers to `Thread-1`, and a main thread to its pid."""
    names = {actor_label(process, party), party.name}
    names |= {name.partition(" (")[0] for name in names}
    tid = str(party.tid) if isinstance(party, Thread) else ""
    return {*names, actor_key(process, party), tid} - {""}


def render(report: Report, name: str) -> str:
    processes = report.snapshot.processes if report.snapshot else []
    parties = [(process, party) for process in processes for party in process.threads_and_tasks]
    keys = {actor_key(*each) for each in parties if name in _names(*each)}
    groups = view.stack_groups(report)
    if not keys:
        labels = [label for group in groups for label in group.labels]
        known = ", ".join(labels[:_MOST_NAMES]) + ", …" * (len(labels) > _MOST_NAMES)
        raise HangcheckError(f"no thread or task is called {name!r}; it has {known or 'none'}")
    chosen, lines = [group for group in groups if not keys.isdisjoint(group.keys)], []
    for group in chosen[:_MOST_STACKS]:
        group.labels = [n for n, key in zip(group.labels, group.keys, strict=True) if key in keys]
        lines += [f"{group.title}, innermost frame first", *(f"  {t}" for t in group.lines()), ""]
    if more := chosen[_MOST_STACKS:]:
        others = (next(key for key in group.keys if key in keys) for group in more[:_MOST_NAMES])
        lines.append(f"{len(more)} more stacks have that name. Ask for {', '.join(others)}.")
    if not any(frame.locals for _, party in parties for frame in party.frames):
        lines.append("This report has no local variables. `--locals` saves them.")
    return inert("\n".join(map(plain, lines)).rstrip()) + "\n"
