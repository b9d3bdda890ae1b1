"""How a thread or task is keyed and labelled, alike in a diagnosis and in its stacks."""

from hangcheck.model.snapshot import Process, Task, Thread


def actor_key(process: Process, party: Thread | Task) -> str:
    number = f"t{party.tid}" if isinstance(party, Thread) else f"a{party.key}"
    return f"{'' if process.rank is None else f'r{process.rank}-'}p{process.pid}-{number}"


def actor_label(process: Process, party: Thread | Task) -> str:
    """A pasted dump may give no pid; its processes then have negative ones."""
    name = party.name or ("task" if isinstance(party, Task) else "thread")
    return f"{process.pid if process.pid > 0 else process.name} {name}".strip()


def with_noun(noun: str, name: str) -> str:
    """Return "thread reader", but leave a name such as "Thread-1" as it is."""
    return name if name.lower().startswith((noun, "greenlet")) else f"{noun} {name}"


def capital(text: str) -> str:
    """Unlike `str.capitalize`, this leaves the rest of the text as it is."""
    return text[:1].upper() + text[1:]
