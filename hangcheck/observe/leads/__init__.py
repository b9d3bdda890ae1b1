"""Find the code that would end each wait, and read from the interpreter whether it has run.

    done.wait()         # A *need*: this line waits for `done`.           needs.py
    job.done.set()      # A *supplier*: this statement would meet it.     suppliers.py
    worker.finish()     # A *caller* of the supplier's function.          suppliers.py

`search.py` collects these for a snapshot. That is done once, for a verdict. To keep it quick, files
are searched as text for one word at a time, and only those that have the word are parsed.
"""
