"""Which launcher's rank counts, among the variables that several have left."""

import os
import pty

import pytest
from support import PYTHON

from hangcheck.observe.launchers import identify_rank
from hangcheck.watching import job_folder

BATCH = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "4"}
STEP = BATCH | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3"}
MPI = {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2", "PMIX_NAMESPACE": "a"}
TORCH = {"RANK": "5", "WORLD_SIZE": "8", "TORCHELASTIC_RUN_ID": "x", "MASTER_PORT": "1"}
PMI = {"PMI_RANK": "3", "PMI_SIZE": "4"}
HYDRA = PMI | {"MPI_LOCALRANKID": "0"}
ALONE = {"RANK": "0", "WORLD_SIZE": "1"}


@pytest.mark.parametrize(
    ("environment", "place"),
    [
        (BATCH, None),
        (STEP, (3, 4)),
        (STEP | {"SLURM_STEP_ID": "4294967290"}, None),
        (STEP | {"SLURM_STEP_ID": "-6"}, None),
        ({"TPU_WORKER_ID": "1", "TPU_WORKER_HOSTNAMES": "a,b,c"}, (1, 3)),
        (ALONE, (0, 1)),
        (ALONE | MPI, (1, 2)),
        (STEP | MPI, (1, 2)),
        (STEP | MPI | TORCH, (5, 8)),
        ({"RANK": "2", "WORLD_SIZE": "2"}, None),
    ],
)
def test_rank(environment, place):
    found = identify_rank(environment, 1)
    assert (found and found[1:]) == place


@pytest.mark.parametrize("has_terminal", [True, False])
def test_only_the_shell_of_an_interactive_allocation_is_no_rank(lab, has_terminal):
    master, slave = pty.openpty()
    take = "open(os.ttyname(0), 'rb+', 0); " * has_terminal
    child = lab.stuck(f"import os, time; {take}open('ready', 'w'); time.sleep(99)", stdin=slave)
    assert (identify_rank(STEP | {"SLURM_PTY_PORT": "1"}, child.pid) is None) == has_terminal
    os.close(master), os.close(slave)


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (BATCH | MPI, STEP | MPI, True),
        (TORCH, TORCH | {"TORCHELASTIC_RESTART_COUNT": "1"}, True),
        (STEP, STEP | {"SLURM_STEP_ID": "1"}, False),
        (STEP | PMI, STEP | PMI | {"SLURM_STEP_ID": "1"}, False),
        (STEP | HYDRA, BATCH | HYDRA, True),
        (MPI, MPI | {"PMIX_NAMESPACE": "b"}, False),
        (TORCH, TORCH | {"HANGCHECK_JOB_ID": "b"}, False),
    ],
)
def test_job(one, other, is_same):
    assert (identify_rank(one, 1).id == identify_rank(other, 1).id) == is_same


@pytest.mark.parametrize(("outer", "inner", "rank"), [(TORCH, MPI, "1"), (MPI, TORCH, "5")])
def test_the_launcher_nearest_in_ancestry_wins(lab, outer, inner, rank):
    lab.write(
        "import os\nfrom hangcheck.observe.launchers import identify_rank\n"
        "print(identify_rank(os.environ, os.getpid()).rank)"
    )
    script = " ".join([*map("=".join, inner.items()), PYTHON, "program.py; true"])
    assert lab.call("sh", "-c", script, env=outer).out.strip() == rank


def test_each_use_of_an_id_gets_a_folder_at_any_size(tmp_path):
    def start(ranks):
        return {job_folder.join(job_folder.newest(str(tmp_path), "a"), rank, "") for rank in ranks}

    first, second = start(range(100)), start(reversed(range(100)))
    assert (first, second) == ({f"{tmp_path}/job-a"}, {f"{tmp_path}/job-a.2"})
    assert job_folder.started(f"{tmp_path}/job-a.2") == set(range(100))
