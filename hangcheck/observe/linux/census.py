"""Search a process's memory for a few words, to find objects that the interpreter does not list.

Every object holds the address of its type. So a search for that address finds all instances.
"""

import os
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from hangcheck.observe.cpython.memory import Memory, Unreadable
from hangcheck.observe.linux.maps import Maps

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_CHUNK_BYTES = 1 << 20
_MOST_BYTES_IN_USE = 1 << 30
"""A gigabyte takes a second or two to search. A larger heap is not searched at all."""
_MOST_BYTES_MAPPED = 1 << 37
_REUSE_FACTOR = 300
"""A result is reused for this many times as long as its search took."""
_PRESENT_OR_SWAPPED = bytes(byte >> 6 for byte in range(256))
"""This table keeps the top two bits of a byte. In a pagemap entry, they mark a page in use."""


class _SearchResult(NamedTuple):
    expires_at: float
    addresses: list[int] | None


class MemoryCensus:
    """The searches of one process's memory, with their latest results."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._results: dict[frozenset[int], _SearchResult] = {}

    def find_words(
        self, memory: Memory, maps: Maps, thorough: bool, words: frozenset[int]
    ) -> list[int] | None:
        """Return the addresses that may hold one of the words, or None if no search was possible.

        Unless the look is `thorough`, the result may be that of a recent search.
        """
        last = self._results.get(words)
        if last and not thorough and time.monotonic() < last.expires_at:
            return last.addresses
        began = time.process_time()
        addresses = self._search(memory, maps.heaps(), words)
        expires_at = time.monotonic() + _REUSE_FACTOR * (time.process_time() - began)
        self._results = {key: kept for key, kept in self._results.items() if key.isdisjoint(words)}
        self._results[words] = _SearchResult(expires_at, addresses)
        return addresses

    def _search(
        self, memory: Memory, heaps: list[range], words: frozenset[int]
    ) -> list[int] | None:
        if sum(map(len, heaps)) > _MOST_BYTES_MAPPED:
            return None
        try:
            chunks = list(self._chunks_in_use(heaps))
        except OSError:
            return None
        if sum(map(len, chunks)) > _MOST_BYTES_IN_USE:
            return None
        # The high bytes are much the same in every pointer, and would slow the search.
        needles = [word.to_bytes(8, sys.byteorder)[:4] for word in words]
        addresses = []
        for chunk in chunks:
            try:
                data = memory.read(chunk.start, len(chunk))
            except Unreadable:
                continue
            for needle in needles:
                offset = -1
                while (offset := data.find(needle, offset + 1)) >= 0:
                    if offset % 8 == 0:
                        addresses.append(chunk.start + offset)
        return sorted(addresses)

    def _chunks_in_use(self, heaps: list[range]) -> Iterator[range]:
        """Yield each chunk of the heaps, without the untouched pages at its two ends.

        Thread stacks and BLAS buffers are mostly untouched, and reading them would touch them.
        """
        with open(f"/proc/{self._pid}/pagemap", "rb", buffering=0) as pagemap:
            for heap in heaps:
                for start in heap[::_CHUNK_BYTES]:
                    pages = (min(start + _CHUNK_BYTES, heap.stop) - start) // _PAGE_BYTES
                    # Each page has an entry of eight bytes, the last of which is the highest.
                    entries = os.pread(pagemap.fileno(), pages * 8, start // _PAGE_BYTES * 8)
                    in_use = entries[7::8].translate(_PRESENT_OR_SWAPPED)
                    first = pages - len(in_use.lstrip(b"\0"))
                    end = len(in_use.rstrip(b"\0"))
                    if end:
                        yield range(start + first * _PAGE_BYTES, start + end * _PAGE_BYTES)
