"""Unwind a blocked thread from the two registers that /proc shows, and name its frames.

/proc gives the stack pointer and the program counter, but not rbp, on which many frames are based.
Until some frame has saved rbp, it is worked out from the function's prologue. If that is wrong,
the word that is then taken for a return address follows no call, or leads to no outermost frame.
"""

import os
import re
from bisect import bisect
from collections.abc import Callable
from typing import NamedTuple

from hangcheck.observe.native.elf import DAMAGED_FILE_ERRORS, Elf
from hangcheck.observe.native.rules import NoRule, UnwindRule, rule_at

_MOST_FRAMES = 60
_LONGEST_NAME = 200
_LONGEST_CALL = 7
_ENDS_IN_CALL = re.compile(
    rb"(?:\xe8....|\xff[\x10-\x17\xd0-\xd7]|\xff[\x14\x50-\x57].|\xff\x54..|\xff[\x15\x90-\x97]...."
    rb"|\xff\x94.....)\Z",
    re.DOTALL,
)
"""This matches x86-64's direct `call`, and each form of the indirect one."""


class NativeFunction(NamedTuple):
    """A native function, known by its file and its address in that file."""

    path: str
    start: int


class Unwinder:
    """Unwinds the threads of one process."""

    def __init__(self, files: dict[str, int], read: Callable[[int, int], bytes]) -> None:
        """`files` has the address of each mapped file by its path, and `read` reads memory."""
        self._paths = sorted(files, key=files.__getitem__)
        self._starts = sorted(files.values())
        self._read = read
        self._opened_files: dict[str, Elf] = {}
        self._rules: dict[int, tuple[str, UnwindRule]] = {}

    def _file_and_rule_at(self, address: int) -> tuple[str, UnwindRule]:
        if address not in self._rules:
            index = bisect(self._starts, address) - 1
            path = self._paths[index]
            if path not in self._opened_files:
                self._opened_files[path] = Elf(path)
            rule = rule_at(self._opened_files[path], address - self._starts[index])
            self._rules[address] = (path, rule)
        return self._rules[address]

    def _read_word(self, address: int) -> int:
        return int.from_bytes(self._read(address, 8), "little")

    def _follows_call(self, address: int) -> bool:
        return bool(_ENDS_IN_CALL.search(self._read(address - _LONGEST_CALL, _LONGEST_CALL)))

    def unwind(self, sp: int, pc: int) -> list[NativeFunction] | None:
        """Return a thread's functions, the innermost first, or None if the unwinding fails.

        A part of a stack would not do, since a function's absence counts as evidence too.
        """
        functions: list[NativeFunction] = []
        rbp = None
        try:
            while len(functions) < _MOST_FRAMES:
                # A call may be its function's last instruction, and then pc lies in the next one.
                path, rule = self._file_and_rule_at(pc - 1)
                functions.append(NativeFunction(path, rule.function))
                if rule.is_outermost:
                    break
                if not rule.is_based_on_rbp:
                    base = sp
                elif rbp is not None:
                    base = rbp
                elif rule.prologue_size is not None:
                    base = sp + rule.prologue_size
                else:
                    return None
                caller_sp = base + rule.cfa_offset
                pc = self._read_word(caller_sp - 8)
                if rule.saved_rbp_offset is not None:
                    rbp = self._read_word(caller_sp + rule.saved_rbp_offset)
                if caller_sp <= sp or not self._follows_call(pc):
                    return None
                sp = caller_sp
        except (NoRule, *DAMAGED_FILE_ERRORS):
            return None
        return functions

    def name_functions(self, stacks: dict[int, list[NativeFunction]]) -> dict[int, list[str]]:
        """Name the functions of each thread's stack. If a file is damaged, the result is empty.

        A function with no symbol goes by its file and address, as in "libc.so.6+0x891f5".
        """
        functions = {function for stack in stacks.values() for function in stack}
        names = {each: f"{os.path.basename(each.path)}+{each.start:#x}" for each in functions}
        try:
            for path, elf in self._opened_files.items():
                starts = {each.start for each in functions if each.path == path}
                for start, name in elf.function_names(starts).items():
                    names[NativeFunction(path, start)] = name[:_LONGEST_NAME]
        except DAMAGED_FILE_ERRORS:
            return {}
        return {tid: [names[function] for function in stack] for tid, stack in stacks.items()}
