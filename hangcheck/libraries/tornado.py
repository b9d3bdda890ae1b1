"""Tornado's locks: `acquire` hands back a bare future, so only the caller's line tells of them."""

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.objects import object_wait
from hangcheck.scene.shapes import Shape
from hangcheck.scene.usage import sites_in
from hangcheck.scene.waits import Wait


class Tornado(Library):
    name = "Tornado"
    modules = ("tornado",)
    shapes = {
        "tornado.locks.Lock": Shape(held=True, wait="lock"),
        "tornado.locks.Semaphore": Shape(held=True, wait="semaphore"),
    }

    def refine(self, scene: Scene, actor: Actor) -> Wait | None:
        if not actor.task or actor.wait.kind != "future" or not (frame := actor.user_frame):
            return None
        sites = (s for s in sites_in(scene, frame) if (s.method, s.line) == ("acquire", frame.line))
        keys = [frame.refs.get(site.target, 0) for site in sites]
        if entry := actor.calls_into("tornado.locks", "__aenter__"):
            keys = [entry.refs.get("self", 0)]
        for key in keys:
            if actor.obj(key).type in self.shapes and (kind := actor.shape(key).wait):
                return object_wait(scene, actor, kind, key)
        return None
