import os
import threading

from fasteners import ReaderWriterLock

CURED = "CURED" in os.environ
prices, stock, both = ReaderWriterLock(), ReaderWriterLock(), threading.Barrier(2)


def update(first, second):
    with first.write_lock():
        if not CURED:
            both.wait()
        with second.write_lock():
            print("updated")


other = threading.Thread(target=update, args=(prices, stock) if CURED else (stock, prices))
other.start()
update(prices, stock)
other.join()
