"""Run trials. A trial is one run of a command, under a `hangcheck run` of its own."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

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


@dataclass
class Trial:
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
    def identity(self) -> tuple[str, str]:
        """The kind and the blamed line, which are equal in two runs with the same hang."""
        return self.kind, str((self.report.diagnosis and self.report.diagnosis.blame) or "")

    @property
    def detail(self) -> str:
        if diagnosis := self.report.diagnosis:
            return f"{diagnosis.kind} ({diagnosis.certainty})" + (
                f" at {os.path.basename(str(diagnosis.blame))}" if diagnosis.blame else ""
            )
        if self.result == "passed":
            return ""
        last = self.last_output_line
        return f"exit status {self.report.exit_status}" + (f": {last[:200]}" if last else "")

    @property
    def last_output_line(self) -> str:
        """The last line that the program printed. After a crash, that is mostly its exception."""
        return (self.report.output or "").strip().rpartition("\n")[2]


def chain_actors(report: Report) -> list[tuple[Process, Thread | Task]]:
    """Return the threads and tasks of a report's chain, in its order."""
    processes = report.snapshot.processes if report.snapshot else []
    actors = {actor_key(p, each): (p, each) for p in processes for each in p.threads_and_tasks}
    chain = report.diagnosis.chain if report.diagnosis else []
    return [actors[link.actor] for link in chain if link.actor in actors]


@dataclass
class Runner:
    """Runs trials, also side by side, and ends those under way when it is left."""

    options: Options
    _live: set["subprocess.Popen[bytes]"] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _stopped: bool = False

    def run(
        self,
        command: list[str],
        variables: dict[str, str] | None = None,
        cpus: set[int] | None = None,
        **changes: Any,
    ) -> Trial:
        """`changes` are to the options, for this run."""
        with tempfile.TemporaryDirectory(prefix="hangcheck-") as folder:
            return self.run_in(folder, command, variables, cpus, **changes)

    def run_in(
        self,
        folder: str,
        command: list[str],
        variables: dict[str, str] | None = None,
        cpus: set[int] | None = None,
        *,
        front: Sequence[str] = (),
        cwd: str | None = None,
        **changes: Any,
    ) -> Trial:
        """Run one trial, and leave its files in the folder.

        `front` is a command that runs hangcheck in its turn, such as the one that confines it.
        """
        path, error_file, output_file = (
            os.path.join(folder, name) for name in ("result.json", "error", "output")
        )
        options = self.options._replace(
            json=path,
            junit=None,
            out=folder,
            error_file=error_file,
            capture=True,
            quiet=True,
            end_on_term=True,
        )._replace(**changes)
        # An expected hang is no reason for an annotation.
        environment = {**os.environ, **(variables or {}), "HANGCHECK_NO_ANNOTATIONS": "1"}
        words = [*front, sys.executable, "-P", "-m", "hangcheck", "run", *options.arguments()]
        with open(output_file, "wb") as output:
            status = self._wait([*words, "--", *command], environment, output.fileno(), cpus, cwd)
        if self._stopped:
            raise KeyboardInterrupt
        if not os.path.exists(path):
            raise HangcheckError(failures.explain_missing_result(error_file, output_file, status))
        return Trial(codec.loads(files.read_text(path)))

    def _wait(
        self,
        words: list[str],
        environment: dict[str, str],
        output: int,
        cpus: set[int] | None,
        cwd: str | None,
    ) -> int:
        with self._lock, _pinned(cpus):
            if self._stopped:
                raise KeyboardInterrupt
            # In a session of its own, so that Ctrl-C reaches it only through `stop`.
            child = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                cwd=cwd,
                start_new_session=True,
            )
            self._live.add(child)
        try:
            return child.wait()
        except BaseException:
            child.terminate()
            child.wait()
            raise
        finally:
            self._live.discard(child)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for child in list(self._live):
                child.terminate()

    @contextlib.contextmanager
    def each(self, tasks: list[Callable[[], T]], jobs: int) -> Iterator[Iterator[T]]:
        """The tasks' results as they come. Leaving the block ends whatever still runs."""
        pool = ThreadPoolExecutor(jobs)
        try:
            yield (
                future.result() for future in as_completed([pool.submit(task) for task in tasks])
            )
        finally:
            self.stop()
            pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _pinned(cpus: set[int] | None) -> Iterator[None]:
    """A child inherits the cores of the thread that starts it."""
    if cpus is None:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
