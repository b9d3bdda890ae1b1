import time
from concurrent.futures import Future, ThreadPoolExecutor

pool, last, until = ThreadPoolExecutor(3), Future(), time.monotonic() + 6


def follow(_):
    if time.monotonic() < until:
        pool.submit(time.sleep, 0.03).add_done_callback(follow)
    else:
        last.set_result("done")


follow(None)
print(last.result())
