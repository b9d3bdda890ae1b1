"""What a code object uses: each variable that it loads, and the attributes taken from it."""

import functools
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hangcheck.observe.cpython.code import Code
from hangcheck.observe.cpython.objects import Objects

Root = Literal["local", "global", "value"]

_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_CELL = ("LOAD_DEREF", "LOAD_CLOSURE", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_REBINDS = ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_NAME", "DELETE_NAME")
_COMPUTES = ("BINARY_", "FORMAT_", "BUILD_", "CONVERT_", "LOAD_ATTR", "LOAD_METHOD")
_LONGEST_NAME = 60


class Use(NamedTuple):
    """`self.jobs.put` is ("local", "self", ("jobs", "put")). The root "value" is any other."""

    root: Root
    name: str
    steps: tuple[str, ...] = ()
    stores: bool = False
    """The last step is assigned or deleted."""
    literal: bool = False
    """The callee is called with an expression and then a constant, as in `getattr(job, "name")`."""


@dataclass(slots=True)
class Summary:
    uses: list[Use] = field(default_factory=list)
    assigned: set[str] = field(default_factory=set)
    """Local variables whose present value says nothing about their next."""
    imports: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    """String constants that could be names."""
    inner: list[int] = field(default_factory=list)
    """The code of the functions and classes that it defines."""
    rebinds: bool = False


class Instruction(NamedTuple):
    offset: int
    name: str
    argument: int
    """For a name, its index: any flags below that have been shifted out."""


class Opaque(Exception):
    """Monitoring or the JIT has put an instruction of its own in the place of another."""


@functools.cache
def _opcodes(minor: int) -> list[tuple[str, int]]:
    """scripts/opcodes.py makes the table from the interpreters themselves."""
    with open(os.path.join(os.path.dirname(__file__), "opcodes.json")) as file:
        entries = (entry.partition(":") for entry in json.load(file)[str(minor)].split(","))
    known = [(name, int(caches or 0)) for name, _, caches in entries]
    return known + [("", 0)] * (256 - len(known))


def instructions(objects: Objects, code: Code) -> Iterator[Instruction]:
    """Instructions that do two things come as two."""
    layout, memory = objects.layout, objects.memory
    start, flags = code.address + layout.header, dict(layout.flag_bits)
    if layout.co_bytecode:
        data = memory.read(start + layout.co_bytecode, 2 * memory.word(start))
    else:
        data = objects.raw_bytes(memory.word(start + layout.co_constants - 8))
    table, at, high, first = _opcodes(layout.minor), 0, 0, 0
    while at < len(data):
        (name, caches), argument = table[data[at]], data[at + 1] | high
        first = first if high else at  # A jump leads to an instruction's EXTENDED_ARG.
        at += 2 + 2 * caches
        high = argument << 8 if name == "EXTENDED_ARG" else 0
        if not name:
            raise Opaque
        if name.count("_FAST") == 2:
            second = "STORE_FAST" if name.endswith("STORE_FAST") else "LOAD_FAST"
            yield Instruction(first, name.partition("_")[0] + "_FAST", argument >> 4)
            yield Instruction(first, second, argument & 15)
        elif name != "EXTENDED_ARG":
            yield Instruction(first, name, argument >> flags.get(name, 0))


def constants(objects: Objects, code: Code) -> list[int]:
    return objects.items(objects.field(code.address, code.layout.co_constants // 8)) or []


def names_in(objects: Objects, code: Code) -> list[str]:
    """The globals and attributes that it names."""
    named = objects.field(code.address, code.layout.co_constants // 8 + 1)
    return [objects.key(address) for address in objects.items(named) or ()]


def _is_literal(steps: list[tuple[str, int]], start: int) -> bool:
    names = [name for name, _ in steps[start : start + 12] if name != "PUSH_NULL"][1:]
    while names and names[0] == "LOAD_ATTR":
        names.pop(0)
    call = next((i for i, name in enumerate(names) if "CALL" in name), 0)
    is_plain = not any(name.startswith(_COMPUTES) for name in names[:call])
    return bool(call) and names[0] == "LOAD_CONST" and is_plain


def uses_in(code: Code, names: list[str], part: Iterable[Instruction]) -> list[Use]:
    """What these of a code object's instructions use."""
    _decode([*part, Instruction(0, "NOP", 0)], code, names, summary := Summary())
    return summary.uses


def _decode(part: Iterable[Instruction], code: Code, names: list[str], summary: Summary) -> None:
    variables, steps = code.variables, [(each.name, each.argument) for each in part]
    uses, path = summary.uses, None
    for index, (name, argument) in enumerate(steps):
        if name in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR"):
            attribute = names[argument]
            root = path or Use("value", "")
            path = Use(root.root, root.name, (*root.steps, attribute), not name.startswith("LOAD"))
            if not path.stores:
                continue
        is_copy = name == "DUP_TOP" or (name, argument) == ("COPY", 1)
        if path and is_copy and steps[index + 1][0] == "LOAD_ATTR":  # `self.count += 1`
            attribute = names[steps[index + 1][1]]
            uses.append(Use(path.root, path.name, (*path.steps, attribute), stores=True))
            continue
        if path:
            is_global = path.root == "global" and path.name == "getattr"
            uses.append(path._replace(literal=_is_literal(steps, index)) if is_global else path)
            path = None
        if name in _GLOBAL:
            path = Use("global", names[argument])
        elif name.startswith("LOAD_FAST"):
            path = Use("local", variables[argument])
        elif name in _CELL:
            path = Use("local", variables[argument + code.first_cell])
        elif name in ("STORE_FAST", "DELETE_FAST"):
            summary.assigned.add(variables[argument])
        elif name in ("STORE_DEREF", "DELETE_DEREF"):
            summary.assigned.add(variables[argument + code.first_cell])
            summary.rebinds = True
        elif name in _REBINDS:  # The old value is let go, which may finalise it.
            uses.append(Use("global", names[argument]))
            summary.rebinds = True
        elif name == "IMPORT_NAME":
            summary.imports.append(names[argument])
        elif name in ("IMPORT_FROM", "LOAD_SUPER_ATTR"):
            uses.append(Use("value", "", (names[argument],)))


def _coarse(code: Code, names: list[str], summary: Summary) -> None:
    """Without the instructions, every name may be used in every way."""
    summary.uses = [Use("global", name) for name in names]
    summary.uses += [Use("value", "", (name,)) for name in names]
    summary.assigned, summary.rebinds = set(code.variables), True
    summary.imports = []


def summarise(objects: Objects, code: Code) -> Summary:
    names, summary = names_in(objects, code), Summary()
    try:
        _decode(instructions(objects, code), code, names, summary)
    except (Opaque, IndexError):
        _coarse(code, names, summary)
    summary.uses = list(dict.fromkeys(summary.uses))
    for constant in constants(objects, code):
        kind = objects.type_of(constant).name
        if kind == "code":
            summary.inner.append(constant)
        elif kind == "str" and objects.length(constant) < _LONGEST_NAME:
            summary.texts.append(objects.key(constant))
    summary.texts = [text for text in summary.texts if text.isidentifier()]
    return summary
