"""Clients of servers. The general rules find their waits, so they only need names and advice."""

from collections.abc import Iterable

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library, Mark
from hangcheck.scene.shapes import Shape

_CLIENTS = """
    MySQLdb OpenSSL amqp botocore cassandra docker elasticsearch ftplib http.client httpcore httplib
    httplib2 httpx imaplib kafka kazoo ldap3 mysql paramiko pg8000 pika poplib psycopg psycopg2
    py4j pymongo pymysql redis requests serial smtplib telnetlib urllib urllib3 websocket
    websockets xmlrpc zmq
"""
_NETWORK_SYMBOLS = """
    SSL_ BIO_ ssl3?_ gnutls_ PQ pq[A-Z_] [Cc]url_ mysql_ vio_ my_net_read ldap_ OCI SQL[A-Z]
    zmq_(?:msg_recv|recv)
"""


class Clients(Library):
    """A pasted dump does not show a socket, so it is known by the package that reads it."""

    name = "network clients"
    traits = {
        "client": _CLIENTS.split(),
        "database driver": (
            "sqlalchemy.engine", "django.db.backends", "psycopg", "psycopg2", "MySQLdb"
        ),
        "answered": ("paramiko", "cassandra", "kazoo"),
        "network symbol": _NETWORK_SYMBOLS.split(),
    }  # fmt: skip


class Httpx(Library):
    name = "httpx"
    modules = ("httpx", "httpcore")
    cures = {
        "pool-starvation": (
            "Close each streamed response before the next request: `with client.stream(...)`, or "
            "response.close(). Higher httpx.Limits only put it off."
        )
    }


class Aiohttp(Library):
    name = "aiohttp"
    modules = ("aiohttp",)
    shapes = {
        "aiohttp.StreamReader": Shape("_protocol", plain=True),
        "aiohttp.DataQueue": Shape("_protocol", plain=True),
    }
    cures = {
        "pool-starvation": (
            "Release each response before asking for more: `async with session.get(...)`, or "
            "`await response.read()` or response.release(). A higher limit only puts it off."
        )
    }

    def marks(self, scene: Scene, actor: Actor) -> Iterable[Mark]:
        return ["serving"] if actor.runs_in("aiohttp.web_protocol", "_handle_request") else []
