"""eventlet: its green threads, and their semaphores, queues, events and pools."""

from hangcheck.scene.calls import Call
from hangcheck.scene.schedulers import Scheduler
from hangcheck.scene.shapes import Shape

_READS = ("_recv_loop", "accept")


class Eventlet(Scheduler):
    name = "eventlet"
    modules = ("eventlet",)
    traits = {"machinery": modules, "varies": modules, "pauses": ("eventlet.greenthread.sleep",)}
    hub = "eventlet.hubs"
    loop = "eventlet's hub"
    unblock = (
        "Call eventlet.monkey_patch() before any other import, or use eventlet's own locks and "
        "queues: this one blocks every green thread."
    )
    loop_frame = ("eventlet.hubs.hub", "run")
    calls = {
        ("eventlet.greenthread", "sleep"): Call("sleep"),
        ("eventlet.greenthread", "wait"): Call("join"),
        ("eventlet.greenpool", "waitall"): Call("join"),
        ("eventlet.greenpool", "spawn"): Call("semaphore", name="the pool"),
        ("eventlet.greenpool", "spawn_n"): Call("semaphore", name="the pool"),
        ("eventlet.semaphore", "acquire"): Call("lock"),
        ("eventlet.event", "wait"): Call("event"),
        ("eventlet.queue", "get"): Call("get"),
        ("eventlet.queue", "put"): Call("put"),
        ("eventlet.queue", "join"): Call("drain"),
        ("eventlet.pools", "get"): Call("stock", name="a pool"),
        **{("eventlet.greenio", name): Call("read") for name in _READS},
        ("eventlet.greenio", "_send_loop"): Call("write"),
    }
    shapes = {
        "eventlet.GreenThread": Shape(member=True),
        "eventlet.Semaphore": Shape("counter", held=True, wait="semaphore"),
        "eventlet.Lock": Shape(held=True, wait="lock"),
        "eventlet.Event": Shape(),
        "eventlet.LightQueue": Shape("maxsize unfinished_tasks", queue=True),
        "eventlet.GreenPool": Shape(holders="coroutines_running"),
        "eventlet.GreenSocket": Shape("fd", plain=True),
        "eventlet.HttpProtocol": Shape("connection", plain=True),
    }
