"""The code that `facts.py` puts in front of a program whose statements and values it records.

It runs in the user's interpreter, so it is plain Python 3.7, and each name has a prefix that keeps
it apart from the program's names. Each note is written at once, since the program will be killed.
"""

import io as _hangcheck_io
import os as _hangcheck_os

_HANGCHECK_MOST_VALUES = 100
_HANGCHECK_MOST_CHARACTERS = 4000
_HANGCHECK_MOST_ITEMS = 50
_HANGCHECK_MOST_DEPTH = 4

_hangcheck_seen = {}  # type: dict[int, list[tuple[str, str]]]


def _hangcheck_write_note(*fields):  # type: (*object) -> None
    flags = _hangcheck_os.O_WRONLY | _hangcheck_os.O_CREAT | _hangcheck_os.O_APPEND
    fd = _hangcheck_os.open(_hangcheck_os.environ["HANGCHECK_RECORD"], flags)
    _hangcheck_os.write(fd, (ascii(fields) + "\n").encode())
    _hangcheck_os.close(fd)


def _hangcheck_as_source(value, depth=0):  # type: (object, int) -> str
    """Return an expression that can stand in for the value, or raise ValueError."""
    kind = type(value)
    if isinstance(value, float) and (value != value or abs(value) == float("inf")):
        raise ValueError  # `nan` and `inf` are no literals.
    if value is None or kind in (bool, int, float, str, bytes):
        return repr(value)
    if isinstance(value, _hangcheck_io.TextIOWrapper):
        if value.mode.startswith("r") and _hangcheck_os.path.isfile(value.name):
            with open(value.name, encoding=value.encoding) as file:
                return "io.StringIO(%r)" % file.read(_HANGCHECK_MOST_CHARACTERS)
    if depth >= _HANGCHECK_MOST_DEPTH:
        raise ValueError
    if isinstance(value, (tuple, list, dict)) and kind in (tuple, list, dict):
        if len(value) > _HANGCHECK_MOST_ITEMS:
            raise ValueError
        if isinstance(value, dict):
            pairs = [
                "%s: %s" % tuple(_hangcheck_as_source(part, depth + 1) for part in pair)
                for pair in list(value.items())
            ]
            return "{%s}" % ", ".join(pairs)
        items = "".join(_hangcheck_as_source(item, depth + 1) + ", " for item in value)
        return ("(%s)" if kind is tuple else "[%s]") % items
    if kind.__module__ == "__main__" and not isinstance(value, (type, BaseException)):
        fields = []
        for name, item in list(vars(value).items()):
            try:
                fields.append(name + "=" + _hangcheck_as_source(item, depth + 1))
            except Exception:
                fields.append(name + "=...")  # The program may turn out not to need this one.
        return "types.SimpleNamespace(%s)" % ", ".join(fields)
    raise ValueError


def _hangcheck_type_name(value):  # type: (object) -> str
    """Name a value's type. The program's subclass of `Thread`, say, counts as a `Thread`."""
    inherited = [kind for kind in type(value).__mro__[:-1] if kind.__module__ != "__main__"]
    kind = inherited[0] if inherited else type(value)
    return "%s.%s" % (kind.__module__, kind.__name__)


def _hangcheck_note_statement(number):  # type: (int) -> None
    if number not in _hangcheck_seen:
        _hangcheck_seen[number] = []
        _hangcheck_write_note(number)


def _hangcheck_note_value(number, value):  # type: (int, object) -> object
    """Note an expression's type and value if they differ from the last, and return the value."""
    seen = _hangcheck_seen.setdefault(number, [])
    if len(seen) < _HANGCHECK_MOST_VALUES:
        try:
            text = _hangcheck_as_source(value)
        except Exception:
            text = ""
        note = (
            _hangcheck_type_name(value),
            text if len(text) <= _HANGCHECK_MOST_CHARACTERS else "",
        )
        if seen[-1:] != [note]:
            _hangcheck_write_note(number, *note)
        seen.append(note)
    return value
