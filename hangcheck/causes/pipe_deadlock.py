"""pipe-deadlock: a full pipe that no one drains, or an end of file that never comes.

    child = subprocess.Popen(["yes"], stdout=subprocess.PIPE)
    child.wait()

The witness is a blocked writer or reader, and whoever has the other end and does not serve it.
"""

from hangcheck.causes.finding import Finding, forked_at, listed, waits
from hangcheck.graph import reach
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.walks import all_edges, follow
from hangcheck.model.names import capital
from hangcheck.scene.actors import Actor

_COMMUNICATE = (
    "Use communicate() or subprocess.run(), which read and write all pipes at once, or send the "
    "output to a file."
)
_READ_MEANWHILE = (
    "Read while the other side writes: receive before joining or sending more, or read in a thread."
)


def find(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    for actor in (*stuck.chain, *stuck.others):
        wait = actor.wait
        if wait.kind == "write" and not any(_will_read(each, actor) for each in wait.blocked_by):
            return _full(stuck, actor)
    for actor in (actor for actor in stuck.chain if actor.wait.relation == "full pipe"):
        summary = f"{waits(actor)}, and does not read its output. A full pipe holds that up."
        end = "a full pipe, which this very thread would read"
        return Finding("pipe-deadlock", summary, [actor], _COMMUNICATE, end=end)
    readers = [actor for actor in stuck.chain if actor.wait.kind == "read"]
    inherited = next(filter(None, (_end_kept_by_fork(stuck, reader) for reader in readers)), None)
    return inherited or next(filter(None, (_no_end(stuck, each) for each in readers[::-1])), None)


def _will_read(reader: Actor, writer: Actor) -> bool:
    """Whether a reader is only late: it waits for nothing but time or the outside."""
    wait = reader.wait
    if wait.descriptor and writer.process.pid in wait.descriptor.writers:
        return False  # The peer that it waits for is this very writer.
    return wait.kind in ("running", "outside") or (wait.kind == "sleep" and not reader.loop_frame)


def _full(stuck: StuckSet, writer: Actor) -> Finding:
    wait, reader = writer.wait, _would_be_reader(stuck, writer)
    if reader:
        why = f"{capital(reader.title)} could read it, but {reader.wait.text}."
    else:
        why = "No one reads it." if wait.descriptor else "Most likely no one reads that pipe."
    is_child_stream = not wait.descriptor or (
        wait.descriptor.kind == "pipe" and wait.descriptor.path
    )
    # The line to change is the one that waits instead of reading.
    blames_reader = reader and reader.user_frame and reader.wait.kind != "write"
    return Finding(
        "pipe-deadlock",
        f"{waits(writer)}. {why}",
        [reader, writer] if reader and blames_reader else [writer, *wait.blocked_by[:1]],
        _COMMUNICATE if is_child_stream else _READ_MEANWHILE,
        end="" if reader else "a reader that is not reading",
    )


def _would_be_reader(stuck: StuckSet, writer: Actor) -> Actor | None:
    """The kernel names only the reading process. Within that, this is the likeliest actor."""
    mains, identity = writer.wait.blocked_by, writer.wait.resource.identity
    pids = {main.process.pid for main in mains}
    also_writing = [main for main in mains if main.wait.resource.identity == identity]
    awaiting_writer = [actor for actor in stuck.path(writer) if actor.process.pid in pids]
    readers = also_writing + awaiting_writer + mains
    return next((reader for reader in readers if reader.user_frame), next(iter(readers), None))


def _end_kept_by_fork(stuck: StuckSet, reader: Actor) -> Finding | None:
    """A command's input has been closed by its parent, but not by those forked from that since."""
    wait, command = reader.wait, reader.process
    if (
        command.forked
        or not wait.blocked_by
        or not wait.descriptor
        or wait.descriptor.path != "stdin"
    ):
        return None
    copies, writer = [each.process for each in wait.blocked_by], wait.blocked_by[0]
    if not all(
        p.forked and p.ppid == command.ppid and p.started >= command.started for p in copies
    ):
        return None
    if not writer.frames or stuck.graph.can_move(writer):
        return None
    return Finding(
        "pipe-deadlock",
        f"{waits(reader)}. Its parent has closed the writing end, but process "
        f"{writer.process.pid} was forked while that was open, and still has a copy.",
        [reader, *wait.blocked_by],
        'Close the copy in the forked process, or start that with get_context("spawn").',
        blame=forked_at(writer),
    )


def _no_end(stuck: StuckSet, reader: Actor) -> Finding | None:
    writers = reader.wait.blocked_by
    if writers and all(_was_left_behind(stuck, writer, reader) for writer in writers):
        names = listed(f"{writer.process.pid} ({writer.process.name})" for writer in writers)
        why = (
            f"The process that it was made for has ended, but left process {names} behind with "
            "the writing end."
        )
        fix = (
            "Start the background process with stdout and stderr set to DEVNULL, or wait for the "
            "child instead of the end of file."
        )
    elif not writers and not _has_writing_peer(stuck, reader):
        why = "The only writing end still open is in this very process."
        fix = (
            "Close this process's own copy of the writing end once it has been handed on, or once "
            "all is written."
        )
    elif reader in follow(writers, all_edges) and not stuck.graph.can_move(reader):
        why = f"{capital(writers[0].title)} holds the writing end, and {writers[0].wait.text}."
        fix = (
            "Close the writing end, in every process that has a copy, before waiting; flush what "
            "was written."
        )
    else:
        return None
    return Finding("pipe-deadlock", f"{waits(reader)}. {why}", [reader, *writers], fix)


def _was_left_behind(stuck: StuckSet, writer: Actor, reader: Actor) -> bool:
    process, scene = writer.process, stuck.scene
    is_orphan = process.ppid not in scene.processes and process is not stuck.snapshot.processes[0]
    return is_orphan and all(member is not process for member in scene.family(reader.process))


def _has_writing_peer(stuck: StuckSet, reader: Actor) -> bool:
    peers = (peer for peer in stuck.scene.peers(reader) if peer is not reader and peer.user_frame)
    return any(stuck.graph.can_move(p) and not reach.is_bystander(p, reader) for p in peers)
