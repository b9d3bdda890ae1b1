"""mpi4py. It has no Python frames, and MPI's waits spin at full CPU, which is not progress."""

import re

from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene
from hangcheck.scene.library import Library
from hangcheck.scene.waits import Resource, Wait, collective_wait

_BLOCKING = re.compile(
    r"mpi4py\.MPI\.\w+\.(barrier|bcast|(?:all)?reduce|(?:all)?gatherv?|scatterv?|alltoall[vw]?"
    r"|reduce_scatter\w*|(?:ex)?scan|s?send|recv|sendrecv\w*|m?probe|wait\w*|split|dup|fence)$",
    re.IGNORECASE,
)
_CHAINED = re.compile(r"\?\.(Wait\w*|Barrier|Bcast|Allreduce|Allgatherv?|Alltoall[vw]?)$")
"""On the result of another call, only a name that is MPI's alone tells."""
_NATIVE = re.compile(r"^P?MPI_(\w+)")


class Mpi(Library):
    name = "MPI"
    modules = ("mpi4py",)
    native = r"/libmpi(ch|_\w+)?\.so"  # Debian's MPICH and Cray's MPI have names of their own.
    threads = "a thread of MPI"
    traits = {
        "spins": modules,
        "collective symbol": (r"^P?MPI_(?!Init|Final|Comm_(?:rank|size))", "^ompi_coll"),
    }

    def wait(self, scene: Scene, actor: Actor) -> Wait | None:
        if actor.thread is None or self.name not in actor.process.libraries:
            return None
        if not actor.frames:
            text = "has finished, and waits for the other ranks"
            is_finalising = actor.is_main and actor.process.python
            return (
                Wait("native", text, Resource(owner=self.name), spins=True)
                if is_finalising
                else None
            )
        calls = [p.match(call) for call in actor.frames[0].calls for p in (_BLOCKING, _CHAINED)]
        calls += map(_NATIVE.match, actor.native_frames)
        name = next((found[1] for found in calls if found), "")
        if not name or (actor.syscall and actor.syscall.call in ("read", "write")):
            return None
        wait = collective_wait(name, self.name, name.lower() in ("send", "ssend", "recv"))
        wait.spins = True
        return wait
