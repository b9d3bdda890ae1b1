"""`run --job DIR`: ranks agree through a shared folder on when the job has stalled.

A rank that stalls opens a round by creating `round-N`. Every rank answers with its report, or
says that it still works. The opener merges the answers and writes `verdict-N`, and only then
does any rank end its program. No clocks are compared.
"""

import contextlib
import math
import os
import re
import signal
import time
from collections.abc import Callable
from dataclasses import replace

from hangcheck import console, files
from hangcheck.diagnose import Verdict
from hangcheck.diagnose.ranks import ended, state_of
from hangcheck.errors import HangcheckError, reason
from hangcheck.model.job import RankState
from hangcheck.model.report import Outcome, Report
from hangcheck.model.snapshot import PastEvent
from hangcheck.monitor.examiner import Examiner
from hangcheck.monitor.incidents import Event, Incident
from hangcheck.monitor.loop import Monitor
from hangcheck.observe.launchers import identify_rank
from hangcheck.watching import job_folder, merge
from hangcheck.watching.reporter import Reporter

_POLL = 0.5
_ANSWER_SECONDS = 30.0
_ABSENT_SECONDS = 3.0
_FAILING_SECONDS = 10.0
"""From a collective that breaks to the exit of the program that waited in it."""
_OUTCOMES: dict[str, Outcome] = {"hung": "hung", "stalled": "stalled", "timeout": "timeout"}
"""By the reason for a round. One that is called for a likely hang ends nothing."""


def _read(path: str) -> str:
    with contextlib.suppress(OSError, ValueError), open(path) as file:
        return file.read(1000)
    return ""


class RankWatch:
    def __init__(
        self, folder: str, monitor: Monitor, reporter: Reporter, linger: Callable[[bool], bool]
    ) -> None:
        identity = identify_rank(os.environ, os.getpid())
        if identity is None:
            raise HangcheckError(
                "--job needs a rank: start hangcheck under mpirun, srun or torchrun --no-python, "
                "or set RANK and WORLD_SIZE"
            )
        self._me, self._monitor, self._reporter, self._linger = identity, monitor, reporter, linger
        self._token = os.urandom(8).hex()
        self._next_poll = self._next_call = 0.0
        self._told_of: float | None = None
        """The moment of last progress after which a notice has been given."""
        self._is_ending = False
        self._gone: set[int] = set()
        self._long_wait: tuple[Verdict, float] | None = None
        """The last verdict on a long wait, and until when that wait is known to have lasted."""
        try:
            self._join(job_folder.newest(folder, identity.id))
        except OSError as error:
            raise HangcheckError(f"cannot write --job {folder}: {reason(error)}") from None

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _join(self, folder: str) -> None:
        self._folder = job_folder.join(folder, self._me.rank, self._token)
        old = (re.fullmatch(r"round-(\d+)", name) for name in os.listdir(self._folder))
        self._round = max((int(found[1]) for found in old if found), default=0) + 1

    def _follow_peers(self) -> None:
        """Move to the newer job, if this rank joined an older one that lacked its number."""
        if os.path.isdir(following := job_folder.successor(self._folder)):
            if self._me.rank not in job_folder.started(following):
                with contextlib.suppress(OSError):
                    self._join(following)

    def _post(self, name: str, text: str) -> None:
        with contextlib.suppress(OSError):
            files.write_atomically(self._path(name), text)

    def _forget(self, rank: int) -> None:
        with contextlib.suppress(OSError):
            os.unlink(job_folder.rank_file(self._folder, rank))

    def _write(self, report: Report, state: RankState) -> Report:
        job = replace(self._me.job(state), round=self._round, token=self._token)
        report = replace(report, job=job)
        self._reporter.publisher.write_json(
            report, job_folder.rank_file(self._folder, self._me.rank)
        )
        return report

    def leave(self, report: Report) -> None:
        """Record how this rank has ended. A snapshot that it gave to a verdict says more."""
        if not self._is_ending:
            status = report.exit_status or 0
            self._follow_peers()
            if not report.job and len(job_folder.started(self._folder)) < self._me.world:
                report = self._broken_collective(status) or report
            self._write(report, report.job.state if report.job else self._ended(status))
            self._post(f"answer-{self._me.rank}", "left")

    def _ended(self, status: int) -> RankState:
        def uncaught(examiner: Examiner) -> PastEvent | None:
            observer = examiner.observer
            if not observer.history or not (event := observer.history.last_uncaught()):
                return None
            observer.note_secrets_in([frame.file for frame in event.frames])
            self._reporter.publisher.secrets |= observer.secrets | observer.history.secrets
            return event

        return ended(self._me.rank, status, self._monitor.examine(uncaught) if status else None)

    def _note_long_wait(self) -> None:
        monitor = self._monitor
        is_long = monitor.seconds_without_progress >= (monitor.stall or monitor.schedule.notice) / 2
        if is_long and monitor.standing_verdict:
            self._long_wait = (monitor.standing_verdict, time.monotonic())

    def _broken_collective(self, status: int) -> Report | None:
        """A host that shares no folder ends its ranks alone, and their peers then fail in turn."""
        self._note_long_wait()
        if self._long_wait is None or status in (0, 128 + signal.SIGKILL):
            return None
        verdict, until = self._long_wait
        if time.monotonic() - until > _FAILING_SECONDS:
            return None
        report = replace(self._reporter.build("observed", verdict), exit_status=status)
        return report if report.job and report.job.state.status == "collective" else None

    def consult_peers(self, event: Event) -> Outcome | None:
        """Call a round about this rank's hang. Return the outcome, if this rank is to be ended."""
        self._note_long_wait()
        why = "likely" if event.reason == "silent" else str(event.reason)
        if why == "likely":
            # A rank in a wait of no known kind is often only waiting for peers that work.
            if event.is_unexplained or self._told_of == self._monitor.last_progress:
                return None
        # A missing sign is not concluded again soon, so its round cannot be put off.
        is_urgent = why in ("hung", "timeout") or self._monitor.signs
        if time.monotonic() < self._next_call and not is_urgent:
            return None
        if why == "hung":
            self._await_late_starters()
        return self._call_round(why, event.incident)

    def _await_late_starters(self) -> None:
        """A proof can come before the peers have begun. They would take the job for an old one."""
        due = time.monotonic() + _ABSENT_SECONDS
        while len(job_folder.started(self._folder)) < self._me.world and time.monotonic() < due:
            if not self._linger(False):
                break

    def answer_peers(self) -> Outcome | None:
        """Take part in a round that a peer has called. Return as `consult_peers` does."""
        self._note_long_wait()
        if time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + _POLL
            self._follow_peers()
            if why := _read(self._path(f"round-{self._round}")):
                return self._take_part(why, own=None)
        return None

    def _call_round(self, why: str, incident: Incident) -> Outcome | None:
        self._follow_peers()
        path = self._path(f"round-{self._round}")
        try:
            with open(path, "x") as file:
                file.write(why)
        except FileExistsError:
            other = _read(path) or why
            outcome = self._take_part(other, own=why if other == why else None)
            return outcome or (self._call_round(why, incident) if other != why else None)
        except OSError as error:
            console.complain(f"cannot write {path}: {reason(error)}")
        return self._take_part(why, own=why, opens=incident)

    def _has_moved(self, why: str) -> bool:
        """Return whether this rank's progress calls a round of this kind off."""
        monitor = self._monitor
        self._note_long_wait()
        limit = {"stalled": monitor.stall or math.inf, "likely": monitor.schedule.notice}.get(
            why, 0
        )
        if limit and monitor.signs:
            return not monitor.signs.confirms(limit, is_fatal=why == "stalled")
        if limit and time.monotonic() < monitor.schedule.startup.until:
            return True
        if limit and monitor.seconds_without_progress >= limit:
            if monitor.examine(lambda examiner: examiner.check_progress().progressing):
                monitor.note_progress()
        return monitor.seconds_without_progress < limit

    def _answer(self, why: str) -> Report | None:
        """Post this rank's report. Return None if it made progress too lately to be stuck."""
        report = None
        if not self._has_moved(why):
            verdict = self._monitor.examine(lambda e: e.evidence.gather(e.profile()))
            is_judged_here = why in ("stalled", "likely") and not self._monitor.signs
            if is_judged_here and verdict and verdict.progressing:
                self._monitor.note_progress()  # The profile has the last word.
            else:
                report = self._reporter.build(_OUTCOMES.get(why, "observed"), verdict)
                unread = state_of(self._me.rank, "elsewhere", "is", "are", "unreadable")
                report = self._write(report, report.job.state if report.job else unread)
        self._post(f"answer-{self._me.rank}", f"{self._round} {'stuck' if report else 'working'}")
        return report

    def _take_part(
        self, why: str, own: str | None, opens: Incident | None = None
    ) -> Outcome | None:
        """`opens` is this rank's incident, if it is this rank that has called the round."""
        report = self._answer(why)
        if opens:
            verdict = self._decide(why, report, opens)
            self._post(f"verdict-{self._round}", verdict)
        else:
            verdict = self._await_verdict(why) if report else "go on"
        merged = self._path(f"merged-{self._round}")
        self._round += 1
        self._next_call = time.monotonic() + min(2.0, (self._monitor.stall or 6) / 3)
        if verdict == "told":
            self._told_of = self._monitor.last_progress
        # Another rank's proof is no reason to end this one, unless it waits for that rank.
        waits = why != "hung" or bool(
            report and report.job and report.job.state.status == "collective"
        )
        if report is None or not (own in ("hung", "timeout") or (verdict == "end" and waits)):
            if verdict == "go on":
                self._forget(self._me.rank)
            return None
        self._is_ending = True
        if not opens or verdict != "end":
            self._reporter.publisher.write_requested(merge.load_merged(merged) or report)
        return _OUTCOMES.get(why)

    def _await_verdict(self, why: str) -> str:
        patience = time.monotonic() + 3 * _ANSWER_SECONDS
        while not (verdict := _read(self._path(f"verdict-{self._round}"))):
            if not self._linger(why == "timeout"):
                return "cut short"
            if time.monotonic() > patience:  # The opener is gone.
                return "end" if why == "stalled" and not self._has_moved(why) else "go on"
        return verdict

    def _collect(self, why: str) -> set[int] | None:
        """The ranks whose files belong to this round; None if the job has moved on."""
        everyone, began = set(range(self._me.world)), time.monotonic()
        waiting, early = set(everyone), job_folder.started(self._folder)
        while waiting:
            if why != "timeout" and job_folder.started(self._folder) != early:
                return None
            for rank in waiting & early:
                answer = _read(self._path(f"answer-{rank}"))
                if answer == "left" and rank not in self._gone and why in ("stalled", "likely"):
                    self._gone |= {r for r in early if _read(self._path(f"answer-{r}")) == "left"}
                    return None  # Its end may be just what the others were waiting for.
                if answer in (f"{self._round} stuck", "left"):
                    waiting.remove(rank)
                elif answer == f"{self._round} working":
                    return None
            patience = _ANSWER_SECONDS if waiting & early else _ABSENT_SECONDS if waiting else 0
            if not self._linger(why == "timeout"):
                return None
            if time.monotonic() - began > patience:
                break
        return None if self._has_moved(why) else everyone - waiting

    def _decide(self, why: str, own: Report | None, incident: Incident) -> str:
        present = self._collect(why) if own else None
        if own is None or (present is None and why not in ("hung", "timeout")):
            return "go on"
        present = present or {self._me.rank}
        for rank in set(range(self._me.world)) - present:
            self._forget(rank)  # It may be from an earlier round.
        try:
            report = merge.merge(
                [job_folder.rank_file(self._folder, rank) for rank in sorted(present)]
            )
        except HangcheckError:
            report = own
        report.outcome, report.exit_status = own.outcome, own.exit_status
        if why == "likely":
            is_explained = report.diagnosis and report.diagnosis.certainty != "unknown"
            if is_explained or self._monitor.signs:
                # The job's hang is told apart from any stuck set that this rank has told.
                job_hang = self._monitor.incidents.record("likely", None).incident
                self._reporter.tell_likely_hang(job_hang, report)
            return "told"
        self._post(job_folder.OVER, why)
        self._reporter.publish(incident, report)
        self._reporter.publisher.write_json(report, self._path(f"merged-{self._round}"))
        return "end"
