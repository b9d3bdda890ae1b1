"""Python's own tracebacks: of a Ctrl-C, of a handler that gives up, and of a worker that dies.

The first two become dumps, and the third a death. The traceback of any other error is dropped.
Processes that print at the same time put their tracebacks one inside the other, so the open
tracebacks and the names that wait for one are each kept on a stack.
"""

import re
from typing import NamedTuple

from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Death, Thread
from hangcheck.observe.dumps import frames
from hangcheck.observe.dumps.builder import DumpBuilder
from hangcheck.observe.dumps.endings import classify_and_trim
from hangcheck.observe.dumps.format import FEW_STRAY_LINES, MOST_STRAY_LINES, DumpFormat, header
from hangcheck.observe.dumps.formats.current_frames import thread_in_title
from hangcheck.observe.dumps.found import Dump

# Boom: a class of the program's own
_ANY_CLASS_NAME = re.compile(r"(?:[\w.<>]+\.)?(?:[A-Z][a-z0-9]+)+(?:: |$)")
_CHAINING_LINES = ("During handling of the above", "The above exception was")
_FEEDER = ("multiprocessing.queues", "_feed")
_MOST_OPEN = 256


class _AnnouncedWorker(NamedTuple):
    """A thread or process whose name is printed above its traceback."""

    name: str
    is_thread: bool


class _EndedTraceback(NamedTuple):
    exception: str
    thread: Thread


class Tracebacks(DumpFormat):
    signs = ("most recent call", "Process ", "in thread", "atexit")

    def __init__(self, builder: DumpBuilder) -> None:
        super().__init__(builder)
        self._open: list[Thread] = []
        """The tracebacks whose exception has not come yet. Their outermost frame is first."""
        self._workers: list[_AnnouncedWorker] = []
        self._last_ended: _EndedTraceback | None = None
        self._cause_of_next: _EndedTraceback | None = None
        self._causes: dict[int, _EndedTraceback] = {}
        """The traceback that each open one is chained to, by the id of its thread."""
        self._next_is_exit_handler = False
        self._was_interrupted = False
        """After a Ctrl-C, a worker's error is only a consequence of it."""

    @property
    def most_stray_lines(self) -> int:
        return MOST_STRAY_LINES if self._open or self._workers else FEW_STRAY_LINES

    # Traceback (most recent call last):
    @header(r"Traceback \(most recent call last\)")
    def _on_traceback(self, _: re.Match[str]) -> None:
        thread = thread_in_title(self.builder.line_above) or Thread(0)
        thread.logged = Logged(among_all=bool(thread.ident), exiting=self._next_is_exit_handler)
        self._next_is_exit_handler = False
        if len(self._open) >= _MOST_OPEN:
            self._causes.pop(id(self._open.pop(0)), None)
        self._open.append(thread)
        if self._cause_of_next:
            self._causes[id(thread)] = self._cause_of_next
            self._cause_of_next = None

    # Process ForkPoolWorker-1:      Exception in thread reader:
    @header(r"(?:Process (?=\D)|(Exception in thread ))(.+?):(?:$|(?=Traceback|Process ))")
    def _on_worker(self, match: re.Match[str]) -> None:
        self._workers.append(_AnnouncedWorker(match[2], is_thread=bool(match[1])))
        del self._workers[:-_MOST_OPEN]

    # Exception ignored in atexit callback: <function close at 0x7f5c>
    @header(r"Exception ignored in atexit|Error in atexit\._run_exitfuncs")
    def _on_exit_handler(self, _: re.Match[str]) -> None:
        self._next_is_exit_handler = True

    def reads(self, line: str) -> bool:
        if not self._open or not (parsed := frames.parse_quoted(line)):
            return False
        self.add_parsed_frame(self._open[-1], parsed)
        return True

    def reads_detail(self, line: str) -> bool:
        if super().reads_detail(line):
            return True
        if self._open and _is_exception_of(self._open[-1], line):
            self._end_traceback(line, self._open.pop())
        elif line.startswith(_CHAINING_LINES):
            self._cause_of_next = self._last_ended
        else:
            return False
        return True

    def _end_traceback(self, exception: str, thread: Thread) -> None:
        cause = self._causes.pop(id(thread), None)
        if cause and cause.exception.startswith("KeyboardInterrupt"):
            self._last_ended = cause  # Whatever is chained to a Ctrl-C only shows the way out.
            return
        self._last_ended = _EndedTraceback(exception, thread)
        # A parent's traceback may come between a child's name and the child's own traceback.
        is_workers = bool(thread.frames) and "_bootstrap" in thread.frames[0].name
        worker = self._workers.pop() if is_workers and self._workers else None
        ending = classify_and_trim(exception, thread.frames)
        # A timeout that ends a worker is that worker's death, like any other error.
        if ending == "interrupt" or (ending == "timeout" and not is_workers):
            self._add_dump(thread, cause, worker.name if worker else "", ending == "timeout")
        elif thread.frames and (thread.frames[0].module, thread.frames[0].name) == _FEEDER:
            # The feeder of a queue prints the error and drops the item, with no name above.
            self._add_death(_AnnouncedWorker("QueueFeederThread", True), exception, thread)
        elif not self._was_interrupted:
            if not is_workers and thread.frames and self._thread_awaits_traceback():
                worker = self._workers.pop()  # The paste has lost this traceback's first frames.
            if worker:
                self._add_death(worker, exception, thread)

    def _thread_awaits_traceback(self) -> bool:
        return bool(self._workers) and self._workers[-1].is_thread and not self._open

    def _add_dump(
        self, thread: Thread, cause: _EndedTraceback | None, name: str, is_timeout: bool
    ) -> None:
        if cause and "CancelledError" in cause.exception and cause.thread.frames:
            thread = Thread(0, frames=cause.thread.frames[:])  # That shows where the task was.
        if is_timeout and cause:
            if classify_and_trim(cause.exception, cause.thread.frames) == "timeout":
                return  # A library has put the same timeout in its own words.
        dump = Dump("traceback", self.builder.printer, self.builder.rank, name=name)
        dump.threads = [thread]
        dump.outermost_first = [thread]
        dump.is_doubtful = is_timeout
        self.builder.found.add_dump(dump)
        if not is_timeout:
            self._was_interrupted = True

    def _add_death(self, worker: _AnnouncedWorker, exception: str, thread: Thread) -> None:
        if worker.is_thread:
            death = Death("thread", worker.name, exception)
        else:
            death = Death("process", worker.name, f"died of {exception.partition(':')[0]}")
        death.frames = thread.frames[::-1]
        self.builder.found.add_death(self.builder.printer, death)

    def close(self) -> None:
        """Keep the tracebacks that no exception has ended.

        Those under a thread's title make up a home-made dump. Any other has merely been cut off.
        """
        titled = [thread for thread in self._open if thread.ident or thread.name]
        self._add_unended(titled, is_doubtful=False)
        for thread in self._open:
            if not (thread.ident or thread.name):
                self._add_unended([thread], is_doubtful=True)
        self._open = []

    def _add_unended(self, threads: list[Thread], is_doubtful: bool) -> None:
        dump = Dump("traceback", self.builder.printer, self.builder.rank, threads=threads)
        dump.outermost_first = threads
        dump.is_doubtful = is_doubtful
        self.builder.found.add_dump(dump)


def _is_exception_of(thread: Thread, line: str) -> bool:
    """Below a `raise`, any class name is taken for the exception, even one that is unusual."""
    if frames.EXCEPTION.match(line):
        return True
    is_below_raise = bool(thread.frames) and thread.frames[-1].source.startswith("raise")
    return is_below_raise and bool(_ANY_CLASS_NAME.match(line))
