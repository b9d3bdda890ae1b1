"""Which rank of which job a process is, from the variables that its innermost launcher sets."""

import contextlib
import os
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hangcheck.model.job import Job, RankState

Environment = Mapping[str, str]
_SPECIAL_STEPS = 0xFFFFFFF0  # slurm.h: the batch script, the extern step and salloc's shell


class Launcher(NamedTuple):
    rank: str
    world: str
    marks: tuple[str, ...] = ()
    """Variables that are the same in every rank of one job, and tell it from other jobs."""
    sign: str = ""
    """One that only this launcher sets, where others set its rank too."""
    lists_hosts: bool = False
    """The world is given as a list of hosts, and not as their number."""

    def place(self, environment: Environment) -> tuple[int, int] | None:
        rank, world = environment.get(self.rank, ""), environment.get(self.world, "")
        world = str(len(world.split(","))) if world and self.lists_hosts else world
        if not (rank.isdecimal() and world.isdecimal() and int(rank) < int(world)):
            return None
        return (int(rank), int(world)) if not self.sign or self.sign in environment else None

    def values(self, environment: Environment) -> list[str | None]:
        return [environment.get(name) for name in (self.rank, self.world, *self.marks)]


# Each node's agent keeps its own TORCHELASTIC_RESTART_COUNT, so that is no mark.
_TORCHRUN = Launcher(
    "RANK", "WORLD_SIZE", ("TORCHELASTIC_RUN_ID", "MASTER_PORT"), "TORCHELASTIC_RUN_ID"
)
# mpirun forks its own node's ranks and reaches the rest by srun, so its ranks' steps differ.
_OPEN_MPI = Launcher(
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_SIZE",
    ("PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"),
)
_PMI = Launcher("PMI_RANK", "PMI_SIZE", ("PMI_KVSNAME",))
# sbatch sets SLURM_PROCID and SLURM_NTASKS too, though it starts one process.
_SRUN = Launcher("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ("SLURM_STEP_ID",))
_BY_HAND = (
    Launcher("RANK", "WORLD_SIZE", ("MASTER_PORT",)),
    Launcher("JAX_PROCESS_ID", "JAX_NUM_PROCESSES"),
    Launcher("TPU_WORKER_ID", "TPU_WORKER_HOSTNAMES", lists_hosts=True),  # Kubernetes sets these.
)
_LAUNCHERS = (_TORCHRUN, _OPEN_MPI, _PMI, _SRUN, *_BY_HAND)
"""In the order in which they nest, the innermost first, for when ancestry does not tell."""


class Identity(NamedTuple):
    id: str
    rank: int
    world: int

    def job(self, state: RankState) -> Job:
        return Job(self.id, self.world, state, os.uname().nodename)


def _ancestors(pid: int) -> Iterator[Environment]:
    """The environment with which each started, the parent first."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(pid).parent()
        while process:
            yield process.environ()
            process = process.parent()


def _has_terminal(pid: int) -> bool:
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        return psutil.Process(pid).terminal() is not None
    return False


def _is_shell(environment: Environment, pid: int) -> bool:
    """Slurm has started it for a person, and not as one of a step's tasks.

    The tasks of an srun from such a shell inherit SLURM_PTY_PORT, but not its terminal.
    """
    step = environment.get("SLURM_STEP_ID", "")
    # setup_env in src/common/env.c prints these with "%d", and env_array_for_step with "%u".
    if step.startswith("-") or (step.isdecimal() and int(step) >= _SPECIAL_STEPS):
        return True
    return "SLURM_PTY_PORT" in environment and _has_terminal(pid)


def _innermost(environment: Environment, pid: int) -> Launcher | None:
    """The one whose variables were set last, on the way down from the process's ancestors."""
    found = [each for each in _LAUNCHERS if each.place(environment)]
    found = [each for each in found if each is not _SRUN or not _is_shell(environment, pid)]
    # Profiles and images export RANK=0 WORLD_SIZE=1, so that a script runs alone too.
    alone = [each for each in found if each in _BY_HAND and each.place(environment) == (0, 1)]
    found = [each for each in found if each not in alone] or found
    for outer in _ancestors(pid) if len({each.rank for each in found}) > 1 else ():
        if new := [each for each in found if each.values(outer) != each.values(environment)]:
            return new[0]
    return next(iter(found), None)


def _is_whole_slurm_step(environment: Environment) -> bool:
    """Return whether srun itself has set PMI_RANK, so that its step tells one job from another.

    Slurm's plugins do (mpi_pmi2.c, mpi_cray_shasta.c), and set no PMI_KVSNAME. Hydra, which is
    known by MPI_LOCALRANKID, uses steps only to start its proxies.
    """
    is_same_size = environment.get(_SRUN.world) == environment.get(_PMI.world)
    return is_same_size and "MPI_LOCALRANKID" not in environment


def identify(
    environment: Environment, pid: int, told: tuple[int, int] | None = None
) -> Identity | None:
    """`told`: the rank and the world size that a library in the process has been given."""
    launcher = _innermost(environment, pid)
    place = told or (launcher and launcher.place(environment))
    if not place:
        return None
    names = ("HANGCHECK_JOB_ID", "SLURM_JOB_ID", *(launcher.marks if launcher else ()))
    marks = [str(place[1]), *(environment.get(name, "") for name in names)]
    if launcher is _PMI and _is_whole_slurm_step(environment):
        marks.append(environment.get("SLURM_STEP_ID", ""))
    if launcher is _TORCHRUN and environment.get("LOCAL_WORLD_SIZE") == str(place[1]):
        # One torchrun for the whole job. Its run id may be "none", but its log folder is new.
        marks.append(environment.get("TORCHELASTIC_ERROR_FILE", "").rpartition("/attempt_")[0])
    return Identity(f"{zlib.crc32(os.fsencode(' '.join(marks))):08x}", *place)
