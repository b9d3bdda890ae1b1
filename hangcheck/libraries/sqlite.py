"""sqlite3: its busy handler sleeps and tries again, for as long as the connection's timeout."""

import sys
import zlib

from hangcheck.model.diagnosis import Kind
from hangcheck.model.snapshot import Obj
from hangcheck.scene import databases
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.shapes import Heap, Shape
from hangcheck.scene.waits import Resource, Wait, outside_wait

_CONNECTION = "sqlite3.Connection"
_METHODS = ("execute", "executemany", "executescript", "commit", "backup")


def _read_changes(heap: Heap, connection: int, obj: Obj) -> None:
    """The struct begins with SQLite's own, whose counts of changed rows lie within these bytes."""
    database = int.from_bytes(heap.native_part(connection)[:8], sys.byteorder)
    obj.values["changes"] = zlib.crc32(heap.read(database + 112, 24)) if database else 0


def _is_connection(obj: Obj) -> bool:
    return obj.type == _CONNECTION


def _is_in_busy_handler(actor: Actor) -> bool:
    if not actor.syscall or actor.syscall.call != "sleep":
        return False
    top = actor.frames[0]
    if not top.calls:  # Leaving `with connection:` commits, and calls nothing by name.
        return any(_is_connection(actor.obj(key)) for key in top.refs.values())
    return "time.sleep" not in top.calls and any(name.startswith("sqlite3.") for name in top.calls)


def _holders(scene: Scene, actor: Actor, paths: set[str]) -> dict[Actor, str]:
    """Who has another connection in a process that has the file locked, with its name there."""
    own = databases.connections(actor, _is_connection)
    found = {
        other: name
        for other, key, name in databases.keepers(scene, _is_connection)
        if not paths.isdisjoint(other.process.locked.values()) and not _is_in_busy_handler(other)
        if other.process is not actor.process or key not in own
    }
    if not found and len(own) > 1 and actor.process.locked:
        return {actor: list(own.values())[-1]}
    return found


class Sqlite(Library):
    name = "SQLite"
    modules = ("sqlite3",)
    native = "/_sqlite3|/libsqlite3"
    traits = {"polls": [f"sqlite3.{method}" for method in _METHODS]}
    shapes = {
        _CONNECTION: Shape(plain=True, read=_read_changes),
        "sqlite3.Cursor": Shape("connection", plain=True),
    }

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        if not _is_in_busy_handler(actor):
            return None
        text = f"polls for SQLite's lock{databases.statement(actor)}"
        paths = {*actor.process.locked.values(), *actor.process.locked_out.values()}
        if not (holders := _holders(scene, actor, paths)):
            return outside_wait(f"{text}, whose holder was not found", "file")
        notes = [
            f"The database is locked by process {holder.process.pid}, where {holder.title} has "
            f"{f'the connection `{name}`' if name else 'another connection'}{holder.where}."
            for holder, name in list(holders.items())[:3]
        ]
        lock = Resource("SQLite's lock", identity=min(paths))
        return Wait("file-lock", text, lock, list(holders), notes=notes)

    def fix(self, actor: Actor, kind: Kind) -> str:
        if actor.wait.library is not self or kind == "external-wait":
            return ""
        return (
            "Commit on the other connection, or read its cursor to the end, before this one "
            "writes; or do both on one connection."
        )
