"""Python's own tracebacks: of a Ctrl-C, of a handler that gives up, and of a worker that dies."""

import re

from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Death, Thread
from hangcheck.observe.dumps import frames
from hangcheck.observe.dumps.endings import ending
from hangcheck.observe.dumps.format import PATIENCE, Format, Sheet, header
from hangcheck.observe.dumps.formats.current_frames import thread_of
from hangcheck.observe.dumps.found import Dump

# Boom: a class of the program's own
_OWN_EXCEPTION = re.compile(r"(?:[\w.<>]+\.)?(?:[A-Z][a-z0-9]+)+(?:: |$)")
_CHAINS = ("During handling of the above", "The above exception was")
_FEEDER = ("multiprocessing.queues", "_feed")
_MOST_OPEN = 256


class Tracebacks(Format):
    """The tracebacks of several processes may lie one inside the other."""

    signs = ("most recent call", "Process ", "in thread", "atexit")

    def __init__(self, sheet: Sheet) -> None:
        super().__init__(sheet)
        self._open: list[Thread] = []
        self._owners: list[tuple[bool, str]] = []
        self._last: tuple[str, Thread] | None = None
        """The exception and the stack of the traceback that has just ended."""
        self._causes: dict[int, tuple[str, Thread]] = {}
        self._cause: tuple[str, Thread] | None = None
        self._at_exit = self._interrupted = False

    @property
    def patience(self) -> int:
        return PATIENCE if self._open or self._owners else 8

    # Traceback (most recent call last):
    @header(r"Traceback \(most recent call last\)")
    def _traceback(self, _: re.Match[str]) -> None:
        thread = thread_of(self.sheet.before) or Thread(0)
        thread.logged = Logged(among_all=bool(thread.ident), exiting=self._at_exit)
        self._at_exit = False
        if len(self._open) >= _MOST_OPEN:
            self._causes.pop(id(self._open.pop(0)), None)
        self._open.append(thread)
        if self._cause:
            self._causes[id(thread)], self._cause = self._cause, None

    # Process ForkPoolWorker-1:      Exception in thread reader:
    @header(r"(?:Process (?=\D)|(Exception in thread ))(.+?):(?:$|(?=Traceback|Process ))")
    def _owner(self, match: re.Match[str]) -> None:
        self._owners = [*self._owners[1 - _MOST_OPEN :], (bool(match[1]), match[2])]

    # Exception ignored in atexit callback: <function close at 0x7f5c>
    @header(r"Exception ignored in atexit|Error in atexit\._run_exitfuncs")
    def _exit_handler(self, _: re.Match[str]) -> None:
        self._at_exit = True

    def reads(self, line: str) -> bool:
        if not self._open or not (spelt := frames.quoted(line)):
            return False
        self.add(self._open[-1], spelt)
        return True

    def notes(self, line: str) -> bool:
        if super().notes(line):
            return True
        has_frames = bool(self._open and self._open[-1].frames)
        raises = has_frames and self._open[-1].frames[-1].source.startswith("raise")
        if self._open and (frames.EXCEPTION.match(line) or (raises and _OWN_EXCEPTION.match(line))):
            self._end(line, self._open.pop())
        elif line.startswith(_CHAINS):
            self._cause = self._last
        else:
            return False
        return True

    def _end(self, exception: str, thread: Thread) -> None:
        sheet, self._last = self.sheet, (exception, thread)
        cause, first = self._causes.pop(id(thread), ("", thread))
        if cause.startswith("KeyboardInterrupt"):  # What follows is only the way out.
            self._last = cause, first
            return
        # A parent's traceback may come between a child's name and the child's own.
        is_owned = any("_bootstrap" in frame.name for frame in thread.frames[:1])
        is_thread, name = self._owners.pop() if self._owners and is_owned else (False, "")
        how = ending(exception, thread.frames)
        if how != "error" and not (how == "timeout" and is_owned):
            if "CancelledError" in cause and first.frames:  # That shows where the task was.
                thread = Thread(0, frames=first.frames[:])
            if how == "timeout" and cause and ending(cause, first.frames) == "timeout":
                return  # A library has put the same timeout in its own words.
            dump = Dump("traceback", sheet.source, sheet.rank, name=name, threads=[thread])
            dump.outermost_first, dump.loose = [thread], how == "timeout"
            sheet.found.add(dump)
            self._interrupted |= how == "interrupt"
        elif [(f.module, f.name) for f in thread.frames[:1]] == [_FEEDER]:  # It drops the item.
            self._death(True, "QueueFeederThread", exception, thread, whole=True)
        elif (
            is_owned or (thread.frames and not is_owned and self._is_orphan())
        ) and not self._interrupted:
            self._death(is_thread, name, exception, thread, is_owned)

    def _is_orphan(self) -> bool:
        """A thread's name is waiting for a traceback whose first frames were cut."""
        return bool(self._owners) and self._owners[-1][0] and not self._open

    def _death(self, is_thread: bool, name: str, cause: str, thread: Thread, whole: bool) -> None:
        if not whole:
            is_thread, name = self._owners.pop()
        if name:
            death = Death("thread" if is_thread else "process", name, cause)
            death.frames = thread.frames[::-1]
            death.cause = cause if is_thread else f"died of {cause.partition(':')[0]}"
            self.sheet.found.died(self.sheet.source, death)

    def close(self) -> None:
        """The tracebacks that no exception ends were cut off, or are a home-made dump's."""
        sheet, named = self.sheet, [thread for thread in self._open if thread.ident or thread.name]
        for threads in [named, *([t] for t in self._open if not (t.ident or t.name))]:
            dump = Dump("traceback", sheet.source, sheet.rank, threads=threads)
            dump.outermost_first, dump.loose = threads, threads is not named
            sheet.found.add(dump)
        self._open = []
