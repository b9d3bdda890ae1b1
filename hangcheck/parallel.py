"""Share work among forked copies of hangcheck, one for each spare core."""

import contextlib
import io
import os
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, Generic, NoReturn, TypeVar

from hangcheck.fields import field_values

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST = 8
_usable = 1


def use_all_cores() -> None:
    """Only for a command that has no other thread, and takes no child for a part of a program."""
    global _usable
    if hasattr(os, "sched_getaffinity"):
        _usable = min(len(os.sched_getaffinity(0)), _MOST)


class _Pickler(pickle.Pickler):
    """Sends a dataclass as a call of its constructor, which takes half the time of pickle's way."""

    def reducer_override(self, obj: Any) -> Any:
        if hasattr(obj, "__dataclass_fields__") and not isinstance(obj, type):
            return type(obj), field_values(obj)
        return NotImplemented


def _send(value: object, pipe: BinaryIO) -> None:
    """Pickle all of it first, since a pipe holds little and its reader may still be busy."""
    _Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    pipe.write(buffer.getbuffer())


def _serve(work: Callable[[], object], fd: int) -> NoReturn:
    try:
        with open(fd, "wb") as answer:
            _send(work(), answer)
    finally:
        os._exit(0)


def _start(work: Callable[[], object], stack: contextlib.ExitStack) -> BinaryIO:
    """Fork a copy that does the work, and return the pipe for its answer.

    The pipe stays empty if the fork or the work fails.
    """
    reader, writer = os.pipe()
    answer = stack.enter_context(open(reader, "rb"))  # noqa: SIM115
    with contextlib.suppress(OSError):
        if not (pid := os.fork()):
            answer.close()
            _serve(work, writer)
        stack.callback(_end, pid)
    os.close(writer)
    return answer


def _end(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _answer_or_redo(answer: BinaryIO, work: Callable[[], Result]) -> Result:
    """Return a copy's answer. If it has failed, its work is done here, where an error is raised."""
    try:
        result: Result = pickle.load(answer)
    except (EOFError, pickle.UnpicklingError):
        return work()
    return result


def spread(
    function: Callable[[Item], Result], items: Sequence[Item], least: int, copies: int = 0
) -> list[Result]:
    """`map`, with at least this many items for each core. A copy's side effects are lost.

    Work that mostly waits can ask for a number of `copies`, however few cores there are.
    """
    count = max(1, min(copies or _usable, len(items) // least))
    shares = [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]

    def work(share: Sequence[Item]) -> Callable[[], list[Result]]:
        return lambda: list(map(function, share))

    with contextlib.ExitStack() as stack:
        answers = [_start(work(share), stack) for share in shares[1:]]
        results = work(shares[0])()
        for share, answer in zip(shares[1:], answers, strict=True):
            results += _answer_or_redo(answer, work(share))
    return results


class SlowToLoad(Generic[Item, Result]):
    """A function that takes long to load. A copy can load it while this process does other work."""

    def __init__(self, load: Callable[[], Callable[[Item], Result]]) -> None:
        self._load = load
        self._pipes: tuple[BinaryIO, BinaryIO] | None = None
        """These lead to and from a copy that has not been called yet."""

    @contextlib.contextmanager
    def loaded_ahead(self) -> Iterator[None]:
        """If there is a spare core, have a copy ready for the first call inside the block."""
        with contextlib.ExitStack() as stack:
            if _usable > 1:
                reader, writer = os.pipe()
                question = stack.enter_context(open(writer, "wb"))

                def work() -> Result:
                    question.close()  # Otherwise the copy would wait on if its parent were killed.
                    return self._load()(pickle.load(incoming))

                with open(reader, "rb") as incoming:
                    self._pipes = question, _start(work, stack)
                stack.callback(setattr, self, "_pipes", None)
            yield

    def start(self, item: Item) -> Callable[[], Result]:
        """Begin a call, and return a function that gives its result."""

        def work() -> Result:
            return self._load()(item)

        if self._pipes is None:
            return work
        (question, answer), self._pipes = self._pipes, None
        with contextlib.suppress(BrokenPipeError), question:
            _send(item, question)
        return lambda: _answer_or_redo(answer, work)
