"""Reach the files of a process that has a root folder of its own, as one in a container has."""

import os
from dataclasses import dataclass, field

_MOST_LINKS = 40
"""The kernel follows no more links than this in one path."""


@dataclass(frozen=True, slots=True)
class Root:
    path: str = field(compare=False)
    """The path by which we can reach that folder, for as long as the process lives."""
    cwd: str = field(compare=False)
    """The process's working folder, as the process itself sees it."""
    identity: str
    """This is equal for processes that see the same files."""

    def find(self, file: str) -> str:
        """Return our path for one of the process's files.

        Links are followed here, part by part. The kernel would follow an absolute link from our
        root, and not from the process's.
        """
        resolved = ""
        parts_left = file.split("/")[::-1]
        links_followed = 0
        while parts_left and links_followed < _MOST_LINKS:
            part = parts_left.pop()
            if part == "..":
                resolved = resolved.rpartition("/")[0]
            elif part not in ("", "."):
                try:
                    target = os.readlink(f"{self.path}{resolved}/{part}")
                except OSError:  # This part is no link.
                    resolved += f"/{part}"
                    continue
                links_followed += 1
                if target.startswith("/"):
                    resolved = ""
                parts_left += target.split("/")[::-1]
        return self.path + resolved
