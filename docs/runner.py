import threading


class Job:
    def __init__(self, rows):
        self.rows = rows
        self.done = threading.Event()

    def result(self):
        self.done.wait()
        return self.rows


def finish(job):
    if not job.rows:
        return
    job.done.set()


job = Job([])
threading.Thread(target=finish, args=(job,)).start()
print(job.result())
