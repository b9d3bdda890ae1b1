"""Find the web request, the queue's task or the test that a stack is working on.

No framework is known here. A library module names the functions and variables that tell of a
request, and its `read_request` hook is called for each frame that has one of those.
"""

import contextlib
from collections.abc import Mapping

from hangcheck.model.snapshot import Request
from hangcheck.observe.cpython.heap import ProcessHeap
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.scene.library import Library


def _ask_libraries(
    program: LoadedProgram,
    stack: list[RawFrame],
    by_variable: Mapping[str, Library],
    stop_at_identity: bool = False,
) -> Request:
    """Let each library add what its own frames know, from the outermost frame inwards."""
    heap = ProcessHeap(program)
    by_function = program.libraries.with_trait("has request")
    request = Request()
    for raw in reversed(stack):
        function = f"{program.files.library_module(raw.code.file)}.{raw.code.name}"
        libraries = [by_function.get(function)]
        libraries += [by_variable[name] for name in by_variable if name in raw.code.variables]
        for library in filter(None, dict.fromkeys(libraries)):
            with contextlib.suppress(Unreadable):
                variables = program.interpreter.variables(raw)
                heap.ask(library, library.read_request, function, variables, request)
            if stop_at_identity and request.identity:
                return request
    return request


def read_request_identity(program: LoadedProgram, stack: list[RawFrame]) -> int:
    """Read only what tells this request from the next one. Return 0 if nothing does."""
    return _ask_libraries(program, stack, by_variable={}, stop_at_identity=True).identity


def read_request(program: LoadedProgram, stack: list[RawFrame]) -> Request | None:
    request = _ask_libraries(program, stack, program.libraries.with_trait("request variable"))
    if not request.name:
        return None
    with contextlib.suppress(Unreadable):
        user_frames = (raw for raw in stack if program.files.is_users_file(raw.code.file))
        request.has_time_limit = any(_is_inside_time_limit(program, raw) for raw in user_frames)
    return request


def _is_inside_time_limit(program: LoadedProgram, raw: RawFrame) -> bool:
    """Return True if the frame is inside a block such as `async with asyncio.timeout(30)`."""
    limiting_types = program.libraries.with_trait("time limit")
    kinds = map(program.objects.type_of, program.interpreter.open_context_managers(raw))
    return any(base in limiting_types for kind in kinds for base in kind.bases)
