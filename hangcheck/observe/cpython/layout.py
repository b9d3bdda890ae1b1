"""Where CPython keeps things, and in what form, on 64-bit Linux: one Layout a version.

The offsets are `offsetof` values from each version's own headers. From 3.13 on, those that the
interpreter lists in its `_Py_DebugOffsets` are read from there instead: see `debug_offsets.py`.
What has not moved in any version is in `fields.py`.
"""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True, slots=True)
class Layout:
    minor: int = 7
    """For naming it, and for its table of opcodes. Nothing else is decided by it."""
    free_threaded: bool = False
    header: int = 16
    """sizeof(PyObject). The offsets in objects, but for frames, count from its end."""

    # _PyRuntimeState, PyInterpreterState and PyThreadState
    interpreters: int = 24
    interpreter_size: int = 0
    next_interpreter: int = 0
    threads: int = 8
    modules: int = 40
    next_thread: int = 8
    ident: int = 176
    frame: int = 24
    cframe: int | None = None
    """The current frame's offset in _PyCFrame, where that exists."""

    # Frames
    split_frames: bool = False
    """A frame is a bare _PyInterpreterFrame, and a frame object only points to one."""
    f_back: int = 24
    f_code: int = 32
    f_globals: int = 48
    f_lasti: int = 104
    lasti_unit: int = 1
    """The bytes that it counts in. In a split frame it is a pointer."""
    f_iblock: int = 112
    f_owner: int = 0
    """Where it says that it is a shim, which runs no Python code; 0 if it never does."""
    f_locals: int = 360
    f_top: int = 72
    top_form: Literal["pointer", "depth", "index"] = "pointer"
    """The top of the value stack: its address, its depth, or an index that counts the locals."""
    top_lags: bool = False
    """A native call's arguments may lie above it."""
    tagged: bool = False
    """A slot's low bits are a tag: 1 for a borrowed reference, 3 for a bare integer."""
    f_copy: int = 0
    co_copies: int = 0
    """Where each thread runs its own copy of the bytecode: its index, and the table of them."""
    gi_frame: int = 0
    gi_state: int = 0
    gi_executing: int = 0
    """Any later state is a finished generator's."""
    above_awaited: int = 0
    """The slots that a suspended coroutine keeps above what it awaits."""

    # PyCodeObject
    co_variables: tuple[int, ...] = (48, 64, 56)
    """The code object's locals, cells and free variables."""
    co_constants: int = 32
    """The names follow. Unless the bytecode is inline, it comes just before."""
    co_filename: int = 80
    co_name: int = 88
    co_firstline: int = 20
    co_stacksize: int = 12
    co_lines: int = 96
    line_form: Literal["lnotab", "ranges", "locations"] = "lnotab"
    co_handlers: int = 0
    co_bytecode: int = 0
    """0 where there is no table of exception handlers, or the bytecode is not inline."""
    co_warmup: int = 0
    """Where a code object counts its first calls; 0 if it does not."""
    fresh_counter: int = 0
    """What an instruction's counter holds until it first runs; 0 if it has none that tells."""
    flag_bits: tuple[tuple[str, int], ...] = ()
    """Instructions whose argument has flags below the index of a name, and how many."""

    # Other objects
    func_code: int = 0
    func_globals: int = 8
    func_closure: int = 32
    traceback: int = 16
    tuple_items: int = 8
    int_is_tagged: bool = False
    text_state_shift: int = 2
    ascii_data: int = 32
    compact_data: int = 56
    keys_form: Literal["sized", "logarithmic"] = "sized"
    values_form: Literal["bare", "prefixed", "headed"] = "bare"
    managed_dict: Literal["none", "pair", "tagged", "inline"] = "none"
    """How an instance keeps its dict, or a bare array of values in its place."""
    dict_before: int = 24
    cached_keys: int = 0
    gc_head: int = 24
    """0 where the collector keeps no lists."""
    parks: bool = False
    """Locks and simple queues wait in the parking lot, and the latter are ring buffers."""
    task_node: int = 0
    """How far before a task's end it is linked into its thread's list; 0 if it is not."""


_37 = Layout()
_38 = replace(
    _37, minor=8, interpreters=32, modules=56, co_variables=(56, 72, 64), co_constants=40,
    co_filename=88, co_name=96, co_firstline=24, co_stacksize=16, co_lines=104, gc_head=16,
)  # fmt: skip
_39 = replace(_38, minor=9, modules=856)
_310 = replace(
    _39, minor=10, f_lasti=96, lasti_unit=2, f_iblock=104, f_locals=352, f_top=80,
    top_form="depth", line_form="ranges", func_code=32, func_globals=0, func_closure=56,
)  # fmt: skip
_311 = replace(
    _310, minor=11, interpreters=40, threads=16, modules=888, ident=152, frame=56, cframe=8,
    split_frames=True, f_back=48, f_globals=8, f_lasti=56, f_locals=72, f_top=64, top_form="index",
    gi_frame=64, gi_state=59, co_variables=(80,), co_constants=8, co_filename=96, co_name=104,
    co_firstline=56, co_stacksize=52, co_lines=120, line_form="locations", co_handlers=24,
    co_bytecode=168, flag_bits=(("LOAD_GLOBAL", 1),), traceback=24, keys_form="logarithmic",
    values_form="prefixed", managed_dict="pair", cached_keys=856, co_warmup=36,
)  # fmt: skip
_312 = replace(
    _311, minor=12, interpreter_size=383552, threads=72, modules=944, ident=136, cframe=0,
    f_code=0, f_back=8, f_globals=24, f_owner=70, gi_frame=56, gi_state=51, co_firstline=52,
    co_stacksize=48, co_bytecode=176, int_is_tagged=True, ascii_data=24, compact_data=40,
    flag_bits=(*_311.flag_bits, ("LOAD_ATTR", 1), ("LOAD_SUPER_ATTR", 2)), managed_dict="tagged",
    cached_keys=864, co_warmup=0, fresh_counter=17,
)  # fmt: skip
_313 = replace(
    _312, minor=13, cframe=None, values_form="headed", managed_dict="inline", parks=True
)  # fmt: skip
_314 = replace(_313, minor=14, top_form="pointer", top_lags=True, tagged=True, task_node=16)
_315 = replace(
    _314, minor=15, gi_executing=4, above_awaited=1, fresh_counter=9,
    flag_bits=(*_314.flag_bits, ("IMPORT_NAME", 2)),
)  # fmt: skip


def _without_gil(layout: Layout) -> Layout:
    return replace(
        layout, free_threaded=True, header=32, dict_before=8, gc_head=0, fresh_counter=0,
        text_state_shift=8 if layout.tagged else 2, task_node=layout.task_node and 24,
    )  # fmt: skip


_ALL = [_37, _38, _39, _310, _311, _312, _313, _314, _315]
_ALL += [_without_gil(layout) for layout in _ALL if layout.parks]
LAYOUTS = {(layout.minor, layout.free_threaded): layout for layout in _ALL}
