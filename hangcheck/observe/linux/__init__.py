"""All the code that needs Linux. Only `observe/platform.py` may import this package.

`tree.py` lists the processes and `inspector.py` reads them. Each other module wraps one of the
kernel's interfaces for those two, except `core.py` and `core_image.py`, which read a core file.
"""
