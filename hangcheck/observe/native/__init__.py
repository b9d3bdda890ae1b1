"""Read the native stacks of blocked threads without stopping them.

A debugger's stop can make a healthy program's system call fail with EINTR. So `stacks.py` unwinds
from the registers that /proc shows, by the rules that `rules.py` finds in each ELF file.
"""
