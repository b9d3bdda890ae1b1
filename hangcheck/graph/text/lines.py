"""What the source line of a thread's innermost frame says that it waits for."""

import re

from hangcheck.graph.text import symbols
from hangcheck.model.snapshot import Frame
from hangcheck.scene.actors import Actor, package
from hangcheck.scene.index import Scene, per_scene
from hangcheck.scene.kernel import child_wait
from hangcheck.scene.usage import last_name
from hangcheck.scene.waits import Resource, Wait, listener_wait, outside_wait

_WITH = re.compile(r"\s*(?:async )?with ([\w.\[\], ]+):")
_ACQUIRE = re.compile(r"([\w.\[\]]+)\.acquire\(\s*\)")
_SEARCH = r"(?:full)?match|search|subn?|find(?:all|iter)"
_LOCK_SYMBOLS = ".*(?:acquire_timed|lock_PyThread_acquire_lock|rlock_acquire)"
_MOST_NESTED = 16


def wait_by_line(scene: Scene, actor: Actor) -> Wait | None:
    if not actor.frames:
        return None if actor.is_main else Wait("native", "is in native code", is_idle=True)
    wait = lock_on_line(scene, actor) or _call_on_line(scene, actor, actor.frames[0].source)
    if wait is None and symbols.calls(actor, _LOCK_SYMBOLS):
        wait = named_lock_wait(scene, actor)
    if wait:
        wait.basis = "text"
    return wait


def lock_on_line(scene: Scene, actor: Actor) -> Wait | None:
    """A frame that stays at `with name:` is blocked there, whatever its function is called."""
    top, caller = actor.frames[0], actor.caller
    if top.name in ("__enter__", "acquire") and actor.waiting_frames and caller:
        return named_lock_wait(scene, actor, _lock_taken_by(caller))
    expression = _lock_taken_by(top)
    return named_lock_wait(scene, actor, expression) if expression else None


def _lock_taken_by(frame: Frame) -> str:
    found = _WITH.match(frame.source) or _ACQUIRE.search(frame.source)
    return found[1].split(",")[-1].strip() if found else ""


def _call_on_line(scene: Scene, actor: Actor, line: str) -> Wait | None:
    if re.search(r"os\.wait(pid)?\(", line):
        return child_wait(scene, actor)
    if re.search(r"\bsleep\(", line):
        return Wait("sleep", "sleeps")
    if re.search(r"\binput\(|stdin\.read", line):
        return outside_wait("waits for input", "terminal", is_idle=True)
    if re.search(r"\.accept\(", line):
        return listener_wait("waits for a client")
    if re.search(r"\.recv(_into|from)?\(", line):
        return outside_wait("waits for a socket's peer")
    if re.search(r"signal\.(pause|sigwait)\(", line):
        return Wait("signal", "waits for a signal")
    return None


def named_lock_wait(scene: Scene, actor: Actor, expression: str = "") -> Wait:
    """The holder is whoever is inside a `with` block on the same name, if the source is at hand."""
    pid, name = actor.process.pid, last_name(expression)
    # One lock may go by several names, so whoever waits for a lock inside another may hold it.
    nested = [peer for peer in _nested_waiters(scene, pid) if peer is not actor]
    holders = _inside_block_on(scene, pid, name) or nested
    holders = [peer for peer in holders if peer is not actor] or holders
    lock = Resource(
        f"the lock `{expression}`" if expression else "a lock", 0, (pid, name), expression
    )
    return Wait("lock", f"waits for {lock.name}", lock, holders, basis="text")


@per_scene
def _inside_block_on(scene: Scene, pid: int, name: str) -> list[Actor]:
    return [actor for actor in scene.by_process[pid] if name in _entered(scene, actor)]


@per_scene
def _nested_waiters(scene: Scene, pid: int) -> list[Actor]:
    waiters = (a for a in scene.by_process[pid] if a.frames and _lock_taken_by(a.frames[0]))
    return [actor for actor in waiters if _entered(scene, actor)][:_MOST_NESTED]


def _entered(scene: Scene, actor: Actor) -> list[str]:
    """What the `with` blocks around the lines of the user's frames have entered, by indentation."""
    found: list[str] = []
    for frame in actor.user_frames:
        lines = scene.snapshot.sources.get(frame.file, {})
        indent, number = _indent(lines.get(frame.line, "")), frame.line - 1
        while indent and number in lines:
            line, number = lines[number], number - 1
            if line.strip() and _indent(line) < indent:
                if line.lstrip().startswith(("def ", "async def ")):
                    break
                indent = _indent(line)
                if match := _WITH.match(line):
                    found += [last_name(name.strip()) for name in match[1].split(",")]
    return found


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def searches(frame: Frame) -> bool:
    """Whether a frame is in one call of a regular expression, which keeps the GIL to its end."""
    is_engine = package(frame) in ("re", "regex") and re.fullmatch(f"{_SEARCH}|split", frame.name)
    return bool(is_engine or re.search(rf"\.(?:{_SEARCH})\(", frame.source))


def source_of(scene: Scene, file: str, first: int, last: int) -> str:
    lines = scene.snapshot.sources.get(file, {})
    return " ".join(lines.get(number, "") for number in range(first, last + 1))
