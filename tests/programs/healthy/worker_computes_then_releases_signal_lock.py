import threading
import time

finished = threading.Lock()
finished.acquire()


def work(until):
    total = 0
    while time.monotonic() < until:
        total += sum(range(1000))
    finished.release()


threading.Thread(target=work, args=(time.monotonic() + 6,)).start()
finished.acquire()
print("done")
