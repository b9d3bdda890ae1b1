"""What the source says would end a wait, and how a function can get past that line."""

import ast
import textwrap

import pytest

from hangcheck.model.snapshot import Process, Snapshot
from hangcheck.observe.files import Files
from hangcheck.observe.leads.position import positions_at
from hangcheck.observe.leads.search import add_leads
from hangcheck.observe.portable import PortableInspector


def line_of(source, mark):
    return next(n for n, text in enumerate(source.split("\n"), 1) if text.endswith(f"# {mark}"))


@pytest.mark.parametrize(
    ("body", "keywords"),
    [
        ("work()\ndone.set()  # here", []),
        ("if a:\n    if b: done.set()  # here", ["if", "if"]),
        ("if a:\n    return\ndone.set()  # here", ["return"]),
        ("try:\n    return work()\nfinally:\n    done.set()  # here", []),
        ("try:\n    work()\nexcept OSError:\n    done.set()  # here", ["except"]),
        ("for a in b:\n    if a:\n        continue\n    done.set()  # here", ["continue"]),
        ("for a in b:\n    if a:\n        break\ndone.set()  # here", []),
        ("def inner():\n    return\ndone.set()  # here", []),
        ("match a:\n    case 1:\n        done.set()  # here", ["case"]),
    ],
)
def test_the_ways_round_a_line(body, keywords):
    source = "def finish():\n" + textwrap.indent(body, "    ")
    position = positions_at(ast.parse(source), line_of(source, "here"))[-1]
    assert [bypass.keyword for bypass in position.bypasses()] == keywords


def leads(tmp_path, source):
    (tmp_path / "app.py").write_text(source)
    files, process = Files(str(tmp_path)), Process(1)
    snapshot, frame = Snapshot([process]), files.frame("app.py", line_of(source, "waits"), "wait")
    add_leads(snapshot, [(process, [frame])], {}, files, PortableInspector())
    return snapshot.leads


def suppliers(tmp_path, source):
    found = leads(tmp_path, source)
    return {found.statements[i].action: m for n in found.needs for i, m in n.suppliers.items()}


def test_a_future_is_followed_through_the_list_that_keeps_it(tmp_path):
    source = """
class Gate:
    async def wait(self):
        mine = loop.create_future()
        self._queued.append(mine)
        await mine  # waits
    def open(self):
        for each in list(self._queued):
            each.set_result(None)
    def other(self):
        self._closed.set_result(None)
"""
    assert suppliers(tmp_path, source) == {"each.set_result()": "related name"}


@pytest.mark.parametrize(
    ("awaited", "is_followed"),
    [
        ("asyncio.shield(self.reply)", True),
        ("wait_for(shield(self.reply), self.limit)", True),
        ("asyncio.gather(other(), self.reply)", True),
        ("asyncio.wrap_future(self.reply)", True),
        ("self.describe(self.reply)", False),
    ],
)
def test_a_future_is_followed_through_the_asyncio_function_that_wraps_it(
    tmp_path, awaited, is_followed
):
    source = f"""
class Call:
    async def fetch(self):
        return await {awaited}  # waits
    def answer(self):
        self.reply.set_result(1)
"""
    expected = {"self.reply.set_result()": "same name"} if is_followed else {}
    assert suppliers(tmp_path, source) == expected


def test_a_set_with_a_value_and_another_functions_variable_are_not_the_event(tmp_path):
    source = """
def wait(ready):
    ready.wait()  # waits
def measure(ready):
    ready.set(3)
def unrelated():
    ready = Event()
    ready.set()
"""
    assert suppliers(tmp_path, source) == {"ready.set()": "any"}


def test_only_an_assignment_that_could_end_the_loop_counts(tmp_path):
    source = """
class Pump:
    def __init__(self):
        self.stopped = None
    def wait(self):
        while not self.stopped and self.backlog:
            sleep(1)  # waits
    def start(self):
        self.stopped = False
    def stop(self):
        self.stopped = True
    def take(self):
        return self.backlog.pop()
"""
    assert set(suppliers(tmp_path, source)) == {"self.stopped = True", "return self.backlog.pop()"}


def test_a_call_of_an_inner_function_with_the_same_name_is_no_caller(tmp_path):
    source = """
def wait(done):
    done.wait()  # waits
def write(done):
    done.set()
def flush(done):
    write(done)  # calls
def other():
    def write(): pass
    write()
"""
    found = leads(tmp_path, source)
    callers = [found.statements[index].line for index in found.statements[0].callers]
    assert callers == [line_of(source, "calls")]
