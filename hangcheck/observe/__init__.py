"""Turn a live process tree, a core file or a pasted dump into a Snapshot.

Start with `observer.py`, which takes the snapshots of a live tree. One reading of the whole tree is
called a *look*. A *quick* look reads enough to judge progress, and a *thorough* one reads all that
a proof or a report needs.
"""
