"""Frames and source lines for the files of one program."""

import os
from collections.abc import Callable, Mapping

from hangcheck import agent
from hangcheck.model import paths
from hangcheck.model.snapshot import Frame, Snapshot
from hangcheck.observe import ownership
from hangcheck.observe.root import Root
from hangcheck.observe.source.file import SourceFile, source_file

_CONTEXT, _BLIND_CONTEXT = 3, 30
_MOST_SITES, _MOST_KEPT = 2000, 2000
_KEPT_INNER, _KEPT_OUTER = 300, 100


class Files:
    def __init__(self, cwd: str, own: tuple[str, ...] = ()) -> None:
        """`own` names installed packages that are the user's."""
        self.cwd, self._own = cwd, own
        self.scripts: set[str] = set()
        """Files named on a command line: the user's own, wherever they lie."""
        self.roots: dict[int, Root] = {}
        """Of the processes that see other files than hangcheck does."""
        self._root: Root | None = None
        self._kept: dict[tuple[Root, str], SourceFile] = {}
        """A container's files go with it, and the report is made after that."""
        self._sites: dict[tuple[Root | None, str], set[str]] = {}
        self._cells: dict[str, str] = {}
        """What the user calls each cell of a notebook, by the file name that its code has."""
        self._texts: dict[str, SourceFile] = {}
        self._kernels: list[str] = []

    def enter(self, pid: int) -> None:
        """From now on, a path means what it does to this process."""
        self._root = self.roots.get(pid)

    def find(self, path: str) -> str:
        return self._root.find(path) if self._root else path

    def note_command(self, argv: list[str]) -> None:
        script = next((word for word in argv[1:] if not word.startswith("-")), "")
        if script.endswith(".py") and not script.startswith(agent.FOLDER):
            self.scripts.update([self.absolute(script)] * (len(self.scripts) < 1000))

    def note_cells(self, numbers: Mapping[str, int], read: Callable[[str], list[str]]) -> None:
        """A kernel's cells, which no file holds. Each kernel names its own after one folder."""
        for file, number in numbers.items():
            if (kernel := os.path.dirname(file)) not in self._kernels:
                self._kernels.append(kernel)
            name = self._cells[file] = paths.cell(number, self._kernels.index(kernel))
            if file not in self._texts and (lines := read(file)):
                self._texts[file] = SourceFile(lines)
            if file in self._texts:
                self._texts[name] = self._texts[file]

    @property
    def cells(self) -> list[str]:
        return list(self._cells)

    def absolute(self, file: str) -> str:
        if file.startswith("<") or paths.is_cell(file):
            return file
        return os.path.normpath(os.path.join(self._root.cwd if self._root else self.cwd, file))

    def _source(self, file: str) -> SourceFile:
        if file in self._texts:
            return self._texts[file]
        if self._root is None:
            return source_file(file)
        if (key := (self._root, file)) not in self._kept:
            self._kept = self._kept if len(self._kept) < _MOST_KEPT else {}
            self._kept[key] = source_file(self._root.find(file))
        return self._kept[key]

    def source(self, file: str) -> SourceFile:
        """Of a file as a frame names it."""
        if file in self._texts or file.startswith("<"):
            return self._source(file)
        return self._source(os.path.normpath(os.path.join(self.cwd, file)))

    def is_own(self, file: str) -> bool:
        return not self.module(self.absolute(file))

    def module(self, file: str) -> str:
        """The dotted name of a library's file; empty for the user's own."""
        module = "" if file in self.scripts else paths.library_module(file)
        if not module or not (site := paths.site_of(file)):
            return module
        if (key := (self._root, site)) not in self._sites:
            self._sites[key] = ownership.own_modules(self.find(site), self._own)
        return "" if module in self._sites[key] or ownership.is_named(module, self._own) else module

    def frame(self, file: str, line: int, function: str) -> Frame:
        frame = self.bare_frame(file, line, function)
        frame.source = self._source(self.absolute(file)).line(line).strip()
        return frame

    def bare_frame(self, file: str, line: int = 0, function: str = "") -> Frame:
        """A frame with no source line, for which the file need not be read."""
        if not file.startswith("/") or "/." in file:
            file = self.absolute(file)
        name, module = self._cells.get(file, file), self.module(file)
        frame = Frame(name, line, function, module, not module and not name.startswith("<"))
        if frame.user:
            frame.file = paths.relative(name, self.cwd)
        return frame

    def annotate(self, snapshot: Snapshot) -> None:
        """Add the lines around the user's frames, and the calls that those files make."""
        wanted: dict[str, set[int]] = {
            paths.relative(script, self.cwd): set() for script in sorted(self.scripts)
        }
        users: dict[str, int] = {}
        on_stacks: set[str] = set()
        for process in snapshot.processes:
            stacks = [party.frames for party in process.threads_and_tasks]
            stacks += [death.frames for death in process.deaths]
            stacks += [event.frames for event in process.past if event.what != "start"]
            stacks += [[thread.started] for thread in process.threads if thread.started]
            stacks += [process.fork.frames] if process.fork else []
            for frame in (frame for stack in stacks for frame in stack if frame.user):
                lines = wanted.setdefault(frame.file, set())
                users[frame.file] = process.pid
                on_stacks.add(frame.name)
                lines |= {frame.line, frame.loop.line} if frame.loop else {frame.line}
            # With no memory to read, only the `with` lines above tell which locks a thread has.
            blind = (t for t in process.threads if not t.syscall and not process.objects)
            for frame in (frame for thread in blind for frame in thread.frames if frame.user):
                wanted[frame.file].update(range(frame.line - _BLIND_CONTEXT, frame.line))
        sources = {}
        for file in wanted:
            self.enter(users.get(file) or next(iter(self.roots), 0))
            sources[file] = self.source(file)
        named = on_stacks.union(*(source.names for source in sources.values()))
        sites = [site for file, source in sources.items() for site in source.sites(file, named)]
        snapshot.sites = sites[:_MOST_SITES]
        for site in snapshot.sites:
            if site.method in ("acquire", "put"):
                wanted[site.file].add(site.line)
        for file, lines in wanted.items():
            source = sources[file]
            near = {n + step for n in lines for step in range(-_CONTEXT, _CONTEXT + 1)}
            if text := {n: source.line(n) for n in sorted(near) if 0 < n <= len(source.lines)}:
                snapshot.sources[file] = text


def omitted(count: int) -> range:
    """Which frames of a very deep stack to leave out; both its ends tell the story."""
    return range(_KEPT_INNER, count - _KEPT_OUTER if count > _KEPT_INNER + _KEPT_OUTER + 1 else 0)


def gap(count: int) -> Frame:
    return Frame("<omitted>", 0, f"{count} more frames")
