"""Continue a stopped child after telling it to end, since it handles no signal until then."""

from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import Hang
from hangcheck.experiments.cure.source import last_name

NAME = "SIGCONT after the signal"
KINDS = ("stopped",)
_ENDING = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT")


def propose(hang: Hang) -> Iterator[Draft]:
    is_popen = any(stack.runs_in("subprocess") for stack in hang.stacks)
    for call in hang.calls("terminate", "send_signal", "kill", "killpg"):
        source, arguments = call.source, call.node.args
        if call.method != "terminate" and not (arguments and last_name(arguments[-1]) in _ENDING):
            continue
        draft = Draft(source, f"send SIGCONT after the signal of line {call.node.lineno}")
        if arguments:
            function, target = source.text(call.function), list(map(source.text, arguments[:-1]))
        elif is_popen:
            function, target = f"{call.receiver}.send_signal", []
        else:
            function, target = draft.imported("os.kill"), [f"{call.receiver}.pid"]
        words = ", ".join([*target, draft.imported("signal.SIGCONT")])
        draft.add_after(call.statement, f"{function}({words})")
        yield draft
