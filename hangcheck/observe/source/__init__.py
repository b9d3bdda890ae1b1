"""Find what the program's source says, as far as its syntax shows. Nothing is imported or run.

`file.py` is the way in, and gives a `scope.Scope` for each function. `loops.py` and `motion.py`
serve the judging of progress, `hazards.py` the proof, and `secrets.py` the masking of reports.
"""
