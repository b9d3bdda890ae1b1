"""Which objects could some code ever touch? docs/proof.md gives the rules, and their limits.

The collector's notion of reach is no use here: every function refers to its module's globals, and
so to everything. So an object is reached only along what reachable code names. While code merely
takes attributes from a module or from one of the user's own instances, it is followed exactly. Any
other use *hands the object on*, and then anything may be done to it, and to all that it keeps.
"""

from collections import defaultdict, deque
from collections.abc import Iterable

from hangcheck.model import paths
from hangcheck.model.snapshot import Power
from hangcheck.observe.cpython import fields
from hangcheck.observe.cpython.bytecode import Use
from hangcheck.observe.cpython.code import Code
from hangcheck.observe.cpython.interpreter import GENERATORS, RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import Type
from hangcheck.observe.cpython.program import BUILTIN, Program
from hangcheck.observe.cpython.referents import COLLECTIONS, LEAVES
from hangcheck.observe.source.hazards import RELEASES

_LOOKUPS = {
    "__subclasses__", "__globals__", "__closure__", "__builtins__", "f_back", "f_locals",
    "f_globals", "gi_frame", "cr_frame", "ag_frame", "tb_frame",
}  # fmt: skip
_CALLED_FROM_C = ("write", "flush", "close", "read", "readinto", "readline", "fileno", "keys")
_CONSTRUCTORS = ("__init__", "__new__")
_STREAMS = {"builtins.print": "stdout", "builtins.input": "stdin"}
_WRAPPERS = ("_hangcheck_probe.locks.Lock", "_hangcheck_probe.locks.RLock")
_PAST_GAP = 3000
"""With a gap nothing more is proven, and only what is near still says whom the actor serves."""
_MOST_CALLBACKS = 64
_LARGEST_DESCRIPTOR = 1 << 20


class Walk:
    def __init__(self, program: Program, budget: int) -> None:
        self._program, self._objects = program, program.objects
        self._referents, self._known = program.referents, program.known
        self.budget = budget
        """How many more objects it may visit."""
        self.reached: set[int] = set()
        """The objects handed on."""
        self.changed: set[int] = set()
        """The objects that were only assigned an attribute, and the user's strings and numbers."""
        self.released: set[int] = set()
        self.ready_releases: set[int] = set()
        """The locks whose `release` is kept somewhere, as a timer keeps what it will call."""
        self.library_releases: dict[str, set[int]] = defaultdict(set)
        """The third-party files whose code releases locks, with those that it is seen to have."""
        self.collections: set[int] = set()
        """The lists, dicts and the like that the user's code names, in which it may keep jobs."""
        self.shaped: list[int] = []
        """The objects reached whose type a library has described."""
        self._numbers: dict[str, set[int]] = defaultdict(set)
        """The integers that each library keeps, and under "" the user's code."""
        self._openers: set[str] = set()
        """Likewise, those whose code can use an integer as a descriptor."""
        self.powers: set[Power] = set()
        self.gap = ""
        self.is_torn = False
        """Something that could carry work was freed before it was visited."""
        self._jobs: set[int] = set()
        """The user's collections and their members. The rest of the plain data carries no work."""
        self._todo: deque[int] = deque()
        self._calls: deque[tuple[int, int]] = deque()
        self._run: set[tuple[int, int]] = set()
        self._passed: set[int] = set()
        self._names, self._own_names = set(_CALLED_FROM_C), set[str]()
        self._members: dict[str, list[int]] = defaultdict(list)
        self._types: set[int] = set()
        self._bound: set[str] = set()
        self._spaces: set[int] = set()

    @property
    def descriptors(self) -> set[int]:
        """The numbers that may be descriptors in use. A library uses only those that it keeps."""
        return {number for keeper in self._openers for number in self._numbers[keeper]}

    @property
    def methods(self) -> set[str]:
        """The attributes that the user's code names, and the bound methods that are kept."""
        return self._own_names | self._bound

    def give_up(self, why: str) -> None:
        self.gap = self.gap or why

    def hand_on(self, addresses: Iterable[int]) -> None:
        for address in addresses:
            if address and address not in self.reached:
                self.reached.add(address)
                self._todo.append(address)

    def finish(self) -> None:
        """Follow all that has been handed on. What is near comes first, in case it must give up."""
        past_gap = 0
        while self._calls or self._todo:
            self.budget, past_gap = self.budget - 1, past_gap + bool(self.gap)
            if self.budget < 0 or past_gap > _PAST_GAP:
                return self.give_up("its code reaches too many objects to follow")
            address, owner = self._calls.popleft() if self._calls else (self._todo.popleft(), 0)
            if not self._referents.is_object(address):
                self.is_torn |= self._referents.carries_work(address, address in self._jobs)
                continue
            for last_try in (False, True):
                try:
                    self._function(address, owner) if owner else self._visit(address)
                    break
                except Unreadable:  # It has been freed, or is being changed at this moment.
                    self._objects.forget()
                    if last_try and self._referents.is_object(address):
                        self.give_up("an object that it reaches could not be read")
        return None

    # Code

    def frame(self, raw: RawFrame, inner: RawFrame | None = None) -> None:
        """A running or suspended frame, and the one that it has called."""
        interpreter = self._program.interpreter
        variables = interpreter.variables(raw)
        self._code(raw.code, interpreter.globals_address(raw), variables)
        for value in variables.values():
            self._let_go(value)
        followed = {*variables.values(), *(interpreter.variables(inner).values() if inner else ())}
        is_argument = False
        depth = None if interpreter.layout.top_lags else interpreter.depth(raw)
        for value in filter(self._is_operand, interpreter.operands(raw, depth)):
            # The call in progress is the inner frame's to account for, with its arguments.
            is_argument &= self._objects.type_of(value).name in ("tuple", "dict")
            is_argument |= inner is not None and self._code_of(value) == inner.code.address
            if not is_argument and value not in followed and value not in self._passed:
                self.hand_on([value])

    def _is_operand(self, value: int) -> bool:
        """Unused slots keep what earlier frames left there, which includes their globals."""
        if not self._referents.is_object(value):
            return False
        is_dict = self._objects.type_of(value).name == "dict"
        return not (is_dict and self._objects.lookup(value, "__spec__"))

    def _code_of(self, address: int) -> int:
        if self._objects.type_of(address).name == "method":
            address = self._objects.field(address, fields.METHOD_FUNCTION)
        is_function = self._objects.type_of(address).name == "function"
        return self._referents.function(address).code.address if is_function else 0

    def _let_go(self, address: int) -> None:
        """A frame drops its variables when it ends, even those that it never uses."""
        kind = self._objects.type_of(address)
        if kind.name in ("list", "tuple", "dict", "set", *GENERATORS):
            if self._objects.memory.signed(address, 4) == 1:  # So that is the end of its members.
                self.hand_on([address])
        elif self._program.is_own(kind):
            self._finalisers(address, kind)
            if (finaliser := self._objects.attribute(address, "__del__")) and self._code_of(
                finaliser
            ):
                self._calls.append((finaliser, address))

    def _finalisers(self, address: int, kind: Type) -> None:
        """A weak container's own callback only takes the object out."""
        for callback in self._referents.weak_callbacks(address, kind):
            if not self._program.dotted_name(callback).startswith(("weakref.", "_weakrefset.")):
                self.hand_on([callback])

    def _function(self, address: int, owner: int = 0) -> None:
        if (address, owner) not in self._run:
            code, scope, variables, extras = self._referents.function(address)
            if owner and code.variables:
                variables = {**variables, code.variables[0]: owner}
            self._code(code, scope, variables)
            self.hand_on(extras)
            self._run.add((address, owner))

    def _code(self, code: Code, scope: int, variables: dict[str, int]) -> None:
        module = self._program.module(scope)
        if module.is_agent:  # The probe's functions pass calls on to those that they keep.
            return self.hand_on(variables.values() if code.file == paths.PROBE else ())
        summary, names, own = self._program.summary(code), self._objects.scope(scope), module.own
        self.budget -= len(summary.uses) // 4
        if own and summary.rebinds:
            self.powers.add("rebind")
        self.hand_on(value for name, value in variables.items() if name in summary.assigned)
        if own:
            self._jobs.update(variables.values())
        for use in summary.uses:
            if use.root == "local":
                value = 0 if use.name in summary.assigned else variables.get(use.name, 0)
            else:
                value = names.get(use.name) or self._program.builtins.get(use.name, 0)
                if use.name == "super" and code.variables:  # It takes `self` with no mention.
                    self.hand_on([variables.get(code.variables[0], 0)])
            if module.is_third_party:
                self._note_library_use(module.file, use, variables, value)
            if not own and not use.steps and self._is_module(value):  # as in hasattr(os, "fork")
                members = self._objects.scope(self._objects.module_dict(value))
                self.hand_on(members.get(text, 0) for text in summary.texts)
            elif value := self._follow(value, use, own):
                self._note_numbers(value, "" if own else module.name, own or use.root == "local")
        if own or any(use.name == "getattr" for use in summary.uses):
            self._name(summary.texts, own)
        for name in summary.imports:
            self._import(name, module.name, own)
        for inner in summary.inner:
            if (inner, scope) not in self._run:
                self._code(self._program.interpreter.code(inner), scope, {})
                self._run.add((inner, scope))

    def _note_library_use(self, file: str, use: Use, variables: dict[str, int], root: int) -> None:
        """A third party's code may release a lock that it was lent, or look into `sys.modules`."""
        value = variables.get(use.name, 0) if use.root == "local" else root
        for step in use.steps:
            if step in RELEASES:
                self.library_releases[file].add(value and self._unwrapped(value))
            value = value and self._objects.attribute(value, step)
            if value in self._program.registries:
                self.powers.add("finder")

    def _is_module(self, value: int) -> bool:
        return bool(value) and self._objects.type_of(value).name == "module"

    def _import(self, name: str, importer: str, own: bool) -> None:
        parts, modules = importer.split("."), self._program.modules
        relative = (".".join(filter(None, [*parts[:n], name])) for n in range(len(parts) + 1))
        found = [modules[each] for each in (*relative, name.partition(".")[0]) if each in modules]
        if own and name and name not in modules and not found[: -("." in name) or None]:
            self.give_up(f"it imports {name}, which is not loaded yet")
        for module in found:
            if "module" in self._objects.type_of(module).bases:
                self._namespace(self._objects.module_dict(module))
            else:
                self.hand_on([module])

    def _follow(self, value: int, use: Use, own: bool) -> int:
        """Take the use's attributes for as long as that is exact; return what is handed on."""
        objects, steps = self._objects, use.steps
        while value and steps:
            kind, step = objects.type_of(value := self._unwrapped(value)), steps[0]
            shape = self._program.interpreter.shape(kind, self._known)
            self._passed.add(value)
            if use.stores and len(steps) == 1:
                self.changed.add(value)
            if kind.name == "module":
                scope = objects.scope(objects.module_dict(value))
                if step not in scope and not use.stores:
                    break
                value = scope.get(step, 0)
            elif self._program.is_own(kind) and (found := self._own_attribute(value, kind, step)):
                if found < 0:
                    self._name(steps[1:], own)
                    return 0
                value = found
            elif self._program.is_own(kind) and use.stores and len(steps) == 1:
                if not objects.attribute(value, step) and not objects.attribute(
                    value, "__setattr__"
                ):
                    return 0
                break
            elif step in shape.quiet.split() and not use.stores:
                return 0
            elif shape.held and shape.sealed and step in RELEASES:
                self.released.add(value)
                self._bound.add(step)
                self.hand_on([value])
                return 0
            else:
                break
            steps = steps[1:]
        self._name(steps, own)
        if value:
            self._take(value, own, use.literal)
        return value

    def _unwrapped(self, value: int) -> int:
        """The lock that the probe has wrapped; any other object is itself."""
        is_wrapper = self._objects.type_of(value).name in _WRAPPERS
        return (is_wrapper and self._objects.attribute(value, "_lock")) or value

    def _own_attribute(self, address: int, kind: Type, name: str) -> int:
        """The attribute's value, or 0 if it is not plain. A method is followed, and gives -1."""
        bases = (self._objects.type_at(base) for base in self._referents.lineage(kind.address))
        members = [(b, self._referents.members(b.address)) for b in bases if b.python]
        if any("__getattribute__" in scope or "__setattr__" in scope for _, scope in members):
            return 0
        base, member = next(((b, scope[name]) for b, scope in members if name in scope), (kind, 0))
        sort = self._objects.type_of(member) if member else None
        if sort and (sort.python or sort.name == "property"):
            return 0  # It may be a descriptor.
        if value := self._objects.attributes(address).get(name):
            return value
        if sort and sort.name == "function" and self._program.is_own(base):
            self._calls.append((member, address))
            return -1
        return member if sort and sort.name in LEAVES and "descriptor" not in sort.name else 0

    def _take(self, value: int, own: bool, literal: bool = False) -> None:
        """Code has got hold of a value. Some mean more in the user's hands than in a library's."""
        kind = self._objects.type_of(value)
        if kind.name in LEAVES:
            return self.changed.add(value) if own else None
        if kind.name == "lazy_import":
            return self.give_up("it uses a lazy import that is yet to be made") if own else None
        if value in self._program.registries:
            return self.give_up(f"it uses {self._program.registries[value]}") if own else None
        if own and kind.name in COLLECTIONS:
            self.collections.add(value)
        if own and (power := self._known.powers.get(name := self._program.dotted_name(value))):
            if power in ("lookup", "finder", "opaque"):
                self.give_up(f"it calls {name.removeprefix('builtins.')}()")
            elif not literal:
                self.powers.add(power)
        return self.hand_on([value])

    def _note_numbers(self, value: int, keeper: str, is_data: bool) -> None:
        kind = self._objects.type_of(value)
        if kind.name in (*BUILTIN, "type", "function"):
            power = self._known.powers.get(self._program.dotted_name(value))
            if power == "descriptors" or (power == "files" and not keeper):
                self._openers.add(keeper)
        elif is_data:
            self._keep([value], keeper)

    def _keep(self, values: Iterable[int], keeper: str, nested: bool = False) -> None:
        for value in values:
            name = self._objects.type_of(value).name
            if name == "int":
                if 0 <= (number := self._objects.integer(value) or 0) < _LARGEST_DESCRIPTOR:
                    self._numbers[keeper].add(number)
            elif name in ("tuple", "list", "dict") and not nested:
                self._keep(self._objects.items(value, 16) or (), keeper, nested=True)

    def _name(self, names: Iterable[str], own: bool) -> None:
        """Code takes these attributes from objects that cannot be told in advance."""
        for name in names:
            if own and name not in self._own_names:
                self._own_names.add(name)
                if name in RELEASES:
                    self.powers.add("release")
                if name in _LOOKUPS:
                    self.give_up(f"it looks objects up through {name}")
                for member in self._members.get(name, ()):
                    self._take(member, own=True)
            elif name not in self._names:
                for member in self._members.get(name, ()):
                    self._take(member, own=False)
            self._names.add(name)

    def _namespace(self, scope: int) -> None:
        """A library's module or class, whose members are reached only if some code names them."""
        if scope not in self._spaces:
            members = self._objects.scope(scope)
            self._spaces.add(scope)
            for name, member in members.items():
                if name in _CONSTRUCTORS or member in self._program.registries:
                    continue
                self._members[name].append(member)
                implicit = name.startswith("__") and self._is_callable(member)
                if implicit or name in self._names:
                    self._take(member, name in self._own_names)

    def _is_callable(self, address: int) -> bool:
        return self._objects.type_of(address).name in ("function", "staticmethod", "classmethod")

    # Objects

    def _visit(self, address: int) -> None:
        objects = self._objects
        kind = objects.type_of(address)
        if kind.name in LEAVES:
            return
        if kind.name == "function":
            if self._known.powers.get(self._program.dotted_name(address)) == "finder":
                self.powers.add("finder")
            self._function(address)
        elif kind.name in _WRAPPERS:
            self.hand_on([self._unwrapped(address)])
        elif kind.name == "method":
            self._method(objects.field(address, fields.METHOD_FUNCTION), objects.bound_to(address))
        elif kind.name in BUILTIN:
            self._builtin(address)
        elif "module" in kind.bases:
            self._module(objects.module_dict(address))
        elif "type" in kind.bases:
            self._class(address, kind)
        elif kind.name in GENERATORS:
            if raw := self._program.interpreter.generator_frame(address):
                self.frame(raw)
        elif address not in self._program.registries:
            self.instance(address, kind)

    def _method(self, function: int, owner: int) -> None:
        if not self._code_of(function) or self._objects.type_of(function).name != "function":
            return self.hand_on([function, owner])
        kind, body = self._objects.type_of(owner), self._referents.function(function)
        if self._program.is_own(kind) and self._program.module(body.globals).own:
            return self._calls.append((function, owner))
        self._bound.add(body.code.name)
        self._follow(owner, Use("value", "", (body.code.name,)), own=False)
        if owner in self.reached:
            self._take(function, own=True)
        return None

    def _builtin(self, address: int) -> None:
        name, owner, is_foreign = self._referents.builtin(address)
        dotted = self._program.dotted_name(address)
        if is_foreign:
            self.give_up(f"it calls native code ({dotted or name})")
        elif owner and "module" not in self._objects.type_of(owner).bases:
            self._bound.add(name)
            self._follow(owner, Use("value", "", (name,)), own=False)
        self._use_power(dotted)
        if stream := _STREAMS.get(dotted):
            self.hand_on([self._program.interpreter.member("sys", stream)])

    def _use_power(self, name: str) -> None:
        """A library uses only its own descriptors and scopes, but finds any object by name."""
        power = self._known.powers.get(name)
        if power in ("signal", "exit", "files", "finder"):
            self.powers.add(power)

    def _module(self, scope: int) -> None:
        if self._program.module(scope).is_agent:
            return
        if self._program.module(scope).own:
            members = self._objects.scope(scope).items()
            self.hand_on(value for name, value in members if not name.startswith("__"))
        self._namespace(scope)

    def _class(self, address: int, meta: Type) -> None:
        kind = self._objects.type_at(address)
        self.hand_on([meta.address] if meta.python else [])
        self._use_power(kind.name)
        if not kind.python:
            if self._referents.native_base(kind)[1]:
                self.give_up(f"it uses native code ({kind.name})")
            return
        self._methods(kind)
        for base in self._referents.lineage(address):  # Code that has the class may call it.
            members = self._referents.members(base)
            self.hand_on(members.get(name, 0) for name in _CONSTRUCTORS)
            self._use_power(self._objects.type_at(base).name)

    def _methods(self, kind: Type) -> None:
        for base in set(self._referents.lineage(kind.address)) - self._types:
            self._types.add(base)
            sort = self._objects.type_at(base)
            if self._program.is_own(sort):  # Libraries call a user's methods by computed names.
                self.hand_on(self._referents.members(base).values())
            elif sort.python:
                self._namespace(self._objects.field(base, fields.TYPE_DICT))

    def instance(self, address: int, kind: Type, unseal: bool = False) -> None:
        objects, shape = self._objects, self._program.interpreter.shape(kind, self._known)
        is_foreign = self._referents.native_base(kind)[1]
        powers = {self._known.powers.get(name) for name in kind.bases}
        if is_foreign or "opaque" in powers:
            return self.give_up(f"it reaches a {kind.name}, which cannot be looked into")
        if "computed" in powers:
            self.powers.add("computed")
        if self._program.interpreter.shape_name(kind, self._known):
            self.shaped.append(address)
        if shape.sealed and not unseal:
            return None
        attributes = objects.attributes(address)
        if shape.spent and not unseal and objects.integer(attributes.get("_ident", 0)):
            attributes = {n: v for n, v in attributes.items() if n not in shape.spent.split()}
        if kind.python:
            self._methods(kind)
            self._finalisers(address, kind)
        if attributes:
            modules = {base.rpartition(".")[0] for base in kind.bases if "." in base}
            for keeper in [""] if self._program.is_own(kind) else modules:
                self._keep(attributes.values(), keeper)
        contents = self._referents.contents(address, kind, max(self.budget, 0) + 1)
        if address in self.collections:
            self._jobs.update(contents)
        for value in (*attributes.values(), *contents[:_MOST_CALLBACKS]):
            # One that is kept to be called later comes with whatever arguments were kept for it.
            if value and objects.type_of(value).name in BUILTIN:
                if (
                    self._known.powers.get(name := self._program.dotted_name(value))
                    == "descriptors"
                ):
                    self.powers.add("descriptors")
                if name.endswith(".release") and "threading.Condition" not in kind.bases:
                    self.ready_releases.add(objects.bound_to(value))
        self.hand_on([*attributes.values(), *contents])
        return None
