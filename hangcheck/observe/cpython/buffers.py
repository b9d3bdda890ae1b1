"""Digest the data inside arrays, mapped memory and open files.

Such an object only points to its data. So a loop can fill it while the object's own struct, and
every variable, stays the same.
"""

from typing import NamedTuple

from hangcheck.observe.cpython.objects import Objects, TypeObject

_LARGEST_READ_WHOLE = 4 << 20
_PAGE_SIZE = 4096
_SAMPLED_PAGES = 256
_MOST_DIMENSIONS = 8
_POINTER_AND_SIZE_FIELDS = {
    "mmap.mmap": (0, 1),
    "_ctypes._CData": (0, 3),
    "memoryview": (5, 7),
    "bytearray": (3, 0),
}
"""For each type, the indexes of the words that have the data's address and its size."""
_LOWEST_POINTER = 1 << 40
"""A word from here up is taken for a pointer, and a smaller one for a position or a count."""


class BufferSpan(NamedTuple):
    start: int
    size: int


class DataDigest(NamedTuple):
    digest: int
    is_whole: bool
    """The digest covers all of the data, and not just a sample."""


def digest_buffer(objects: Objects, address: int, kind: TypeObject) -> DataDigest | None:
    """Return None for an object that is no buffer. Of a large buffer, only some pages are read."""
    if (span := _buffer_span(objects, address, kind)) is None:
        return None
    start, size = span
    if size <= _LARGEST_READ_WHOLE:
        data = objects.memory.read(start, size) if start and size > 0 else b""
        return DataDigest(hash(data), is_whole=True)
    pages = range(start, start + size - _PAGE_SIZE, (size - _PAGE_SIZE) // _SAMPLED_PAGES)
    sample = tuple(objects.memory.read(page, _PAGE_SIZE) for page in pages)
    return DataDigest(hash(sample), is_whole=False)


def _buffer_span(objects: Objects, address: int, kind: TypeObject) -> BufferSpan | None:
    if "numpy.ndarray" in kind.bases:
        return array_span(objects, address)
    if "array.array" in kind.bases:
        length, start, _, item_description = objects.memory.words(address + objects.header, 4)
        item_size = objects.memory.signed(item_description + 4, 4)  # This follows the type code.
        return BufferSpan(start, length * item_size if item_size in (2, 4, 8) else length)
    for name, (pointer, size) in _POINTER_AND_SIZE_FIELDS.items():
        if name in kind.bases:
            return BufferSpan(objects.field(address, pointer), objects.field(address, size))
    return None


def array_span(objects: Objects, address: int) -> BufferSpan | None:
    """Find a numpy array's data. Its struct begins with the data, rank, shape and strides."""
    data, rank, shape, strides = objects.memory.words(address + objects.header, 4)
    rank &= 0xFFFFFFFF  # The rank is a C int, and padding follows.
    if rank == 0:  # An array of no dimensions holds one number.
        return BufferSpan(data, 8)
    if rank > _MOST_DIMENSIONS:
        return None
    axes = zip(objects.memory.words(shape, rank), objects.memory.words(strides, rank), strict=True)
    size = max(length * stride for length, stride in axes)
    has_negative_stride = size >= 1 << 48  # The words are read as unsigned.
    return None if has_negative_stride else BufferSpan(data, size)


def digest_open_file(objects: Objects, address: int) -> DataDigest:
    """Digest the positions and counts in an open file's struct, and in that of its buffer."""
    numbers: list[int] = []
    for layer in (address, objects.attributes(address).get("buffer", address)):
        count = (objects.type_of(layer).native_size - objects.header) // 8
        words = objects.memory.words(layer + objects.header, count)
        numbers += [word for word in words if word < _LOWEST_POINTER]
    return DataDigest(hash(tuple(numbers)), is_whole=True)
