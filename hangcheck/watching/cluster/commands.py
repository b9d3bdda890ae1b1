"""Reach each host through a command, such as ssh, `kubectl exec` or srun."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from hangcheck import files
from hangcheck.errors import HangcheckError, reason
from hangcheck.model.hosts import HostReply
from hangcheck.watching.cluster.collector import read_reply

_SIDE_BY_SIDE = 64
_SLURM_SECONDS = 30


def reply_from(host: str, output: str, errors: str, status: int) -> HostReply:
    last = "".join(f": {line[:300]}" for line in errors.strip().splitlines()[-1:])
    return read_reply(host, output) or HostReply(host, failure=f"gave status {status}{last}")


def late(host: str, seconds: float) -> HostReply:
    return HostReply(host, failure=f"did not answer in {seconds:g} s")


def _command(template: list[str], host: str) -> list[str]:
    """A word with spaces in it is a script for some shell, where the name must be quoted."""
    return [w.replace("{host}", shlex.quote(host) if " " in w else host) for w in template]


def _end(child: "subprocess.Popen[bytes]") -> None:
    """End a command's process group, and wait until all of it has gone.

    srun needs SIGTERM, and a moment, to cancel its step.
    """
    with contextlib.suppress(ProcessLookupError, PermissionError):  # No process is left to signal.
        for number in (signal.SIGTERM, signal.SIGKILL):
            os.killpg(child.pid, number)
            due = time.monotonic() + 1
            while time.monotonic() < due:
                time.sleep(0.01)
                child.poll()  # Until it is reaped, the first process counts as one of the group.
                os.killpg(child.pid, 0)  # This raises once the group is empty, which ends the wait.


def ask_all(
    template: str, hosts: list[str], collector: list[str], seconds: float
) -> list[HostReply]:
    try:
        front = shlex.split(template)
    except ValueError as error:
        raise HangcheckError(f"--via {template!r} is no command: {error}") from None
    if not any("{host}" in word for word in front):
        raise HangcheckError("--via needs {host} in it, as in --via 'ssh {host}'")
    if odd := [host for host in hosts if host.startswith("-")]:
        raise HangcheckError(f"the host {odd[0]!r} would be taken for an option")
    live: set[subprocess.Popen[bytes]] = set()

    def ask(host: str) -> HostReply:
        # Files, since a helper that outlives the command, as ssh's may, would keep a pipe open.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                child = subprocess.Popen(
                    [*_command(front, host), *collector],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )
            except OSError as error:
                return HostReply(host, failure=f"was not asked: {front[0]}: {reason(error)}")
            live.add(child)
            try:
                status = child.wait(seconds)
            except subprocess.TimeoutExpired:
                _end(child)
                return late(host, seconds)
            finally:
                live.discard(child)
            output.seek(0)
            errors.seek(0)
            return reply_from(
                host, files.decode(output.read()), files.decode(errors.read()), status
            )

    pool = ThreadPoolExecutor(_SIDE_BY_SIDE)
    try:
        return list(pool.map(ask, hosts))
    finally:  # Ctrl-C does not reach the commands, which have sessions of their own.
        pool.shutdown(wait=False, cancel_futures=True)
        with ThreadPoolExecutor(_SIDE_BY_SIDE) as enders:
            enders.map(_end, list(live))


def _slurm(*words: str) -> str:
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=_SLURM_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HangcheckError(f"--slurm cannot run {words[0]}: {reason(error)}") from None
    if done.returncode:
        raise HangcheckError(f"--slurm: {words[0]} failed: {done.stderr.strip()[:300]}")
    return done.stdout.strip()


def slurm_way(job: str) -> tuple[str, list[str]]:
    """The template and the hosts. Each node gets a step of its own, and so its own deadline."""
    # srun wants the job's plain number, also for one of an array.
    rows = _slurm("squeue", "--noheader", "--states=R", f"--jobs={job}", "--format=%A %N").split()
    if len(rows) != 2:
        raise HangcheckError(f"--slurm {job} is not one running job")
    srun = ["srun", "--overlap", f"--jobid={rows[0]}", "--nodes=1", "--ntasks=1", "--mem=0"]
    hosts = _slurm("scontrol", "show", "hostnames", rows[1]).split()
    return shlex.join([*srun, "--nodelist={host}"]), hosts
