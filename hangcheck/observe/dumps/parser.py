"""Sort the lines of a text by printer, and hand each line to the format that it belongs to.

Most of a log is no dump. So a printer gets a parser only at a line with the sign of some format,
and loses it again after many lines that mean nothing. While no parser is open, whole blocks are
skipped by a search for the signs.
"""

import re
from typing import TextIO

from hangcheck.observe.dumps import lines
from hangcheck.observe.dumps.builder import DumpBuilder
from hangcheck.observe.dumps.floods import FloodFilter
from hangcheck.observe.dumps.format import MOST_STRAY_LINES, DumpFormat, has_any_sign
from hangcheck.observe.dumps.formats import ALL
from hangcheck.observe.dumps.found import FoundDumps

_ALL_SIGNS = list(dict.fromkeys(sign for each in ALL for sign in each.signs))
_LONGEST_PARSED_LINE = 5000
_MOST_OPEN_PARSERS = 100_000
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


def _has_words(line: str) -> bool:
    return bool(_LETTER_OR_DIGIT.search(line))


class _PrinterParser:
    """The parser of one printer's lines. `format.py` has the order in which it offers each line."""

    def __init__(self, builder: DumpBuilder) -> None:
        self.builder = builder
        self._formats: dict[type[DumpFormat], DumpFormat] = {}
        self._current: DumpFormat | None = None
        self._stray_lines = 0

    @property
    def is_done(self) -> bool:
        if self.builder.dump:
            return self._stray_lines > MOST_STRAY_LINES
        return self._stray_lines > (self._current.most_stray_lines if self._current else 0)

    def feed(self, line: str, has_sign: bool) -> None:
        is_py_spy_json = line[:1] in '"[{' and '"thread_id"' in line  # One line may be all of it.
        if not is_py_spy_json:
            line = line[:_LONGEST_PARSED_LINE]
        current = self._current
        is_taken = (
            (current is not None and current.reads(line))
            or (has_sign and self._read_header(line))
            or (current is not None and current.reads_detail(line))
        )
        self.builder.follows_blank_line = False
        if is_taken:
            self._stray_lines = 0
            self.builder.line_above = ""
        else:
            self._stray_lines += 1
            if _has_words(line):
                self.builder.line_above = line

    def _read_header(self, line: str) -> bool:
        """Return True if the line has begun a block. A warning that stands alone begins none."""
        for format_class in (each for each in ALL if has_any_sign(each.signs, line)):
            for pattern, method in format_class.headers:
                if not (match := pattern.search(line)):
                    continue
                if format_class not in self._formats:
                    self._formats[format_class] = format_class(self.builder)
                if format_class.stands_alone:
                    method(self._formats[format_class], match)
                    break
                if self._current:
                    self._current.end_block()
                self._current = self._formats[format_class]
                method(self._current, match)
                return True
        return False

    def close(self) -> None:
        for each in self._formats.values():
            each.close()
        self.builder.end_dump()


def _last_line_with_words(raw_lines: list[str]) -> str:
    texts = (lines.split_prefixes(raw[:500])[2] for raw in reversed(raw_lines))
    return next(filter(_has_words, texts), "")


def find_dumps(stream: TextIO) -> FoundDumps:
    found = FoundDumps()
    parsers: dict[str, _PrinterParser] = {}
    for block in map(FloodFilter().thin_out, lines.read_blocks(stream)):
        signs = [sign for sign in _ALL_SIGNS if has_any_sign([sign], block)]
        raw_lines = block.split("\n") if signs or parsers else []
        for index, raw in enumerate(raw_lines):
            if not parsers and not has_any_sign(signs, raw):
                continue
            printer, rank, line = lines.split_prefixes(raw)
            has_sign = has_any_sign(signs, line)
            parser = parsers.get(printer)
            if parser is None and has_sign:
                # The lines above were skipped, and one of them may be the stack's title.
                above = _last_line_with_words(raw_lines[max(0, index - 3) : index])
                builder = DumpBuilder(found, printer, rank, line_above=above)
                parser = parsers[printer] = _PrinterParser(builder)
            if parser and not line:
                parser.builder.follows_blank_line = True
            elif parser:
                parser.feed(line, has_sign)
                if parser.is_done or len(parsers) > _MOST_OPEN_PARSERS:
                    parsers.pop(printer).close()
    for parser in parsers.values():
        parser.close()
    return found
