"""`py-spy dump --json`, read pair by pair, since a paste that is cut off is not valid JSON."""

import json
import re

from hangcheck.model.logged import Logged
from hangcheck.model.snapshot import Thread
from hangcheck.observe.dumps.builder import DumpBuilder
from hangcheck.observe.dumps.format import DumpFormat, header
from hangcheck.observe.dumps.found import logged

# "thread_id": 140213,
_PAIR = re.compile(r'"(\w+)": ?("(?:[^"\\]|\\.)*"|\w{1,20})')


class PySpyJson(DumpFormat):
    signs = ('"thread_id"', '"pid"')

    def __init__(self, builder: DumpBuilder) -> None:
        super().__init__(builder)
        self._earlier_values: dict[str, object] = {}
        """The latest values of the keys that come before the thread or frame that they describe."""

    @header(r'^(?=["\[{]).*"(?:thread_id|pid)"')
    def _on_first_line(self, match: re.Match[str]) -> None:
        self.reads(match.string)

    def reads(self, line: str) -> bool:
        if line[:1] not in '"[{':
            return False
        builder = self.builder
        for match in _PAIR.finditer(line):
            key = match[1]
            try:
                value = json.loads(match[2])
            except ValueError:
                continue
            if key in ("pid", "filename", "name", "module"):
                self._earlier_values[key] = value
            elif key == "thread_id" and isinstance(value, int):
                self._begin_thread(value)
            elif builder.thread and builder.dump and builder.dump.tool == "json":
                self._read_pair(builder.thread, key, value)
        return True

    def _begin_thread(self, ident: int) -> None:
        pid = self._earlier_values.get("pid")
        if not isinstance(pid, int):
            pid = 0
        thread = Thread(0, ident=ident, logged=Logged(among_all=True))
        is_other_process = self.builder.dump is not None and self.builder.dump.pid != pid
        dump = self.builder.begin_thread("json", thread, in_new_dump=is_other_process)
        dump.pid = pid

    def _read_pair(self, thread: Thread, key: str, value: object) -> None:
        if key == "thread_name" and isinstance(value, str):
            thread.name = value
        elif key == "os_thread_id" and isinstance(value, int):
            thread.tid = value
        elif key == "owns_gil":
            thread.has_gil = value is True
        elif key == "active":
            logged(thread).active = value is True
        elif key == "line" and isinstance(value, int):  # This is the last key that a frame needs.
            name = str(self._earlier_values.get("name"))
            if self._earlier_values.get("module"):  # Only a native frame has a shared object here.
                self.add_native_frame(thread, name)
            else:
                file = str(self._earlier_values.get("filename"))
                self.add_frame(thread, self.builder.found.frame(file, value, name))
