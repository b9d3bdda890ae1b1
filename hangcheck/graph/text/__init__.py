"""Edges whose basis is text: source lines, the names of functions, and native symbols.

A pasted dump has nothing else. These edges fill the same graph as any others, and the same kinds
are looked for in it. They never feed a proof.
"""
