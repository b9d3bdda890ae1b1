import functools
import queue
import threading
import time

inboxes, until = [queue.Queue(), queue.Queue()], time.monotonic() + 6


def serve(inbox):
    while True:
        inbox.get()()


def leg(number, then):
    time.sleep(0.01)
    if time.monotonic() < until:
        inboxes[number % 2].put(functools.partial(leg, number + 1, then))
    else:
        then()


def main():
    finished = threading.Event()
    for inbox in inboxes:
        threading.Thread(target=serve, args=(inbox,), daemon=True).start()
    leg(0, finished.set)
    finished.wait()
    print("done")


main()
