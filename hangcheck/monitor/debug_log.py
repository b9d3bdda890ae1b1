"""`--debug`: send the records of the logger "hangcheck" to standard error.

Records quote the watched program: its lines, its threads' names, its exceptions. So each record is
masked as a report is, and nothing in it can act on a terminal or a CI runner.

A plain `run` or `attach` must not import this module, since `logging` would slow its start.
"""

import contextlib
import logging
import os
import sys
from collections.abc import Iterable, Iterator

from hangcheck import __version__, console
from hangcheck.model.secrets import secret_values
from hangcheck.render.redact import Redactor, local_redactor

_PREFIX = "hangcheck: debug: "


class _MaskingHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.is_masking = True
        self.secrets = secret_values(os.environ)
        self.redactor: Redactor | None = None
        """The redactor for `secrets`, which is made when a record needs it."""
        self.held: list[str] | None = None
        """The messages that wait for the end of a `held` block; None outside such a block."""
        self._has_reader = True

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = self.format(record)
        except (TypeError, ValueError, KeyError):  # A faulty record must not cost the diagnosis.
            message = f"cannot format the record {record.msg!r}"
        if self.held is None:
            self.write(message)
        else:
            self.held.append(message)

    def write(self, message: str) -> None:
        # Mask first: a secret may span lines, or have a character that is about to be escaped.
        if self.is_masking:
            self.redactor = self.redactor or local_redactor(self.secrets)
            message = self.redactor.text(message)
        lines = console.plain_lines(message).split("\n")
        text = console.inert("\n".join(_PREFIX + line for line in lines))
        # Records come by the thousand. If stderr is a pipe that no one reads, a wait for each
        # would keep hangcheck from relaying signals, so only the first one waits.
        self._has_reader = console.say(text, wait=self._has_reader)


_handler = _MaskingHandler()


def start(is_masking: bool) -> None:
    """Show the records from now on. `is_masking` is False under --no-redact."""
    _handler.is_masking = is_masking
    logger = logging.getLogger("hangcheck")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(_handler)
    logger.propagate = False  # A handler of the root logger would show the records unmasked.
    logger.debug("hangcheck %s on Python %s", __version__, sys.version.split()[0])


def add_secrets(secrets: Iterable[str]) -> None:
    """Mask these values too, in every record that is shown from now on."""
    _handler.secrets.update(secrets)
    _handler.redactor = None  # This also drops its cache, which would grow for a whole run.


@contextlib.contextmanager
def held() -> Iterator[None]:
    """Show the block's records only when it ends, for work that finds its secrets last."""
    _handler.held = messages = list[str]()
    try:
        yield
    finally:
        _handler.held = None
        for message in messages:
            _handler.write(message)
