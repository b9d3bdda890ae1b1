"""Run trials. A trial is one run of a command, under a `hangcheck run` of its own.

`hangcheck run` takes over its process: its signals, its children and its standard streams. So each
trial is a child process, which hands its report back in a JSON file.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from hangcheck import files
from hangcheck.errors import HangcheckError
from hangcheck.model import codec
from hangcheck.model.names import actor_key
from hangcheck.model.report import Report
from hangcheck.model.snapshot import Process, Task, Thread
from hangcheck.watching import failures
from hangcheck.watching.options import Options

T = TypeVar("T")
Result = Literal["passed", "hung", "slow", "crashed"]

_OUTPUT_POLL_SECONDS = 0.02
_WATCHED_OUTPUT_BYTES = 16_000


class EarlyEnd(NamedTuple):
    """A rule by which a trial is sent a signal, as soon as its output shows that it has failed."""

    pattern: re.Pattern[bytes]
    signal: int


class TrialAbandoned(Exception):
    """A trial was ended by its `EarlyEnd`, so it has no report."""

    def __init__(self, output: str) -> None:
        self.output = output
        """The end of the trial's output."""


@dataclass
class Trial:
    """The report of one run, and the ways in which the experiments sum it up."""

    report: Report

    @property
    def result(self) -> Result:
        if diagnosis := self.report.diagnosis:
            return "slow" if diagnosis.kind == "slow" else "hung"
        return "crashed" if self.report.exit_status else "passed"

    @property
    def kind(self) -> str:
        return self.report.diagnosis.kind if self.report.diagnosis else ""

    @property
    def kind_and_line(self) -> tuple[str, str]:
        """The kind and the blamed line, which are equal in two runs with the same hang."""
        blame = self.report.diagnosis.blame if self.report.diagnosis else None
        return self.kind, str(blame or "")

    @property
    def detail(self) -> str:
        """A few words on the hang or the crash, for a table. They are empty for a pass."""
        if diagnosis := self.report.diagnosis:
            place = f" at {os.path.basename(str(diagnosis.blame))}" if diagnosis.blame else ""
            return f"{diagnosis.title}{place}"
        if self.result == "passed":
            return ""
        status = f"exit status {self.report.exit_status}"
        return f"{status}: {self.last_output_line[:200]}" if self.last_output_line else status

    @property
    def last_output_line(self) -> str:
        """The last line that the program printed. After a crash, that is mostly its exception."""
        return (self.report.output or "").strip().rpartition("\n")[2]


def chain_actors(report: Report) -> list[tuple[Process, Thread | Task]]:
    """Return the threads and tasks of a report's chain, in its order, each with its process."""
    processes = report.snapshot.processes if report.snapshot else []
    actors = {
        actor_key(process, actor): (process, actor)
        for process in processes
        for actor in process.threads_and_tasks
    }
    chain = report.diagnosis.chain if report.diagnosis else []
    return [actors[link.actor] for link in chain if link.actor in actors]


@dataclass
class Runner:
    """A runner starts trials, from any thread, and can end all those that are under way."""

    options: Options
    _running: set["subprocess.Popen[bytes]"] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _is_stopped: bool = False

    def run(
        self,
        command: list[str],
        variables: dict[str, str] | None = None,
        cpus: set[int] | None = None,
        **option_changes: Any,
    ) -> Trial:
        """Run one trial, with more environment variables and on these cores if any are given.

        `option_changes` replace fields of the runner's options, for this trial only.
        """
        with tempfile.TemporaryDirectory(prefix="hangcheck-") as folder:
            return self.run_in(folder, command, variables, cpus, **option_changes)

    def run_in(
        self,
        folder: str,
        command: list[str],
        variables: dict[str, str] | None = None,
        cpus: set[int] | None = None,
        *,
        wrapper: Sequence[str] = (),
        cwd: str | None = None,
        early_end: EarlyEnd | None = None,
        **option_changes: Any,
    ) -> Trial:
        """Run one trial, and leave its files in the folder.

        `wrapper` is a command that goes in front of hangcheck, such as the one that confines it.
        A runner that has been stopped raises KeyboardInterrupt.
        """
        result_file = os.path.join(folder, "result.json")
        error_file = os.path.join(folder, "error")
        output_file = os.path.join(folder, "output")
        options = self.options._replace(
            json=result_file,
            junit=None,
            out=folder,
            error_file=error_file,
            capture=True,
            quiet=True,
            end_on_term=True,
        )._replace(**option_changes)
        # A hang that is expected should not be flagged on the page of a GitHub Actions run.
        environment = {**os.environ, **(variables or {}), "HANGCHECK_NO_ANNOTATIONS": "1"}
        words = [*wrapper, sys.executable, "-P", "-m", "hangcheck", "run", *options.arguments()]
        with open(output_file, "w+b") as output:
            child = self._start([*words, "--", *command], environment, output.fileno(), cpus, cwd)
            try:
                if early_end:
                    _watch_output(child, output.fileno(), early_end)
                status = child.wait()
            except BaseException:
                child.terminate()  # This does nothing to a child that has been waited for.
                child.wait()
                raise
            finally:
                self._running.discard(child)
        if self._is_stopped:
            raise KeyboardInterrupt
        if not os.path.exists(result_file):
            raise HangcheckError(failures.explain_missing_result(error_file, output_file, status))
        return Trial(codec.loads(files.read_text(result_file)))

    def _start(
        self,
        words: list[str],
        environment: dict[str, str],
        output: int,
        cpus: set[int] | None,
        cwd: str | None,
    ) -> "subprocess.Popen[bytes]":
        with self._lock, _pinned_to(cpus):
            if self._is_stopped:
                raise KeyboardInterrupt
            # The trial gets a session of its own, so that Ctrl-C reaches it only through `stop`.
            child = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                cwd=cwd,
                start_new_session=True,
            )
            self._running.add(child)
        return child

    def stop(self) -> None:
        """End the trials that are under way, and start no more."""
        with self._lock:
            self._is_stopped = True
            for child in list(self._running):
                child.terminate()

    @contextlib.contextmanager
    def in_parallel(self, tasks: list[Callable[[], T]], jobs: int) -> Iterator[Iterator[T]]:
        """Run tasks side by side, and give their results as they come. Leaving the block stops."""
        pool = ThreadPoolExecutor(jobs)
        try:
            futures = [pool.submit(task) for task in tasks]
            yield (future.result() for future in as_completed(futures))
        finally:
            self.stop()
            pool.shutdown(cancel_futures=True)


def _watch_output(child: "subprocess.Popen[bytes]", output: int, early_end: EarlyEnd) -> None:
    """Return once the child has exited, or end it and raise TrialAbandoned."""
    while child.poll() is None:
        start = max(0, os.fstat(output).st_size - _WATCHED_OUTPUT_BYTES)
        tail = os.pread(output, _WATCHED_OUTPUT_BYTES, start)
        if early_end.pattern.search(tail):
            child.send_signal(early_end.signal)
            child.wait()
            raise TrialAbandoned(tail.decode(errors="replace"))
        time.sleep(_OUTPUT_POLL_SECONDS)


@contextlib.contextmanager
def _pinned_to(cpus: set[int] | None) -> Iterator[None]:
    """Keep this thread to some cores during the block. A child that it starts inherits them."""
    if cpus is None:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
