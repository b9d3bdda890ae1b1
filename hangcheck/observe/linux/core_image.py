"""Parse an ELF core file: its memory, the files that were mapped, and each thread's registers."""

import bisect
import contextlib
import os
import struct
from typing import Any, BinaryIO, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.segments import NoteSegment

from hangcheck.errors import HangcheckError
from hangcheck.observe.cpython.memory import Memory

_MACHINES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
_THREAD_STATUS = struct.Struct("<12xh18xi76x")
"""This takes the current signal and the thread's id from struct elf_prstatus. Registers follow."""
_X86_REGISTERS = (
    "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp"
)
_INTERRUPTED_RESULTS = {2**64 - number for number in (4, 512, 513, 514, 516)}
"""A call that was cut short has -EINTR or one of the kernel's -ERESTART codes as its result."""
_ELF_HEADER_BYTES = 1024
"""The start of a binary goes into a core, and its build id tells one build from another."""


class _CoreSpan(NamedTuple):
    """A range of addresses, and where its bytes are: in `file`, or else in the core itself."""

    start: int
    end: int
    offset: int
    file: str = ""


class CoreThread(NamedTuple):
    tid: int
    signal: int
    syscall_line: bytes
    """The line that /proc/PID/syscall would have given. It is empty unless the thread waited."""


class CoreImage(Memory):
    """The memory in a core. Unchanged pages of files are not in it, and are read from disk."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        super().__init__()
        self.name = name
        self.machine = ""
        self.program = ""
        self.pid = 0
        self.ppid = 0
        self.threads: list[CoreThread] = []
        self._fd = stream.fileno()
        self._saved_spans: list[_CoreSpan] = []
        self._file_spans: list[_CoreSpan] = []
        try:
            self._parse(ELFFile(stream))
        except (ELFError, struct.error, ValueError, OverflowError, MemoryError, OSError):
            raise HangcheckError(
                f"{name} is truncated or damaged: its list of threads and memory cannot be read. "
                "Copy it again, or make a new one"
            ) from None
        if not self.threads or not self._file_spans:
            raise HangcheckError(
                f"{name} is damaged: it lists no threads or no mapped files. Make a new one"
            )

    def file_starts(self) -> dict[str, int]:
        """Return the address at which each mapped file starts, the lowest first."""
        starts: dict[str, int] = {}
        for span in self._file_spans:
            if span.offset == 0:
                starts.setdefault(span.file, span.start)
        return starts

    def differs_from_disk(self, file: str) -> bool:
        """Return True if the file that has this name here is not the one that was mapped."""
        start = self.file_starts()[file]
        if _span_at(self._saved_spans, start) is None:
            return False
        return self._read_uncached(start, _ELF_HEADER_BYTES) != _read_from_disk(
            file, 0, _ELF_HEADER_BYTES
        )

    def _parse(self, elf: ELFFile) -> None:
        self.machine = _MACHINES.get(elf["e_machine"], "")
        if elf["e_type"] != "ET_CORE":
            raise HangcheckError(f"{self.name} is a program or a library, not a core file")
        if not self.machine or elf.elfclass != 64:
            raise HangcheckError(f"{self.name} is not from x86-64 or aarch64, so it cannot be read")
        # iter_segments would read the table of sections. gdb writes that at the very end, where a
        # truncated core lacks it.
        headers = [elf._get_segment_header(index) for index in range(elf.num_segments())]
        self._check_size(headers)
        self._saved_spans = sorted(
            _CoreSpan(header["p_vaddr"], header["p_vaddr"] + header["p_filesz"], header["p_offset"])
            for header in headers
            if header["p_type"] == "PT_LOAD" and header["p_filesz"]
        )
        for header in headers:
            if header["p_type"] == "PT_NOTE":
                for note in NoteSegment(header, elf.stream, elf).iter_notes():
                    self._parse_note(note["n_type"], note["n_desc"], note["n_descdata"])

    def _check_size(self, headers: list[Any]) -> None:
        size = os.fstat(self._fd).st_size
        ends = (header["p_offset"] + header["p_filesz"] for header in headers if header["p_filesz"])
        needed = max(ends, default=0)
        if size < needed:
            raise HangcheckError(
                f"{self.name} is truncated: it has {size:,} of its {needed:,} bytes. Check "
                "`ulimit -c` and the free disk space, or copy it again"
            )

    def _parse_note(self, note_type: str, fields: Any, data: bytes) -> None:
        if note_type == "NT_PRSTATUS":
            signal, tid = _THREAD_STATUS.unpack_from(data)
            line = _syscall_line(self.machine, data[_THREAD_STATUS.size :])
            self.threads.append(CoreThread(tid, signal, line))
        elif note_type == "NT_PRPSINFO":
            self.pid, self.ppid = fields["pr_pid"], fields["pr_ppid"]
            self.program = os.fsdecode(fields["pr_fname"].partition(b"\0")[0])
        elif note_type == "NT_FILE":
            spans = []
            for entry, name in zip(fields["Elf_Nt_File_Entry"], fields["filename"], strict=True):
                offset = entry["page_offset"] * fields["page_size"]
                spans.append(
                    _CoreSpan(entry["vm_start"], entry["vm_end"], offset, os.fsdecode(name))
                )
            self._file_spans = sorted(spans)

    def _read_uncached(self, address: int, size: int) -> bytes:
        data = b""
        while len(data) < size:
            position = address + len(data)
            span = _span_at(self._saved_spans, position) or _span_at(self._file_spans, position)
            if not span:
                break
            offset = span.offset + position - span.start
            count = min(size - len(data), span.end - position)
            if not span.file:
                part = os.pread(self._fd, count, offset)
            elif part := _read_from_disk(span.file, offset, count):
                part = part.ljust(count, b"\0")  # A mapping has zeros past the end of its file.
            if not part:
                break
            data += part
        return data


def _syscall_line(machine: str, registers: bytes) -> bytes:
    """Return the system call that the dump interrupted, in the form of /proc/PID/syscall."""
    if machine != "x86_64":
        return b""  # On aarch64 the registers do not tell an interrupted call from a finished one.
    values = dict(zip(_X86_REGISTERS.split(), struct.unpack_from("<20Q", registers), strict=True))
    is_in_call = values["orig_rax"] >> 32 == 0  # Outside a call, this register is -1.
    if not is_in_call or values["rax"] not in _INTERRUPTED_RESULTS:
        return b""
    words = (hex(values[name]) for name in ("rdi", "rsi", "rdx", "r10", "r8", "r9", "rsp", "rip"))
    return f"{values['orig_rax']} {' '.join(words)}".encode()


def _span_at(spans: list[_CoreSpan], address: int) -> _CoreSpan | None:
    index = bisect.bisect_right(spans, address, key=lambda span: span.start) - 1
    return spans[index] if index >= 0 and address < spans[index].end else None


def _read_from_disk(file: str, offset: int, size: int) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(file):
            with open(file, "rb") as stream:
                return os.pread(stream.fileno(), size, offset)
    return b""
