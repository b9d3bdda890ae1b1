"""What a live thread can reach, read from a real process's memory."""

import itertools
import textwrap

import pytest
from support import PYTHON, READY, until

from hangcheck import agent
from hangcheck.observe.observer import Observer
from hangcheck.observe.platform import new_tree

PRELUDE = """
import collections, contextvars, functools, gc, itertools, logging, operator, os, queue, sched
import signal, sys, threading, time, types, weakref
never = threading.Event()
def awaited(name):
    event = threading.Event()
    threading.Thread(target=event.wait, name=name, daemon=True).start()
    return event
def later(action):
    def tick():
        while not never.wait(999):
            pass
        action()
    threading.Thread(target=tick, name="live", daemon=True).start()
"""
# Each gives `later` something to call. Only the routes in REACHED could set the event `it`.
REACHED = {
    "a closure": "return lambda: it.set()",
    "a bound method": "return it.set",
    "a partial": "return functools.partial(threading.Event.set, it)",
    "a default": "return lambda event=it: event.set()",
    "a function's attribute": "f = lambda: f.event.set()\nf.event = it\nreturn f",
    "a global": "global named\nnamed = it\nreturn lambda: named.set()",
    "a dict's key": "d = {it: 1}\nreturn lambda: [e.set() for e in d]",
    "a deque": "d = collections.deque([it])\nreturn lambda: d.pop().set()",
    "a simple queue": "q = queue.SimpleQueue()\nq.put(it)\nreturn lambda: q.get().set()",
    "an iterator": "m = map(threading.Event.set, itertools.chain([it]))\nreturn m.__next__",
    "a generator": "def g(e):\n yield\n e.set()\nh = g(it)\nnext(h)\nreturn h.__next__",
    "a weak reference": "r = weakref.ref(it)\nreturn lambda: r().set()",
    "a finaliser": "t = type('T', (), {})()\nweakref.finalize(t, it.set)\nreturn [t].clear",
    "a slot": "class S: __slots__ = ['e']\ns = S()\ns.e = it\nreturn lambda: s.e.set()",
    "a property": "class P:\n e = property(lambda _: it)\np = P()\nreturn lambda: p.e.set()",
    "a method of a method": "class M:\n def a(self): self.b()\n def b(self): self.e.set()\n"
    "m = M()\nm.e = it\nreturn m.a",
    "an inherited method": "class A:\n def f(self): self.e.set()\n"
    "class B(A):\n def f(self): super().f()\nb = B()\nb.e = it\nreturn b.f",
    "duck typing": "class W:\n def write(self, _): it.set()\nw = W()\nreturn lambda: print(file=w)",
    "a log handler": "h = logging.Handler()\nh.emit = lambda _: it.set()\n"
    "logging.getLogger('x').addHandler(h)\nreturn lambda: logging.getLogger('x').error('')",
    "a scheduler": "s = sched.scheduler()\ns.enter(1, 1, it.set)\nreturn s.run",
    "a thread not started": "return threading.Thread(target=it.set).start",
    "a collector's callback": "gc.callbacks.append(lambda *_: [] and it.set())\nreturn int",
}
UNREACHED = {
    "nothing": "return int",
    "another global": "global unnamed\nunnamed = it\nreturn lambda: never.is_set()",
    "only asking": "return lambda: it.is_set()",
    "another attribute": "class C:\n def beat(self): self.n += 1\n def stop(self): self.e.set()\n"
    "c = C()\nc.n, c.e = 0, it\nreturn c.beat",
    "logging": "return lambda: logging.getLogger('y').info('%s', threading.current_thread().name)",
}
POWERS = {
    "os._exit(0)": "exit",
    "signal.pthread_kill(1, 2)": "signal",
    "os.write(99, b'')": "descriptors",
    "getattr(never, str(1))": "computed",
}
GAPS = {
    "globals()['x']": "globals()",
    "sys.modules['x']": "sys.modules",
    "object.__subclasses__()": "__subclasses__",
    "library.getpid()": "ctypes.CDLL",
    "[item for item in large]": "too many objects",
}


def surveyed(lab, code, python=PYTHON):
    """The threads by name, with the reach of the live ones."""
    env = agent.environment_with_agent({}, agent.settings_variable(str(lab.path), 0))
    env = {name: env[name] for name in ("PYTHONPATH", agent.VARIABLE)}
    child = lab.start(python, lab.write(f"{PRELUDE}{code}\n{READY}never.wait()"), env=env)
    lab.wait_ready()
    observer = Observer(new_tree(child.pid), str(lab.path), str(lab.path))

    def at_rest():
        process = observer.take_snapshot(0).processes[0]
        return all(thread.lock for thread in process.threads) and process

    process = until(at_rest)
    live = [thread for thread in process.threads if thread.name == "live"]
    observer.read_reach(process, live, briefly=False)
    return {thread.name: thread for thread in process.threads}


def check_routes(lab, python):
    code = ""
    for name, body in (REACHED | UNREACHED).items():
        code += f"def route(it):\n{textwrap.indent(body, ' ')}\nlater(route(awaited({name!r})))\n"
    threads = surveyed(lab, code, python)
    reach = threads["live"].reach
    assert (reach.gap, {"signal", "exit"} & set(reach.powers)) == ("", set())
    found = {name for name in REACHED | UNREACHED if threads[name].lock in reach.objects}
    assert found == set(REACHED)


def test_routes(lab):
    check_routes(lab, PYTHON)


@pytest.mark.slow
def test_routes_on_each_interpreter(lab, python):
    check_routes(lab, python.executable)


def test_a_reach_too_long_to_list_has_everything(lab, monkeypatch):
    monkeypatch.setattr("hangcheck.observe.cpython.reach._MOST_LISTED", 0)
    threads = surveyed(lab, "it = awaited('it')\nlater(lambda: it.set())")
    reach = threads["live"].reach
    assert (reach.objects, reach.gap) == ([], "") and reach.has_any({threads["it"].lock})


def test_powers(lab):
    reach = surveyed(lab, "".join(f"later(lambda: {use})\n" for use in POWERS))["live"].reach
    assert set(reach.powers) >= set(POWERS.values())


def test_a_constant_name_is_not_computed(lab):
    assert surveyed(lab, "later(lambda: getattr(never, 'x', None))")["live"].reach.powers == []


@pytest.mark.parametrize("use", GAPS)
def test_what_cannot_be_followed_leaves_a_gap(lab, use, monkeypatch):
    monkeypatch.setattr("hangcheck.observe.cpython.reach._MOST_OBJECTS", 3000)
    code = "import ctypes\nlibrary, large = ctypes.CDLL(None), [[] for _ in range(5000)]\n"
    assert GAPS[use] in surveyed(lab, f"{code}later(lambda: {use})")["live"].reach.gap


def test_only_the_descriptors_that_it_has(lab):
    code = "a, b, c = os.pipe(), os.pipe(), os.pipe()\nfile, number = open(a[1], 'w'), b[1]\n"
    code += (
        "open('pipes', 'w').write(' '.join(os.readlink(f'/dev/fd/{p[0]}') for p in (a, b, c)))\n"
    )
    code += "later(lambda: (file.flush(), open(number, 'w')))"
    found = surveyed(lab, code)["live"].reach.descriptors
    assert [pipe in found for pipe in (lab.path / "pipes").read_text().split()] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("has_run", [False, True])
def test_a_pools_worker_that_runs_between_any_two_walks_leaves_a_gap(lab, monkeypatch, has_run):
    code = "import time; from concurrent.futures import ThreadPoolExecutor as Pool\n"
    child = lab.start(
        PYTHON, lab.write(f"{code}(p := Pool(1)).submit(int).result()\n{READY}time.sleep(999)")
    )
    lab.wait_ready()
    observer = Observer(new_tree(child.pid), str(lab.path))
    until(lambda: all(thread.still for thread in observer.take_snapshot().processes[0].threads))
    (process,) = observer.take_snapshot().processes
    clock = itertools.count(step=has_run)
    monkeypatch.setattr(observer.tree, "thread_clock", lambda *_: next(clock))
    observer.read_reach(process, process.threads[1:], briefly=False)
    assert bool(process.newcomers and process.newcomers.gap) == has_run


@pytest.mark.parametrize(("module", "has_gap"), [("loaded", False), ("unloaded", True)])
def test_a_relative_import_leaves_a_gap_only_if_it_is_not_loaded(lab, module, has_gap):
    (lab.path / "app" / "parts").mkdir(parents=True)
    (lab.path / "app" / "parts" / "loaded.py").write_text("name = 1")
    (lab.path / "app" / "__init__.py").write_text(f"def act(): from .parts.{module} import name")
    gap = surveyed(lab, "import app.parts.loaded\nlater(app.act)")["live"].reach.gap
    assert gap == ("its code imports parts.unloaded, which is not loaded yet" if has_gap else "")


@pytest.mark.slow
def test_a_generator_that_ends_with_its_frame_is_reached(lab, python):
    """The frame never uses the generator, but closes it by dropping the last reference."""
    code = """
        def guard(it):
            try:
                yield
            finally:
                it.set()
        def hold(unused):
            while not never.wait(999):
                pass
        def started(generator):
            next(generator)
            return generator
        def main(events):
            hold(started(guard(events.pop())))
        threading.Thread(target=main, args=[[awaited("it")]], name="live", daemon=True).start()
    """
    threads = surveyed(lab, textwrap.dedent(code), python.executable)
    reach = threads["live"].reach
    assert reach.gap == "" and threads["it"].lock in reach.objects
