"""The one loop that watches a program, for `run`, `attach`, `watch()`, pytest and notebooks.

Start at `loop.py`. It asks `schedule.py` which step to take, has `steps.py` take it, and gives what
the schedule concludes to `incidents.py`, whose events go to the front end.
"""
