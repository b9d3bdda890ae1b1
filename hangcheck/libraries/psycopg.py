"""psycopg 2 and 3: a statement that waits, and the program's other open transactions."""

import re
import struct
from dataclasses import replace

from hangcheck.model.diagnosis import Kind
from hangcheck.model.snapshot import Obj
from hangcheck.scene import databases
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.shapes import Heap, Shape
from hangcheck.scene.waits import Resource, Wait

_THREE, _TWO = "psycopg.BaseConnection", "psycopg2.connection"
_BEGUN = 2  # psycopg2.extensions.STATUS_BEGIN
_READY = re.compile(rb"Z\0\0\0\x05([ITE])$")
_PGCONN_BYTES = 1400


def _last_status(heap: Heap, pgconn: int) -> bytes:
    """The status in the server's last ReadyForQuery, which still ends libpq's input buffer.

    PGconn differs in each release, so the buffer is found by its shape: a pointer, its size, and
    three offsets that are equal once all is read.
    """
    data = heap.read(pgconn, _PGCONN_BYTES)
    for at in range(0, len(data) - 24, 8):
        buffer, size, start, cursor, end = struct.unpack_from("Qiiii", data, at)
        if size >= 8192 and 6 <= start == cursor == end <= size:
            if found := _READY.match(heap.read(buffer + end - 6, 6)):
                return found[1]
    return b""


def _read_three(heap: Heap, connection: int, obj: Obj) -> None:
    part = heap.native_part(heap.attribute(connection, "pgconn"))[:16]
    pointers = (pointer for (pointer,) in struct.iter_unpack("Q", part))
    status = next(filter(None, (_last_status(heap, each) for each in pointers)), b"")
    obj.values["open"] = int(status in (b"T", b"E"))


def _read_two(heap: Heap, connection: int, obj: Obj) -> None:
    obj.values["open"] = int(heap.number(connection, "status") == _BEGUN)
    # The connection's mutex comes first in its struct, and is held during a statement.
    obj.values["busy"] = int(any(heap.native_part(connection)[:4]))


def _is_idle_in_transaction(obj: Obj) -> bool:
    is_open = obj.type in (_THREE, _TWO) and obj.values.get("open")
    return bool(is_open) and not obj.values.get("busy")


def _connection_in_use(actor: Actor) -> int:
    """The connection on which an actor runs a statement; 0 if it runs none."""
    if frame := actor.calls_into("psycopg", "wait"):
        return frame.refs.get("self", 0)
    keys = actor.used_objects if actor.syscall and actor.syscall.call == "poll" else []
    return next((k for k in keys if actor.obj(k).type == _TWO and actor.obj(k).values["busy"]), 0)


def _server_waits(scene: Scene, wait: Wait) -> bool | None:
    """Whether the server's process says in its title that it waits; None if it is out of sight."""
    pids = wait.descriptor.writers if wait.descriptor else []
    titles = [" ".join(scene.processes[pid].argv).split() for pid in pids if pid in scene.processes]
    return any(title[-1:] == ["waiting"] for title in titles) if titles else None


class Psycopg(Library):
    name = "psycopg"
    modules = ("psycopg", "psycopg_pool", "psycopg2")
    native = "/_psycopg"
    traits = {"runs SQL": ("psycopg.execute",)}
    shapes = {
        _THREE: Shape(plain=True, read=_read_three),
        _TWO: Shape(plain=True, read=_read_two),
        "psycopg.BaseCursor": Shape("_conn", plain=True),
        "psycopg2.cursor": Shape("connection", plain=True),
    }
    cures = {
        "self-deadlock": databases.COMMIT,
        "lock-cycle": databases.COMMIT,
        "abandoned-lock": databases.COMMIT,
        "pool-starvation": (
            "Give each connection back before asking for another: `with pool.connection()`, and "
            "pass it on to the functions inside."
        ),
    }

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        wait = actor.wait
        if wait.kind not in ("read", "outside") or not (own := _connection_in_use(actor)):
            return None
        name = databases.connections(actor, lambda obj: obj is actor.obj(own)).get(own)
        text = f"waits for PostgreSQL{databases.statement(actor)}" + (
            f" on `{name}`" if name else ""
        )
        others = [
            (other, name)
            for other, key, name in databases.keepers(scene, _is_idle_in_transaction)
            if key != _connection_in_use(other) and (other.process, key) != (actor.process, own)
        ]
        notes = [
            f"A transaction is open on {f'`{name}`' if name else 'another connection'}, which "
            f"{other.title} has{other.where}."
            for other, name in others[:3]
        ]
        if not (server_waits := _server_waits(scene, wait)) or not others:
            notes = notes if server_waits is None else []
            return replace(wait, kind="outside", text=text, blocked_by=[], notes=notes)
        holders = list(dict.fromkeys(other for other, _ in others))
        holders = [holder for holder in holders if holder is not actor] or holders
        notes.append("The server's process shows that it waits for a lock.")
        return Wait("lock", text, Resource("a database lock", identity=own), holders, notes=notes)

    def fix(self, actor: Actor, kind: Kind) -> str:
        if kind == "external-wait" and actor.wait.library is self:
            seen = (
                f"If it waits for that transaction: {databases.COMMIT} " if actor.wait.notes else ""
            )
            return f"{seen}pg_blocking_pids() names who blocks it; lock_timeout sets a limit."
        is_own = actor.wait.library is self or actor.wait.kind == "stock"
        return super().fix(actor, kind) if is_own else ""
