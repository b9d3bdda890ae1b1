"""Frames with no header, or under a title that someone has written."""

import itertools
import re

from hangcheck.model.snapshot import Frame, Thread
from hangcheck.observe.dumps import frames
from hangcheck.observe.dumps.endings import ending
from hangcheck.observe.dumps.format import BARE, Format, Sheet, header
from hangcheck.observe.dumps.formats.current_frames import thread_of, without_dumper
from hangcheck.observe.dumps.found import logged

_BUILTIN = re.compile(r"<built-in (?:method|function) (\w+)(?: of (?!module )([\w.]+) object)?")
_RANK = re.compile(r"(?i)\brank ?(\d{1,9})\b")
_PLAIN_TITLE = re.compile(r"[\w -]{1,40}(?=(?: \(.*\))?:$)")
_ROOTS = ("<module>", "_run_module_as_main", "_bootstrap", "__bootstrap")
_WAITS = ("wait", "acquire", "select", "readinto", "_recv", "_wait_for_tstate_lock", "__enter__")
_MOST_FRAMES, _MOST_THREADS = 2000, 200
"""Beyond these, it is a log that happens to be full of frames."""


def _is_outermost_first(stack: list[Frame]) -> bool:
    """By what stands at its ends, and by which neighbour each line of source calls."""

    def calls(caller: Frame, called: Frame) -> bool:
        return bool(re.search(rf"\b{re.escape(called.name)}\(", caller.source))

    def outer(frame: Frame) -> int:
        return (frame.name in _ROOTS) - (frame.name in _WAITS and bool(frame.module))

    votes = sum(calls(a, b) - calls(b, a) for a, b in itertools.pairwise(stack[:100]))
    votes += 2 * (outer(stack[0]) - outer(stack[-1]))
    return votes >= 0


def _is_process(thread: Thread) -> bool:
    """Whether the thread's stack goes down to where a process begins."""
    is_worker = any(
        f.module == "multiprocessing.process" and f.name == "_bootstrap" for f in thread.frames
    )
    return is_worker or any(frame.name in _ROOTS[:2] for frame in thread.frames[-1:])


class Bare(Format):
    signs = (
        'File "',
        'File: "',
        ".py', line",
        ".py, line",
        "<built-in ",
        ".py)",
        re.compile(r"(?m)\.py(?::\d+(?:\)|:?(?: in)? [\w.<>]+(?:\(\))? *$)| ?\(\d)"),
        ".so.6)",
    )

    def __init__(self, sheet: Sheet) -> None:
        super().__init__(sheet)
        self._thread: Thread | None = None
        self._title = ""
        self._as_traceback = self._is_tight = self._is_sure = False

    @property
    def patience(self) -> int:
        return 8

    @header(
        r"""File:? (?:"[^"]+"|'?\S+\.py'?,),? (?:line|in) |^<built-in """
        r"|^(?:[-*+•] +)?[\w.<>*:]* ?\([^()]*\.(?:py(?::\d+)?|so[.\d]*)\)"
        r"|^\S+\.py(?: ?\(\d+\):? ?|:\d+(?::? in)? )[\w.<>]+(?:\(\))?(?:$|->)"
    )
    def _first_frame(self, match: re.Match[str]) -> None:
        self._thread, self._title = Thread(0), self.sheet.before
        self._as_traceback = self._is_tight = self._is_sure = False
        self.reads(match.string)

    def _is_next(self, thread: Thread) -> bool:
        """Whether a frame begins another stack."""
        sheet, stack = self.sheet, thread.frames
        if not stack:
            return False
        is_apart = sheet.is_titled or (sheet.gap and self._is_tight) or thread_of(sheet.before)
        self._is_tight |= not sheet.gap
        has_ended = len(stack) > 1 and frames.starts_thread(stack[-1])
        return bool(is_apart or has_ended) or len(stack) + len(thread.native) > _MOST_FRAMES

    def reads(self, line: str) -> bool:
        thread = self._thread
        builtin = _BUILTIN.match(line)
        spelt = frames.quoted(line) or frames.located(line) or frames.bracketed(line)
        if thread is None or not (builtin or spelt) or self._is_next(thread):
            return False
        if builtin:
            super().leave()
            if not thread.frames:
                logged(thread).builtin = ".".join(filter(None, builtin.group(2, 1)))
        elif isinstance(spelt, str):
            thread.native += [spelt[:200]] * (len(thread.native) < _MOST_FRAMES)
        elif spelt:
            self._as_traceback, self._is_sure = spelt.has_source, self._is_sure or "File" in line
            self.add(thread, spelt)
        return True

    def notes(self, line: str) -> bool:
        thread = self._thread
        if thread and thread.frames and self._as_traceback and frames.EXCEPTION.match(line):
            if ending(line, thread.frames) == "error":
                thread.frames, thread.native = [], []
            self.leave()
            return True
        if thread_of(line) and not line.endswith(")"):
            super().leave()
        return bool(thread) and super().notes(line)

    def leave(self) -> None:
        super().leave()
        stack, self._thread = self._thread, None
        if stack is None:
            return
        is_library = any(frame.module for frame in stack.frames)
        if not (
            len(stack.frames) + len(stack.native) > 1
            or is_library
            or (self._is_sure and stack.frames)
        ):
            return
        is_py_bt = bool(stack.logged and stack.logged.builtin)
        if self._as_traceback and not is_py_bt and _is_outermost_first(stack.frames):
            stack.frames = without_dumper(stack.frames[::-1])
        self._add(stack)

    def _add(self, thread: Thread) -> None:
        sheet, title, last = self.sheet, self._title, self.sheet.dump
        named, is_process = thread_of(title), frames.names_process(title)
        if named:
            thread.name, thread.ident, thread.main = named.name, named.ident, named.main
            logged(thread).among_all = bool(named.ident)
        elif not is_process and (plain := _PLAIN_TITLE.match(title)):
            thread.name = plain[0]
        is_another = (
            last is not None and _is_process(thread) and any(map(_is_process, last.threads))
        )
        is_full = last is not None and last.loose and len(last.threads) >= _MOST_THREADS
        dump = sheet.start(BARE, thread, fresh=is_process or is_another or is_full)
        sheet.thread = None
        if dump is not last:
            dump.loose = not (is_process and last and not last.loose)
            dump.name = plain[0] if is_process and (plain := _PLAIN_TITLE.match(title)) else ""
            if is_process and (rank := _RANK.search(title)):
                dump.rank = int(rank[1])
        dump.loose &= not thread.ident
