"""tqdm: its bars show a rhythm, and its monitor thread wakes only to redraw them."""

from collections.abc import Iterable

from hangcheck.scene.actors import Actor
from hangcheck.scene.beats import Bar
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.shapes import Heap
from hangcheck.scene.waits import Wait

_MOST_BARS = 16
_MANY_SKIPPED = 10
_STEP_WHILE_SKIPPING = 3.0
"""A fast bar looks at its clock only every `miniters` items, so it seems to stop when they slow
down. The monitor thread resets that within 20 s, and ten of these steps outlast it."""


def _read_bar(heap: Heap, address: int) -> Bar | None:
    fields = heap.attributes(address)

    def number(name: str) -> float:
        return heap.real(fields.get(name, 0)) or 0.0

    count, total, last_step = number("n"), number("total"), number("last_print_t")
    if number("disable") or not number("start_t") or 0 < total <= count:
        return None
    # tqdm averages the time between redraws, but only if `smoothing` is on.
    average = heap.attributes(fields.get("_ema_dt", 0))
    steps = heap.integer(average.get("calls", 0)) or int(count - number("initial"))
    if steps < 1:
        return None
    recent = heap.real(average.get("last", 0)) or 0.0
    step = max((last_step - number("start_t")) / steps, recent)
    if number("miniters") > _MANY_SKIPPED:
        step = max(step, _STEP_WHILE_SKIPPING)
    name = f"tqdm bar at {count:,.0f}" + f" of {total:,.0f}" * bool(total)
    is_iterated = heap.type_name(fields.get("iterable", 0)) not in ("", "NoneType")
    return Bar(address, name, steps, step, last_step, is_iterated)


class Tqdm(Library):
    name = "tqdm"
    modules = ("tqdm",)
    traits = {"re-entrant": modules, "exit handler": ("tqdm._monitor.exit",)}

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        is_monitor = actor.caller and actor.caller.module == "tqdm._monitor"
        return ["harmless"] if is_monitor and actor.waits_in("threading", "wait") else []

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        is_monitor = actor.marks.get("harmless") is self
        return Wait("sleep", "waits to redraw progress bars", is_idle=True) if is_monitor else None

    def read_bars(self, heap: Heap) -> list[Bar]:
        # Every open bar is in one WeakSet, whatever its subclass.
        instances = heap.attribute(heap.member("tqdm.std", "tqdm"), "_instances")
        references = heap.items(heap.attribute(instances, "data"))[:_MOST_BARS]
        return list(filter(None, (_read_bar(heap, heap.referent(each)) for each in references)))
