"""A program's output as a terminal would leave it, with each progress bar in its last state."""

import re

_MOVES = re.compile(r"(\r|\n|\x1b\[\d*[AFK])")


def as_shown(output: str) -> str:
    """Text after a carriage return replaces its whole line.

    A terminal would keep the rest of a longer line, but that could be a part of a secret, which
    masking would no longer know.
    """
    lines, row, is_at_start = [""], 0, True
    for part in filter(None, _MOVES.split(output)):
        if part == "\n":
            row, is_at_start = row + 1, True
            lines += [""] * (row == len(lines))
        elif part == "\r":
            is_at_start = True
        elif not _MOVES.fullmatch(part):
            lines[row], is_at_start = part if is_at_start else lines[row] + part, False
        elif part[-1] != "K":  # The cursor goes up, to draw a bar that has several lines.
            row, is_at_start = max(0, row - int(part[2:-1][:6] or 1)), True
        elif is_at_start or part[2:-1] == "2":
            lines[row] = ""
    while len(lines) > row + 1 and not lines[-1]:
        lines.pop()
    return "\n".join(lines)
