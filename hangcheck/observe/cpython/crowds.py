"""Choose which tasks to read in full, when thousands of them wait at the same place.

Reading a task's variables, and judging it, costs ten times as much as finding where it waits. A
server with 20,000 idle connections would keep a person waiting for `attach`, to show the same
stack 20,000 times. So a single look reads only a sample of such a *crowd*.

A task that may be in another's way is never left out: one that holds a lock, one that awaits
another task, and one to which anything that was read refers. The last task of the sample counts
the rest in `Task.stands_for`, and the proof assumes that they could wake anyone.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from hangcheck.model.snapshot import Task
from hangcheck.observe.cpython import fields, tasks
from hangcheck.observe.cpython.program import LoadedProgram
from hangcheck.observe.cpython.readings import position_of
from hangcheck.observe.cpython.tasks import RawTask

SAMPLE_SIZE = 500


@dataclass
class _Crowd:
    sample: list[Task] = field(default_factory=list)
    left_out: dict[int, RawTask] = field(default_factory=dict)
    may_hold_locks: bool = False


class Crowds:
    def __init__(self, program: LoadedProgram) -> None:
        self._program = program
        self._by_place: dict[tuple[int, int], _Crowd] = {}

    def _crowd_of(self, raw: RawTask) -> _Crowd:
        loop = self._program.objects.field(raw.address, fields.FUTURE_LOOP)
        place = (loop, position_of(raw.frames))
        return self._by_place.get(place) or self._by_place.setdefault(place, _Crowd())

    def leaves_out(self, raw: RawTask) -> bool:
        """Return True, and remember the task, if enough of its sort have been read."""
        crowd = self._crowd_of(raw)
        if len(crowd.sample) < SAMPLE_SIZE or crowd.may_hold_locks:
            return False
        if not raw.awaits or tasks.is_task(self._program.interpreter, raw.awaits):
            return False
        crowd.left_out[raw.address] = raw
        return True

    def note_read(self, raw: RawTask, task: Task) -> None:
        crowd = self._crowd_of(raw)
        if not crowd.sample:
            # Any `with` block may be a lock of an unknown class, and all of a crowd are in it.
            user_frames = (each for each in raw.frames if self._is_users(each.code.file))
            open_blocks = map(self._program.interpreter.open_context_managers, user_frames)
            crowd.may_hold_locks = any(open_blocks)
        crowd.may_hold_locks |= any(frame.holds for frame in task.frames)
        crowd.sample.append(task)

    def _is_users(self, file: str) -> bool:
        return not self._program.files.library_module(file)

    def take_back(self, referred_to: Collection[int]) -> Iterator[RawTask]:
        """Yield the left-out tasks among these objects, which grow as the caller reads each."""
        crowds = [crowd for crowd in self._by_place.values() if crowd.left_out]
        while found := [(c, key) for c in crowds for key in c.left_out if key in referred_to]:
            yield from (crowd.left_out.pop(key) for crowd, key in found)

    def count_left_out(self) -> None:
        for crowd in self._by_place.values():
            if crowd.left_out:
                crowd.sample[-1].stands_for = len(crowd.left_out)
