"""Tell which of the integers that a walk meets may be file descriptors in use.

A descriptor is just a small integer, and a program is full of those. So an integer counts only if
its keeper also names a function that takes descriptors, such as `os.write`. A keeper is either one
module of a library, or all of the user's code.
"""

from collections import defaultdict
from collections.abc import Iterable

from hangcheck.observe.cpython.objects import BUILTIN_FUNCTION_TYPES, TypeObject
from hangcheck.observe.cpython.program import LoadedProgram

USER_CODE = ""
"""The name of the keeper that stands for all of the user's code."""

_CALLABLE_TYPES = (*BUILTIN_FUNCTION_TYPES, "type", "function")
_LARGEST_DESCRIPTOR = 1 << 20
_MOST_ITEMS = 16


class DescriptorNumbers:
    def __init__(self, program: LoadedProgram) -> None:
        self._program = program
        self._objects = program.objects
        self._numbers_by_keeper: dict[str, set[int]] = defaultdict(set)
        self._keepers_that_use_descriptors: set[str] = set()

    def in_use(self) -> set[int]:
        keepers = self._keepers_that_use_descriptors
        return {number for keeper in keepers for number in self._numbers_by_keeper[keeper]}

    def add_named_value(self, value: int, keeper: str, may_be_descriptor: bool) -> None:
        """Take note of a value that a keeper's code names."""
        if self._objects.type_of(value).name in _CALLABLE_TYPES:
            power = self._program.libraries.powers.get(self._program.dotted_name(value))
            # `open` takes a descriptor too, which counts only in the user's code.
            if power == "descriptors" or (power == "files" and keeper == USER_CODE):
                self._keepers_that_use_descriptors.add(keeper)
        elif may_be_descriptor:
            self._add_integers([value], keeper)

    def add_attributes(self, kind: TypeObject, attributes: dict[str, int]) -> None:
        """An instance's attributes are kept by the module of each class that it inherits from."""
        if self._program.is_user_class(kind):
            keepers = {USER_CODE}
        else:
            keepers = {base.rpartition(".")[0] for base in kind.bases if "." in base}
        for keeper in keepers:
            self._add_integers(attributes.values(), keeper)

    def _add_integers(self, values: Iterable[int], keeper: str, is_nested: bool = False) -> None:
        """A container is searched one level deep, as `os.pipe()` gives a pair."""
        for value in values:
            type_name = self._objects.type_of(value).name
            if type_name == "int":
                number = self._objects.integer(value) or 0
                if 0 <= number < _LARGEST_DESCRIPTOR:
                    self._numbers_by_keeper[keeper].add(number)
            elif type_name in ("tuple", "list", "dict") and not is_nested:
                items = self._objects.items(value, _MOST_ITEMS) or ()
                self._add_integers(items, keeper, is_nested=True)
