"""Make short texts for values, as `--locals` and a loop's test show them.

No `__repr__` of the program's can run, so a container or an instance is shown by its type and size.
"""

import contextlib

from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import Objects

_MOST_FIELDS = 20
_LONGEST_TEXT = 200
_MOST_DIMENSIONS = 64
_LARGE_INTEGER = 1 << 90
"""`Objects.integer` reads four digits of 30 bits. If the fourth is in use, there may be more."""


def describe_value(objects: Objects, address: int) -> str:
    try:
        kind = objects.type_of(address)
        name = kind.name
        if name == "NoneType":
            return "None"
        if name == "bool":
            return repr(bool(objects.integer(address)))
        if name == "int":
            number = objects.integer(address) or 0
            return "<large int>" if abs(number) >= _LARGE_INTEGER else repr(number)
        if name == "float":
            return repr(objects.float_value(address))
        if name in ("str", "bytes"):
            # Part of a secret would escape masking, so a long value is left out whole.
            if (length := objects.length(address)) > _LONGEST_TEXT:
                return f"<{name} of {length}>"
            return repr(objects.text(address) if name == "str" else objects.raw_bytes(address))
        if "numpy.ndarray" in kind.bases:
            return f"<{name} {_describe_array(objects, address)}>"
        is_container = objects.items(address, 0) is not None
        return f"<{name} of {objects.length(address)}>" if is_container else f"<{name}>"
    except Unreadable:
        return "<unreadable>"


def _describe_array(objects: Objects, address: int) -> str:
    """numpy's struct begins with the data, the rank, the shape, the strides, a base and a dtype."""
    _, rank, shape, _, _, dtype = objects.memory.words(address + objects.header, 6)
    rank = min(rank & 0xFFFFFFFF, _MOST_DIMENSIONS)  # The rank is a C int, and padding follows.
    lengths = tuple(objects.memory.words(shape, rank)) if rank else ()
    scalar_type = objects.type_at(objects.field(dtype, 0)).name
    return f"of {scalar_type.removeprefix('numpy.')}, shape {lengths}"


def describe_variables(objects: Objects, variables: dict[str, int]) -> dict[str, str]:
    """A dataclass's fields follow it, as in `job.size`, so that each is masked by its own name."""
    texts = {}
    for name, address in variables.items():
        texts[name] = describe_value(objects, address)
        with contextlib.suppress(Unreadable):
            for field, value in _dataclass_fields(objects, address).items():
                texts[f"{name}.{field}"] = describe_value(objects, value)
    return texts


def _dataclass_fields(objects: Objects, address: int) -> dict[str, int]:
    """A field that its class keeps out of its repr is left out here too."""
    kind = objects.type_of(address)
    is_instance = kind.is_python_class and "type" not in kind.bases
    table = objects.attribute(address, "__dataclass_fields__") if is_instance else 0
    if not table:
        return {}
    fields = objects.namespace(table).items()
    shown = [name for name, field in fields if objects.integer(objects.attribute(field, "repr"))]
    values = objects.attributes(address) if shown else {}
    return {name: values[name] for name in shown[:_MOST_FIELDS] if name in values}
