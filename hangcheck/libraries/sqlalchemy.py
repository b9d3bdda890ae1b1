"""SQLAlchemy: the way from a session to the driver's connection."""

from hangcheck.model.snapshot import Obj
from hangcheck.scene.library import Library
from hangcheck.scene.shapes import Heap, Shape


def _read_connections(heap: Heap, transaction: int, obj: Obj) -> None:
    entries = heap.items(heap.attribute(transaction, "_connections"))
    obj.links["connections"] = [each for entry in entries for each in heap.items(entry)[:1]]


class Sqlalchemy(Library):
    name = "SQLAlchemy"
    modules = ("sqlalchemy",)
    traits = {"runs SQL": ("sqlalchemy.do_execute",)}
    shapes = {
        "sqlalchemy.Session": Shape("_transaction", plain=True),
        "sqlalchemy.SessionTransaction": Shape(plain=True, read=_read_connections),
        "sqlalchemy.Connection": Shape("_dbapi_connection", plain=True),
        "sqlalchemy._ConnectionFairy": Shape("dbapi_connection", plain=True),
    }
    cures = {
        "pool-starvation": (
            "Take one connection at a time, in the function that uses it, with `with "
            "engine.connect()` or `with Session()`. Do not keep one while waiting for a thread or "
            "for a second connection. A larger pool only puts it off."
        )
    }
