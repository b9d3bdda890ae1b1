"""Find the objects that some code could ever touch. docs/proof.md gives the rules and their limits.

The collector's notion of reach is no use here: every function refers to its module's globals, and
so to everything. So an object is reached only along what reachable code names. While code merely
takes attributes from a module or from one of the user's own instances, it is followed exactly. Any
other use *hands the object on*, and then anything may be done to it, and to all that it keeps.

    def beat(self):
        self.count += 1         # This changes `self`, but does not reach `self.jobs`.
        report(self.status)     # This hands on `report` and `self.status`.

A proof takes an object that was not reached for one that cannot be touched. So wherever the walk
cannot follow the code, it must record a gap, and never just stop.
"""

from collections import defaultdict, deque
from collections.abc import Iterable

from hangcheck.model import paths
from hangcheck.model.snapshot import Power
from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.bytecode import VariableUse
from hangcheck.observe.cpython.code import CodeObject
from hangcheck.observe.cpython.descriptor_numbers import USER_CODE, DescriptorNumbers
from hangcheck.observe.cpython.interpreter import GENERATOR_TYPES, RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import BUILTIN_FUNCTION_TYPES, TypeObject
from hangcheck.observe.cpython.program import LoadedModule, LoadedProgram, package_of
from hangcheck.observe.cpython.referents import COLLECTION_TYPES, LEAF_TYPES
from hangcheck.observe.source.hazards import RELEASE_METHODS

_INTROSPECTION_ATTRIBUTES = {
    "__subclasses__", "__globals__", "__closure__", "__builtins__", "f_back", "f_locals",
    "f_globals", "gi_frame", "cr_frame", "ag_frame", "tb_frame",
}  # fmt: skip
"""Through these attributes, code can find objects that nothing names."""
_METHODS_CALLED_FROM_C = (
    "write", "flush", "close", "read", "readinto", "readline", "fileno", "keys",
)  # fmt: skip
"""The interpreter calls these methods by name, as `print` calls `write`, with no bytecode."""
_CONSTRUCTORS = ("__init__", "__new__")
_METHOD_TYPES = ("function", "staticmethod", "classmethod")
_STREAM_USED_BY = {"builtins.print": "stdout", "builtins.input": "stdin"}
_PROBE_LOCK_TYPES = ("_hangcheck_probe.locks.Lock", "_hangcheck_probe.locks.RLock")
_MOST_VISITS_AFTER_GAP = 3000
"""With a gap nothing more is proven, and only what is near still says whom the actor serves."""
_USES_PER_VISIT = 4
"""Following this many of a function's uses takes as much of the budget as one object does."""
_MOST_STORED_CALLABLES = 64
_OWN_METHOD = -1
"""The result for an attribute that is a method of the user's. No object has this address."""


class Walk:
    """Give a walk its starting points, call `run`, and read the results from its attributes."""

    def __init__(self, program: LoadedProgram, budget: int) -> None:
        self._program = program
        self._interpreter = program.interpreter
        self._objects = program.objects
        self._referents = program.referents
        self._power_by_name = program.libraries.powers
        self.budget = budget
        """The number of objects that the walk may still visit."""

        self.reached: set[int] = set()
        """The objects that have been handed on."""
        self.changed: set[int] = set()
        """The objects that were only assigned an attribute, and the user's strings and numbers."""
        self.released: set[int] = set()
        """The locks whose `release` some code names."""
        self.stored_releases: set[int] = set()
        """The locks whose `release` is kept somewhere, as a timer keeps what it will call."""
        self.third_party_releases: dict[str, set[int]] = defaultdict(set)
        """Each third-party file that releases locks, with the locks that it is seen to have."""
        self.user_collections: set[int] = set()
        """The lists, dicts and the like that the user's code names, in which it may keep jobs."""
        self.described_objects: list[int] = []
        """The reached objects whose type a library module describes."""
        self.descriptor_numbers = DescriptorNumbers(program)
        self.powers: set[Power] = set()
        self.gap = ""
        """The first thing that could not be followed, as a clause about the actor."""
        self.missed_freed_work = False
        """An object that could carry work was freed before it was visited."""

        self._objects_to_visit: deque[int] = deque()
        self._methods_to_visit: deque[tuple[int, int]] = deque()
        """Each of these is a function of the user's, with the `self` that it would be called on."""
        self._visited_code: set[tuple[int, int]] = set()
        """This has functions with their `self`, and nested code objects with their globals."""
        self._visited_classes: set[int] = set()
        self._followed_exactly: set[int] = set()
        """The objects from which code has taken an attribute."""
        self._user_data: set[int] = set()
        """The user's variables, and the members of the user's collections. Any may be a job."""
        # A member of a library's module or class is reached once both have been seen: its
        # namespace, and some code that names it. Either may come first.
        self._visited_namespaces: set[int] = set()
        self._members_by_name: dict[str, list[int]] = defaultdict(list)
        self._names_in_any_code = set(_METHODS_CALLED_FROM_C)
        self._names_in_user_code: set[str] = set()
        self._bound_method_names: set[str] = set()

    @property
    def method_names(self) -> set[str]:
        """The attributes that the user's code names, and the names of the bound methods reached."""
        return self._names_in_user_code | self._bound_method_names

    def record_gap(self, reason: str) -> None:
        self.gap = self.gap or reason

    def hand_on(self, addresses: Iterable[int]) -> None:
        """Reach these objects, and later all that they keep. The address 0 is skipped."""
        for address in addresses:
            if address and address not in self.reached:
                self.reached.add(address)
                self._objects_to_visit.append(address)

    def run(self) -> None:
        """Follow all that has been handed on. The nearest comes first, in case the budget ends."""
        visits_after_gap = 0
        while self._methods_to_visit or self._objects_to_visit:
            self.budget -= 1
            if self.gap:
                visits_after_gap += 1
            if self.budget < 0 or visits_after_gap > _MOST_VISITS_AFTER_GAP:
                self.record_gap("its code reaches too many objects to follow")
                return
            if self._methods_to_visit:
                self._visit_with_retry(*self._methods_to_visit.popleft())
            else:
                self._visit_with_retry(self._objects_to_visit.popleft(), owner=0)

    def _visit_with_retry(self, address: int, owner: int) -> None:
        if not self._referents.is_live_object(address):
            if self._referents.may_carry_work(address, address in self._user_data):
                self.missed_freed_work = True
            return
        for _ in range(2):
            try:
                if owner:
                    self._visit_function(address, owner)
                else:
                    self._visit_object(address)
                return
            except Unreadable:  # The object has been freed, or is being changed at this moment.
                self._objects.forget()
        if self._referents.is_live_object(address):
            self.record_gap("its code reaches an object that could not be read")

    # Frames

    def visit_frame(self, raw: RawFrame, callee: RawFrame | None = None) -> None:
        """Follow a running or suspended frame. `callee` is the frame that it is calling."""
        interpreter = self._interpreter
        variables = interpreter.variables(raw)
        self._visit_code(raw.code, interpreter.globals_address(raw), variables)
        for value in variables.values():
            self._follow_end_of_variable(value)
        already_followed = set(variables.values())
        if callee:
            already_followed.update(interpreter.variables(callee).values())
        depth = None if interpreter.layout.top_lags else interpreter.value_stack_depth(raw)
        # The call in progress is for the callee's frame to account for. On the value stack, that
        # is the function, and any tuple or dict of arguments right after it.
        is_part_of_call = False
        for value in filter(self._may_be_operand, interpreter.operands(raw, depth)):
            if callee and self._code_address_of(value) == callee.code.address:
                is_part_of_call = True
            elif self._objects.type_of(value).name not in ("tuple", "dict"):
                is_part_of_call = False
            is_followed = value in already_followed or value in self._followed_exactly
            if not is_part_of_call and not is_followed:
                self.hand_on([value])

    def _may_be_operand(self, value: int) -> bool:
        """Unused slots keep what earlier frames left there, which includes their globals."""
        if not self._referents.is_live_object(value):
            return False
        is_dict = self._objects.type_of(value).name == "dict"
        return not (is_dict and self._objects.lookup(value, "__spec__"))

    def _code_address_of(self, address: int) -> int:
        """Return the code of a Python function or bound method, or 0 for any other object."""
        if self._objects.type_of(address).name == "method":
            address = self._objects.field(address, fields.METHOD_FUNCTION)
        is_function = self._objects.type_of(address).name == "function"
        return self._referents.function_at(address).code.address if is_function else 0

    def _follow_end_of_variable(self, address: int) -> None:
        """A frame drops its variables when it ends, which may finalise one that it never uses."""
        kind = self._objects.type_of(address)
        if kind.name in ("list", "tuple", "dict", "set", *GENERATOR_TYPES):
            is_last_reference = self._objects.reference_count(address) == 1
            if is_last_reference:
                self.hand_on([address])
        elif self._program.is_user_class(kind):
            self._hand_on_weak_callbacks(address, kind)
            finaliser = self._objects.attribute(address, "__del__")
            if finaliser and self._code_address_of(finaliser):
                self._methods_to_visit.append((finaliser, address))

    def _hand_on_weak_callbacks(self, address: int, kind: TypeObject) -> None:
        """A weak container's own callback is skipped, since it only takes the object out."""
        for callback in self._referents.weak_callbacks(address, kind):
            if not self._program.dotted_name(callback).startswith(("weakref.", "_weakrefset.")):
                self.hand_on([callback])

    # Code

    def _visit_function(self, address: int, owner: int = 0) -> None:
        """`owner` is the `self` with which the function would be called, if that is known."""
        if (address, owner) in self._visited_code:
            return
        function = self._referents.function_at(address)
        variables = function.closure
        if owner and function.code.variables:
            variables = {**variables, function.code.variables[0]: owner}
        self._visit_code(function.code, function.globals, variables)
        self.hand_on(function.defaults_and_dict)
        self._visited_code.add((address, owner))  # This comes last, so that a failure is retried.

    def _visit_code(
        self, code: CodeObject, globals_address: int, variables: dict[str, int]
    ) -> None:
        """Follow all that a code object names, given those of its variables that are known."""
        module = self._program.module_with_globals(globals_address)
        if module.is_agent:
            if code.file == paths.PROBE:  # The probe passes calls on to the functions it keeps.
                self.hand_on(variables.values())
            return
        summary = self._program.summary_of(code)
        module_globals = self._objects.namespace(globals_address)
        self.budget -= len(summary.uses) // _USES_PER_VISIT
        if module.is_user_code:
            self._user_data.update(variables.values())
            if summary.rebinds:
                self.powers.add("rebind")
        # The uses of a variable that is assigned cannot be told from those of its next value.
        assigned = summary.assigned_variables
        self.hand_on(value for name, value in variables.items() if name in assigned)
        for use in summary.uses:
            if use.root == "local":
                value = 0 if use.name in assigned else variables.get(use.name, 0)
            else:
                value = module_globals.get(use.name) or self._program.builtins.get(use.name, 0)
                if use.name == "super" and code.variables:  # This takes `self` with no mention.
                    self.hand_on([variables.get(code.variables[0], 0)])
            if module.is_third_party:
                present_value = variables.get(use.name, 0) if use.root == "local" else value
                self._note_third_party_use(module.file, use, present_value)
            self._follow_use_in_module(module, use, value, summary.possible_names)
        if module.is_user_code or any(use.name == "getattr" for use in summary.uses):
            self._note_attribute_names(summary.possible_names, module.is_user_code)
        for name in summary.imports:
            self._follow_import(name, module)
        for nested in summary.nested_code:
            if (nested, globals_address) not in self._visited_code:
                self._visit_code(self._interpreter.code_at(nested), globals_address, {})
                self._visited_code.add((nested, globals_address))

    def _follow_use_in_module(
        self, module: LoadedModule, use: VariableUse, value: int, possible_names: list[str]
    ) -> None:
        by_user = module.is_user_code
        is_bare_library_use = value and not by_user and not use.attributes
        if is_bare_library_use and self._objects.type_of(value).name == "module":
            # A library passes a module on to ask for a member by name, as in hasattr(os, "fork").
            members = self._objects.namespace(self._objects.module_dict(value))
            self.hand_on(members.get(name, 0) for name in possible_names)
        elif used := self._follow_attributes(value, use, by_user):
            keeper = USER_CODE if by_user else module.name
            # A library's global integers are constants, and not descriptors.
            may_be_descriptor = by_user or use.root == "local"
            self.descriptor_numbers.add_named_value(used, keeper, may_be_descriptor)

    def _note_third_party_use(self, file: str, use: VariableUse, value: int) -> None:
        """A third party's code may release a lock that it was lent, or look into `sys.modules`."""
        for attribute in use.attributes:
            if attribute in RELEASE_METHODS:
                self.third_party_releases[file].add(self._without_probe(value) if value else 0)
            value = self._objects.attribute(value, attribute) if value else 0
            if value in self._program.registries:
                self.powers.add("finder")

    def _follow_import(self, name: str, importer: LoadedModule) -> None:
        """An import may be relative, so its name is tried in each package around the importer."""
        modules = self._program.modules
        parts = importer.name.split(".")
        candidates = (".".join(filter(None, [*parts[:n], name])) for n in range(len(parts) + 1))
        matches = [modules[each] for each in candidates if each in modules]
        if importer.is_user_code and name and not matches:
            self.record_gap(f"its code imports {name}, which is not loaded yet")
        if package_of(name) in modules:  # `import a.b` binds the package `a`.
            matches.append(modules[package_of(name)])
        for module in matches:
            if "module" in self._objects.type_of(module).bases:
                self._visit_namespace(self._objects.module_dict(module))
            else:
                self.hand_on([module])

    # Attributes

    def _follow_attributes(self, value: int, use: VariableUse, by_user: bool) -> int:
        """Take a use's attributes for as long as that is exact, and hand on the object reached.

        Return that object, or 0 if the use hands nothing on. `value` is 0 if it is not known.
        """
        objects = self._objects
        remaining = use.attributes
        while value and remaining:
            value = self._without_probe(value)
            kind = objects.type_of(value)
            name = remaining[0]
            is_assigned_here = use.is_store and len(remaining) == 1
            self._followed_exactly.add(value)
            if is_assigned_here:
                self.changed.add(value)
            if kind.name == "module":
                members = objects.namespace(objects.module_dict(value))
                if name not in members and not use.is_store:
                    break
                value = members.get(name, 0)
                remaining = remaining[1:]
                continue
            if self._program.is_user_class(kind):
                if attribute := self._plain_attribute(value, kind, name):
                    value = 0 if attribute == _OWN_METHOD else attribute
                    remaining = remaining[1:]
                    continue
                if is_assigned_here:
                    if self._assignment_may_run_code(value, name):
                        break
                    return 0
            if self._follow_described_method(value, kind, name, use.is_store):
                return 0
            break
        self._note_attribute_names(remaining, by_user)
        if value:
            self._take_value(value, by_user, use.is_constant_getattr)
        return value

    def _assignment_may_run_code(self, instance: int, name: str) -> bool:
        """An attribute that exists but is not plain may be a property with a setter."""
        attribute = self._objects.attribute
        return bool(attribute(instance, name) or attribute(instance, "__setattr__"))

    def _follow_described_method(
        self, address: int, kind: TypeObject, name: str, is_store: bool
    ) -> bool:
        """Return True if a library module has said all that this method can do."""
        shape = self._program.shape_of_type(kind)
        if name in shape.quiet.split() and not is_store:
            return True
        if shape.held and shape.sealed and name in RELEASE_METHODS:
            self.released.add(address)
            self._bound_method_names.add(name)
            self.hand_on([address])
            return True
        return False

    def _without_probe(self, value: int) -> int:
        """Return the lock that the probe has wrapped. Any other object is returned as it is."""
        if self._objects.type_of(value).name in _PROBE_LOCK_TYPES:
            return self._objects.attribute(value, "_lock") or value
        return value

    def _plain_attribute(self, instance: int, kind: TypeObject, name: str) -> int:
        """Return an attribute of a user's instance, or 0 if getting it may run other code.

        A method of the user's is queued with this instance as its `self`, and gives `_OWN_METHOD`.
        """
        defining_class = kind
        member = 0
        for base in map(self._objects.type_at, self._referents.mro(kind.address)):
            namespace = (
                self._referents.class_namespace(base.address) if base.is_python_class else {}
            )
            if "__getattribute__" in namespace or "__setattr__" in namespace:
                return 0
            if not member and name in namespace:
                defining_class = base
                member = namespace[name]
        member_type = self._objects.type_of(member) if member else None
        if member_type and (member_type.is_python_class or member_type.name == "property"):
            return 0  # The member may be a descriptor.
        if value := self._objects.attributes(instance).get(name):
            return value
        if member_type is None:
            return 0
        if member_type.name == "function" and self._program.is_user_class(defining_class):
            self._methods_to_visit.append((member, instance))
            return _OWN_METHOD
        is_constant = member_type.name in LEAF_TYPES and "descriptor" not in member_type.name
        return member if is_constant else 0

    def _take_value(self, value: int, by_user: bool, is_constant_getattr: bool = False) -> None:
        """Some code has got hold of a value. The user's code is trusted less than a library's."""
        kind = self._objects.type_of(value)
        if kind.name in LEAF_TYPES:
            if by_user:
                self.changed.add(value)
        elif kind.name == "lazy_import":
            if by_user:
                self.record_gap("its code uses a lazy import that has not been loaded yet")
        elif value in self._program.registries:
            if by_user:
                registry = self._program.registries[value]
                self.record_gap(f"its code uses {registry}, which may lead to any object")
        else:
            if by_user and kind.name in COLLECTION_TYPES:
                self.user_collections.add(value)
            if by_user:
                self._add_user_power(self._program.dotted_name(value), is_constant_getattr)
            self.hand_on([value])

    def _add_user_power(self, function: str, is_constant_getattr: bool) -> None:
        power = self._power_by_name.get(function)
        if power in ("lookup", "finder", "opaque"):
            name = function.removeprefix("builtins.")
            self.record_gap(f"its code calls {name}(), which hangcheck cannot follow")
        elif power and not is_constant_getattr:
            self.powers.add(power)

    def _add_library_power(self, function: str) -> None:
        """A library uses only its own descriptors and globals, so those powers do not count."""
        power = self._power_by_name.get(function)
        if power in ("signal", "exit", "files", "finder"):
            self.powers.add(power)

    def _note_attribute_names(self, names: Iterable[str], by_user: bool) -> None:
        """Some code takes these attributes from objects that cannot be known in advance."""
        for name in names:
            is_new_to_user = by_user and name not in self._names_in_user_code
            if is_new_to_user:
                self._names_in_user_code.add(name)
                if name in RELEASE_METHODS:
                    self.powers.add("release")
                if name in _INTROSPECTION_ATTRIBUTES:
                    self.record_gap(f"its code uses {name}, which may lead to any object")
            if is_new_to_user or name not in self._names_in_any_code:
                for member in self._members_by_name.get(name, ()):
                    self._take_value(member, by_user=is_new_to_user)
            self._names_in_any_code.add(name)

    def _visit_namespace(self, address: int) -> None:
        """Visit a module's or a class's dict, whose members are reached only if code names them."""
        if address in self._visited_namespaces:
            return
        members = self._objects.namespace(address)
        self._visited_namespaces.add(address)
        for name, member in members.items():
            # An instance exists already. Only code that has the class itself can make another.
            if name in _CONSTRUCTORS or member in self._program.registries:
                continue
            self._members_by_name[name].append(member)
            # Operators and statements call the special methods, without naming them.
            is_special = (
                name.startswith("__") and self._objects.type_of(member).name in _METHOD_TYPES
            )
            if is_special or name in self._names_in_any_code:
                self._take_value(member, by_user=name in self._names_in_user_code)

    # Objects that have been handed on

    def _visit_object(self, address: int) -> None:
        objects = self._objects
        kind = objects.type_of(address)
        if kind.name in LEAF_TYPES:
            return
        if kind.name == "function":
            if self._power_by_name.get(self._program.dotted_name(address)) == "finder":
                self.powers.add("finder")
            self._visit_function(address)
        elif kind.name in _PROBE_LOCK_TYPES:
            self.hand_on([self._without_probe(address)])
        elif kind.name == "method":
            self._visit_bound_method(address)
        elif kind.name in BUILTIN_FUNCTION_TYPES:
            self._visit_builtin(address)
        elif "module" in kind.bases:
            self._visit_module(objects.module_dict(address))
        elif "type" in kind.bases:
            self._visit_class(address, metaclass=kind)
        elif kind.name in GENERATOR_TYPES:
            if raw := self._interpreter.generator_frame(address):
                self.visit_frame(raw)
        elif address not in self._program.registries:
            self.visit_instance(address, kind)

    def _visit_bound_method(self, address: int) -> None:
        function_address = self._objects.field(address, fields.METHOD_FUNCTION)
        owner = self._objects.bound_self(address)
        if self._objects.type_of(function_address).name != "function":
            self.hand_on([function_address, owner])
            return
        function = self._referents.function_at(function_address)
        if self._program.is_user_class(self._objects.type_of(owner)):
            if self._program.module_with_globals(function.globals).is_user_code:
                self._methods_to_visit.append((function_address, owner))
                return
        self._follow_library_method(owner, function.code.name)
        if owner in self.reached:  # A method that wakes no one has not handed its owner on.
            self._take_value(function_address, by_user=True)

    def _follow_library_method(self, owner: int, name: str) -> None:
        """Treat a bound method as the code `owner.name`."""
        self._bound_method_names.add(name)
        self._follow_attributes(owner, VariableUse("value", "", (name,)), by_user=False)

    def _visit_builtin(self, address: int) -> None:
        builtin = self._referents.builtin_at(address)
        dotted_name = self._program.dotted_name(address)
        if builtin.is_third_party:
            name = dotted_name or builtin.name
            self.record_gap(
                f"its code calls {name}, a native function that hangcheck cannot follow"
            )
        elif builtin.owner and "module" not in self._objects.type_of(builtin.owner).bases:
            self._follow_library_method(builtin.owner, builtin.name)
        self._add_library_power(dotted_name)
        if stream := _STREAM_USED_BY.get(dotted_name):
            self.hand_on([self._interpreter.module_global("sys", stream)])

    def _visit_module(self, globals_address: int) -> None:
        module = self._program.module_with_globals(globals_address)
        if module.is_agent:
            return
        if module.is_user_code:
            members = self._objects.namespace(globals_address).items()
            self.hand_on(value for name, value in members if not name.startswith("__"))
        self._visit_namespace(globals_address)

    def _visit_class(self, address: int, metaclass: TypeObject) -> None:
        kind = self._objects.type_at(address)
        if metaclass.is_python_class:
            self.hand_on([metaclass.address])
        self._add_library_power(kind.name)
        if not kind.is_python_class:
            if self._referents.native_base(kind).is_third_party:
                self.record_gap(
                    f"its code uses {kind.name}, a native type that hangcheck cannot look into"
                )
            return
        self._visit_methods_of(kind)
        for base in self._referents.mro(address):  # Code that has the class may call it.
            members = self._referents.class_namespace(base)
            self.hand_on(members.get(name, 0) for name in _CONSTRUCTORS)
            self._add_library_power(self._objects.type_at(base).name)

    def _visit_methods_of(self, kind: TypeObject) -> None:
        for address in set(self._referents.mro(kind.address)) - self._visited_classes:
            self._visited_classes.add(address)
            base = self._objects.type_at(address)
            if self._program.is_user_class(base):  # Libraries call these by computed names.
                self.hand_on(self._referents.class_namespace(address).values())
            elif base.is_python_class:
                self._visit_namespace(self._objects.field(address, fields.TYPE_DICT))

    def visit_instance(self, address: int, kind: TypeObject, is_actor: bool = False) -> None:
        """Follow all that an instance keeps, and its methods.

        A task or a thread leads no further for those who merely refer to it. With `is_actor`, the
        instance is the very task or thread whose reach is wanted, and so it is entered.
        """
        objects = self._objects
        powers = {self._power_by_name.get(name) for name in kind.bases}
        if self._referents.native_base(kind).is_third_party or "opaque" in powers:
            self.record_gap(f"its code reaches a {kind.name}, which hangcheck cannot look into")
            return
        if "computed" in powers:
            self.powers.add("computed")
        if self._program.shape_name_of_type(kind):
            self.described_objects.append(address)
        shape = self._program.shape_of_type(kind)
        if shape.sealed and not is_actor:
            return
        attributes = objects.attributes(address)
        is_started_thread = shape.spent and objects.integer(attributes.get("_ident", 0))
        if is_started_thread and not is_actor:  # No one else will call the thread's target.
            spent = shape.spent.split()
            attributes = {name: value for name, value in attributes.items() if name not in spent}
        if kind.is_python_class:
            self._visit_methods_of(kind)
            self._hand_on_weak_callbacks(address, kind)
        if attributes:
            self.descriptor_numbers.add_attributes(kind, attributes)
        # One item more than the budget allows is enough to end the walk with a gap.
        contents = self._referents.contents(address, kind, max(self.budget, 0) + 1)
        if address in self.user_collections:
            self._user_data.update(contents)
        for value in (*attributes.values(), *contents[:_MOST_STORED_CALLABLES]):
            if value and objects.type_of(value).name in BUILTIN_FUNCTION_TYPES:
                self._note_stored_builtin(value, holder=kind)
        self.hand_on([*attributes.values(), *contents])

    def _note_stored_builtin(self, builtin: int, holder: TypeObject) -> None:
        """A function that is kept to be called later comes with whatever arguments were kept."""
        name = self._program.dotted_name(builtin)
        if self._power_by_name.get(name) == "descriptors":
            self.powers.add("descriptors")
        # A condition keeps its lock's `release` only to offer it as a method of its own.
        if name.endswith(".release") and "threading.Condition" not in holder.bases:
            self.stored_releases.add(self._objects.bound_self(builtin))
