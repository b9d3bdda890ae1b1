"""Cut a program down to the smallest script that has the same hang.

`reduction.py` has the steps. `inline.py` puts the program's modules into one syntax tree.
`search.py` then picks among the edits that `proposals.py` finds, `cuts.py` applies them, and
`oracle.py` runs each cut to see whether the hang is still there. An edit need not be correct, since
its trial decides.
"""
