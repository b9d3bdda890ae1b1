"""Reach each host through Ray or Dask, by a way that needs no free worker.

The functions that are sent are nested, so that they travel by value: a node's Python need not be
able to import hangcheck.
"""

import asyncio
import importlib
import time
from typing import Any

from hangcheck.errors import HangcheckError, reason
from hangcheck.model.hosts import HostReply
from hangcheck.watching.cluster.commands import late, reply_from

RAY_WORKERS = "ray::"
"""Ray's workers have titles that begin so."""


def _client(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise HangcheckError(
            f"--{extra} needs its client: install hangcheck[{extra}], in the cluster's own release"
        ) from None


def ask_ray(address: str, collector: list[str], seconds: float) -> list[HostReply]:
    ray = _client("ray", "ray")
    strategies = _client("ray.util.scheduling_strategies", "ray")

    def run(words: list[str]) -> tuple[str, str, int]:
        import subprocess

        done = subprocess.run(words, capture_output=True, text=True, timeout=seconds)
        return done.stdout, done.stderr, done.returncode

    try:
        ray.init(address, logging_level="ERROR", log_to_driver=False)
    except Exception as error:
        raise HangcheckError(f"cannot reach --ray {address}: {reason(error)}") from None
    try:
        # A task that asks for no CPU gets a new worker, though all the others are stuck.
        task, asked, replies = ray.remote(num_cpus=0, max_retries=0)(run), {}, []
        for node in ray.nodes():
            host = node["NodeManagerAddress"]
            if node["Alive"] and host not in asked:
                there = strategies.NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
                asked[host] = task.options(scheduling_strategy=there).remote(collector)
        due = time.monotonic() + seconds
        for host, answer in asked.items():
            try:
                replies.append(
                    reply_from(host, *ray.get(answer, timeout=max(0, due - time.monotonic())))
                )
            except ray.exceptions.GetTimeoutError:
                replies.append(late(host, seconds))
            except ray.exceptions.RayError as error:
                replies.append(HostReply(host, failure=f"failed: {str(error).splitlines()[-1]}"))
        dead = {node["NodeManagerAddress"] for node in ray.nodes()}.difference(asked)
        return replies + [HostReply(host, failure="is dead, as Ray sees it") for host in dead]
    finally:
        ray.shutdown()


def ask_dask(address: str, collector: list[str], seconds: float) -> list[HostReply]:
    distributed = _client("distributed", "dask")

    async def run(words: list[str], dask_worker: Any) -> tuple[str, str, int]:
        """This runs in a worker's nanny, which answers even if the worker keeps the GIL."""
        import asyncio
        import os
        import subprocess

        words = [*words, str(getattr(dask_worker, "pid", None) or os.getpid())]
        options: dict[str, Any] = {"capture_output": True, "text": True, "timeout": seconds}
        done = await asyncio.to_thread(lambda: subprocess.run(words, **options))
        return done.stdout, done.stderr, done.returncode

    async def ask(client: Any, worker: str, has_nanny: bool) -> HostReply:
        host = worker.rpartition("/")[2]
        try:
            call = client.run(run, collector, workers=[worker], nanny=has_nanny)
            return reply_from(host, *(await asyncio.wait_for(call, seconds))[worker])
        except TimeoutError:
            return late(host, seconds)
        except Exception as error:
            return HostReply(host, failure=f"failed: {reason(error)}")

    async def ask_all() -> list[HostReply]:
        async with distributed.Client(
            address, asynchronous=True, timeout=min(seconds, 30)
        ) as client:
            workers = (await client.scheduler.identity())["workers"]
            asked = (ask(client, name, bool(each.get("nanny"))) for name, each in workers.items())
            return list(await asyncio.gather(*asked))

    try:
        return asyncio.run(ask_all())
    except (OSError, ValueError) as error:
        raise HangcheckError(f"cannot reach --dask {address}: {reason(error)}") from None
