"""Complete a Layout from `_Py_DebugOffsets`, the interpreter's table of its own offsets.

From 3.13 on, `_PyRuntime` starts with that table. It has no names, only words in a fixed order, so
the order is written out here. The table covers only a part of what a Layout needs.
"""

from dataclasses import replace

from hangcheck.observe.cpython.layout import LAYOUTS, Layout
from hangcheck.observe.cpython.memory import Memory

_COOKIE = b"xdebugpy"
_FIRST_MINOR_WITH_TABLE = 13
# The table's words, as in pycore_debug_offsets.h. `name@14` is one that is there from 3.14 on.
_TABLE = """
    head: cookie version free_threaded
    runtime: size finalizing interpreters_head
    interpreter: size id next threads_head threads_main@14 gc imports_modules sysdict builtins
        ceval_gil gil gil_enabled gil_locked gil_holder code_generation@14 tlbc_generation@14
    thread: size prev next interp current_frame base_frame@15 last_profiled_frame@15
        last_profiled_frame_seq@15 thread_id native_thread_id datastack_chunk status holds_gil@15
        gil_requested@15 current_exception@15 exc_state@15
    error: exc_value@15
    frame: size previous executable instr_ptr localsplus owner stackpointer@14 tlbc_index@14
    code: size filename name qualname linetable firstlineno argcount localsplusnames
        localspluskinds co_code_adaptive co_tlbc@14
    object: size ob_type
    type: size tp_name tp_repr tp_flags tp_basicsize@15 tp_dictoffset@15
    heap_type: size@15 ht_cached_keys@15
    tuple: size ob_item ob_size
    list: size ob_item ob_size
    set: size@14 used@14 table@14 mask@14
    dict: size ma_keys ma_values
    float: size ob_fval
    long: size lv_tag ob_digit
    bytes: size ob_size ob_sval
    unicode: size state length asciiobject_size compactunicodeobject_size@15
    gc: size collecting frame@15 generation_stats_size@15 generation_stats@15
    gen: size@14 gi_name@14 gi_iframe@14 gi_frame_state@14
"""
_OFFSETS_FROM_START = {
    "first_interpreter": "runtime.interpreters_head",
    "interpreter_size": "interpreter.size",
    "next_interpreter": "interpreter.next",
    "first_thread": "interpreter.threads_head",
    "modules": "interpreter.imports_modules",
    "next_thread": "thread.next",
    "thread_ident": "thread.thread_id",
    "current_frame": "thread.current_frame",
    "f_back": "frame.previous",
    "f_code": "frame.executable",
    "f_lasti": "frame.instr_ptr",
    "f_locals": "frame.localsplus",
    "f_owner": "frame.owner",
    "f_top": "frame.stackpointer",
    "f_tlbc_index": "frame.tlbc_index",
    "header": "object.size",
}
"""The fields of a Layout that are copied from the table as they are."""
_OFFSETS_FROM_HEADER = {
    "co_filename": "code.filename",
    "co_name": "code.name",
    "co_line_table": "code.linetable",
    "co_firstline": "code.firstlineno",
    "co_inline_bytecode": "code.co_code_adaptive",
    "co_tlbc": "code.co_tlbc",
    "cached_keys": "heap_type.ht_cached_keys",
    "tuple_items": "tuple.ob_item",
    "ascii_data": "unicode.asciiobject_size",
    "compact_data": "unicode.compactunicodeobject_size",
    "gi_frame": "gen.gi_iframe",
    "gi_state": "gen.gi_frame_state",
}
"""The fields that a Layout counts from the end of the object's header, which the table does not."""


def _names_of_words(minor: int) -> list[str]:
    """Name each word of one version's table, as in "thread.next"."""
    names = []
    struct = ""
    for word in _TABLE.split():
        name, _, since = word.partition("@")
        if word.endswith(":"):
            struct = word.removesuffix(":")
        elif not since or minor >= int(since):
            names.append(f"{struct}.{name}")
    return names


def layout_at(memory: Memory, runtime: int, minor: int) -> Layout | None:
    """Return the Layout for the `_PyRuntime` at this address, or None for an unknown version."""
    if minor < _FIRST_MINOR_WITH_TABLE:
        return LAYOUTS.get((minor, False))
    names = _names_of_words(minor)
    table = dict(zip(names, memory.words(runtime, len(names)), strict=True))
    layout = LAYOUTS.get((minor, bool(table["head.free_threaded"])))
    if layout is None or memory.read(runtime, len(_COOKIE)) != _COOKIE:
        return None
    header = table["object.size"]
    offsets = {field: table[name] for field, name in _OFFSETS_FROM_START.items() if name in table}
    for field, name in _OFFSETS_FROM_HEADER.items():
        if table.get(name):  # A member that this build lacks has the offset 0.
            offsets[field] = table[name] - header
    variables = (table["code.localsplusnames"] - header,)
    return replace(layout, co_variables=variables, **offsets)  # type: ignore[arg-type]
