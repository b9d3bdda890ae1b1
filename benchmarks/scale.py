"""attach beside its peers, and how attach, merge and explain grow with size."""

import gzip
import json
import os
import shutil
import time
from pathlib import Path

import psutil
from common import (
    BIN,
    FOLDER,
    HANGCHECK,
    PYTHON,
    SCENARIOS,
    measure,
    run_parts,
    running,
    script,
    show,
)

import hangcheck
from hangcheck.diagnose import Verdict
from hangcheck.model import codec
from hangcheck.model.job import Job
from hangcheck.render import text

DATA = Path(__file__).parent.parent / "tests/data"
TREE = """
    import os, sys, threading
    processes, threads = map(int, sys.argv[1:])
    reader, writer = os.pipe()
    is_child = any(os.fork() == 0 for _ in range(processes - 1))
    never = threading.Event()
    for _ in range(threads - 1):
        threading.Thread(target=never.wait).start()
    os.write(writer, b"x")
    if is_child:
        never.wait()
    for _ in range(processes):
        os.read(reader, 1)
    print(flush=True)
    os.wait() if processes > 1 else never.wait()
"""


BESIDE_A_HANG = """
    import queue, sys, threading, time
    count = int(sys.argv[1])
    {}
    print(flush=True)
    queue.Queue().get()
"""
CROWDS = {
    "tasks": (400, """import asyncio
    async def one(): await asyncio.Event().wait()
    async def crowd(): await asyncio.gather(*(one() for _ in range(count)))
    threading.Thread(target=asyncio.run, args=(crowd(),)).start(); time.sleep(1)"""),
    "greenlets": (400, """import gevent, gevent.event
    def one(): gevent.event.Event().wait(3600)
    def crowd(): gevent.wait([gevent.spawn(one) for _ in range(count)])
    threading.Thread(target=crowd).start(); time.sleep(1)"""),
    "objects within a ticker's reach": (10_000, """heap = [[[]] for _ in range(count // 2)]
    def tick():
        while not time.sleep(0.1): heap[0].reverse()
    threading.Thread(target=tick).start()"""),
}  # fmt: skip


def crowd(code, count):
    with running(PYTHON, script(BESIDE_A_HANG.format(code)), str(count)) as root:
        report = hangcheck.attach(root.pid)
        [process] = report.snapshot.processes
        was_walked = any(thread.reach and not thread.reach.gap for thread in process.threads)
        tasks = sum(1 + task.stands_for for task in process.tasks)
        assert tasks >= count or ("heap" in code and was_walked)
        return min(measure(HANGCHECK, "attach", str(root.pid)) for _ in range(3))


def jax():
    with running(
        "sh", "-c", 'echo; exec "$@"', "-", PYTHON, SCENARIOS / "pure_callback.py"
    ) as root:
        time.sleep(8)
        pid = str(root.pid)
        peer = (BIN / "pystack", "remote", "--native-all", pid)
        ratios = [measure(HANGCHECK, "attach", pid)[0] / measure(*peer)[0] for _ in range(5)]
        report = hangcheck.attach(root.pid)
        assert report.diagnosis.kind == "callback-deadlock"
        show("attach to a JAX callback hang / pystack --native-all", ratios, "×", "≤ 0.35")


def attach(processes, threads):
    with running(PYTHON, script(TREE), str(processes), str(threads)) as root:
        return min(measure(HANGCHECK, "attach", str(root.pid)) for _ in range(3))


def growth(what, small, large):
    show(f"{what}: time", large[0] / small[0], "×", "≤ 12")
    show(f"{what}: memory", large[1] / small[1], "×", "≤ 12")


def first_line(*command):
    began = time.perf_counter()
    with running(*command):
        return time.perf_counter() - began


def peers(code, what, target):
    with running(PYTHON, script(code), "64", "16") as root:
        pids = [root.pid, *(child.pid for child in psutil.Process(root.pid).children())]

        def loop(*command):
            return sum(measure(*command, str(pid))[0] for pid in pids)

        times = [
            (measure(HANGCHECK, "attach", str(root.pid))[0], loop(BIN / "py-spy", "dump", "--pid"))
            for _ in range(5)
        ]
        show(f"attach, {what} / py-spy loop", [own / spy for own, spy in times], "×", target)
        told = [first_line(HANGCHECK, "attach", str(root.pid)) / spy for _, spy in times]
        show("  until the verdict is printed", told, "×", "")
        show("  / pystack loop", times[0][0] / loop(BIN / "pystack", "remote"), "×", "")


def merge(world):
    """Ranks copied from the two real ones of a recorded JAX job; rank 3 is the one elsewhere."""
    recorded = gzip.decompress((DATA / "replay/collective_skipped_rank.json.gz").read_bytes())
    models = []
    for rank in (0, 1):
        report = codec.loads(recorded.decode())
        report.snapshot.processes = [p for p in report.snapshot.processes if p.rank == rank]
        verdict = Verdict(report.snapshot)
        report.diagnosis, report.job = verdict.diagnosis, Job("bench", world, verdict.as_rank(rank))
        models.append(json.loads(codec.dumps(report)))
    folder = Path(FOLDER.name, f"job{world}")
    folder.mkdir()
    for rank in range(world):
        data = models[rank == 3]
        data["job"]["state"]["rank"] = rank
        (folder / f"rank-{rank}.json").write_text(json.dumps(data))
    os.sync()
    for path in folder.iterdir():  # Other hosts wrote them, and only the small job would be cached.
        with path.open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    cost = measure(HANGCHECK, "merge", folder, "--json", "merged.json")
    merged = codec.loads(Path(FOLDER.name, "merged.json").read_text())
    assert merged.diagnosis.ranks == [3]
    shutil.rmtree(folder)
    return cost, merged


def explain(megabytes):
    path = Path(FOLDER.name, "job.log")
    with path.open("w") as log:
        for _ in range(megabytes):
            log.write("2026-01-02T03:04:05.6789012Z INFO step 1 loss 0.5\n" * 20_000)
        log.write((DATA / "dumps/py-spy.txt").read_text())
    return measure(HANGCHECK, "explain", path)


def beside_peers():
    jax()
    peers(TREE, "64 processes × 16 threads", "≤ 0.7")
    peers(TREE.replace("never.wait()", "never.wait(3600)"), "the same with timed waits", "≤ 1.5")


RING = """
    a, b, both = threading.Lock(), threading.Lock(), threading.Barrier(2)
    def take(first, second):
        with first:
            both.wait()
            with second: pass
    threading.Thread(target=take, args=(b, a)).start()
    print(flush=True)
    take(a, b)
"""
LARGE = {
    "2,000 threads": "for _ in range(2000): threading.Thread(target=queue.Queue().get).start()",
    "20,000 tasks": CROWDS["tasks"][1].replace("count", "20_000"),
    "a 2 GB heap": "heap = [[bytes(100), {'number': number}] for number in range(4_600_000)]",
}


def large():
    for name, code in LARGE.items():
        with running(
            PYTHON, script(f"    import queue, threading, time\n    {code}{RING}")
        ) as root:
            time.sleep(1)
            assert hangcheck.attach(root.pid).diagnosis.kind == "lock-cycle"
            own = [measure(HANGCHECK, "attach", str(root.pid))[0] for _ in range(3)]
            peer = measure(BIN / "pystack", "remote", str(root.pid))[0]
            show(f"attach to {name}", own, "s", f"≤ {max(3, 2 * peer):.1f}")
            show("  / pystack remote", [each / peer for each in own], "×", "")


def sizes():
    growth("attach, 1,000 / 100 threads", attach(1, 100), attach(1, 1000))
    growth("attach, 100 / 10 processes", attach(10, 4), attach(100, 4))
    for name, (count, code) in CROWDS.items():
        what = f"attach, {10 * count:,} / {count:,} {name}"
        growth(what, crowd(code, count), crowd(code, 10 * count))
    show("explain, 200 MB / 20 MB log: memory", explain(200)[1] / explain(20)[1], "×", "flat")


def ranks():
    (small, _), (large, merged) = merge(10_000), merge(100_000)
    show("merge, 100,000 / 10,000 ranks: time", large[0] / small[0], "×", "≤ 10")
    show("  memory", large[1] / small[1], "×", "≤ 3")
    show("  100,000 on the screen", len(text.render(merged, 80).splitlines()), "lines", "≤ 24")


if __name__ == "__main__":
    run_parts(beside_peers, large, sizes, ranks)
