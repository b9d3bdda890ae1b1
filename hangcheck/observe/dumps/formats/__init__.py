"""Each module reads one format of pasted text. Above each pattern are lines that it matches.

`format.py` explains the methods of a format, and docs/dumps.md how to add one.
"""

from hangcheck.observe.dumps.format import DumpFormat
from hangcheck.observe.dumps.formats import (
    bare,
    faulthandler,
    gdb,
    gunicorn,
    horovod,
    ipython,
    lldb,
    nccl,
    py_spy,
    py_spy_json,
    py_spy_top,
    pystack,
    pytest_failure,
    pytest_timeout,
    rich,
    sampling,
    tracebacks,
    xla,
)

ALL: list[type[DumpFormat]] = [
    gunicorn.GunicornTimeout,
    horovod.Horovod,
    nccl.Nccl,
    xla.Xla,
    py_spy_json.PySpyJson,
    faulthandler.Faulthandler,
    py_spy.PySpy,
    py_spy_top.PySpyTop,
    pystack.Pystack,
    pytest_timeout.PytestTimeout,
    sampling.Sampling,
    gdb.Gdb,
    lldb.Lldb,
    rich.Rich,
    ipython.IPython,
    tracebacks.Tracebacks,
    pytest_failure.PytestFailure,
    bare.Bare,
]
"""A line is offered to each format in turn, so the loosest headers come last."""
