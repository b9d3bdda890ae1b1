"""The files that are searched: the user's own, and those of the packages that take part."""

import re
from collections.abc import Iterator

from hangcheck.observe.files import Files
from hangcheck.observe.leads.position import Position, positions_at

_MOST_PARSED = 20_000
"""In lines. Parsing that many takes about a fifth of a second."""
_MOST_MATCHES = 200


class Code:
    def __init__(self, files: Files, paths: list[str]) -> None:
        """The likeliest paths come first, since the search may be cut short."""
        self.files, self._paths = files, paths
        self._texts: dict[str, str] = {}
        self._parsed: dict[str, int] = {}
        self._found: dict[tuple[str, str], list[Position]] = {}
        self.was_cut_short = False

    def at(self, file: str, line: int) -> list[Position]:
        source = self.files.source(file)
        if file not in self._parsed:
            if sum(self._parsed.values()) > _MOST_PARSED:
                self.was_cut_short = True
                return []
            self._parsed[file] = len(source.lines)
        self.was_cut_short |= source.tree is None
        return positions_at(source.tree, line) if source.tree else []

    def statements_with(
        self, word: str, before: str = "", first: str = ""
    ) -> Iterator[tuple[str, Position]]:
        """The statements whose text has this word, each with its file, the file `first` first."""
        for file in sorted(self._paths, key=lambda path: path != first):
            if (file, before + word) not in self._found:
                self._found[file, before + word] = self._search(file, before + word)
            yield from ((file, position) for position in self._found[file, before + word])

    def _search(self, file: str, word: str) -> list[Position]:
        if file not in self._texts:
            self._texts[file] = "\n".join(self.files.source(file).lines)
        text = self._texts[file]
        # A pattern that starts with plain text is searched for many times faster.
        starts = [each.start() for each in re.finditer(rf"{re.escape(word)}\b", text)]
        lines = dict.fromkeys(text.count("\n", 0, start) + 1 for start in starts[:_MOST_MATCHES])
        return list(dict.fromkeys(each for line in lines for each in self.at(file, line)))
