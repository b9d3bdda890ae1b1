"""The work of `hangcheck attach`, kept apart from its flags so that a plain one skips typer."""

import gc
import os

from hangcheck import console, parallel
from hangcheck.errors import HangcheckError
from hangcheck.watching import settings
from hangcheck.watching.options import Options, checked


def diagnose(pid: int | None, match: str | None, native: bool, options: Options) -> None:
    gc.disable()  # Modules and snapshots are many small objects that all live until the end.
    parallel.use_all_cores()
    from hangcheck.watching import attach as watch
    from hangcheck.watching.reporter import publisher_for

    options = options._replace(own=options.own or settings.only("own").own)
    publisher = publisher_for(checked(options))
    if (pid is None) == (not match):
        raise HangcheckError("give either a PID or --match TEXT")
    if (job := options.job) is not None:
        report = watch.attach_ranks(
            [pid] if pid else watch.matching(match or "", True), job, options, native, publisher
        )
        if report is None:
            console.complain(
                f"wrote this host's ranks; once every host has, run `hangcheck merge {job}`"
            )
            return
    else:
        pids = [pid] if pid else watch.matching(match or "", False)
        if len(pids) > 1:
            raise HangcheckError(
                f"{match!r} matches {len(pids)} processes "
                f"({', '.join(map(str, pids[:8]))}): give a PID, or more of the command "
                "line"
            )
        if pids[0] == os.getpid():
            raise HangcheckError("that process is hangcheck itself")
        target = watch.Target(pids[0], options)
        report = target.report(native)
        publisher.secrets |= target.examiner.observer.secrets
    publisher.answer(report)
    gc.freeze()
