"""A Celery application, whose `report` waits for a task that needs its own worker."""

import os

from celery import Celery

address = f"redis://127.0.0.1:{os.environ['BROKER']}"
app = Celery("tasks", broker=address, backend=address)


@app.task
def total(numbers):
    return sum(numbers)


@app.task
def report():
    return total.apply_async([[1, 2]], countdown=1).get(disable_sync_subtasks=False)
