"""Name the native functions that a frame may be calling, for `Frame.calls`.

A native call leaves no Python frame, so the stack ends one step short of the wait. The callees on
the frame's line are evaluated instead, and each is named as its own library names it:

    from time import sleep as nap
    nap(1)                          # "time.sleep"
    connect().execute(query)        # "?.execute", since the receiver is not known
"""

import contextlib

from hangcheck.model.snapshot import Frame
from hangcheck.observe.cpython.interpreter import RawFrame
from hangcheck.observe.cpython.memory import Unreadable
from hangcheck.observe.cpython.objects import BUILTIN_FUNCTION_TYPES
from hangcheck.observe.cpython.program import LoadedProgram, is_in_standard_library
from hangcheck.observe.cpython.sources import FrameSources

_PYTHON_CALLABLE_TYPES = (
    "function", "method", "type", "abc.ABCMeta", "staticmethod", "classmethod",
)  # fmt: skip
_NATIVE_METHOD_TYPES = ("method_descriptor", "cython_function_or_method", "instancemethod")


class NativeCallFinder:
    def __init__(self, program: LoadedProgram, sources: FrameSources) -> None:
        self._program = program
        self._interpreter = program.interpreter
        self._objects = program.objects
        self._sources = sources

    def calls_on_line(self, raw: RawFrame, frame: Frame) -> list[str]:
        scope = self._sources.scope_of(frame)
        variables = self._interpreter.variables(raw)
        namespaces = (variables, self._interpreter.globals(raw), self._program.builtins)
        names = []
        for path, method in scope.callees.get(frame.line, ()) if scope else ():
            receiver = self._sources.evaluate(path, *namespaces) if path else 0
            names += self._names_of_callee(receiver, method)
        return [name for name in names if name]

    def _names_of_callee(self, receiver: int, method: str) -> list[str]:
        """With no method, the receiver itself is called. A Python callee gets no name."""
        objects = self._objects
        callee = objects.attribute(receiver, method) if receiver and method else receiver
        if not callee:
            return [f"{objects.type_of(receiver).name if receiver else '?'}.{method}"]
        kind = objects.type_of(callee)
        if kind.name in BUILTIN_FUNCTION_TYPES:
            return [self._program.dotted_name(callee)]
        is_native_method = method and kind.short_name in _NATIVE_METHOD_TYPES
        if is_native_method and "type" not in objects.type_of(receiver).bases:
            return [f"{self._library_name_of(receiver)}.{method}"]
        if kind.name in _PYTHON_CALLABLE_TYPES:
            return []
        if method and kind.name.endswith("_FuncPtr"):  # ctypes keeps a function under its C name.
            return [kind.name, f"?.{method}"]
        return [kind.name]

    def _library_name_of(self, receiver: int) -> str:
        """Return a module's name, or that of an instance's nearest class that is not the user's."""
        if module := self._program.module_at(receiver):
            return module.name
        mro = self._program.referents.mro(self._objects.type_of(receiver).address)
        bases = map(self._objects.type_at, mro)
        return next(base.name for base in bases if not self._program.is_user_class(base))

    def operator_calls(self, raw: RawFrame) -> list[str]:
        """Return "TYPE.?" for each third-party object on the value stack.

        A subscript or a `with` may be calling that object's native code, though by no name.
        """
        names = []
        for operand in filter(None, self._interpreter.operands(raw)):
            with contextlib.suppress(Unreadable):
                kind = self._objects.type_of(self._objects.bound_self(operand) or operand)
                is_standard = "." not in kind.name or is_in_standard_library(kind.name)
                if not is_standard and not self._program.is_user_class(kind):
                    names.append(f"{kind.name}.?")
        return list(dict.fromkeys(names))
