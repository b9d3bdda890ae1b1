"""Find what a code object uses: each variable that it loads, and the attributes taken from it.

Bytecode serves better than source here, since it is always there and is what really runs. The
interpreter rewrites hot instructions in place, so `opcodes.json` maps each specialised opcode back
to the instruction that it stands for.
"""

import functools
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hangcheck.observe.cpython.code import CodeObject
from hangcheck.observe.cpython.objects import Objects

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_GLOBAL_STORES = ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_NAME", "DELETE_NAME")
_CELL_LOADS = ("LOAD_DEREF", "LOAD_CLOSURE", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_ATTRIBUTE_ACCESSES = ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR")
_COMPUTING_PREFIXES = ("BINARY_", "FORMAT_", "BUILD_", "CONVERT_", "LOAD_ATTR", "LOAD_METHOD")
_LONGEST_NAME = 60
_LONGEST_GETATTR_CALL = 12
"""The number of instructions in which the arguments of a `getattr` are looked for."""


class VariableUse(NamedTuple):
    """A variable and a chain of attributes: `self.jobs.put` is "local", "self", ("jobs", "put")."""

    root: Literal["local", "global", "value"]
    """The root "value" stands for any other expression, such as the result of a call."""
    name: str
    attributes: tuple[str, ...] = ()
    is_store: bool = False
    """The last attribute is assigned or deleted."""
    is_constant_getattr: bool = False
    """The use is a call such as `getattr(job, "name")`, whose attribute is not computed."""


@dataclass(slots=True)
class CodeSummary:
    """All that one code object can use, whichever of its branches run."""

    uses: list[VariableUse] = field(default_factory=list)
    assigned_variables: set[str] = field(default_factory=set)
    """The present value of such a variable says nothing about its next."""
    imports: list[str] = field(default_factory=list)
    possible_names: list[str] = field(default_factory=list)
    """The string constants that could be names of attributes."""
    nested_code: list[int] = field(default_factory=list)
    """The code objects of the functions and classes that this one defines."""
    rebinds: bool = False
    """The code assigns a global or a closure's variable."""


class Instruction(NamedTuple):
    offset: int
    name: str
    argument: int
    """For a name this is its index. Any flags below the index have been shifted out."""


class HiddenInstruction(Exception):
    """Monitoring or the JIT has put an instruction of its own in the place of another."""


@functools.cache
def _opcode_table(minor: int) -> list[tuple[str, int]]:
    """Return the name of each opcode, and the number of cache entries that follow it.

    scripts/opcodes.py makes the file from the interpreters themselves.
    """
    with open(os.path.join(os.path.dirname(__file__), "opcodes.json")) as file:
        entries = (entry.partition(":") for entry in json.load(file)[str(minor)].split(","))
    table = [(name, int(cache_entries or 0)) for name, _, cache_entries in entries]
    return table + [("", 0)] * (256 - len(table))


def _read_bytecode(objects: Objects, code: CodeObject) -> bytes:
    layout = objects.layout
    start = code.address + layout.header
    if layout.co_inline_bytecode:  # The object's size counts units of two bytes.
        size = 2 * objects.memory.word(start)
        return objects.memory.read(start + layout.co_inline_bytecode, size)
    return objects.raw_bytes(objects.memory.word(start + layout.co_constants - 8))


def instructions(objects: Objects, code: CodeObject) -> Iterator[Instruction]:
    """Decode the bytecode. A fused instruction, such as LOAD_FAST_LOAD_FAST, comes as two."""
    data = _read_bytecode(objects, code)
    opcodes = _opcode_table(objects.layout.minor)
    flag_bits = dict(objects.layout.flag_bits)
    position = offset = extended_argument = 0
    while position < len(data):
        name, cache_entries = opcodes[data[position]]
        argument = data[position + 1] | extended_argument
        if not extended_argument:  # A jump leads to an instruction's first EXTENDED_ARG.
            offset = position
        position += 2 + 2 * cache_entries
        extended_argument = argument << 8 if name == "EXTENDED_ARG" else 0
        if not name:
            raise HiddenInstruction
        if name.count("_FAST") == 2:
            second = "STORE_FAST" if name.endswith("STORE_FAST") else "LOAD_FAST"
            yield Instruction(offset, name.partition("_")[0] + "_FAST", argument >> 4)
            yield Instruction(offset, second, argument & 15)
        elif name != "EXTENDED_ARG":
            yield Instruction(offset, name, argument >> flag_bits.get(name, 0))


def constants_of(objects: Objects, code: CodeObject) -> list[int]:
    return objects.items(objects.field(code.address, code.layout.co_constants // 8)) or []


def names_of(objects: Objects, code: CodeObject) -> list[str]:
    """Return `co_names`: the globals, attributes and modules that the code names."""
    names = objects.field(code.address, code.layout.co_constants // 8 + 1)
    return [objects.short_text(name) for name in objects.items(names) or ()]


def _has_constant_second_argument(following: list[Instruction]) -> bool:
    """Tell `getattr(a.b, "name")` from `getattr(a.b, name)`, by what follows the callee's load."""
    names = [each.name for each in following if each.name != "PUSH_NULL"]
    del names[:1]  # This loads the variable with which the first argument starts.
    while names and names[0] == "LOAD_ATTR":
        names.pop(0)
    call_index = next((index for index, name in enumerate(names) if "CALL" in name), 0)
    if not call_index or names[0] != "LOAD_CONST":
        return False
    return not any(name.startswith(_COMPUTING_PREFIXES) for name in names[:call_index])


def uses_in(code: CodeObject, names: list[str], part: Iterable[Instruction]) -> list[VariableUse]:
    """Return the uses in some of a code object's instructions. `names` is its `co_names`."""
    # A use is recorded only when a further instruction ends its chain of attributes.
    return _summarise_instructions([*part, Instruction(0, "NOP", 0)], code, names).uses


def _summarise_instructions(
    part: list[Instruction], code: CodeObject, names: list[str]
) -> CodeSummary:
    summary = CodeSummary()
    uses = summary.uses
    variables = code.variables
    chain: VariableUse | None = None  # The use that the instructions so far have begun.
    for index, (_, name, argument) in enumerate(part):
        if name in _ATTRIBUTE_ACCESSES:
            start = chain or VariableUse("value", "")
            attributes = (*start.attributes, names[argument])
            chain = VariableUse(start.root, start.name, attributes, not name.startswith("LOAD"))
            if not chain.is_store:
                continue
        if chain:
            # `self.count += 1` copies `self`, to load the attribute and later to store it.
            is_copy = name == "DUP_TOP" or (name == "COPY" and argument == 1)
            if is_copy and part[index + 1].name == "LOAD_ATTR":
                attributes = (*chain.attributes, names[part[index + 1].argument])
                uses.append(VariableUse(chain.root, chain.name, attributes, is_store=True))
                continue
            if chain.root == "global" and chain.name == "getattr":
                following = part[index : index + _LONGEST_GETATTR_CALL]
                chain = chain._replace(is_constant_getattr=_has_constant_second_argument(following))
            uses.append(chain)
            chain = None
        if name in _GLOBAL_LOADS:
            chain = VariableUse("global", names[argument])
        elif name.startswith("LOAD_FAST"):
            chain = VariableUse("local", variables[argument])
        elif name in _CELL_LOADS:
            chain = VariableUse("local", variables[argument + code.first_cell])
        elif name in ("STORE_FAST", "DELETE_FAST"):
            summary.assigned_variables.add(variables[argument])
        elif name in ("STORE_DEREF", "DELETE_DEREF"):
            summary.assigned_variables.add(variables[argument + code.first_cell])
            summary.rebinds = True
        elif name in _GLOBAL_STORES:  # The old value is dropped, which may finalise it.
            uses.append(VariableUse("global", names[argument]))
            summary.rebinds = True
        elif name == "IMPORT_NAME":
            summary.imports.append(names[argument])
        elif name in ("IMPORT_FROM", "LOAD_SUPER_ATTR"):
            uses.append(VariableUse("value", "", (names[argument],)))
    return summary


def _summarise_by_names(code: CodeObject, names: list[str]) -> CodeSummary:
    """Assume that every name is used in every way, for code whose instructions are hidden."""
    uses = [VariableUse("global", name) for name in names]
    uses += [VariableUse("value", "", (name,)) for name in names]
    return CodeSummary(uses, assigned_variables=set(code.variables), rebinds=True)


def summarise(objects: Objects, code: CodeObject) -> CodeSummary:
    names = names_of(objects, code)
    try:
        summary = _summarise_instructions(list(instructions(objects, code)), code, names)
    except (HiddenInstruction, IndexError):
        summary = _summarise_by_names(code, names)
    summary.uses = list(dict.fromkeys(summary.uses))
    for constant in constants_of(objects, code):
        type_name = objects.type_of(constant).name
        if type_name == "code":
            summary.nested_code.append(constant)
        elif type_name == "str" and objects.length(constant) < _LONGEST_NAME:
            if (text := objects.short_text(constant)).isidentifier():
                summary.possible_names.append(text)
    return summary
