"""The sentences on why a statement did not end a wait, and the fixes that follow from them."""

from typing import NamedTuple

from hangcheck.causes.finding import short_cause
from hangcheck.model import paths
from hangcheck.model.leads import Match, Need, Statement
from hangcheck.model.names import capital
from hangcheck.model.snapshot import Frame, PastEvent
from hangcheck.scene.actors import Actor
from hangcheck.scene.index import Scene, per_scene


class Goal(NamedTuple):
    """The wait from which a search has started, and the statement that would end it."""

    waiter: Actor
    need: Need
    supplier: Statement
    match: Match


def _call(statement: Statement) -> str:
    return "the top level" if statement.function == "<module>" else f"{statement.name}()"


def _purpose(goal: Goal, statement: Statement) -> str:
    """A sentence on what the statement is good for."""
    need, supplier = goal.need, goal.supplier
    file = need.file.rpartition("/")[2]
    if need.loop:
        ended = f"the loop at {paths.at(file, need.loop)}"
    elif need.expression == "self":
        ended = f"the wait at {paths.at(file, need.line)}"
    else:
        ended = f"the wait for `{need.expression}`"
    verb = "would end" if goal.match == "same name" else "may end"
    if statement is supplier:
        return f"`{statement.action}` {verb} {ended}."
    if statement.hands_on:
        return (
            f"This line hands `{statement.action}` on to be called, and "
            f"its `{supplier.action}` {verb} {ended}."
        )
    return f"`{statement.action}` leads to `{supplier.action}`, which {verb} {ended}."


def _way_round(statement: Statement) -> str:
    """The second half of a sentence, on how the function can get past the statement."""
    line, keyword = statement.bypasses[0].line, statement.bypasses[0].keyword
    if keyword == "except":
        return f"it runs only after an error, in the `except` at line {line}"
    if keyword in ("if", "case"):
        return f"it depends on the test at line {line}"
    return f"the `{keyword}` at line {line} comes first"


def _seen(statement: Statement, was_called: bool | None, has_run: bool | None) -> str:
    """What is known of whether a statement ran, as the first half of a sentence."""
    function, line = _call(statement), f"line {statement.line}"
    but = f"{function} was called, but" if was_called and function.endswith(")") else "But"
    if was_called is False:
        return f"But {function} has never been called"
    if has_run is False:
        return f"{but} {line} never ran"
    if has_run:
        when = "perhaps not this time" if statement.bypasses else "too early or on another object"
        return f"{capital(line)} has run, but {when}"
    if statement.bypasses:
        return f"{but} {line} may not have run"
    return f"{but} it has not ended this wait" if was_called else ""


def not_done(
    scene: Scene, goal: Goal, statement: Statement, was_called: bool | None, has_run: bool | None
) -> tuple[str, str]:
    """What was seen of a statement, and the fix if one follows."""
    seen = _seen(statement, was_called, has_run)
    if False in (was_called, has_run):  # A child that has ended may well have run it.
        seen += " in this process" if len(scene.processes) == 1 else " in any live process"
    if statement.bypasses and was_called is not False:
        seen += f": {_way_round(statement)}"
    sentences = [_purpose(goal, statement), seen and f"{seen}.", _ending(scene, statement)]
    fix = _fix_bypass(goal, statement) if was_called is not False else ""
    return " ".join(filter(None, sentences)), fix


def _is_users_own(goal: Goal, statement: Statement) -> bool:
    """Whether the user has written both the wait and the very statement that would end it."""
    frames = (frame for frame in goal.waiter.user_frames[:1] if frame.line == goal.need.line)
    is_sure = goal.match != "any" and statement is goal.supplier and not goal.need.loop
    return is_sure and not statement.module and any(f.file == goal.need.file for f in frames)


def _fix_bypass(goal: Goal, statement: Statement) -> str:
    # What is put or taken depends on the data, so a way round that may well be meant.
    is_signal = {"set", "release", "task_done", "set_result"}.intersection(goal.need.methods)
    if not (statement.bypasses and is_signal and _is_users_own(goal, statement)):
        return ""
    line, keyword = statement.bypasses[0].line, statement.bypasses[0].keyword
    place = paths.at(statement.file, line)
    if keyword not in ("return", "continue", "break"):
        return ""
    return f"Call `{statement.action}` before the `{keyword}` at {place} too, or from a `finally`."


def _ending(scene: Scene, statement: Statement) -> str:
    """A sentence on the latest thread to end, of those that began in or just above a function."""
    callers = [scene.snapshot.leads.statements[index] for index in statement.callers]
    for event in (event for event in reversed(_past(scene)) if event.what == "end"):
        for entry in (each for each in (statement, *callers) if _frame_in(event, each)):
            ago = max(0, scene.snapshot.time - event.time)
            return f"{event.actor}, which ran {_call(entry)}, ended {ago:.1f} s ago."
    return ""


def held_up(goal: Goal, statement: Statement, actor: Actor) -> str:
    return (
        f"{_purpose(goal, statement)} That code is at line {statement.line}, but {actor.title} "
        f"{actor.wait.text} here."
    )


@per_scene
def _past(scene: Scene) -> list[PastEvent]:
    events = [event for process in scene.snapshot.processes for event in process.past]
    deaths = (death for _, death in scene.deaths)
    events += [
        PastEvent("exception", d.name, d.time, d.frames, d.cause, is_fatal=True) for d in deaths
    ]
    return sorted(events, key=lambda event: event.time)


def _frame_in(event: PastEvent, statement: Statement) -> Frame | None:
    frames = (f for f in event.frames if statement.shares_function(f.file, f.name, f.line))
    return next(frames, None)


def is_in_past(scene: Scene, statement: Statement) -> bool:
    return any(_frame_in(event, statement) for event in _past(scene))


def failure_in(scene: Scene, statement: Statement) -> PastEvent | None:
    """The latest exception or cancellation that came out of a statement's function."""
    for event in (event for event in reversed(_past(scene)) if event.cause):
        frame = _frame_in(event, statement)
        # The outermost frame of a handled exception is the one that caught it, and went on.
        if frame and (event.is_fatal or frame is not event.frames[-1]):
            return event
    return None


def raised(goal: Goal, statement: Statement, failure: PastEvent) -> tuple[Frame, str, str]:
    """The line that an exception came out of, what that meant for the wait, and the fix."""
    frame = _frame_in(failure, statement)
    assert frame is not None
    what = short_cause(failure.cause) or "a cancellation"
    purpose = _purpose(goal, statement)
    why = f"This line raised {what}. {purpose} That code is at line {statement.line}."
    is_skipped = frame.line < statement.line and _is_users_own(goal, statement)
    is_signal = {"set", "release", "task_done"}.intersection(goal.need.methods)
    place = paths.at(statement.file, statement.line)
    fix = f"Move `{statement.action}` ({place}) into a `finally` around line {frame.line}."
    return frame, why, fix if is_skipped and is_signal else ""
