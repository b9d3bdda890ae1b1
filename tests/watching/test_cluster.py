"""`attach` to many hosts."""

import subprocess

import pytest
from hosts import ALONE, Hosts
from support import HANGCHECK, RING, one_line

CONNECT = """
import socket, time
def connect(number):
    while True:
        try:
            return socket.create_connection(("10.0.0.%d" % number, 8000))
        except OSError:
            time.sleep(0.1)
"""
CALLS_BACK = (
    CONNECT
    + """
import http.server, threading, urllib.request
def fetch():
    connect({peer}).close()
    open("{name}.ready", "w")
    return urllib.request.urlopen("http://10.0.0.{peer}:8000/").read()
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(fetch())
server = http.server.HTTPServer(("", 8000), Handler)
if "{name}" == "a":
    threading.Thread(target=lambda: (connect(2).close(), connect(1).sendall(b"GET / HTTP/1.0\\r\\n\\r\\n"))).start()
server.serve_forever()
"""  # noqa: E501
)
SENDS_FIRST = CONNECT + 'link = {link}\nopen("{name}.ready", "w")\nlink.sendall(bytes(64 << 20))\n'
RANK = """
import datetime, os, queue, torch.distributed as dist
dist.init_process_group("gloo")
open("{name}.ready", "w")
if os.environ["RANK"] == "1":
    queue.Queue().get()
dist.barrier()
"""


@pytest.fixture
def hosts(lab):
    if subprocess.run([*ALONE, "true"]).returncode:
        pytest.skip("this user may make no namespaces")
    return Hosts(lab)


def lines_of(done):
    return {link["place"]["file"] for link in done.diagnosis["chain"] if link.get("place")}


@pytest.mark.slow
def test_two_services_that_call_each_other(hosts):
    for name, peer in (("a", 2), ("b", 1)):
        hosts.python(name, CALLS_BACK.format(name=name, peer=peer))
    hosts.wait_ready()
    done = hosts.attach()
    assert done.diagnosis["kind"] in ("pool-starvation", "lock-cycle"), done.out + done.err
    assert sorted(done.diagnosis["hosts"]) == ["a", "b"], done.out
    assert lines_of(done) == {"service_a.py", "service_b.py"} and "0000" not in done.out


@pytest.mark.slow
def test_two_programs_that_both_send_first(hosts):
    accept = 'socket.create_server(("", 8000)).accept()[0]'
    for name, link in (("a", accept), ("b", "connect(1)")):
        hosts.python(name, SENDS_FIRST.format(name=name, link=link))
    hosts.wait_ready()
    done = hosts.attach()
    assert done.verdict == ("observed", "pipe-deadlock", "likely"), done.out + done.err
    assert lines_of(done) == {"service_a.py", "service_b.py"}


@pytest.mark.slow
def test_the_host_of_a_culprit_and_one_that_is_silent(hosts, lab):
    hosts.python("a", "import time\nopen('a.ready', 'w')\ntime.sleep(999)")
    hosts.python("b", f"{RING}open('b.ready', 'w')\nring()")
    hosts.wait_ready()
    done = hosts.attach(more=["c; touch touched"])
    assert (done.diagnosis["kind"], done.line, done.diagnosis["hosts"]) == ("lock-cycle", 7, ["b"])
    assert done.diagnosis["silent_hosts"] == ["c; touch touched"]
    assert "gave status 255" in done.out and not (lab.path / "touched").exists()


@pytest.mark.slow
def test_the_host_of_a_rank(hosts):
    pytest.importorskip("torch")
    for rank, name in enumerate("ab"):
        job = "WORLD_SIZE=2 MASTER_ADDR=10.0.0.1 MASTER_PORT=29500 GLOO_SOCKET_IFNAME=eth0"
        hosts.python(name, RANK.format(name=name), f"RANK={rank} {job}")
    hosts.wait_ready()
    found = hosts.attach().diagnosis
    assert (found["kind"], found["ranks"], found["hosts"]) == ("collective-mismatch", [1], ["b"])
    assert found["blame"]["line"] == 6 and "Rank 1 runs on b." in found["summary"]


@pytest.mark.slow
def test_a_host_that_hangs_is_given_up(lab):
    way = ["--via", "sh -c 'sleep 999' {host}", "--hosts", "a,b", "--timeout", "1"]
    assert "a: did not answer in 1 s" in one_line(lab.hangcheck("attach", "--match", "x", *way))
    assert not lab.survivors()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--via ssh --hosts a --match x", "needs {host}"),
        ("--via {host} --hosts=-oProxyCommand=x --match x", "taken for an option"),
        ("--via {host} --match x", "go together"),
        ("--via {host} --hosts a", "need --match"),
        ("--slurm 1 --ray auto", "give one of"),
    ],
)
@pytest.mark.slow
def test_a_bad_way(lab, flags, words):
    assert words in one_line(lab.hangcheck("attach", *flags.split()))


STUCK_TASK = """
import threading
def task():
    lock = threading.Lock()
    with lock:
        open({ready!r}, "w")
        with lock:
            pass
"""
DASK = """
import distributed
if __name__ == "__main__":
    cluster = distributed.LocalCluster(1, 1, host="127.0.0.1", scheduler_port=8786, dashboard_address=None)
    distributed.Client(cluster).submit(task).result()
"""  # noqa: E501
RAY = """
import os, ray
os.system("mount -t tmpfs none /mnt")  # The paths of Ray's sockets must be short.
cluster = ray.init(num_cpus=1, include_dashboard=False, object_store_memory=10**8, _temp_dir="/mnt")
open("address", "w").write(cluster.address_info["gcs_address"])
ray.get(ray.remote(task).remote())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "code", "way"),
    [("distributed", DASK, "--dask 127.0.0.1:8786"), ("ray", RAY, "--ray $(cat address)")],
    ids=["dask", "ray"],
)
def test_through_an_engine_whose_workers_are_all_stuck(hosts, lab, module, code, way):
    pytest.importorskip(module)
    code = STUCK_TASK.format(ready=str(lab.path / "a.ready")) + code
    hosts.python("a", code, "RAY_USAGE_STATS_ENABLED=0")
    hosts.wait_ready()
    done = lab.call("./enter", "a", *HANGCHECK, "attach", way, "--json result.json")
    assert (done.diagnosis["kind"], done.line) == ("self-deadlock", 7), done.out + done.err
    assert len(done.diagnosis["hosts"]) == 1
