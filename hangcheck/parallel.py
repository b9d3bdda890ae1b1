"""Share work among forked copies of hangcheck, one for each spare core."""

import contextlib
import os
import pickle
import signal
from collections.abc import Callable, Sequence
from typing import BinaryIO, NoReturn, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST = 8
_usable = 1


def use_all_cores() -> None:
    """Only for a command that has no other thread, and takes no child for a part of a program."""
    global _usable
    if hasattr(os, "sched_getaffinity"):
        _usable = min(len(os.sched_getaffinity(0)), _MOST)


def _serve(work: Callable[[], object], fd: int) -> NoReturn:
    try:
        with open(fd, "wb") as answer:
            answer.write(pickle.dumps(work(), pickle.HIGHEST_PROTOCOL))
    finally:
        os._exit(0)


def _start(work: Callable[[], object], stack: contextlib.ExitStack) -> BinaryIO:
    """Where its answer comes. That is empty if there could be no copy."""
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


def spread(
    function: Callable[[Item], Result], items: Sequence[Item], least: int, copies: int = 0
) -> list[Result]:
    """`map`, with at least this many items for each core. A copy's side effects are lost.

    The share of one that fails is done over here, where any error is then raised. Work that
    mostly waits can ask for a number of `copies`, however few cores there are.
    """
    count = max(1, min(copies or _usable, len(items) // least))
    shares = [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]

    def work(share: Sequence[Item]) -> Callable[[], list[Result]]:
        return lambda: list(map(function, share))

    with contextlib.ExitStack() as stack:
        answers = [_start(work(share), stack) for share in shares[1:]]
        results = work(shares[0])()
        for share, answer in zip(shares[1:], answers, strict=True):
            try:
                results += pickle.load(answer)
            except (EOFError, pickle.UnpicklingError):
                results += work(share)()
    return results
