import hashlib
import threading
import time

finished = threading.Event()


def stretch():
    key, end = b"seed", time.monotonic() + 6.4
    while True:
        key = hashlib.pbkdf2_hmac("sha256", key, b"salt", 40000)
        time.sleep(0.2)
        if time.monotonic() > end:
            finished.set()
            time.sleep(60)  # OpenSSL's clean-up at exit can crash a thread that still uses it.


threading.Thread(target=stretch, daemon=True).start()
finished.wait()
print("done")
