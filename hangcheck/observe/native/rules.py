"""Find the rule that leads from a native frame to its caller's on x86-64, in a file's .eh_frame.

That section has an entry for each function (an FDE), which refers to an entry that many functions
share (a CIE). Together they hold a small program. Running it up to an address gives the CFA there,
which is the caller's stack pointer, and the places where the caller's registers were saved.

The format is in the Linux Standard Base, "Exception Frames", and DWARF 5, section 6.4. Only the
rules that compilers give to ordinary functions are followed. Any other raises NoRule.
"""

import re
import struct
from bisect import bisect
from typing import NamedTuple

from hangcheck.observe.native.elf import Elf

# DWARF's numbers for the registers
_RBP = 6
_RSP = 7
_RETURN_ADDRESS = 16

# The instructions, as DWARF names them after `DW_CFA_`. The first three have an operand in their
# own low six bits.
_ADVANCE_LOC = 0x40
_OFFSET = 0x80
_RESTORE = 0xC0
_NOP = 0x00
_ADVANCE_LOC_WIDTHS = {0x02: 1, 0x03: 2, 0x04: 4}  # advance_loc1, advance_loc2 and advance_loc4
_OFFSET_EXTENDED = 0x05
_RESTORE_EXTENDED = 0x06
_UNDEFINED = 0x07
_SAME_VALUE = 0x08
_REMEMBER_STATE = 0x0A
_RESTORE_STATE = 0x0B
_DEF_CFA = 0x0C
_DEF_CFA_REGISTER = 0x0D
_DEF_CFA_OFFSET = 0x0E
_OFFSET_EXTENDED_SF = 0x11
_GNU_ARGS_SIZE = 0x2E

_DATA_ALIGNMENT = -8
_RETURN_ADDRESS_OFFSET = -8
"""A `call` pushes the return address just below the caller's stack pointer."""
_USUAL_INDEX_HEADER = b"\x01\x1b\x03\x3b"  # Version 1, and all in 32 bits, as every linker writes.
_RELATIVE_32_BIT_POINTERS = 0x1B  # DW_EH_PE_pcrel | DW_EH_PE_sdata4
_LONGEST_ENTRY = 1 << 20
_PROLOGUE = re.compile(
    rb"((?:\x41?[\x50-\x57])*)(?:\x48\x83(?:\xec|\xc4(?=\x80))(.)|\x48\x81\xec(....))?", re.DOTALL
)
"""This matches any number of `push`, and then perhaps `sub rsp, N` or `add rsp, -128`."""


class NoRule(Exception):
    """The file has no rule for an address, or one that this module does not follow."""


class UnwindRule(NamedTuple):
    function: int
    """The address at which the function starts."""
    is_based_on_rbp: bool
    """The CFA is counted from rbp, and not from rsp."""
    cfa_offset: int
    saved_rbp_offset: int | None
    """The caller's rbp lies this far from the CFA. None means that it is still in its register."""
    is_outermost: bool
    prologue_size: int | None
    """The distance from rsp to rbp as the prologue leaves them; None if it does not set rbp."""


class _FrameState(NamedTuple):
    cfa_register: int
    cfa_offset: int
    saved_offsets: dict[int, int | None]
    """Each saved register's distance from the CFA. None means that the caller's value is lost."""
    rbp_set_at: int
    """The offset in the function from which the CFA is counted from rbp; 0 if it has not been."""


class _ByteReader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def read_integer(self, width: int) -> int:
        self.position += width
        return int.from_bytes(self.data[self.position - width : self.position], "little")

    def read_leb128(self, is_signed: bool = False) -> int:
        """Each byte has seven bits, the lowest first, and 128 if more follow."""
        value = shift = 0
        while True:
            byte = self.data[self.position]
            self.position += 1
            value |= (byte & 127) << shift
            shift += 7
            if byte < 128:
                return value - (1 << shift) if is_signed and byte & 64 else value

    def read_block(self) -> bytes:
        """Read a length, and then that many bytes."""
        size = self.read_leb128()
        self.position += size
        return self.data[self.position - size : self.position]

    def rest(self) -> bytes:
        return self.data[self.position :]


def _entry_at(elf: Elf, offset: int) -> _ByteReader:
    """Return a CIE or an FDE, without the length with which it starts."""
    (length,) = struct.unpack_from("<I", elf.data, offset)
    return _ByteReader(elf.data[offset + 4 : offset + 4 + min(length, _LONGEST_ENTRY)])


def _instructions_of_cie(entry: _ByteReader) -> bytes:
    """A CIE has an id of four bytes, a version, a string of letters, and then its parameters."""
    augmentation = entry.data[5 : entry.data.index(0, 5)]
    entry.position = 6 + len(augmentation)
    code_alignment = entry.read_leb128()
    data_alignment = entry.read_leb128(is_signed=True)
    return_register = entry.read_leb128()
    if (code_alignment, data_alignment, return_register) != (1, _DATA_ALIGNMENT, _RETURN_ADDRESS):
        raise NoRule
    if not re.fullmatch(rb"zP?L?R", augmentation):  # A signal's frame, for one, has an "S".
        raise NoRule
    if entry.read_block()[-1] != _RELATIVE_32_BIT_POINTERS:  # The last byte belongs to the "R".
        raise NoRule
    return entry.rest()


def _run_instructions(code: _ByteReader, target: int) -> _FrameState:
    """Work out the state of the frame at the offset `target` in its function."""
    cfa_register = _RSP
    cfa_offset = location = rbp_set_at = 0
    saved: dict[int, int | None] = {}
    remembered = []
    while code.position < len(code.data) and location <= target:
        byte = code.read_integer(1)
        opcode = byte & 0xC0 or byte
        operand = byte & 0x3F
        previous_register = cfa_register
        if opcode == _ADVANCE_LOC:
            location += operand
        elif opcode in _ADVANCE_LOC_WIDTHS:
            location += code.read_integer(_ADVANCE_LOC_WIDTHS[opcode])
        elif opcode in (_OFFSET, _OFFSET_EXTENDED, _OFFSET_EXTENDED_SF):
            register = operand if opcode == _OFFSET else code.read_leb128()
            saved[register] = _DATA_ALIGNMENT * code.read_leb128(opcode == _OFFSET_EXTENDED_SF)
        elif opcode in (_RESTORE, _RESTORE_EXTENDED, _SAME_VALUE):
            register = operand if opcode == _RESTORE else code.read_leb128()
            if register == _RETURN_ADDRESS:
                saved[register] = _RETURN_ADDRESS_OFFSET
            else:
                saved.pop(register, None)
        elif opcode == _UNDEFINED:
            saved[code.read_leb128()] = None
        elif opcode == _REMEMBER_STATE:
            remembered.append((cfa_register, cfa_offset, dict(saved)))
        elif opcode == _RESTORE_STATE:
            cfa_register, cfa_offset, saved = remembered.pop()
        elif opcode == _DEF_CFA:
            cfa_register = code.read_leb128()
            cfa_offset = code.read_leb128()
        elif opcode == _DEF_CFA_REGISTER:
            cfa_register = code.read_leb128()
        elif opcode == _DEF_CFA_OFFSET:
            cfa_offset = code.read_leb128()
        elif opcode == _GNU_ARGS_SIZE:
            code.read_leb128()
        elif opcode != _NOP:
            raise NoRule
        if not rbp_set_at and previous_register == _RSP and cfa_register == _RBP:
            rbp_set_at = location
    return _FrameState(cfa_register, cfa_offset, saved, rbp_set_at)


def _prologue_size(elf: Elf, address: int) -> int:
    """Return how far the machine code after `mov rbp, rsp`, at this address, moves rsp down."""
    offset = elf.offset_of(address)
    match = _PROLOGUE.match(elf.data[offset : offset + 32])
    assert match  # Every part of the pattern is optional.
    push_count = len(match[1].replace(b"\x41", b""))  # That byte is the prefix for r8 to r15.
    return 8 * push_count + int.from_bytes(match[2] or match[3] or b"", "little")


def _find_in_index(elf: Elf, address: int) -> tuple[int, int]:
    """Return the start of the last function before an address, and its FDE's place in the file.

    The index is a sorted table of those pairs, each counted from the start of the index.
    """
    index = elf.frame_index
    if index is None or elf.data[index.offset : index.offset + 4] != _USUAL_INDEX_HEADER:
        raise NoRule
    (count,) = struct.unpack_from("<I", elf.data, index.offset + 8)
    pairs = memoryview(elf.data)[index.offset + 12 : index.offset + 12 + 8 * count].cast("i")
    row = bisect(pairs[::2], address - index.address) - 1
    return index.address + pairs[2 * row], index.offset + pairs[2 * row + 1]


def rule_at(elf: Elf, address: int) -> UnwindRule:
    function, fde_offset = _find_in_index(elf, address)
    fde = _entry_at(elf, fde_offset)
    distance_to_cie = fde.read_integer(4)
    shared_instructions = _instructions_of_cie(_entry_at(elf, fde_offset + 4 - distance_to_cie))
    fde.read_integer(4)  # This is the function's start, which the index has given already.
    function_size = fde.read_integer(4)
    if not 0 <= address - function < function_size:
        raise NoRule
    fde.read_block()  # This is for C++ exceptions.
    state = _run_instructions(_ByteReader(shared_instructions + fde.rest()), address - function)
    return_address_offset = state.saved_offsets.get(_RETURN_ADDRESS, 0)
    if state.cfa_register not in (_RSP, _RBP):
        raise NoRule
    if return_address_offset not in (_RETURN_ADDRESS_OFFSET, None):
        raise NoRule
    return UnwindRule(
        function,
        is_based_on_rbp=state.cfa_register == _RBP,
        cfa_offset=state.cfa_offset,
        saved_rbp_offset=state.saved_offsets.get(_RBP),
        is_outermost=return_address_offset is None,
        prologue_size=_prologue_size(elf, function + state.rbp_set_at)
        if state.rbp_set_at
        else None,
    )
