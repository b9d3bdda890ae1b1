"""What hangcheck can be told about a library. docs/libraries.md has an example."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, TypeVar, cast, get_args

from hangcheck.model.diagnosis import Kind
from hangcheck.model.paths import original
from hangcheck.model.snapshot import Frame, Power, Process, Request
from hangcheck.scene.beats import Bar
from hangcheck.scene.remedies import Remedy
from hangcheck.scene.shapes import Heap, Shape
from hangcheck.scene.traits import Trait
from hangcheck.scene.waits import Wait

if TYPE_CHECKING:
    from hangcheck.scene.actors import Actor
    from hangcheck.scene.index import Scene

Answer = TypeVar("Answer")
Ability = Power | Literal["lookup", "opaque"]

Mark = Literal[
    "pooled",  # The actor is one of a pool's workers.
    "serving",  # The actor handles a server's client.
    "in callback",  # The thread runs a callback, and its runtime delivers nothing meanwhile.
    "blocks loop",  # The same, where that runtime is an event loop.
    "in cell",  # The actor runs a notebook's cell.
    "exiting",  # The program's main code has finished, and the actor is on the way out.
    "testing",  # The actor runs a test, which is meant to finish.
    "helper",  # The actor's process only assists the program, as a resource tracker does.
    "supervisor",  # The actor only keeps house, so what it does is never progress.
    "courier",  # The actor only passes on what others hand it, which is their progress.
    "harmless",  # The thread's timer or socket releases no one, so it does not stop a proof.
    "unclear",  # Only native frames can tell whether the thread is harmless.
    "relays alarms",  # The main thread catches SIGALRM only to pass it on, and sets no alarm.
]


@dataclass
class ProcessFacts:
    rank: tuple[int, int] | None = None
    """The rank and the world size that the library has given the process."""
    cells: dict[str, int] = field(default_factory=dict)
    """The number of each notebook cell that has run, by its name in `linecache`."""


class Library:
    """Every part is optional. A hook that raises costs its own answer, and leaves a note."""

    name = ""
    """What the library's users call it."""
    modules: tuple[str, ...] = ()
    """The hooks are asked about each actor with a frame in one of these modules, or below one."""
    native = ""
    """A pattern for the library's shared objects. The hooks are asked about each actor of a
    process that has loaded one."""
    programs: tuple[str, ...] = ()
    """The same, for a process that is not Python and has one of these names."""
    threads = ""
    """What to call the library's native threads, as in "an XLA thread pool", if it starts any."""

    shapes: Mapping[str, Shape] = MappingProxyType({})
    """The key is a type's dotted name, or its package and its own name if releases move it."""
    traits: Mapping[Trait, Sequence[str]] = MappingProxyType({})
    cures: Mapping[Kind, str] = MappingProxyType({})
    """The advice that `fix` gives by default."""
    remedies: tuple[Remedy, ...] = ()

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        """Say what the actor is there for. No actor has its wait yet."""
        return ()

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        """Say exactly what the actor's frames wait for, or None for frames that are not known."""
        return None

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        """Say what the actor's wait on a condition, socket or timer stands for.

        Every actor has its exact wait by now. A proof sees only that one, so a mistake here can
        mislead, but can never end a program.
        """
        return None

    def fix(self, actor: Actor, kind: Kind) -> str:
        """Give the library's own advice for a hang of this kind, in the user's terms."""
        called_back = kind == "callback-deadlock" and actor.marks.get("in callback") is self
        is_involved = called_back or actor.wait.library is self or actor.is_in(*self.modules)
        return self.cures.get(kind, "") if is_involved else ""

    def read_process(self, heap: Heap) -> ProcessFacts | None:
        """Read from memory what the library knows of the process as a whole."""
        return None

    def read_request(
        self, heap: Heap, function: str, variables: dict[str, int], request: Request
    ) -> None:
        """Add to the request what one frame's variables tell. `function` is a dotted name."""
        return

    def read_bars(self, heap: Heap) -> list[Bar]:
        """Read from memory the progress bars that are under way. This must be cheap."""
        return []


class Libraries:
    """All known libraries. No answer depends on the order in which they were given."""

    def __init__(self, libraries: Iterable[Library]) -> None:
        self.all = sorted(libraries, key=lambda library: library.name)
        self.failures: dict[str, str] = {}
        """A note on each library module that has raised."""
        self._shapes = {name: shape for each in self.all for name, shape in each.shapes.items()}
        self._by_type = {name: each for each in self.all for name in each.shapes}
        self._by_module: dict[str, Library | None] = {"": None}
        self._by_module |= {module: each for each in self.all for module in each.modules}
        self._by_trait: dict[Trait, dict[str, Library]] = defaultdict(dict)
        for library in self.all:
            for trait, names in library.traits.items():
                self._by_trait[trait] |= dict.fromkeys(names, library)
        self._answers: dict[tuple[Trait, str, str], bool] = {}
        self.machinery = set(self._by_trait["machinery"])
        self.powers: dict[str, Ability] = {}
        for power in (*get_args(Power), "lookup", "opaque"):
            ability = cast(Ability, power)
            self.powers |= dict.fromkeys(self._by_trait[ability], ability)

    def ask(self, library: Library, hook: Callable[..., Answer], *args: object) -> Answer | None:
        try:
            return hook(*args)
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
            note = f"The library module for {library.name} failed ({problem}), and was skipped."
            self.failures.setdefault(library.name, note)
            return None

    def with_trait(self, trait: Trait) -> Mapping[str, Library]:
        """Each name that has a trait, with the library that says so."""
        return self._by_trait[trait]

    def has_trait(self, trait: Trait, module: str, function: str = "") -> bool:
        if (key := (trait, module, function)) not in self._answers:
            names = self._by_trait[trait]
            while module and module not in names and f"{module}.{function}" not in names:
                module = module.rpartition(".")[0]
            self._answers[key] = bool(module)
        return self._answers[key]

    def is_frame(self, trait: Trait, frame: Frame) -> bool:
        return self.has_trait(trait, frame.module, frame.name)

    def count_own_frames(self, frames: list[Frame]) -> int:
        """How many of the innermost frames are a worker's own, and not its parent's at the fork."""
        has_started = False
        for index, frame in enumerate(frames):
            if has_started and self.is_frame("forks", frame):
                return index + 1
            has_started = has_started or self.is_frame("starts worker", frame)
        return len(frames)

    def named(self, name: str) -> Library | None:
        return next((library for library in self.all if library.name == name), None)

    def of_module(self, module: str) -> Library | None:
        if module not in self._by_module:
            self._by_module[module] = self.of_module(module.rpartition(".")[0])
        return self._by_module[module]

    def of_type(self, name: str) -> Library | None:
        return self._by_type.get(name)

    def of_process(self, process: Process) -> list[Library]:
        return [
            library
            for library in self.all
            if library.name in process.libraries
            or (not process.python and process.name in library.programs)
        ]

    def drivers(self, process: Process) -> list[Library]:
        """The drivers of GPUs and TPUs that a process has loaded."""
        return [each for each in self.of_process(process) if "driver thread" in each.traits]

    def mapped(self, files: Iterable[str]) -> list[str]:
        """The names of the libraries whose shared objects are among these files."""
        text = "\n".join(file for file in files if ".so" in file)
        return [each.name for each in self.all if each.native and re.search(each.native, text)]

    def shape_name(self, bases: Iterable[str]) -> str:
        """The nearest of a type's bases that a library has described; empty if there is none."""
        for base in map(original, bases):
            for name in (base, f"{base.partition('.')[0]}.{base.rpartition('.')[2]}"):
                if name in self._shapes:
                    return name
        return ""

    def shape(self, name: str) -> Shape:
        return self._shapes.get(name) or _NO_SHAPE


_NO_SHAPE = Shape()
