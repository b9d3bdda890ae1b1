"""Web requests: WSGI and ASGI under any server, and the frameworks that use neither.

A request is named by its method and its route. The query, the headers and the body are never read.
"""

import re

from hangcheck.model.snapshot import Request
from hangcheck.scene.library import Library
from hangcheck.scene.shapes import Heap

_WORD = re.compile(r"[A-Za-z_.-]{0,24}|v\d")
_DJANGO = "django.core.handlers.base"
_AIOHTTP = "aiohttp.web_protocol._handle_request"
_TORNADO = "tornado.web._execute"
_STANDARD = "http.server.handle_one_request"


def _without_values(path: str) -> str:
    """Where the route is not known, any part of the path that is no plain word may be private."""
    parts = path.partition("?")[0].split("/")
    return "/".join(part if _WORD.fullmatch(part) else "*" for part in parts)


def _follow(heap: Heap, address: int, attributes: str) -> int:
    for name in attributes.split("."):
        address = heap.attribute(address, name)
    return address


def _name(request: Request, method: str, path: str, route: str = "") -> None:
    if method and (route or not request.name):
        request.name = f"{method} {route or _without_values(path) or '/'}"


def _read_wsgi(heap: Heap, environ: int, request: Request) -> None:
    method, path = (heap.text(heap.entry(environ, key)) for key in ("REQUEST_METHOD", "PATH_INFO"))
    rule = _follow(heap, heap.entry(environ, "werkzeug.request"), "url_rule.rule")
    _name(request, method, path, heap.text(rule))


def _read_asgi(heap: Heap, scope: int, request: Request) -> None:
    sort, method, path = (heap.text(heap.entry(scope, key)) for key in ("type", "method", "path"))
    if sort in ("http", "websocket"):
        route = heap.text(heap.attribute(heap.entry(scope, "route"), "path"))
        _name(request, method or "WEBSOCKET", path, route)
        request.key = request.key or heap.entry(scope, "headers")  # A copied scope keeps these.
        request.is_stream |= sort == "websocket"


class Web(Library):
    name = "web servers"
    traits = {
        "request variable": ("environ", "scope"),
        "has request": (
            f"{_DJANGO}._get_response", f"{_DJANGO}._get_response_async", _AIOHTTP, _TORNADO,
            _STANDARD,
        ),
        "serves": ("aiohttp.web", "daphne", "granian", "hypercorn", "waitress", "gevent.server"),
        "passes request on": ("starlette.middleware.call_next", "starlette.middleware.body_stream"),
        "standing worker": ("waitress.task.handler_thread", "cheroot.workers.threadpool.run"),
        "awaits client": (
            "aiohttp.web_ws", "aiohttp.web_request", "aiohttp.http_writer", "starlette.requests",
            "starlette.websockets", "starlette.responses.listen_for_disconnect",
            "django.core.handlers.asgi.listen_for_disconnect", "hypercorn.protocol",
            "tornado.websocket",
        ),
    }  # fmt: skip

    def read_request(
        self, heap: Heap, function: str, variables: dict[str, int], request: Request
    ) -> None:
        def text(variable: str, attributes: str) -> str:
            return heap.text(_follow(heap, variables.get(variable, 0), attributes))

        _read_wsgi(heap, variables.get("environ", 0), request)
        _read_asgi(heap, variables.get("scope", 0), request)
        if function.startswith(_DJANGO) and (route := text("request", "resolver_match.route")):
            _name(request, text("request", "method"), "", f"/{route}")
        elif function == _AIOHTTP:
            route = text("request", "_match_info._route._resource._formatter")
            path = text("request", "_match_info._route._resource._path")
            _name(request, text("request", "_method"), "*", route or path)
        elif function == _TORNADO:
            _name(request, text("self", "request.method"), text("self", "request.path"))
        elif function == _STANDARD and "method" in variables:  # Before that, it awaits a request.
            _name(request, text("self", "command"), text("self", "path"))
