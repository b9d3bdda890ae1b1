"""Find the web request, the queue's task or the test that a stack is working on."""

import contextlib
from collections.abc import Iterator, Mapping

from hangcheck.model.snapshot import Request
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import Program
from hangcheck.observe.files import Files
from hangcheck.scene.library import Library


def _read(
    program: Program, files: Files, raws: list[RawFrame], by_variable: Mapping[str, Library]
) -> Iterator[Request]:
    """Each library adds what its own frames know, from the outermost frame inwards."""
    heap, request = ProcessHeap(program, list), Request()
    by_function = program.known.with_trait("has request")
    for raw in reversed(raws):
        function = f"{files.module(raw.code.file)}.{raw.code.name}"
        readers = [by_function.get(function)]
        readers += [by_variable[name] for name in by_variable if name in raw.code.variables]
        for library in filter(None, dict.fromkeys(readers)):
            with contextlib.suppress(Unreadable):
                variables = program.interpreter.variables(raw)
                heap.ask(library, library.read_request, function, variables, request)
            yield request


def read_identity(program: Program, files: Files, raws: list[RawFrame]) -> int:
    """Read no more than tells this request from the next one; 0 if nothing does."""
    return next((each.identity for each in _read(program, files, raws, {}) if each.identity), 0)


def read_request(program: Program, files: Files, raws: list[RawFrame]) -> Request | None:
    by_variable = program.known.with_trait("request variable")
    *_, request = Request(), *_read(program, files, raws, by_variable)
    if not request.name:
        return None
    with contextlib.suppress(Unreadable):
        own = (raw for raw in raws if files.is_own(raw.code.file))
        request.has_time_limit = any(_limits_time(program, raw) for raw in own)
    return request


def _limits_time(program: Program, raw: RawFrame) -> bool:
    """Whether the frame is inside a block such as `async with asyncio.timeout(30)`."""
    limits = program.known.with_trait("time limit")
    kinds = map(program.objects.type_of, program.interpreter.managers(raw))
    return any(base in limits for kind in kinds for base in kind.bases)
