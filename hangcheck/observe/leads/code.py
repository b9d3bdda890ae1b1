"""The files that are searched: the user's own, and those of the packages that take part."""

import re
import time
from collections.abc import Iterator

from hangcheck.observe.files import Files
from hangcheck.observe.leads.position import Position, positions_at

_MOST_PARSED = 20_000
"""In lines. Parsing that many takes about a fifth of a second."""
_MOST_MATCHES = 200
_MOST_SECONDS = 1.0
"""Of the CPU. Only a function of thousands of lines takes that long."""


class Code:
    def __init__(self, files: Files, paths: list[str]) -> None:
        """The likeliest paths come first, since the search may be cut short."""
        self.files, self._paths = files, paths
        self._texts: dict[str, str] = {}
        self._parsed: dict[str, int] = {}
        self._found: dict[tuple[str, str], list[Position]] = {}
        self._deadline = time.process_time() + _MOST_SECONDS

    @property
    def has_time(self) -> bool:
        return time.process_time() < self._deadline

    def at(self, file: str, line: int) -> list[Position]:
        source = self.files.source(file)
        if file not in self._parsed and sum(self._parsed.values()) <= _MOST_PARSED:
            self._parsed[file] = len(source.lines)
        tree = source.tree if file in self._parsed and self.has_time else None
        return positions_at(tree, line) if tree else []

    def has_in_own_files(self, methods: tuple[str, ...]) -> bool:
        """Whether the user's code may call one of these, even by `getattr`."""
        pattern = re.compile(rf"""[.'"](?:{"|".join(methods)})\b""")
        own = (file for file in self._paths if self.files.is_own(file))
        return any(not self.files.source(f).is_read or pattern.search(self._text(f)) for f in own)

    def _text(self, file: str) -> str:
        if file not in self._texts:
            self._texts[file] = "\n".join(self.files.source(file).lines)
        return self._texts[file]

    def statements_with(
        self, word: str, before: str = "", first: str = ""
    ) -> Iterator[tuple[str, Position]]:
        """The statements whose text has this word, each with its file, the file `first` first."""
        for file in sorted(self._paths, key=lambda path: path != first):
            if (file, before + word) not in self._found:
                self._found[file, before + word] = self._search(file, before + word)
            yield from ((file, each) for each in self._found[file, before + word] if self.has_time)

    def _search(self, file: str, word: str) -> list[Position]:
        text = self._text(file)
        # A pattern that starts with plain text is searched for many times faster.
        starts = [each.start() for each in re.finditer(rf"{re.escape(word)}\b", text)]
        lines = dict.fromkeys(text.count("\n", 0, start) + 1 for start in starts[:_MOST_MATCHES])
        return list(dict.fromkeys(each for line in lines for each in self.at(file, line)))
