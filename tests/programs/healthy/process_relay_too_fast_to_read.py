import multiprocessing
import os
import time

results, until = multiprocessing.SimpleQueue(), time.monotonic() + 6
if os.fork() == 0:
    while time.monotonic() < until:
        if os.fork():
            os._exit(0)
    results.put("done")
    os._exit(0)
print(results.get())
