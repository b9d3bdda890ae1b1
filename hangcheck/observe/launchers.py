"""Tell which rank of which job a process is, from the variables that its launcher sets.

Launchers nest, as when srun starts torchrun, and the outer one's variables are inherited. Only the
innermost launcher counts. Each rank works out the job's id by itself, so that id may rest only on
values that are equal in all ranks.
"""

import contextlib
import os
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hangcheck.model.job import Job, RankState

Environment = Mapping[str, str]

_FIRST_SPECIAL_STEP = 0xFFFFFFF0
"""Slurm numbers the batch script, the extern step and salloc's shell above this (slurm.h)."""


class Launcher(NamedTuple):
    """The names of the variables that one launcher sets."""

    rank_variable: str
    world_variable: str
    job_variables: tuple[str, ...] = ()
    """These are the same in every rank of one job, and tell it from other jobs."""
    required_variable: str = ""
    """Only this launcher sets this one. It is needed where others set the same rank variable."""
    lists_hosts: bool = False
    """The world variable holds a list of hosts, and not their number."""

    def rank_and_world(self, environment: Environment) -> tuple[int, int] | None:
        if self.required_variable and self.required_variable not in environment:
            return None
        rank = environment.get(self.rank_variable, "")
        world = environment.get(self.world_variable, "")
        if world and self.lists_hosts:
            world = str(len(world.split(",")))
        if rank.isdecimal() and world.isdecimal() and int(rank) < int(world):
            return int(rank), int(world)
        return None

    def values_in(self, environment: Environment) -> list[str | None]:
        names = (self.rank_variable, self.world_variable, *self.job_variables)
        return [environment.get(name) for name in names]


# Each node's agent keeps its own TORCHELASTIC_RESTART_COUNT, so that is no job variable.
_TORCHRUN = Launcher(
    "RANK",
    "WORLD_SIZE",
    ("TORCHELASTIC_RUN_ID", "MASTER_PORT"),
    required_variable="TORCHELASTIC_RUN_ID",
)
# mpirun forks its own node's ranks and reaches the rest by srun, so its ranks' steps differ.
_OPEN_MPI = Launcher(
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_SIZE",
    ("PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"),
)
_PMI = Launcher("PMI_RANK", "PMI_SIZE", ("PMI_KVSNAME",))
# SLURM_NTASKS would not do. sbatch sets that and SLURM_PROCID, though it starts one process.
_SRUN = Launcher("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ("SLURM_STEP_ID",))
_SET_BY_HAND = (
    Launcher("RANK", "WORLD_SIZE", ("MASTER_PORT",)),
    Launcher("JAX_PROCESS_ID", "JAX_NUM_PROCESSES"),
    Launcher("TPU_WORKER_ID", "TPU_WORKER_HOSTNAMES", lists_hosts=True),  # Kubernetes sets these.
)
_INNERMOST_FIRST = (_TORCHRUN, _OPEN_MPI, _PMI, _SRUN, *_SET_BY_HAND)
"""Launchers usually nest in this order, which decides where the process's ancestors do not."""


class RankIdentity(NamedTuple):
    id: str
    """The id of the job, which all its ranks share."""
    rank: int
    world: int

    def job(self, state: RankState) -> Job:
        return Job(self.id, self.world, state, os.uname().nodename)


def identify_rank(
    environment: Environment, pid: int, told: tuple[int, int] | None = None
) -> RankIdentity | None:
    """Return the process's place in a job, or None if it is in none.

    `told` is the rank and the world size that a library in the process has been given, if any. That
    overrides the launcher's.
    """
    launcher = _find_innermost_launcher(environment, pid)
    rank_and_world = told or (launcher.rank_and_world(environment) if launcher else None)
    if not rank_and_world:
        return None
    rank, world = rank_and_world
    return RankIdentity(_job_id(environment, launcher, world), rank, world)


def _job_id(environment: Environment, launcher: Launcher | None, world: int) -> str:
    names = ["HANGCHECK_JOB_ID", "SLURM_JOB_ID", *(launcher.job_variables if launcher else ())]
    if launcher is _PMI and _is_whole_slurm_step(environment):
        names.append("SLURM_STEP_ID")
    parts = [str(world), *(environment.get(name, "") for name in names)]
    if launcher is _TORCHRUN and environment.get("LOCAL_WORLD_SIZE") == str(world):
        # One torchrun has the whole job. Its run id may be "none", but its log folder is new.
        parts.append(environment.get("TORCHELASTIC_ERROR_FILE", "").rpartition("/attempt_")[0])
    return f"{zlib.crc32(os.fsencode(' '.join(parts))):08x}"


def _is_whole_slurm_step(environment: Environment) -> bool:
    """Return whether srun itself has set PMI_RANK, so that its step tells one job from another.

    Slurm's plugins do (mpi_pmi2.c, mpi_cray_shasta.c), and set no PMI_KVSNAME. Hydra, which is
    known by MPI_LOCALRANKID, uses steps only to start its proxies.
    """
    is_same_size = environment.get(_SRUN.world_variable) == environment.get(_PMI.world_variable)
    return is_same_size and "MPI_LOCALRANKID" not in environment


def _find_innermost_launcher(environment: Environment, pid: int) -> Launcher | None:
    """Return the launcher whose variables were set last, on the way down from the ancestors."""
    candidates = [launcher for launcher in _INNERMOST_FIRST if launcher.rank_and_world(environment)]
    if _SRUN in candidates and _is_slurm_shell(environment, pid):
        candidates.remove(_SRUN)
    candidates = [each for each in candidates if not _is_default(each, environment)] or candidates
    if len({launcher.rank_variable for launcher in candidates}) > 1:
        for outer in _ancestor_environments(pid):
            for launcher in candidates:
                if launcher.values_in(outer) != launcher.values_in(environment):
                    return launcher
    return candidates[0] if candidates else None


def _is_default(launcher: Launcher, environment: Environment) -> bool:
    """Profiles and images export RANK=0 WORLD_SIZE=1, so that a script runs alone too."""
    return launcher in _SET_BY_HAND and launcher.rank_and_world(environment) == (0, 1)


def _is_slurm_shell(environment: Environment, pid: int) -> bool:
    """Return whether Slurm has started the process for a person, and not as a step's task."""
    step = environment.get("SLURM_STEP_ID", "")
    # setup_env in src/common/env.c prints the step with "%d", and env_array_for_step with "%u".
    if step.startswith("-") or (step.isdecimal() and int(step) >= _FIRST_SPECIAL_STEP):
        return True
    # The tasks of an srun from such a shell inherit SLURM_PTY_PORT, but not its terminal.
    return "SLURM_PTY_PORT" in environment and _has_terminal(pid)


def _ancestor_environments(pid: int) -> Iterator[Environment]:
    """Yield the environment with which each ancestor was started, the parent's first."""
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
