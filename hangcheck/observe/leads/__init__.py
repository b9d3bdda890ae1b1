"""Find the code that would end each wait, and read from the interpreter whether it has run.

This is done once, for a verdict. To keep that quick, files are searched as text for one word at a
time, and only those that have the word are parsed.
"""
