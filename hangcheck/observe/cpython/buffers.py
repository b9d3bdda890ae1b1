"""The data inside arrays, mapped memory and open files, which their objects only point to."""

from typing import NamedTuple

from hangcheck.observe.cpython.objects import Objects, Type

_WHOLE = 4 << 20
_PAGE, _PAGES = 4096, 256
_POINTER_AND_SIZE = {
    "mmap.mmap": (0, 1),
    "_ctypes._CData": (0, 3),
    "memoryview": (5, 7),
    "bytearray": (3, 0),
}
"""For each type, the indexes of those two words in its struct."""


class Data(NamedTuple):
    digest: int
    is_whole: bool


def read(objects: Objects, address: int, kind: Type) -> Data | None:
    """None for an object of another type. Of a large buffer, only some pages are read."""
    if (span := _span(objects, address, kind)) is None:
        return None
    start, size = span
    if size <= _WHOLE:
        return Data(hash(objects.memory.read(start, size) if start and size > 0 else b""), True)
    pages = range(start, start + size - _PAGE, (size - _PAGE) // _PAGES)
    return Data(hash(tuple(objects.memory.read(page, _PAGE) for page in pages)), False)


def _span(objects: Objects, address: int, kind: Type) -> tuple[int, int] | None:
    if "numpy.ndarray" in kind.bases:
        return array_span(objects, address)
    if "array.array" in kind.bases:
        length, start, _, description = objects.memory.words(address + objects.header, 4)
        width = objects.memory.signed(description + 4, 4)
        return start, length * (width if width in (2, 4, 8) else 1)
    for name, (pointer, size) in _POINTER_AND_SIZE.items():
        if name in kind.bases:
            return objects.field(address, pointer), objects.field(address, size)
    return None


def array_span(objects: Objects, address: int) -> tuple[int, int] | None:
    """Where a numpy array's data lies. Its data, rank, shape and strides lead the struct."""
    data, rank, *pointers = objects.memory.words(address + objects.header, 4)
    rank &= 0xFFFFFFFF
    if not 0 < rank <= 8:
        return None if rank else (data, 8)  # An array of no dimensions holds one number.
    shape, strides = (objects.memory.words(pointer, rank) for pointer in pointers)
    size = max(length * stride for length, stride in zip(shape, strides, strict=True))
    return (data, size) if size < 1 << 48 else None  # A stride may be negative.


def stream_state(objects: Objects, address: int) -> Data:
    """The positions and counts in each layer of an open file, without the pointers among them."""
    numbers: list[int] = []
    for layer in ("", "buffer"):
        address = objects.attributes(address).get(layer, address)
        count = (objects.type_of(address).native_size - objects.header) // 8
        numbers += [w for w in objects.memory.words(address + objects.header, count) if w < 1 << 40]
    return Data(hash(tuple(numbers)), True)
