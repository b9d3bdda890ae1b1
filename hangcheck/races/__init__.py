"""Rare hangs: what the probe's log says could hang, and where a pause might make it hang.

`settings.py` turns the probe on, and `log.py` reads what it wrote. For `--predict`, `hazards.py`
finds what could hang and `risks.py` puts that in words. For `--shake`, `aim.py` chooses the seeds
and `story.py` says what a seed's pauses let happen.
"""
