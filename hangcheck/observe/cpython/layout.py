"""Where CPython keeps things on 64-bit Linux, and in what form. Each version has one Layout.

The offsets are `offsetof` values from each version's own headers. From 3.13 on, those that the
interpreter lists in its `_Py_DebugOffsets` are read from there instead: see `debug_offsets.py`.
The members that have not moved in any version are in `fields.py`.

Other modules ask the Layout about a feature, and never compare version numbers. So a new release
needs only a new Layout here and a new row in `opcodes.json`, unless it changes the form of
something.
"""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True, slots=True)
class Layout:
    """The defaults are those of Python 3.7. Offsets are in bytes.

    An offset in a Python object counts from the end of the object's header, which is larger in a
    free-threaded build. An offset in a frame, or in a struct that is no object, counts from its
    start.
    """

    minor: int = 7
    """The version, which only names the Layout and picks its table of opcodes."""
    free_threaded: bool = False
    header: int = 16
    """sizeof(PyObject)."""

    # _PyRuntimeState, PyInterpreterState and PyThreadState

    first_interpreter: int = 24
    interpreter_size: int = 0
    """sizeof(PyInterpreterState), in the versions where the GIL lies inside that struct."""
    next_interpreter: int = 0
    first_thread: int = 8
    modules: int = 40
    next_thread: int = 8
    thread_ident: int = 176
    current_frame: int = 24
    """In 3.11 and 3.12 this leads to a _PyCFrame, and not straight to the frame."""
    frame_in_cframe: int | None = None
    """The current frame's offset in _PyCFrame, where that struct exists."""

    # Frames

    has_interpreter_frames: bool = False
    """A frame is a bare _PyInterpreterFrame, and a frame object only points to one."""
    f_back: int = 24
    f_code: int = 32
    f_globals: int = 48
    f_lasti: int = 104
    """The current instruction: an index in a frame object, a pointer in an interpreter frame."""
    lasti_unit: int = 1
    """The number of bytes in which that index and the targets of jumps are counted."""
    f_iblock: int = 112
    """The length of the stack of `try` and `with` blocks, which exists up to 3.10."""
    f_owner: int = 0
    """The byte that tells a shim, which runs no Python code, from a real frame; 0 if none does."""
    f_locals: int = 360
    """The array of local variables, which the value stack follows."""
    f_top: int = 72
    top_form: Literal["pointer", "depth", "index"] = "pointer"
    """The top of the value stack is its address, its depth, or an index that counts the locals."""
    top_lags: bool = False
    """The arguments of a native call may lie above the recorded top."""
    has_tagged_slots: bool = False
    """The low bits of a frame's slot are a tag: 1 for a borrowed reference, 3 for an integer."""
    f_tlbc_index: int = 0
    """The index of this thread's own copy of the bytecode in the table at `co_tlbc`."""

    # PyGenObject, which coroutines share

    gi_frame: int = 0
    gi_state: int = 0
    gi_executing: int = 0
    """The state of a generator that runs. Any higher state means that it has finished."""
    slots_above_awaited: int = 0
    """The number of stack slots that a suspended coroutine keeps above what it awaits."""

    # PyCodeObject

    co_variables: tuple[int, ...] = (48, 64, 56)
    """The tuples that name the locals, cells and free variables. From 3.11 on, one has them all."""
    co_constants: int = 32
    """`co_names` follows this member. Unless the bytecode is inline, `co_code` precedes it."""
    co_filename: int = 80
    co_name: int = 88
    co_firstline: int = 20
    co_stacksize: int = 12
    co_line_table: int = 96
    line_table_form: Literal["lnotab", "ranges", "locations"] = "lnotab"
    co_exception_table: int = 0
    """This is 0 in the versions that have a stack of blocks instead."""
    co_inline_bytecode: int = 0
    """This is 0 in the versions that keep the bytecode in a bytes object."""
    co_tlbc: int = 0
    """The table of thread-local copies of the bytecode; 0 if all threads run the same copy."""
    co_warmup: int = 0
    """The counter of a code object's first calls; 0 if there is none."""
    fresh_counter: int = 0
    """The value of an instruction's counter until it first runs; 0 if no counter tells that."""
    flag_bits: tuple[tuple[str, int], ...] = ()
    """The instructions whose argument has flags below the index of a name, with how many bits."""

    # Other objects

    func_code: int = 0
    func_globals: int = 8
    func_closure: int = 32
    """The defaults and the keyword defaults are the two members before this one."""
    exception_traceback: int = 16
    tuple_items: int = 8
    int_is_tagged: bool = False
    """An integer has `lv_tag` in the place of a signed `ob_size`."""
    text_state_shift: int = 2
    """The number of bits in a string's `state` that come before its `kind`."""
    ascii_data: int = 32
    compact_data: int = 56
    keys_form: Literal["sized", "logarithmic"] = "sized"
    """A dict's keys record either the size of their hash table or its logarithm."""
    values_form: Literal["bare", "prefixed", "headed"] = "bare"
    """A split dict's array of values has no size, has it in a prefix, or begins with a header."""
    managed_dict: Literal["none", "pair", "tagged", "inline"] = "none"
    """The way an instance keeps its attributes. `Objects._attribute_storage` explains each."""
    dict_before: int = 24
    """The distance from a managed dict's pointer to the instance that follows it."""
    cached_keys: int = 0
    """`ht_cached_keys`, the attribute names that all instances of a class share."""
    gc_head_size: int = 24
    """This is 0 where the collector keeps no lists."""
    has_parking_lot: bool = False
    """Locks and simple queues wait in the parking lot, and a simple queue is a ring buffer."""
    task_node: int = 0
    """The distance from a task's link in its thread's list to the task's end; 0 with no list."""


# Each version lists what differs from the one before: a line for each struct, in the order above.
_PYTHON_37 = Layout()
_PYTHON_38 = replace(
    _PYTHON_37, minor=8,
    first_interpreter=32, modules=56,
    co_variables=(56, 72, 64), co_constants=40, co_filename=88, co_name=96, co_firstline=24,
    co_stacksize=16, co_line_table=104,
    gc_head_size=16,
)  # fmt: skip
_PYTHON_39 = replace(_PYTHON_38, minor=9, modules=856)
_PYTHON_310 = replace(
    _PYTHON_39, minor=10,
    f_lasti=96, lasti_unit=2, f_iblock=104, f_locals=352, f_top=80, top_form="depth",
    line_table_form="ranges",
    func_code=32, func_globals=0, func_closure=56,
)  # fmt: skip
_PYTHON_311 = replace(
    _PYTHON_310, minor=11,
    first_interpreter=40, first_thread=16, modules=888, thread_ident=152, current_frame=56,
    frame_in_cframe=8,
    has_interpreter_frames=True, f_back=48, f_globals=8, f_lasti=56, f_locals=72, f_top=64,
    top_form="index",
    gi_frame=64, gi_state=59,
    co_variables=(80,), co_constants=8, co_filename=96, co_name=104, co_firstline=56,
    co_stacksize=52, co_line_table=120, line_table_form="locations", co_exception_table=24,
    co_inline_bytecode=168, co_warmup=36, flag_bits=(("LOAD_GLOBAL", 1),),
    exception_traceback=24, keys_form="logarithmic", values_form="prefixed", managed_dict="pair",
    cached_keys=856,
)  # fmt: skip
_PYTHON_312 = replace(
    _PYTHON_311, minor=12,
    interpreter_size=383552, first_thread=72, modules=944, thread_ident=136, frame_in_cframe=0,
    f_code=0, f_back=8, f_globals=24, f_owner=70,
    gi_frame=56, gi_state=51,
    co_firstline=52, co_stacksize=48, co_inline_bytecode=176, co_warmup=0, fresh_counter=17,
    flag_bits=(*_PYTHON_311.flag_bits, ("LOAD_ATTR", 1), ("LOAD_SUPER_ATTR", 2)),
    int_is_tagged=True, ascii_data=24, compact_data=40, managed_dict="tagged", cached_keys=864,
)  # fmt: skip
_PYTHON_313 = replace(
    _PYTHON_312, minor=13,
    frame_in_cframe=None,
    values_form="headed", managed_dict="inline", has_parking_lot=True,
)  # fmt: skip
_PYTHON_314 = replace(
    _PYTHON_313, minor=14,
    top_form="pointer", top_lags=True, has_tagged_slots=True,
    task_node=16,
)  # fmt: skip
_PYTHON_315 = replace(
    _PYTHON_314, minor=15,
    gi_executing=4, slots_above_awaited=1,
    fresh_counter=9, flag_bits=(*_PYTHON_314.flag_bits, ("IMPORT_NAME", 2)),
)  # fmt: skip


def _free_threaded(layout: Layout) -> Layout:
    """Return the Layout of the same version when it is built without the GIL."""
    return replace(
        layout,
        free_threaded=True,
        header=32,
        dict_before=8,
        gc_head_size=0,
        fresh_counter=0,
        text_state_shift=8 if layout.minor >= 14 else 2,
        task_node=24 if layout.task_node else 0,
    )


ALL_LAYOUTS = [
    _PYTHON_37, _PYTHON_38, _PYTHON_39, _PYTHON_310, _PYTHON_311, _PYTHON_312, _PYTHON_313,
    _PYTHON_314, _PYTHON_315,
]  # fmt: skip
ALL_LAYOUTS += [_free_threaded(layout) for layout in ALL_LAYOUTS if layout.minor >= 13]
LAYOUTS = {(layout.minor, layout.free_threaded): layout for layout in ALL_LAYOUTS}
