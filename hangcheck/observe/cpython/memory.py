"""Read another process's memory.

A look at a process follows many thousands of pointers, and most lead close to an earlier one. So
memory is fetched in blocks, which are cached, and few reads cost a system call.
"""

import os
from abc import ABC, abstractmethod

_PAGE_SIZE = 4096
_BLOCK_SIZE = 2048
"""A block never crosses a page boundary, so either all of it is mapped or none."""
_MOST_CACHED_BLOCKS = 512
_LARGEST_READ = 1 << 23
"""A size is often read from the process too, so a larger one is taken for garbage."""


class Unreadable(Exception):
    """The memory is gone, or does not hold what was expected, because the program has moved on."""


class Memory(ABC):
    """The memory of a 64-bit little-endian process. Reads are cached until `forget` is called."""

    def __init__(self) -> None:
        self._blocks: dict[int, memoryview] = {}
        """Each block as an array of words. The key is its address divided by the block size."""

    @abstractmethod
    def _read_uncached(self, address: int, size: int) -> bytes:
        """Read with no cache. The result is short if a part of the range is not mapped."""

    def forget(self) -> None:
        """Empty the cache, so that later reads see the memory as it is then."""
        self._blocks.clear()

    def _read_exactly(self, address: int, size: int) -> bytes:
        try:
            # An address in the first page is a null pointer plus the offset of some field.
            data = self._read_uncached(address, size) if address >= _PAGE_SIZE else b""
        except (OSError, OverflowError):
            data = b""
        if len(data) != size:
            raise Unreadable(hex(address))
        return data

    def _load_block(self, number: int) -> memoryview:
        if len(self._blocks) > _MOST_CACHED_BLOCKS:
            self._blocks.clear()
        data = self._read_exactly(number * _BLOCK_SIZE, _BLOCK_SIZE)
        block = self._blocks[number] = memoryview(data).cast("Q")
        return block

    def read(self, address: int, size: int) -> bytes:
        """Return exactly `size` bytes. A range that spans blocks bypasses the cache."""
        if not 0 <= size <= _LARGEST_READ:
            raise Unreadable(f"{size} bytes")
        number, offset = divmod(address, _BLOCK_SIZE)
        if offset + size > _BLOCK_SIZE:
            return self._read_exactly(address, size)
        block = self._blocks.get(number) or self._load_block(number)
        data: bytes = block.obj  # type: ignore[assignment]
        return data[offset : offset + size]

    def read_some(self, address: int, size: int) -> bytes:
        """Read up to the first byte that is not mapped, and never raise."""
        try:
            return self._read_uncached(address, size)
        except (OSError, OverflowError):
            return b""

    def word(self, address: int) -> int:
        """Return the unsigned 64-bit word at an aligned address."""
        if address & 7:
            raise Unreadable(hex(address))
        try:
            return self._blocks[address // _BLOCK_SIZE][address % _BLOCK_SIZE >> 3]
        except KeyError:
            return self._load_block(address // _BLOCK_SIZE)[address % _BLOCK_SIZE >> 3]

    def words(self, address: int, count: int) -> list[int]:
        number, offset = divmod(address, _BLOCK_SIZE)
        if offset & 7 or not 0 <= count * 8 <= _BLOCK_SIZE - offset:
            return memoryview(self.read(address, count * 8)).cast("Q").tolist()
        block = self._blocks.get(number) or self._load_block(number)
        first = offset >> 3
        return block[first : first + count].tolist()

    def signed(self, address: int, size: int = 8) -> int:
        """Return the signed integer of `size` bytes at an address."""
        return int.from_bytes(self.read(address, size), "little", signed=True)

    def c_string(self, address: int, limit: int = 256) -> str:
        # The next page may not be mapped, so it is read only if the string goes on there.
        data = self.read(address, min(limit, _PAGE_SIZE - address % _PAGE_SIZE))
        if b"\0" not in data and len(data) < limit:
            data += self.read(address + len(data), limit - len(data))
        return data.partition(b"\0")[0].decode(errors="replace")


class LiveMemory(Memory):
    """The memory of a running process. Reading /proc/PID/mem does not stop or wake the process."""

    def __init__(self, pid: int) -> None:
        super().__init__()
        self._fd = os.open(f"/proc/{pid}/mem", os.O_RDONLY | os.O_CLOEXEC)

    def close(self) -> None:
        os.close(self._fd)

    def _read_uncached(self, address: int, size: int) -> bytes:
        return os.pread(self._fd, size, address)
