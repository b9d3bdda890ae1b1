"""Continue a stopped child after telling it to end, since it handles no signal until then."""

from collections.abc import Iterator

from hangcheck.experiments.cure.draft import Draft
from hangcheck.experiments.cure.hang import LocatedHang
from hangcheck.experiments.cure.source import MethodCall, last_name

NAME = "SIGCONT after the signal"
KINDS = ("stopped",)
_ENDING_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT")


def _asks_to_end(call: MethodCall) -> bool:
    arguments = call.node.args
    return call.method == "terminate" or (
        bool(arguments) and last_name(arguments[-1]) in _ENDING_SIGNALS
    )


def propose(hang: LocatedHang) -> Iterator[Draft]:
    for call in filter(
        _asks_to_end, hang.method_calls("terminate", "send_signal", "kill", "killpg")
    ):
        source = call.source
        draft = Draft(source, f"send SIGCONT after the signal of line {call.node.lineno}")
        if call.node.args:  # The same call will do, with another signal as its last argument.
            function = source.text(call.function)
            arguments = list(map(source.text, call.node.args[:-1]))
        elif hang.runs_in("subprocess"):
            function = f"{call.receiver}.send_signal"
            arguments = []
        else:  # A process of `multiprocessing` has no `send_signal`.
            function = draft.import_name("os.kill")
            arguments = [f"{call.receiver}.pid"]
        arguments.append(draft.import_name("signal.SIGCONT"))
        draft.add_after(call.statement, f"{function}({', '.join(arguments)})")
        yield draft
