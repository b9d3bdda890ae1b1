"""Look inside contextlib's two context managers that only stand for other code.

A manager that `@contextmanager` made stands for a paused generator, and an `ExitStack` for the
managers that were entered through it. Each has an asynchronous twin with the same base class.
"""

import contextlib
from collections.abc import Iterable

from hangcheck.observe.cpython.interpreter import Interpreter, RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import Objects, TypeObject

_MOST_EXIT_CALLBACKS = 200


def is_made_from_generator(kind: TypeObject) -> bool:
    return "contextlib._GeneratorContextManagerBase" in kind.bases


def is_exit_stack(kind: TypeObject) -> bool:
    return "contextlib._BaseExitStack" in kind.bases


def paused_frame(interpreter: Interpreter, manager: int) -> RawFrame | None:
    """Return the frame of the generator behind a manager, or None if that has finished."""
    generator = interpreter.objects.attributes(manager).get("gen")
    return interpreter.generator_frame(generator) if generator else None


def exit_callbacks(objects: Objects, exit_stack: int) -> list[int]:
    """Return what an exit stack will call. Each of its entries is `(is_sync, callback)`."""
    entries = objects.attributes(exit_stack).get("_exit_callbacks", 0)
    pairs = map(objects.items, objects.items(entries, _MOST_EXIT_CALLBACKS) or ())
    return [pair[-1] if pair else 0 for pair in pairs]


def driven_generators(
    interpreter: Interpreter, raw: RawFrame, values: Iterable[int]
) -> list[RawFrame]:
    """Return the frames of the generators that a frame loops over, or has among these values.

    A generator that is paused inside a `with` block keeps that block open for whoever drives it.
    """
    frames = []
    for address in {*interpreter.operands(raw), *values} - {0}:
        with contextlib.suppress(Unreadable):
            if interpreter.objects.type_of(address).name in ("generator", "async_generator"):
                frames.append(interpreter.generator_frame(address))
    return list(filter(None, frames))
