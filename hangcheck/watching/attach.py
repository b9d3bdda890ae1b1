"""`hangcheck attach`: diagnose a running process without signalling or disturbing it."""

import contextlib
import itertools
import os
import re
import time

import psutil

from hangcheck import __version__, agent, console
from hangcheck.diagnose import Verdict
from hangcheck.diagnose.job import blame_by_counts, has_no_culprit
from hangcheck.errors import HangcheckError
from hangcheck.model.report import FORMAT, Report
from hangcheck.monitor import deadline
from hangcheck.monitor.loop import ATTACH_SECONDS, Monitor
from hangcheck.observe.launchers import identify_rank
from hangcheck.observe.platform import new_tree
from hangcheck.render.publish import Publisher
from hangcheck.watching import job_folder, merge
from hangcheck.watching.options import Options
from hangcheck.watching.reporter import with_evidence

_LEAST_GATHER_SECONDS = 30.0
_LAUNCHERS = re.compile(
    r"(^|/)(mpirun|mpiexec|orterun|orted|prterun|prted|srun|torchrun)$|^torch\.distributed\.(run|launch)$"
)
_NEEDS_RUN = (
    "hangcheck did not start this program, so it has no record of forks, dead threads or timers. "
    "`hangcheck run` keeps one."
)


def _is_hangcheck(process: psutil.Process, *commands: str) -> bool:
    with contextlib.suppress(psutil.Error):
        words = [os.path.basename(word) for word in process.cmdline()[:5]]
        return any(a == "hangcheck" and b in commands for a, b in itertools.pairwise(words))
    return False


def matching(text: str, ranks_only: bool) -> list[int]:
    """The topmost processes whose command line has the text, hangcheck and its callers aside."""
    own = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
    found = {}
    for process in psutil.process_iter(["cmdline", "ppid", "name"], ad_value=None):
        words = process.info["cmdline"] or []
        line = " ".join(words)
        if process.pid in own or text not in line or ("--match" in line and "attach" in line):
            continue
        if ranks_only and (any(map(_LAUNCHERS.search, words[:3])) or _is_hangcheck(process, "run")):
            continue
        found[process.pid] = process.info
    # An editor or a pager may have the script's name on its command line too.
    pythons = {
        pid
        for pid, info in found.items()
        if "python" in f"{info['name']} {info['cmdline'][0]}".lower()
    }
    pids = pythons or set(found)
    if not pids:
        raise HangcheckError(f"no process has {text!r} in its command line")
    if ranks_only:
        return sorted(pids)
    return sorted(pid for pid in pids if found[pid]["ppid"] not in pids)


class Target:
    """A running process and its descendants."""

    def __init__(self, pid: int, options: Options) -> None:
        try:
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                raise HangcheckError(f"process {pid} has exited, and waits to be reaped")
            if _is_hangcheck(process, "run", "scenario"):  # The program is what is meant.
                children = [c for c in process.children() if c.name() != "signal-witness"]
                process = min(children, key=psutil.Process.create_time, default=process)
            self.environment, cwd = process.environ(), process.cwd()
            self.command, self.started = process.cmdline(), process.create_time()
        except (psutil.NoSuchProcess, ValueError, OverflowError):
            raise HangcheckError(f"there is no process {pid}") from None
        except psutil.AccessDenied:
            raise HangcheckError(
                f"not allowed to read process {pid}, which is another user's or protected: "
                "try sudo, and see `hangcheck doctor`"
            ) from None
        self.pid, self._process = process.pid, process
        journal = self.environment.get(agent.VARIABLE, "").split(",", 4)[-1]
        if journal and os.path.isdir(inside := f"/proc/{self.pid}/root{journal}"):
            journal = inside  # It may be in a container.
        self._is_watched = os.path.isdir(journal)
        journal = journal if self._is_watched else ""
        self.monitor = Monitor(new_tree(self.pid), journal, options, cwd=cwd, origin="attach")
        self.examiner, self._with_code = self.monitor.examiner, options.with_code

    @property
    def is_alive(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return self._process.is_running() and self._process.status() != psutil.STATUS_ZOMBIE
        return False

    def _examine(self, native: bool) -> Verdict:
        """Watch with a time limit that is already up, so that the first event has the verdict."""
        monitor = self.monitor
        monitor.time_limit = began = time.monotonic()
        if found := next(monitor.watch(wait=lambda _: True)).verdict:
            root = next(iter(found.snapshot.processes), None)
            if root is None or root.pid != self.pid or root.state == "zombie":
                raise HangcheckError(f"process {self.pid} exited while hangcheck was looking at it")
            # Many tasks may have earned the first part more than all of the time.
            left = max(ATTACH_SECONDS - (time.monotonic() - began), _LEAST_GATHER_SECONDS)
            verdict = monitor.examine(
                lambda e: e.evidence.gather(e.with_native(found, native), 30), left
            )
            if verdict:
                return verdict
        if monitor.failure and not isinstance(monitor.failure, deadline.OutOfTime):
            raise monitor.failure
        raise HangcheckError(f"process {self.pid} could not be read in {ATTACH_SECONDS} s")

    def verdict(self, native: bool) -> Verdict:
        verdict = self._examine(native)
        snapshot = verdict.snapshot
        has_alarms = any(process.alarm is False for process in snapshot.processes)
        for process in snapshot.processes:  # Only a signal could confirm that C code set no alarm.
            process.alarm = process.alarm or None
        self.check_readable(verdict)
        return Verdict(snapshot) if has_alarms else verdict

    def check_readable(self, verdict: Verdict) -> None:
        """Fail if the program's Python cannot be read, and note what else is missing."""
        snapshot = verdict.snapshot
        if not self.examiner.observer.python_pids:
            snapshot.notes.append(
                "This is not a Python program, so only the kernel's view is shown."
            )
        elif not any(thread.frames for process in snapshot.processes for thread in process.threads):
            if any(process.opaque for process in snapshot.processes):
                raise HangcheckError(f"{' '.join(snapshot.notes)} Try a newer py-spy on the PATH.")
            raise HangcheckError(
                f"not allowed to read the memory of process {self.pid}: try sudo, and see "
                "`hangcheck doctor`"
            )
        elif not self._is_watched:
            snapshot.notes.append(_NEEDS_RUN)

    def report(self, native: bool) -> Report:
        """Take a single look. A watch cannot follow this, since it must see every task."""
        self.examiner.observer.samples_crowds = True
        # Several targets may have been made in this process, and the last has set the scale.
        deadline.scale_by(lambda: self.examiner.observer.inspector.most_tasks)
        report = self.report_of(self.verdict(native))
        if report.diagnosis and report.snapshot and has_no_culprit(report.diagnosis):
            from hangcheck.observe.ras import ranks_behind

            pids = [process.pid for process in report.snapshot.processes]
            blame_by_counts(report.diagnosis, ranks_behind(pids))
        return report

    def report_of(self, verdict: Verdict) -> Report:
        seconds = round(time.time() - self.started, 3)
        report = Report(FORMAT, "observed", None, __version__, self.command, self.started, seconds)
        root = verdict.snapshot.processes[0]
        told = None if root.rank is None else (root.rank, root.world)
        if identity := identify_rank(self.environment, self.pid, told):
            report.job = identity.job(verdict.as_rank(identity.rank))
        return with_evidence(report, verdict, self.examiner, self._with_code)


def attach_ranks(
    pids: list[int], folder: str, options: Options, native: bool, publisher: Publisher
) -> Report | None:
    """Write a report for each rank among these processes; merge them if they are the whole job."""
    reports: dict[int, Report] = {}
    covered: set[int] = set()
    for pid in pids:
        if pid in covered:
            continue
        try:
            target = Target(pid, options)
            report = target.report(native)
        except HangcheckError as error:
            console.complain(str(error))
            continue
        publisher.secrets |= target.examiner.observer.secrets
        if report.job and report.snapshot:
            covered |= {process.pid for process in report.snapshot.processes}
            reports.setdefault(report.job.state.rank, report)
    jobs = [report.job for report in reports.values() if report.job]
    if not jobs:
        raise HangcheckError(
            "none of the processes found is a rank: no launcher has set a rank variable"
        )
    paths = [
        job_folder.rank_file(job_folder.newest(folder, job.id), job.state.rank) for job in jobs
    ]
    for path, report in zip(paths, reports.values(), strict=True):
        publisher.write_json(report, path)
    return merge.merge(paths) if len(jobs) == jobs[0].world else None
