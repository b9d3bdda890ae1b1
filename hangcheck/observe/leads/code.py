"""Search the user's files, and those of the packages that take part, within a budget.

The verdict waits for this search. So once its time or its lines are used up, it finds nothing more.
"""

import re
import time
from collections.abc import Iterator

from hangcheck.observe.files import Files
from hangcheck.observe.leads.position import Position, positions_at

_MOST_PARSED_LINES = 20_000
"""Parsing this many lines takes about a fifth of a second."""
_MOST_MATCHES_PER_FILE = 200
_MOST_CPU_SECONDS = 1.0
"""Only a function of thousands of lines makes the search take this long."""


class SearchedCode:
    def __init__(self, files: Files, paths: list[str]) -> None:
        """The likeliest paths should come first, since the search may be cut short."""
        self.files = files
        self._paths = paths
        self._texts: dict[str, str] = {}
        self._parsed_line_counts: dict[str, int] = {}
        self._results: dict[tuple[str, str], list[Position]] = {}
        self._deadline = time.process_time() + _MOST_CPU_SECONDS

    @property
    def has_time(self) -> bool:
        return time.process_time() < self._deadline

    def statements_at(self, file: str, line: int) -> list[Position]:
        """Return the statements on a line, or none if the budget does not allow for its file."""
        source = self.files.source(file)
        parsed = self._parsed_line_counts
        if file not in parsed and sum(parsed.values()) <= _MOST_PARSED_LINES:
            parsed[file] = len(source.lines)
        tree = source.tree if file in parsed and self.has_time else None
        return positions_at(tree, line) if tree else []

    def user_may_call(self, methods: tuple[str, ...]) -> bool:
        """Return True if the user's code names one of these methods, even in a string.

        A file that cannot be read may name any.
        """
        any_method = "|".join(methods) or "(?!)"  # With no methods, nothing must match.
        pattern = re.compile(rf"""[.'"](?:{any_method})\b""")
        return any(
            not self.files.source(file).is_read or pattern.search(self._text_of(file))
            for file in self._paths
            if self.files.is_users_file(file)
        )

    def statements_with(
        self, word: str, prefix: str = "", first_file: str = ""
    ) -> Iterator[tuple[str, Position]]:
        """Yield each statement that has this word right after `prefix`, with its file."""
        text = prefix + word
        for file in sorted(self._paths, key=lambda path: path != first_file):
            if (file, text) not in self._results:
                self._results[file, text] = self._search_file(file, text)
            yield from ((file, each) for each in self._results[file, text] if self.has_time)

    def _text_of(self, file: str) -> str:
        if file not in self._texts:
            self._texts[file] = "\n".join(self.files.source(file).lines)
        return self._texts[file]

    def _search_file(self, file: str, word: str) -> list[Position]:
        text = self._text_of(file)
        # There is no `\b` in front, since a pattern that starts with plain text is much faster.
        starts = [each.start() for each in re.finditer(rf"{re.escape(word)}\b", text)]
        starts = starts[:_MOST_MATCHES_PER_FILE]
        lines = dict.fromkeys(text.count("\n", 0, start) + 1 for start in starts)
        statements = (each for line in lines for each in self.statements_at(file, line))
        return list(dict.fromkeys(statements))
