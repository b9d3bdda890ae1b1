"""Collect the strings that a running program keeps under secret names, for a report to mask.

A password may turn up in an exception's text or in the output, with no name beside it to give it
away. In memory it still has its name, as in `config["password"]`.
"""

import contextlib
from collections.abc import Iterable

from hangcheck.model.secrets import holds_secrets, inferred
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram

_LEVELS = 3
_MOST_VALUES_PER_LEVEL = 3000
_MOST_MEMBERS = 100

NamedValue = tuple[str, int]


def _user_variables(program: LoadedProgram, frames: Iterable[RawFrame]) -> set[NamedValue]:
    """Return the variables of the user's frames, and the globals of their modules."""
    values: set[NamedValue] = set()
    seen_globals = set()
    for raw in frames:
        if len(values) >= _MOST_VALUES_PER_LEVEL:
            break
        with contextlib.suppress(Unreadable):
            globals_address = program.interpreter.globals_address(raw)
            if program.module_with_globals(globals_address).is_user_code:
                values.update(program.interpreter.variables(raw).items())
                if globals_address not in seen_globals:
                    values.update(program.objects.namespace(globals_address).items())
                    seen_globals.add(globals_address)
    return values


def _members(program: LoadedProgram, name: str, address: int) -> Iterable[NamedValue]:
    """The items of a list have no names of their own, so they go by the list's."""
    objects = program.objects
    kind = objects.type_of(address)
    if "dict" in kind.bases:
        pairs = objects.dict_pairs(address, _MOST_MEMBERS)
        return [(objects.short_text(key), value) for key, value in pairs]
    if kind.name in ("list", "tuple") and holds_secrets(name):
        return [(name, item) for item in objects.items(address, _MOST_MEMBERS) or ()]
    may_hold_settings = program.is_user_class(kind) or kind.name.endswith("Namespace")
    if may_hold_settings and "type" not in kind.bases:
        return objects.attributes(address).items()
    return ()


def secrets_in_frames(program: LoadedProgram, frames: Iterable[RawFrame]) -> set[str]:
    """Search the user's variables and globals, and what lies a step or two beyond them."""
    objects = program.objects
    named_texts = []
    level = _user_variables(program, frames)
    for _ in range(_LEVELS):
        next_level: set[NamedValue] = set()
        for name, address in level:
            with contextlib.suppress(Unreadable):
                type_name = objects.type_of(address).name
                if type_name == "str" and holds_secrets(name):
                    named_texts.append((name, objects.text(address)))
                elif type_name == "bytes" and holds_secrets(name):
                    named_texts.append((name, objects.raw_bytes(address, 4096).decode("latin-1")))
                elif len(next_level) < _MOST_VALUES_PER_LEVEL and not name.startswith("__"):
                    next_level.update(_members(program, name, address))
        level = next_level
    return inferred(named_texts)
