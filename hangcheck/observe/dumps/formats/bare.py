"""Frames with no header, or under a title that someone has written.

Nothing says where such a stack begins or ends, or in which order it is. So its frames are collected
first, and `end_block` decides whether they are a stack at all, and which dump it belongs to.
"""

import itertools
import re

from hangcheck.model.snapshot import Frame, Thread
from hangcheck.observe.dumps import frames
from hangcheck.observe.dumps.builder import BARE, DumpBuilder
from hangcheck.observe.dumps.endings import classify_and_trim
from hangcheck.observe.dumps.format import FEW_STRAY_LINES, LONGEST_SYMBOL, DumpFormat, header
from hangcheck.observe.dumps.formats.current_frames import thread_in_title, without_dumping_code
from hangcheck.observe.dumps.found import logged

# <built-in method acquire of _thread.lock object at remote 0x7f48>
_BUILTIN = re.compile(r"<built-in (?:method|function) (\w+)(?: of (?!module )([\w.]+) object)?")
_RANK = re.compile(r"(?i)\brank ?(\d{1,9})\b")
# uploader:      child (pid 7):
_NAME_AS_TITLE = re.compile(r"[\w -]{1,40}(?=(?: \(.*\))?:$)")
_PROCESS_ROOTS = ("<module>", "_run_module_as_main")
_STACK_ROOTS = (*_PROCESS_ROOTS, "_bootstrap", "__bootstrap")
_WAITS = ("wait", "acquire", "select", "readinto", "_recv", "_wait_for_tstate_lock", "__enter__")
# Beyond these limits, the text is a log that happens to be full of frames.
_MOST_FRAMES = 2000
_MOST_THREADS = 200


def _calls(caller: Frame, called: Frame) -> bool:
    return bool(re.search(rf"\b{re.escape(called.name)}\(", caller.source))


def _outerness(frame: Frame) -> int:
    """Return 1 for a frame that a stack begins with, -1 for one that it ends with, and else 0."""
    if frame.name in _STACK_ROOTS:
        return 1
    return -1 if frame.name in _WAITS and frame.module else 0


def _is_outermost_first(stack: list[Frame]) -> bool:
    """Vote on a stack's order by its two ends, and by which neighbour each line of source calls."""
    votes = 2 * (_outerness(stack[0]) - _outerness(stack[-1]))
    for upper, lower in itertools.pairwise(stack[:100]):
        if _calls(upper, lower):
            votes += 1
        if _calls(lower, upper):
            votes -= 1
    return votes >= 0


def _is_main_thread(thread: Thread) -> bool:
    """Return True if the thread's stack goes down to where a process begins."""
    is_worker = any(
        frame.module == "multiprocessing.process" and frame.name == "_bootstrap"
        for frame in thread.frames
    )
    return is_worker or (bool(thread.frames) and thread.frames[-1].name in _PROCESS_ROOTS)


def _name_in_title(title: str) -> str:
    match = _NAME_AS_TITLE.match(title)
    return match[0] if match else ""


class Bare(DumpFormat):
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

    def __init__(self, builder: DumpBuilder) -> None:
        super().__init__(builder)
        self._thread: Thread | None = None
        self._title = ""
        self._is_spelt_as_traceback = False
        """Such frames may be in either order, and an exception may follow them."""
        self._has_adjacent_frames = False
        """Once two frames have come with no blank line between, a blank line ends the stack."""
        self._has_unmistakable_frame = False

    @property
    def most_stray_lines(self) -> int:
        return FEW_STRAY_LINES

    # The three spellings of frames.py, and a built-in function as gdb's `py-bt` prints it
    @header(
        r"""File:? (?:"[^"]+"|'?\S+\.py'?,),? (?:line|in) |^<built-in """
        r"|^(?:[-*+•] +)?[\w.<>*:]* ?\([^()]*\.(?:py(?::\d+)?|so[.\d]*)\)"
        r"|^\S+\.py(?: ?\(\d+\):? ?|:\d+(?::? in)? )[\w.<>]+(?:\(\))?(?:$|->)"
    )
    def _on_first_frame(self, match: re.Match[str]) -> None:
        self._thread = Thread(0)
        self._title = self.builder.line_above
        self._is_spelt_as_traceback = False
        self._has_adjacent_frames = False
        self._has_unmistakable_frame = False
        self.reads(match.string)

    def _begins_another_stack(self, thread: Thread) -> bool:
        """Decide, at a new frame, whether the thread's stack was already complete."""
        builder = self.builder
        stack = thread.frames
        if not stack:
            return False
        has_title = builder.follows_title or thread_in_title(builder.line_above) is not None
        has_gap = builder.follows_blank_line and self._has_adjacent_frames
        if not builder.follows_blank_line:
            self._has_adjacent_frames = True
        is_at_root = len(stack) > 1 and frames.starts_thread(stack[-1])
        return has_title or has_gap or is_at_root or len(stack) + len(thread.native) > _MOST_FRAMES

    def reads(self, line: str) -> bool:
        thread = self._thread
        builtin = _BUILTIN.match(line)
        parsed = (
            frames.parse_quoted(line)
            or frames.parse_file_first(line)
            or frames.parse_bracketed(line)
        )
        if thread is None or not (builtin or parsed) or self._begins_another_stack(thread):
            return False
        if builtin:
            self.expect_no_source()
            if not thread.frames:  # Only the innermost one can be the wait.
                logged(thread).builtin = ".".join(filter(None, builtin.group(2, 1)))
        elif isinstance(parsed, str):
            if len(thread.native) < _MOST_FRAMES:
                thread.native.append(parsed[:LONGEST_SYMBOL])
        elif parsed:
            self._is_spelt_as_traceback = parsed.source_follows
            self._has_unmistakable_frame |= "File" in line
            self.add_parsed_frame(thread, parsed)
        return True

    def reads_detail(self, line: str) -> bool:
        thread = self._thread
        if (
            thread
            and thread.frames
            and self._is_spelt_as_traceback
            and frames.EXCEPTION.match(line)
        ):
            if classify_and_trim(line, thread.frames) == "error":
                self._thread = None
            self.end_block()
            return True
        # A line such as `thread.join()` also begins with "thread", but is source.
        if thread_in_title(line) and not line.endswith(")"):
            self.expect_no_source()
        return bool(thread) and super().reads_detail(line)

    def end_block(self) -> None:
        super().end_block()
        thread = self._thread
        self._thread = None
        if thread is None or not self._is_stack(thread):
            return
        is_py_bt = bool(thread.logged and thread.logged.builtin)  # That has the innermost first.
        if self._is_spelt_as_traceback and not is_py_bt and _is_outermost_first(thread.frames):
            thread.frames = without_dumping_code(thread.frames[::-1])
        self._add_to_dump(thread)

    def _is_stack(self, thread: Thread) -> bool:
        """A lone frame such as `started (main.py:3)` may just be a line of a log."""
        if len(thread.frames) + len(thread.native) > 1:
            return True
        return any(frame.module or self._has_unmistakable_frame for frame in thread.frames)

    def _add_to_dump(self, thread: Thread) -> None:
        title = self._title
        names_process = frames.names_process(title)
        if titled := thread_in_title(title):
            thread.name = titled.name
            thread.ident = titled.ident
            thread.main = titled.main
            logged(thread).among_all = bool(titled.ident)
        elif not names_process:
            thread.name = _name_in_title(title)

        previous = self.builder.dump
        in_new_dump = names_process
        if previous:
            is_second_main = _is_main_thread(thread) and any(map(_is_main_thread, previous.threads))
            is_full = previous.is_doubtful and len(previous.threads) >= _MOST_THREADS
            in_new_dump = names_process or is_second_main or is_full
        dump = self.builder.begin_thread(BARE, thread, in_new_dump=in_new_dump, may_lack_id=True)
        self.builder.thread = None  # The stack is complete.

        if dump is not previous:
            # A titled process right after a real dump is a part of the same paste.
            dump.is_doubtful = not (names_process and previous and not previous.is_doubtful)
            if names_process:
                dump.name = _name_in_title(title)
                if rank := _RANK.search(title):
                    dump.rank = int(rank[1])
        if thread.ident:  # Only a program that dumps its threads on purpose prints their idents.
            dump.is_doubtful = False
