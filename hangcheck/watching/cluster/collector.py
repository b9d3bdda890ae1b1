"""The part that runs on each host: `hangcheck attach --collect=SETTINGS`.

ssh hands its words to a shell, and kubectl does not. So the settings are one word that no shell
would change, and the reply is one line that a login's banner cannot be taken for.
"""

import base64
import contextlib
import json
import os
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psutil

from hangcheck import __version__
from hangcheck.errors import HangcheckError
from hangcheck.model import codec
from hangcheck.model.hosts import HostReply
from hangcheck.model.secrets import secret_values
from hangcheck.observe.platform import tcp_connections
from hangcheck.observe.ras import ranks_behind
from hangcheck.render.redact import redact
from hangcheck.watching.attach import Target, matching
from hangcheck.watching.options import Options

_MARK = "hangcheck-reply:"
_SIDE_BY_SIDE = 8
_LARGEST_REPLY = 512 << 20


def words(program: list[str], match: str, options: Options) -> list[str]:
    settings = [__version__, match, options.own, options.with_locals, options.redact]
    word = base64.urlsafe_b64encode(json.dumps(settings).encode()).decode()
    return [*program, "attach", f"--collect={word}"]


def _read_tree(pid: int, options: Options) -> HostReply:
    try:
        target = Target(pid, options)
        target.monitor.examiner.observer.tree.ignored.add(os.getppid())
        report = target.report(native=False)
    except HangcheckError as error:
        return HostReply(notes=[str(error)])
    pids = [process.pid for process in report.snapshot.processes] if report.snapshot else []
    secrets = target.examiner.observer.secrets | secret_values(os.environ)
    report = redact(report, secrets) if options.redact else report
    return HostReply(reports=[report], connections=tcp_connections(pids))


def _pids(match: str) -> list[int]:
    """Ranks are read one by one, and not as parts of their launcher's tree."""
    found = matching(match, ranks_only=True)
    tops = []
    for pid in found:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            is_spare = process.cmdline()[:1] == ["ray::IDLE"]
            tops += [] if is_spare or process.ppid() in found else [pid]
    return tops


def collect(word: str, pid: int | None) -> str:
    try:
        version, match, own, with_locals, masks = json.loads(base64.urlsafe_b64decode(word))
    except (ValueError, TypeError):
        raise HangcheckError("--collect is for hangcheck's own use") from None
    if version != __version__:
        raise HangcheckError(f"it has hangcheck {__version__}, and not {version}")
    options, reply = Options(own=tuple(own), with_locals=with_locals, redact=masks), HostReply()
    try:
        pids = [pid] if pid else _pids(match)
    except HangcheckError as error:
        pids, reply.notes = [], [str(error)]
    with ProcessPoolExecutor(min(len(pids), _SIDE_BY_SIDE) or 1, get_context("fork")) as pool:
        for each in pool.map(_read_tree, pids, [options] * len(pids)):
            reply.reports += each.reports
            reply.connections += each.connections
            reply.notes += each.notes
    reply.ranks_behind = ranks_behind(sorted({each.pid for each in reply.connections} - {0}))
    packed = zlib.compress(codec.dumps(reply, indent=None).encode())
    return _MARK + base64.b64encode(packed).decode()


def read_reply(host: str, output: str) -> HostReply | None:
    """None if the output has no reply. A launcher may have put a prefix before each line."""
    if _MARK not in output:
        return None
    try:
        data = base64.b64decode(output.rpartition(_MARK)[2].partition("\n")[0])
        text = zlib.decompressobj().decompress(data, _LARGEST_REPLY)
        reply = codec.validate(HostReply, json.loads(text))
    except (ValueError, zlib.error, codec.FormatError):
        return HostReply(host, failure="gave a damaged answer")
    for snapshot in (report.snapshot for report in reply.reports if report.snapshot):
        codec.restore_repeats(snapshot)
    reply.name = host
    return reply
