"""A library's heartbeats and pollers hide no hang from --stall, and its real work still counts."""

import pytest

pytestmark = pytest.mark.slow

DASK = """
import time
from distributed import Client, LocalCluster, Queue
def take():
    Queue("inbox").get()
if __name__ == "__main__":
    cluster = LocalCluster(1, 1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        {}
"""
# This stand-in has the name of the function in datasets, and polls as that does.
POLLER = """
import multiprocessing, queue
def iflatmap_unordered(work):
    with multiprocessing.Manager() as manager:
        rows = manager.Queue()
        worker = multiprocessing.get_context("fork").Process(target=work, args=(rows,))
        worker.start()
        while worker.is_alive():
            try:
                yield rows.get(timeout=0.05)
            except queue.Empty:
                pass
"""
MAP = """
import threading, time
from datasets.utils.py_utils import iflatmap_unordered
def work(rows):
    {}
if __name__ == "__main__":
    list(iflatmap_unordered(work))
"""


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ("client.submit(take).result()", 124),
        ("client.gather(client.map(time.sleep, [0.3] * 40, pure=False))", 0),
    ],
)
def test_dasks_heartbeats(lab, call, status):
    pytest.importorskip("distributed")
    done = lab.run(DASK.format(call), "--stall", "5")
    assert done.status == status, done.err


@pytest.mark.parametrize(
    ("work", "status"),
    [("threading.Event().wait()", 124), ("for row in range(30): time.sleep(0.2); rows.put(1)", 0)],
)
def test_the_progress_poller_of_datasets(lab, work, status):
    (lab.path / "site-packages/datasets/utils").mkdir(parents=True)
    lab.write(POLLER, "site-packages/datasets/utils/py_utils.py")
    done = lab.run(MAP.format(work), "--stall", "3", env={"PYTHONPATH": "site-packages"})
    assert done.status == status, done.err
