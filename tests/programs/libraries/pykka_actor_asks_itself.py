import os
import threading

import pykka

CURED = "CURED" in os.environ


class Counter(pykka.ThreadingActor):
    def read(self):
        return 3

    def report(self):
        answer = self.actor_ref.proxy().read()
        if CURED:
            return threading.Thread(target=lambda: print(answer.get())).start()
        return print(answer.get())


counter = Counter.start().proxy()
counter.report().get()
counter.stop()
