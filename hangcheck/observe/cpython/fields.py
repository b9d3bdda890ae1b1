"""The members of CPython's structs that lie at the same place in every version.

Each constant is the index of a word after the object's header, as `Objects.field` takes it.
The members that have moved are in `layout.py`.
"""

SIZE = 0
"""`ob_size`, which is also where a dict and a string keep their length."""

# PyTypeObject
TYPE_NAME = 1
TYPE_SIZE = 2
TYPE_ITEM_SIZE = 3
TYPE_DEALLOC = 4
TYPE_FLAGS = 19
TYPE_WEAK_LIST_OFFSET = 24
TYPE_MEMBERS = 28
TYPE_DICT = 31
TYPE_DICT_OFFSET = 34
TYPE_NEW = 37
TYPE_MRO = 41
TYPE_SUBCLASSES = 43

# Plain values and containers
TEXT_STATE = 2
FLOAT_VALUE = 0
CELL_VALUE = 0
MODULE_DICT = 0
LIST_ITEMS = 1
DICT_KEYS = 2
DICT_VALUES = 3
SET_USED = 1
SET_MASK = 2
SET_TABLE = 3
DEQUE_LEFT_BLOCK = 1
DEQUE_LEFT_INDEX = 3
BYTEARRAY_START = 3

# Callables
METHOD_FUNCTION = 0
"""A builtin has its PyMethodDef here, and a `functools.partial` its function."""
METHOD_SELF = 1
"""A builtin has its `self` or its module here."""
WRAPPED_GENERATOR = 0
"""The generator inside an `asend`, an `athrow` or a coroutine's wrapper."""

# Weak references
WEAK_TARGET = 0
WEAK_CALLBACK = 1
WEAK_NEXT = 4

# Frames and exceptions
FRAME_DATA = 1
"""From 3.11 on, the _PyInterpreterFrame that a frame object stands for."""
TRACEBACK_NEXT = 0
TRACEBACK_FRAME = 1
TRACEBACK_LASTI = 2
EXCEPTION_ARGS = 1

# The locks of `_thread` and `_multiprocessing`
LOCK_HANDLE = 0
LOCK_OWNER = 1

# `_queue.SimpleQueue`, which keeps a list up to 3.12 and a ring buffer after that
QUEUE_LIST = 2
QUEUE_FIRST = 3
RING_FIRST = 2
RING_ITEMS = 3
RING_CAPACITY = 4
RING_COUNT = 5

# `_asyncio.Future`, with which a task's struct begins
FUTURE_LOOP = 0
FUTURE_FIRST_CALLBACK = 1
FUTURE_OTHER_CALLBACKS = 3
FUTURE_EXCEPTION = 4

# `greenlet.greenlet`
GREENLET_STATE = 2
"""The pointer to the greenlet's C++ object, which follows its weak references and its dict."""
