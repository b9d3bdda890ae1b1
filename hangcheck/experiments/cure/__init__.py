"""Find what makes a hung program pass: a remedy, a newer release or an edit of its source.

`remedies.py`, `releases.py` and `patches.py` each try one sort of cure, and `attempts.py` has the
test that all must pass. The other modules serve the edits, which `edits/` proposes.
"""
