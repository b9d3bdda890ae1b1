"""Read the stack dumps that people paste into issues and logs.

    text ─► lines ─► floods ─► parser ─► formats/ ─► FoundDumps ─► processes ─► Snapshot

`reader.py` has the entry points. A *printer* is one source of lines in a log, such as a rank or a
container, and is known by the prefix of its lines. Each printer is parsed on its own, so that
interleaved output comes apart. A *dump* is one tool's stacks of one process.
"""
