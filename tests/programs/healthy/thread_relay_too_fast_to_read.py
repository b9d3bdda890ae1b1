import threading
import time

finished = threading.Event()


def leg(until):
    time.sleep(0.0005)
    if time.monotonic() < until:
        threading.Thread(target=leg, args=(until,)).start()
    else:
        finished.set()


leg(time.monotonic() + 6)
finished.wait()
print("done")
