"""Make frames from the file names of one program, and find the source lines that go with them.

Three things make that more than opening a file. A process in a container has paths of its own. A
notebook's cells are in no file. And each file is either the user's or a library's, which decides
whether a report shows it.
"""

import os
from collections.abc import Callable, Iterator, Mapping

from hangcheck import agent
from hangcheck.model import paths
from hangcheck.model.snapshot import Frame, Process, Snapshot
from hangcheck.observe import ownership
from hangcheck.observe.root import Root
from hangcheck.observe.source.file import SourceFile, source_file

_CONTEXT_LINES = 3
_LINES_ABOVE_UNREAD_FRAME = 30
_MOST_SITES = 2000
_MOST_SCRIPTS = 1000
_MOST_CONTAINER_SOURCES = 2000
_INNER_FRAMES_KEPT = 300
_OUTER_FRAMES_KEPT = 100


class Files:
    """The files of one program. `own` names the installed packages that count as the user's."""

    def __init__(self, cwd: str, own: tuple[str, ...] = ()) -> None:
        self.cwd = cwd
        self.scripts: set[str] = set()
        """The files that are named on a command line. They are the user's, wherever they lie."""
        self.roots: dict[int, Root] = {}
        """The root folder of each process that sees other files than hangcheck does, by pid."""
        self._own_packages = own
        self._own_modules_by_site: dict[tuple[Root | None, str], set[str]] = {}
        self._current_root: Root | None = None
        self._container_sources: dict[tuple[Root, str], SourceFile] = {}
        """A container's files go when it ends, and the report is made after that."""
        self._cell_names: dict[str, str] = {}
        """What the user calls each cell of a notebook, by the file name that its code has."""
        self._cell_sources: dict[str, SourceFile] = {}
        """Each cell is here under both of its names."""
        self._kernel_folders: list[str] = []

    # Paths

    def use_root_of(self, pid: int) -> None:
        """From now on, take each path to mean what it does to this process."""
        self._current_root = self.roots.get(pid)

    def openable_path(self, path: str) -> str:
        """Return the path by which hangcheck can open one of the current process's files."""
        return self._current_root.find(path) if self._current_root else path

    def absolute(self, file: str) -> str:
        """Resolve a file name against the working folder, unless it is one such as `<string>`."""
        if file.startswith("<") or paths.is_cell(file):
            return file
        cwd = self._current_root.cwd if self._current_root else self.cwd
        return os.path.normpath(os.path.join(cwd, file))

    # Scripts and notebooks

    def note_script(self, argv: list[str]) -> None:
        """Record the script that a command line names, if it names one."""
        script = next((word for word in argv[1:] if not word.startswith("-")), "")
        is_users_script = script.endswith(".py") and not script.startswith(agent.FOLDER)
        if is_users_script and len(self.scripts) < _MOST_SCRIPTS:
            self.scripts.add(self.absolute(script))

    def note_cells(self, numbers: Mapping[str, int], read: Callable[[str], list[str]]) -> None:
        """Record a kernel's cells. `numbers` has them by file name, and `read` gives one's lines.

        All cells of one kernel are named as if they lay in one folder, which tells kernels apart.
        """
        for file, number in numbers.items():
            folder = os.path.dirname(file)
            if folder not in self._kernel_folders:
                self._kernel_folders.append(folder)
            name = self._cell_names[file] = paths.cell(number, self._kernel_folders.index(folder))
            if file not in self._cell_sources and (lines := read(file)):
                self._cell_sources[file] = SourceFile(lines)
            if file in self._cell_sources:
                self._cell_sources[name] = self._cell_sources[file]

    @property
    def cells(self) -> list[str]:
        """The file names of all cells that have been recorded."""
        return list(self._cell_names)

    # Whose code a file is

    def is_users_file(self, file: str) -> bool:
        """Return whether a file is the user's, and not a library's."""
        return not self.library_module(self.absolute(file))

    def library_module(self, file: str) -> str:
        """Return the dotted name of a library's file, or "" for a file of the user's."""
        module = "" if file in self.scripts else paths.library_module(file)
        if not module or not (site := paths.site_of(file)):
            return module
        key = (self._current_root, site)
        if key not in self._own_modules_by_site:
            self._own_modules_by_site[key] = ownership.own_modules(
                self.openable_path(site), self._own_packages
            )
        if module in self._own_modules_by_site[key] or ownership.is_in_packages(
            module, self._own_packages
        ):
            return ""
        return module

    # Frames and sources

    def frame(self, file: str, line: int, function: str) -> Frame:
        frame = self.bare_frame(file, line, function)
        frame.source = self._load_source(self.absolute(file)).line(line).strip()
        return frame

    def bare_frame(self, file: str, line: int = 0, function: str = "") -> Frame:
        """Return a frame with no source line, for which the file need not be read."""
        if not file.startswith("/") or "/." in file:
            file = self.absolute(file)
        name = self._cell_names.get(file, file)
        module = self.library_module(file)
        frame = Frame(name, line, function, module, user=not module and not name.startswith("<"))
        if frame.user:
            frame.file = paths.relative(name, self.cwd)
        return frame

    def source(self, file: str) -> SourceFile:
        """Return the source of a file, given its name as a `Frame` has it."""
        if file in self._cell_sources or file.startswith("<"):
            return self._load_source(file)
        return self._load_source(os.path.normpath(os.path.join(self.cwd, file)))

    def _load_source(self, file: str) -> SourceFile:
        if file in self._cell_sources:
            return self._cell_sources[file]
        if self._current_root is None:
            return source_file(file)
        key = (self._current_root, file)
        if key not in self._container_sources:
            if len(self._container_sources) >= _MOST_CONTAINER_SOURCES:
                self._container_sources.clear()
            self._container_sources[key] = source_file(self._current_root.find(file))
        return self._container_sources[key]

    def add_source_lines(self, snapshot: Snapshot) -> None:
        """Set the snapshot's `sources` around the user's frames, and its `sites` in those files."""
        wanted_lines: dict[str, set[int]] = {
            paths.relative(script, self.cwd): set() for script in sorted(self.scripts)
        }
        pid_by_file: dict[str, int] = {}
        running_functions: set[str] = set()
        for process in snapshot.processes:
            for frame in _user_frames(process):
                pid_by_file[frame.file] = process.pid
                running_functions.add(frame.name)
                wanted_lines.setdefault(frame.file, set()).add(frame.line)
                if frame.loop:
                    wanted_lines[frame.file].add(frame.loop.line)
            # With no memory to read, only the `with` lines above tell which locks a thread has.
            for frame in _user_frames_of_unread_threads(process):
                above = range(frame.line - _LINES_ABOVE_UNREAD_FRAME, frame.line)
                wanted_lines[frame.file].update(above)

        sources = {}
        for file in wanted_lines:
            self.use_root_of(pid_by_file.get(file) or next(iter(self.roots), 0))
            sources[file] = self.source(file)
        used_names = running_functions.union(*(source.names for source in sources.values()))
        sites = [
            site for file, source in sources.items() for site in source.sites(file, used_names)
        ]
        snapshot.sites = sites[:_MOST_SITES]
        for site in snapshot.sites:
            if site.method in ("acquire", "put"):
                wanted_lines[site.file].add(site.line)

        for file, numbers in wanted_lines.items():
            if lines := _lines_around(sources[file], numbers):
                snapshot.sources[file] = lines


def _user_frames(process: Process) -> Iterator[Frame]:
    """Yield every frame of the user's that a report on the process may show."""
    stacks = [actor.frames for actor in process.threads_and_tasks]
    stacks += [death.frames for death in process.deaths]
    stacks += [event.frames for event in process.past if event.what != "start"]
    stacks += [[thread.started] for thread in process.threads if thread.started]
    if process.fork:
        stacks.append(process.fork.frames)
    return (frame for stack in stacks for frame in stack if frame.user)


def _user_frames_of_unread_threads(process: Process) -> Iterator[Frame]:
    for thread in process.threads:
        if not thread.syscall and not process.objects:
            yield from (frame for frame in thread.frames if frame.user)


def _lines_around(source: SourceFile, numbers: set[int]) -> dict[int, str]:
    near = {
        number + step for number in numbers for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)
    }
    return {
        number: source.line(number) for number in sorted(near) if 0 < number <= len(source.lines)
    }


def omitted_frame_indexes(count: int) -> range:
    """Return which frames to leave out of a stack of this depth. Its two ends tell the story."""
    if count <= _INNER_FRAMES_KEPT + _OUTER_FRAMES_KEPT + 1:
        return range(_INNER_FRAMES_KEPT, 0)
    return range(_INNER_FRAMES_KEPT, count - _OUTER_FRAMES_KEPT)


def placeholder_frame(count: int) -> Frame:
    """Return the frame that stands in for this many omitted ones."""
    return Frame("<omitted>", 0, f"{count} more frames")
