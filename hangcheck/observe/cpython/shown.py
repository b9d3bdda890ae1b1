"""Short texts for values, for `--locals` and a loop's test. They run none of the program's code."""

import contextlib

from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import Objects

_MOST_FIELDS, _LONGEST_TEXT, _MOST_DIMENSIONS = 20, 200, 64


def describe(objects: Objects, address: int) -> str:
    try:
        kind = objects.type_of(address)
        if (name := kind.name) in ("int", "bool"):
            number = objects.integer(address)
            large = abs(number or 0) >= 1 << 90
            return "<large int>" if large else repr(bool(number) if name == "bool" else number)
        if name == "float":
            return repr(objects.real(address))
        if name in ("str", "bytes"):
            # Part of a secret would escape masking, so a long value is left out whole.
            if (length := objects.length(address)) > _LONGEST_TEXT:
                return f"<{name} of {length}>"
            return repr(objects.text(address) if name == "str" else objects.raw_bytes(address))
        if "numpy.ndarray" in kind.bases:
            return f"<{name} {_array(objects, address)}>"
        if objects.items(address, 0) is not None:
            return f"<{name} of {objects.length(address)}>"
        return "None" if name == "NoneType" else f"<{name}>"
    except Unreadable:
        return "<unreadable>"


def _array(objects: Objects, address: int) -> str:
    """numpy's struct begins with the data, the rank, the shape, the strides, a base and a dtype."""
    _, rank, shape, _, _, dtype = objects.memory.words(address + objects.header, 6)
    rank = min(rank & 0xFFFFFFFF, _MOST_DIMENSIONS)
    lengths = tuple(objects.memory.words(shape, rank)) if rank else ()
    scalar = objects.type_at(objects.field(dtype, 0)).name
    return f"of {scalar.removeprefix('numpy.')}, shape {lengths}"


def describe_all(objects: Objects, variables: dict[str, int]) -> dict[str, str]:
    """A dataclass's fields follow it, as `job.size`, so that each is masked by its own name."""
    found = {}
    for name, address in variables.items():
        found[name] = describe(objects, address)
        with contextlib.suppress(Unreadable):
            for field, value in _fields(objects, address).items():
                found[f"{name}.{field}"] = describe(objects, value)
    return found


def _fields(objects: Objects, address: int) -> dict[str, int]:
    """A field that its class keeps out of its repr is left out here too."""
    kind = objects.type_of(address)
    is_instance = kind.python and "type" not in kind.bases
    table = objects.attribute(address, "__dataclass_fields__") if is_instance else 0
    fields = objects.scope(table) if table else {}
    shown = [n for n, each in fields.items() if objects.integer(objects.attribute(each, "repr"))]
    values = objects.attributes(address) if shown else {}
    return {name: values[name] for name in shown[:_MOST_FIELDS] if name in values}
