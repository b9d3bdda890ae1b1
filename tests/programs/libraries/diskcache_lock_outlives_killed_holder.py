import multiprocessing
import os
import time

import diskcache

CURED = "CURED" in os.environ


def rebuild(taken):
    with diskcache.Lock(diskcache.Cache("cache"), "index"):
        taken.set()
        time.sleep(0.2 if CURED else 3600)


taken = multiprocessing.Event()
worker = multiprocessing.Process(target=rebuild, args=(taken,))
worker.start()
taken.wait()
if not CURED:
    worker.kill()
worker.join()
with diskcache.Lock(diskcache.Cache("cache"), "index"):
    print("rebuilt")
