"""Add the user's source to a dump's frames, from the folder that `--source` names.

A dump may come from anyone, so a path in it never leads to a file outside that folder.
"""

import os
from dataclasses import replace

from hangcheck.model.snapshot import Frame, Snapshot
from hangcheck.observe.source.file import source_file

_LINES_BEFORE = 40
_LINES_AFTER = 3
_MOST_PATH_PARTS = 30


def find_in_folder(folder: str, file: str) -> str:
    """Return the file inside the folder that matches the longest end of a dump's path, or ""."""
    parts = file.replace("\\", "/").replace("\0", "").split("/")
    root = os.path.realpath(folder)
    for start in range(max(0, len(parts) - _MOST_PATH_PARTS), len(parts)):
        path = os.path.realpath(os.path.join(root, *parts[start:]))
        if path.startswith(root.rstrip("/") + "/") and os.path.isfile(path):
            return path
    return ""


def add_sources(snapshot: Snapshot, folder: str) -> None:
    """Give each of the user's frames its line and its loop, and the snapshot the lines around."""
    paths: dict[str, str] = {}

    def with_source(frame: Frame) -> Frame:
        if frame.file not in paths:
            paths[frame.file] = find_in_folder(folder, frame.file)
            snapshot.sites += source_file(paths[frame.file]).sites(frame.file)
        source = source_file(paths[frame.file])
        first = max(1, frame.line - _LINES_BEFORE)
        last = min(frame.line + _LINES_AFTER, len(source.lines))
        around = {number: source.line(number) for number in range(first, last + 1)}
        snapshot.sources.setdefault(frame.file, {}).update(around)
        scope = source.scope(frame.line, frame.name)
        text = frame.source or source.line(frame.line).strip()
        return replace(frame, source=text, loop=scope.loop_at(frame.line) if scope else None)

    completed: dict[tuple[str, int, str, str], Frame] = {}
    for thread in (thread for process in snapshot.processes for thread in process.threads):
        for index, frame in enumerate(thread.frames):
            if frame.user:
                key = (frame.file, frame.line, frame.function, frame.source)
                if key not in completed:
                    completed[key] = with_source(frame)
                thread.frames[index] = completed[key]
