"""What a GPU job records of itself: NCCL's log and RAS service, and torch's Flight Recorder."""

import json
import pickle
import subprocess

import pytest
from hosts import ALONE, Hosts
from support import PYTHON, one_line

import hangcheck

COUNTS = (
    "[rank{0}]:[E ProcessGroupNCCL.cpp:1785] [PG ID {1} PG GUID {1}(any) Rank 0] Received a dump "
    "signal. Last enqueued NCCL work: {2}, last completed NCCL work: 3.\n"
)
RECORDS = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
for step in range(3 - (dist.get_rank() == 1)):
    work = dist.all_reduce(torch.ones(4), async_op=True)
    if step < 2:
        work.wait()
os.makedirs("dumps", exist_ok=True)
with open(f"dumps/nccl_trace_rank_{dist.get_rank()}", "wb") as file:
    file.write(torch._C._distributed_c10d._dump_fr_trace())
open(os.environ["NAME"] + ".ready", "w")
time.sleep(999)
"""
# Both ranks wait on one line, each for a group that the other is not calling.
ONE_LINE = """
import os, socket, threading, torch.distributed as dist
def answer(server):
    with server.accept()[0] as link:
        assert b"SET FORMAT json" in link.recv(100)
        link.sendall(b"OK\\nOK\\n" + open("status.json", "rb").read())
dist.init_process_group("gloo")
threading.Thread(target=answer, args=[socket.create_server(("127.0.0.1", 28028))]).start()
groups = [dist.new_group(), dist.new_group()]
open(os.environ["NAME"] + ".ready", "w")
dist.barrier(groups[dist.get_rank()])
"""


def start_job(lab, code):
    pytest.importorskip("torch")
    if subprocess.run([*ALONE, "true"]).returncode:
        pytest.skip("this user may make no namespaces")
    hosts, file = Hosts(lab), lab.write(code, "service_job.py")
    for rank, name in enumerate("ab"):
        job = "WORLD_SIZE=2 MASTER_ADDR=10.0.0.1 MASTER_PORT=29500 GLOO_SOCKET_IFNAME=eth0"
        hosts.add(name, f"TORCH_FR_BUFFER_SIZE=99 NAME={name} RANK={rank} {job} {PYTHON} {file}")
    hosts.wait_ready()
    return hosts


@pytest.mark.parametrize(
    ("rows", "ranks"),
    [
        ([(0, 0, 4), (1, 0, 3), (2, 0, 4)], [1]),
        # Rank 1 is behind in the first group only because it waits for rank 2 in the second.
        ([(0, 0, 4), (1, 0, 3), (1, 1, 4), (2, 1, 3)], [2]),
    ],
)
def test_the_log_names_the_rank_that_is_behind(rows, ranks):
    found = hangcheck.explain("".join(COUNTS.format(*row) for row in rows)).diagnosis
    assert (found.kind, found.ranks) == ("collective-mismatch", ranks), found.summary


@pytest.mark.slow
def test_flight_recorder_with_gloo(lab):
    start_job(lab, RECORDS)
    done = lab.hangcheck("explain", "dumps", "--json", "result.json")
    assert (done.diagnosis["kind"], done.diagnosis["ranks"]) == ("collective-mismatch", [1])
    assert "all_reduce number 3" in done.diagnosis["summary"] and done.line == 5, done.out


def test_a_pickle_that_names_code_is_refused(lab):
    class Trap:
        def __reduce__(self):
            return open, ("touched", "w")

    for rank in (0, 1):
        (lab.path / f"trace_{rank}").write_bytes(pickle.dumps(Trap()))
    assert "names code" in one_line(lab.hangcheck("explain", "."))
    assert "give their folder" in one_line(lab.hangcheck("explain", "trace_0"))
    assert not (lab.path / "touched").exists()


@pytest.mark.slow
def test_ras_tells_ranks_on_one_line_apart(lab):
    ranks = [
        {"rank": n, "host": f"10.0.0.{n + 1}", "pid": 2, "collective_counts": {"AllReduce": 9 - n}}
        for n in (0, 1)
    ]
    lab.write(json.dumps({"communicators": [{"size": 2, "ranks": ranks}]}), "status.json")
    found = start_job(lab, ONE_LINE).attach().diagnosis
    assert (found["kind"], found["ranks"], found["hosts"]) == ("collective-mismatch", [1], ["b"])
    assert "By NCCL's own counts" in found["summary"], found["groups"]
