"""Real engines under real launchers. All traffic stays on loopback or in namespaces made here."""

import os
import shutil
import subprocess

import pytest
from support import HANGCHECK, PYTHON, SCENARIOS, until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("heavy")]

MPIRUN = [
    "mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader",
    "--mca", "oob_tcp_if_include", "lo",
]  # fmt: skip
WATCH = [*HANGCHECK, "run", "--stall", "4s", "--json", "result.json"]
MPI = """
import time
from mpi4py import MPI
comm = MPI.COMM_WORLD
comm.barrier()
if comm.rank == 1:
    {}
comm.allreduce(1)
"""
TORCH = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 1:
    time.sleep(999)
dist.all_reduce(torch.ones(1))
"""
JAX = f"""
import os, queue, sys
sys.path.insert(0, {str(SCENARIOS)!r})
from collective_skipped_rank import train
train(int(os.environ["OMPI_COMM_WORLD_RANK"]), sys.argv[1], queue.Queue())
"""


def needs(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        assert not os.environ.get("CI"), f"{missing} should have been installed"
        pytest.skip(f"needs {missing}")


def free_port():
    import socket

    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def check(lab, done, culprit, words):
    assert done.status != 0, done.err
    assert done.err.count("ended by --stall") == 1, done.err
    assert (done.diagnosis["kind"], done.diagnosis["ranks"]) == ("collective-mismatch", [culprit])
    assert words in done.diagnosis["summary"]
    until(lambda: not lab.survivors())


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("time.sleep(999)", "Ranks 0,2 wait in allreduce at program.py:8; rank 1 is at"),
        ("comm.bcast(None, root=0)", "rank 1 waits in bcast at program.py:7"),
        ("raise SystemExit", "rank 1 has finished its code"),
    ],
)
def test_mpi4py_under_mpirun(lab, body, words):
    needs("mpirun")
    child = lab.start(*MPIRUN, "-n", 3, *WATCH, "--job", "job", "--", lab.write(MPI.format(body)))
    until((lab.path / "result.json").exists, 120)
    until(lambda: {process.pid for process in lab.survivors()} <= {child.pid})
    try:
        child.wait(15)
    except subprocess.TimeoutExpired:  # Its ranks are gone; see the limit in docs/multi-rank.md.
        assert "finished" in words
        child.kill()
    check(lab, lab.finish(child), 1, words)


def test_mpi_ranks_as_children_of_one_run(lab):
    needs("mpirun")
    done = lab.call(
        *WATCH, "--", *MPIRUN, "-n", 3, PYTHON, lab.write(MPI.format("time.sleep(999)"))
    )
    check(lab, done, 1, "Ranks 0,2 wait in allreduce")


def test_an_mpi_straggler_is_left_alone(lab):
    needs("mpirun")
    program = lab.write(MPI.format("for step in range(50): time.sleep(0.2)"))
    assert lab.call(*MPIRUN, "-n", 2, *WATCH, "--job", "job", "--", program).status == 0


def test_jax_over_gloo_under_mpirun(lab):
    needs("mpirun")
    done = lab.call(
        *MPIRUN, "-n", 2, *WATCH, "--job", "job", "--", lab.write(JAX), f"127.0.0.1:{free_port()}"
    )
    check(lab, done, 1, "Rank 0 waits in a collective")


@pytest.mark.parametrize("inside", [True, False])
def test_torchrun(lab, inside):
    pytest.importorskip("torch")
    launch = [
        "torchrun",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    words = (
        [*launch, "--no-python", *WATCH, "--job", "job", "--"]
        if inside
        else [*WATCH, "--", *launch]
    )
    done = lab.call(*words, lab.write(TORCH), env={"GLOO_SOCKET_IFNAME": "lo"})
    check(lab, done, 1, "Rank 0 waits in all_reduce at program.py:7")


@pytest.fixture
def hosts():
    needs("ip")
    if os.geteuid() != 0:
        pytest.skip("makes network namespaces")
    names = [f"hc{os.getpid()}{side}" for side in "ab"]
    steps = [f"netns add {name}" for name in names]
    steps.append(f"link add wire netns {names[0]} type veth peer wire netns {names[1]}")
    for number, name in enumerate(names, 1):
        steps += [f"-n {name} addr add 10.231.0.{number}/30 dev wire"]
        steps += [f"-n {name} link set {link} up" for link in ("wire", "lo")]
    try:
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "del", name], check=False)


def test_two_hosts_with_no_shared_disk(lab, hosts):
    pytest.importorskip("torch")
    env = {
        "WORLD_SIZE": "2",
        "MASTER_ADDR": "10.231.0.1",
        "MASTER_PORT": "29500",
        "GLOO_SOCKET_IFNAME": "wire",
    }
    # An empty resolver keeps torch's reverse look-ups from leaving the namespace, or waiting.
    env["RES_OPTIONS"] = "attempts:0 timeout:0"
    watch = [*HANGCHECK, "run", "--stall", "8s"]
    children = [
        lab.start(
            "ip",
            "netns",
            "exec",
            host,
            *watch,
            "--job",
            f"disks/{host}",
            lab.write(TORCH),
            env=env | {"RANK": str(rank)},
        )
        for rank, host in enumerate(hosts)
    ]
    assert 124 in [lab.finish(child).status for child in children]
    done = lab.hangcheck("merge", "disks", "--json", "result.json")
    assert "Rank 0 waits in all_reduce at program.py:7; rank 1 is at" in done.diagnosis["summary"]


SLURM = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={0}
SlurmdPort={1}
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={path}/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
StateSaveLocation={path}/state
SlurmdSpoolDir={path}/spool
SlurmctldPidFile={path}/slurmctld.pid
SlurmdPidFile={path}/slurmd.pid
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def test_srun(lab, hosts):
    needs("slurmctld", "slurmd", "srun", "munged")
    pytest.importorskip("torch")
    inside = [
        "nsenter",
        f"--net=/run/netns/{hosts[0]}",
    ]  # Slurm listens on every address that it can see.
    lab.write(
        SLURM.format(16817, 16818, host=os.uname().nodename.partition(".")[0], path=lab.path),
        "slurm.conf",
    )
    lab.write("CgroupPlugin=cgroup/v1\n", "cgroup.conf")  # which then touches no cgroup
    (lab.path / "spool").mkdir()
    (lab.path / "munge.key").write_bytes(os.urandom(128))
    lab.env |= {
        "SLURM_CONF": str(lab.path / "slurm.conf"),
        "GLOO_SOCKET_IFNAME": "lo",
        "RES_OPTIONS": "attempts:0 timeout:0",
    }
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    munge = [
        f"--{name}={lab.path}/munge.{name.partition('-')[0]}"
        for name in ("socket", "key-file", "pid-file", "seed-file")
    ]
    lab.start(*inside, "munged", "--foreground", "--force", *munge, **quiet)
    until((lab.path / "munge.socket").exists)
    for daemon in ("slurmctld", "slurmd"):
        lab.start(*inside, daemon, "-D", **quiet)
    until(lambda: lab.call(*inside, "sinfo", "-h", "-o", "%T").out.strip() == "idle", 20)
    program = TORCH.replace(
        '("gloo")',
        '("gloo", "tcp://127.0.0.1:29500", rank=int(os.environ["SLURM_PROCID"]), world_size=2)',
    )
    done = lab.call(
        *inside,
        "srun",
        "-n2",
        *WATCH,
        "--job",
        "job",
        "--",
        lab.write(program.replace("import time", "import os, time")),
    )
    assert done.err.count("ended by --stall") == 1, done.err
    assert (done.diagnosis["kind"], done.diagnosis["ranks"]) == ("collective-mismatch", [1])
    # The same job with no watchdog, found by its number once it hangs.
    note = "open(f'job{dist.get_rank()}', 'w').write(os.environ['SLURM_JOB_ID'])\nif dist"
    lab.write(program.replace("import time", "import os, time").replace("if dist", note))
    lab.start(*inside, "srun", "-n2", PYTHON, "program.py")
    until(lambda: len([path for path in lab.path.glob("job?") if path.read_text()]) == 2, 90)
    job = ["--slurm", (lab.path / "job0").read_text(), "--match", "program.py"]
    found = lab.call(*inside, *HANGCHECK, "attach", *job, "--json=result.json", "--no-redact")
    assert (found.diagnosis["ranks"], found.line) == ([1], 7), found.out + found.err
    assert found.diagnosis["hosts"] == [os.uname().nodename.partition(".")[0]]
