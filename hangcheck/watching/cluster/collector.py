"""The part that runs on each host: `hangcheck attach --collect=SETTINGS`.

ssh hands its words to a shell, and kubectl does not. So the settings are one word that no shell
would change, and the reply is one line that a login's banner cannot be taken for.
"""

import base64
import contextlib
import functools
import gc
import json
import os
import zlib

import psutil

from hangcheck import __version__, parallel
from hangcheck.errors import HangcheckError
from hangcheck.model import codec
from hangcheck.model.hosts import HostReply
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


def _read_tree(target: Target, options: Options) -> HostReply:
    try:
        report = target.report(native=False)
    except HangcheckError as error:
        return HostReply(notes=[str(error)])
    pids = [process.pid for process in report.snapshot.processes] if report.snapshot else []
    report = redact(report, target.examiner.observer.secrets) if options.redact else report
    return HostReply(reports=[report], connections=tcp_connections(pids))


def _read_trees(pids: list[int], options: Options) -> list[HostReply]:
    """Read them side by side, since a tree that may yet move is watched for a second or more."""
    gc.disable()  # Modules and snapshots are many small objects that all live until the end.
    targets, failures = [], []
    for pid in pids:  # The first target loads hangcheck's modules, which the forks then share.
        try:
            targets.append(target := Target(pid, options))
            target.examiner.observer.tree.helper_pids.add(os.getpid())
        except HangcheckError as error:
            failures.append(HostReply(notes=[str(error)]))
    read = functools.partial(_read_tree, options=options)
    return parallel.spread(read, targets, least=1, copies=_SIDE_BY_SIDE) + failures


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


def answer(word: str, pid: int | None) -> None:
    """Read this host's processes, and print the reply."""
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
    for each in _read_trees(pids, options):
        reply.reports += each.reports
        reply.connections += each.connections
        reply.notes += each.notes
    reply.ranks_behind = ranks_behind(sorted({each.pid for each in reply.connections} - {0}))
    packed = zlib.compress(codec.dumps(reply, indent=None).encode())
    print(f"\n{_MARK}{base64.b64encode(packed).decode()}", flush=True)
    gc.freeze()  # Python would otherwise search all those objects once more as it exits.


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
