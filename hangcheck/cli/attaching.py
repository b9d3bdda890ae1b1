"""The work of `hangcheck attach`, kept apart from its flags so that a plain one skips typer."""

import contextlib
import gc
import os

from hangcheck import console, parallel
from hangcheck.errors import HangcheckError
from hangcheck.watching import settings
from hangcheck.watching.options import Options, checked


def _checked(pid: int | None, match: str | None, options: Options) -> Options:
    options = checked(options._replace(own=options.own or settings.only("own").own))
    if (pid is None) == (not match):
        raise HangcheckError("give either a PID or --match TEXT")
    return options


def _find(pid: int | None, match: str | None) -> int:
    from hangcheck.watching.attach import matching

    pids = [pid] if pid else matching(match or "", False)
    if len(pids) > 1:
        raise HangcheckError(
            f"{match!r} matches {len(pids)} processes "
            f"({', '.join(map(str, pids[:8]))}): give a PID, or more of the command line"
        )
    if pids[0] == os.getpid():
        raise HangcheckError("that process is hangcheck itself")
    return pids[0]


def follow(pid: int | None, match: str | None, options: Options) -> None:
    from hangcheck.alerts.sender import Sender
    from hangcheck.watching.attach import Target
    from hangcheck.watching.follow import Follower

    options, sender = _checked(pid, match, options), None
    with contextlib.ExitStack() as stack:
        if options.has_alerts:
            sender = Sender.start(options.events, options.on_hang, options.metrics)
            stack.callback(sender.close)
        if pid:
            Follower(options, sender).follow(Target(_find(pid, None), options))
        else:
            Follower(options, sender).follow_each(lambda: _find(None, match))


def is_stuck(pid: int | None, match: str | None, options: Options) -> bool:
    from hangcheck.watching.attach import Target
    from hangcheck.watching.follow import check

    options = _checked(pid, match, options)
    return check(Target(_find(pid, match), options), options)


def diagnose(pid: int | None, match: str | None, native: bool, options: Options) -> None:
    gc.disable()  # Modules and snapshots are many small objects that all live until the end.
    parallel.use_all_cores()
    from hangcheck.render.formats import PAGE_RENDERER

    with PAGE_RENDERER.loaded_ahead():
        _look_and_answer(pid, match, native, options)


def _look_and_answer(pid: int | None, match: str | None, native: bool, options: Options) -> None:
    from hangcheck.watching import attach as watch
    from hangcheck.watching.reporter import publisher_for

    options = _checked(pid, match, options)
    publisher = publisher_for(options)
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
        target = watch.Target(_find(pid, match), options)
        report = target.report(native)
        publisher.secrets |= target.examiner.observer.secrets
    publisher.answer(report)
