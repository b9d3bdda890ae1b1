"""What the source says would end the program's waits, and which of that code has run.

`observe/leads/` collects these facts for a verdict, and `causes/suspects/` weighs them.
"""

from dataclasses import dataclass, field
from typing import Literal

Match = Literal["same name", "related name", "any"]
"""How well the object of a statement fits the awaited one. `any` is a parameter or the like."""


@dataclass(slots=True)
class Bypass:
    """A line by which a function can get past one of its statements."""

    line: int
    keyword: str
    """`if`, `except` and the like for a block around the statement; `return` and the like for an
    exit before it."""


@dataclass(slots=True)
class Statement:
    """A statement that would end a wait, or that calls a function which would."""

    file: str
    line: int
    function: str
    """The name with its class, as in `Worker.finish`."""
    module: str = ""
    """The dotted name of a library's module; empty for the user's own code."""
    span: tuple[int, int] = (0, 0)
    """The first and last line of the function, which tell it from another by the same name."""
    action: str = ""
    """What the statement does, as in `job.done.set()`."""
    lines: dict[int, str] = field(default_factory=dict)
    """The source of the statement and of its nearest bypass."""
    bypasses: list[Bypass] = field(default_factory=list)
    """The nearest comes first."""
    hands_on: bool = False
    """The statement only names the function or method, for other code to call."""
    was_called: bool | None = None
    """Whether the function has ever been called; null where the interpreter does not tell."""
    has_run: bool | None = None
    """The same for the statement itself, on whichever object."""
    callers: list[int] = field(default_factory=list)
    """The statements that call the function or hand it on, as indexes in `Leads.statements`."""

    @property
    def name(self) -> str:
        return self.function.rpartition(".")[2]

    def shares_function(self, file: str, name: str, line: int) -> bool:
        return (file, name) == (self.file, self.name) and self.span[0] <= line <= self.span[1]


@dataclass(slots=True)
class Need:
    """Something that a frame's line waits for, or that a loop around the line tests."""

    file: str
    line: int
    expression: str
    methods: list[str] = field(default_factory=list)
    """The methods that would meet the need; empty if an assignment would."""
    loop: int = 0
    """The line of the loop that tests the expression; 0 if the frame's own line waits for it."""
    is_unnamed: bool = False
    """All of the user's code was searched, and it names none of the methods, on any object."""
    suppliers: dict[int, Match] = field(default_factory=dict)
    """The statements that would meet the need, as indexes in `Leads.statements`."""


@dataclass(slots=True)
class Leads:
    needs: list[Need] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
