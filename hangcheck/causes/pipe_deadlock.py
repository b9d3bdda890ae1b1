"""pipe-deadlock: a full pipe that no one drains, or an end of file that never comes.

    child = subprocess.Popen(["yes"], stdout=subprocess.PIPE)
    child.wait()

The witness is a blocked writer or reader, and whoever has the other end and does not serve it.
"""

from hangcheck.causes.finding import Finding, forked_at, is_own_wait, listed, own_line, waits
from hangcheck.graph import reach
from hangcheck.graph.sets import StuckSet
from hangcheck.graph.walks import all_edges, follow
from hangcheck.model.names import capital
from hangcheck.scene.actors import Actor


def find(stuck: StuckSet, ends: list[Actor]) -> Finding | None:
    for actor in (*stuck.chain, *stuck.others):
        wait = actor.wait
        if wait.kind == "write" and not any(_will_read(each, actor) for each in wait.blocked_by):
            return _full(stuck, actor)
    for actor in (actor for actor in stuck.chain if actor.wait.relation == "full pipe"):
        summary = f"{waits(actor)}, and does not read its output. A full pipe blocks the child."
        end = "a full pipe, which this very thread would read"
        return Finding("pipe-deadlock", summary, [actor], _communicate(actor), end=end)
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
        why = (
            "No one reads that pipe." if wait.descriptor else "Most likely no one reads that pipe."
        )
    is_child_stream = not wait.descriptor or (
        wait.descriptor.kind == "pipe" and wait.descriptor.path
    )
    # The line to change is the one that waits instead of reading.
    blames_reader = reader and reader.user_frame and reader.wait.kind != "write"
    return Finding(
        "pipe-deadlock",
        f"{waits(writer)}. {why}",
        [reader, writer] if reader and blames_reader else [writer, *wait.blocked_by[:1]],
        (_communicate if is_child_stream else _read_meanwhile)(reader or writer),
        end="" if reader else "a reader that is not reading",
    )


def _communicate(parent: Actor) -> str:
    if not is_own_wait(parent):
        return ""  # The pipes are a package's, and so is the way in which they are read.
    return (
        f"In place of the call at {own_line(parent)}, use communicate() or subprocess.run(), which "
        "read and write all pipes at once. Or send the child's output to a file."
    )


def _read_meanwhile(reader: Actor) -> str:
    line = own_line(reader)
    return line and f"Read while the other side writes: before the call at {line}, or in a thread."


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
    fork = forked_at(writer)
    return Finding(
        "pipe-deadlock",
        f"{waits(reader)}. Its parent has closed the writing end, but process "
        f"{writer.process.pid} was forked while that was open, and still has a copy.",
        [reader, *wait.blocked_by],
        f'Close the copy in the process forked at {fork}, or start that with get_context("spawn").'
        if fork
        else "",
        blame=fork,
    )


def _no_end(stuck: StuckSet, reader: Actor) -> Finding | None:
    writers = reader.wait.blocked_by
    line = next(filter(None, map(own_line, (reader, *stuck.path(reader), *writers))), "")
    if writers and all(_was_left_behind(stuck, writer, reader) for writer in writers):
        names = listed(f"{writer.process.pid} ({writer.process.name})" for writer in writers)
        why = (
            f"The pipe's original writer has ended, but left process {names} behind with "
            "the writing end."
        )
        fix = (
            f"Start process {names} with stdout and stderr set to DEVNULL, or wait at {line} for "
            "the child instead of the end of file."
        )
    elif not writers and not _has_writing_peer(stuck, reader):
        why = "The only writing end still open is in this very process."
        fix = (
            f"Before the call at {line}, close this process's own copy of the writing end, once it "
            "has been handed on or all is written."
        )
    elif reader in follow(writers, all_edges) and not stuck.graph.can_move(reader):
        why = f"{capital(writers[0].title)} holds the writing end, and {writers[0].wait.text}."
        fix = (
            f"Before the wait at {line}, flush what was written, or close the writing end in every "
            "process that has a copy."
        )
    else:
        return None
    return Finding("pipe-deadlock", f"{waits(reader)}. {why}", [reader, *writers], line and fix)


def _was_left_behind(stuck: StuckSet, writer: Actor, reader: Actor) -> bool:
    process, scene = writer.process, stuck.scene
    is_orphan = process.ppid not in scene.processes and process is not stuck.snapshot.processes[0]
    return is_orphan and all(member is not process for member in scene.family(reader.process))


def _has_writing_peer(stuck: StuckSet, reader: Actor) -> bool:
    peers = (peer for peer in stuck.scene.peers(reader) if peer is not reader and peer.user_frame)
    return any(stuck.graph.can_move(p) and not reach.is_bystander(p, reader) for p in peers)
