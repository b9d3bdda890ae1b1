"""The work of `hangcheck attach` with --via, --slurm, --ray or --dask."""

import shlex
from typing import NamedTuple

from hangcheck.diagnose.cluster import diagnose_hosts
from hangcheck.errors import HangcheckError
from hangcheck.model.hosts import HostReply
from hangcheck.watching import settings
from hangcheck.watching.cluster import collector, commands, engines
from hangcheck.watching.options import Options, checked
from hangcheck.watching.reporter import publisher_for

_SECONDS = 60.0


class Way(NamedTuple):
    via: str | None
    hosts: list[str]
    slurm: str | None
    ray: str | None
    dask: str | None
    remote: str


def _ask(way: Way, match: str, options: Options) -> list[HostReply]:
    if sum(each is not None for each in (way.via, way.slurm, way.ray, way.dask)) != 1:
        raise HangcheckError("give one of --via with --hosts, --slurm, --ray and --dask")
    hosts = list(dict.fromkeys(filter(None, map(str.strip, ",".join(way.hosts).split(",")))))
    if bool(hosts) != (way.via is not None):
        raise HangcheckError("--via and --hosts go together: --via 'ssh {host}' --hosts a,b")
    try:
        program = shlex.split(way.remote)
    except ValueError as error:
        raise HangcheckError(f"--remote {way.remote!r} is no command: {error}") from None
    seconds = options.timeout or _SECONDS
    words = collector.words(program, match or engines.RAY_WORKERS, options)
    if way.ray is not None:
        return engines.ask_ray(way.ray, words, seconds)
    if way.dask is not None:
        return engines.ask_dask(way.dask, words, seconds)
    if not match:
        raise HangcheckError("--via and --slurm need --match TEXT, to find the processes")
    template, hosts = (way.via or "", hosts) if way.slurm is None else commands.slurm_way(way.slurm)
    return commands.ask_all(template, hosts, words, seconds)


def diagnose(way: Way, match: str, options: Options) -> None:
    options = checked(options._replace(own=options.own or settings.only("own").own))
    replies = _ask(way, match, options)
    if not (report := diagnose_hosts(replies)):
        whys = (f"{each.name}: {each.failure or ' '.join(each.notes)}" for each in replies[:3])
        raise HangcheckError(f"no host had a process to show. {'; '.join(whys)}")
    publisher_for(options).answer(report)
