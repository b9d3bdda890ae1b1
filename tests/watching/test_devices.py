"""GPU jobs under --stall, on a stand-in that spins as CUDA and NCCL do."""

import json
import shutil
import subprocess

import pytest
from support import HANGCHECK, PYTHON

pytestmark = pytest.mark.slow

DRIVER = """
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <time.h>
static void *proxy(void *unused) { for (;;) sched_yield(); }
void cuInit(void) { pthread_t t; open("/dev/nvidia0", O_RDONLY); pthread_create(&t, 0, proxy, 0); }
void cuStreamSynchronize(int seconds) { for (time_t end = time(0) + seconds; time(0) < end;); }
"""
TORCH = """
import ctypes
driver = ctypes.CDLL("./libcuda.so.1")
driver.cuInit()
class Tensor:
    def __init__(self, seconds):
        self.seconds = seconds
    def item(self):
        driver.cuStreamSynchronize(self.seconds)
"""
JAX = """
from torch import driver
def block_until_ready(seconds):
    driver.cuStreamSynchronize(seconds)
"""
# The device is a plain file, in a /dev that only this command sees.
WITH_DEVICE = (
    "unshare", "--map-root-user", "--mount", "sh", "-ec",
    'mount --bind /dev/null dev/null; mount --rbind dev /dev; exec "$@"', "sh",
)  # fmt: skip


@pytest.fixture
def start(lab):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    for folder in ("dev", "site-packages/torch", "site-packages/jax"):
        (lab.path / folder).mkdir(parents=True)
    for name in ("null", "nvidia0"):
        (lab.path / "dev" / name).touch()
    (lab.path / "dev/fd").symlink_to("/proc/self/fd")
    if lab.call(*WITH_DEVICE, "true").status:
        pytest.skip("needs a mount namespace")
    lab.write(TORCH, "site-packages/torch/__init__.py")
    lab.write(JAX, "site-packages/jax/__init__.py")
    build = ["gcc", "-shared", "-fPIC", "-pthread", "-o", "libcuda.so.1"]
    subprocess.run([*build, lab.write(DRIVER, "driver.c")], cwd=lab.path, check=True)

    def start(program, *flags, **variables):
        run = [*HANGCHECK, "run", "--json", "result.json", *flags, "--", PYTHON, program]
        return lab.start(*WITH_DEVICE, *run, env={"PYTHONPATH": "site-packages", **variables})

    return start


@pytest.mark.parametrize(
    "wait",
    ["torch.Tensor(999).item()", "jax.block_until_ready(999)", "driver.cuStreamSynchronize(999)"],
)
def test_a_kernel_that_never_ends(lab, start, wait):
    program = lab.write(f"import jax, torch\nfrom torch import driver\n{wait}")
    done = lab.finish(start(program, "--stall", "2"))
    assert (done.verdict, done.line) == (("stalled", "external-wait", "likely"), 3), done.err


def test_steps_that_spend_all_their_time_waiting_are_left_alone(lab, start):
    program = lab.write("import torch\nfor step in range(10):\n    torch.Tensor(1).item()")
    done = lab.finish(start(program, "--stall", "4"))
    assert (done.status, done.err) == (0, "")


def test_the_rank_that_stays_away_is_named(lab, start):
    program = lab.write("""
        import os, threading, torch
        if os.environ["RANK"] == "1":
            threading.Event().wait()
        torch.Tensor(999).item()
    """)
    flags = ("--job", "job", "--stall", "2")
    ranks = [start(program, *flags, RANK=rank, WORLD_SIZE="2") for rank in "01"]
    errors = "".join(rank.communicate(timeout=120)[1] for rank in ranks)
    assert [rank.returncode for rank in ranks] == [124, 124], errors
    diagnosis = json.loads((lab.path / "result.json").read_text())["diagnosis"]
    assert (diagnosis["kind"], diagnosis["ranks"]) == ("collective-mismatch", [1]), errors
    assert "Rank 0 waits for the device in item() at program.py:5" in diagnosis["summary"]
