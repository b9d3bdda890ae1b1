"""The agent's history: what it records of real programs, and that no program can tell."""

import textwrap

import pytest
from support import PYTHON, one_quick

from hangcheck import agent

HEAD = "import asyncio, concurrent.futures, logging, multiprocessing, queue, sys, threading\n"
HANGS = {
    "logged in a thread": (
        """
        results = queue.Queue()
        def work():
            try:
                results.put(int("x"))
            except ValueError:
                logging.exception("no result")
        threading.Thread(target=work, name="worker").start()
        results.get()
        """,
        ["thread worker raised ValueError: invalid literal", "at program.py:6"],
    ),
    "a future that no one reads": (
        """
        done, pool = threading.Event(), concurrent.futures.ThreadPoolExecutor()
        def work():
            {}["key"]
            done.set()
        pool.submit(work)
        done.wait()
        """,
        ["raised KeyError: key at program.py:5"],
    ),
    "a loop's callback": (
        """
        async def main():
            done = asyncio.Event()
            def finish():
                1 / 0
                done.set()
            asyncio.get_running_loop().call_soon(finish)
            await done.wait()
        asyncio.run(main())
        """,
        ["raised ZeroDivisionError", "at program.py:6"],
    ),
    "a feeder": (
        """
        results = multiprocessing.Queue()
        results.put(threading.Lock())
        results.get()
        """,
        ["QueueFeederThread raised TypeError", "pickle '_thread.lock'"],
    ),
    "the feeder of a child that has ended": (
        """
        context = multiprocessing.get_context("fork")
        results = context.Queue()
        child = context.Process(target=lambda: results.put(threading.Lock()))
        child.start()
        child.join()
        results.get()
        """,
        ["QueueFeederThread of process", "pickle '_thread.lock'"],
    ),
    "a dead child": (
        """
        def work(results):
            raise ValueError("bad shard")
        if __name__ == "__main__":
            context = multiprocessing.get_context("spawn")
            results = context.Queue()
            context.Process(target=work, args=(results,)).start()
            results.get()
        """,
        ["died at program.py:4 of ValueError: bad shard"],
    ),
    "a dead command": (
        """
        import os, subprocess
        if sys.argv[1:]:
            raise ValueError("bad flag")
        reader, writer = os.pipe()
        subprocess.run([sys.executable, __file__, "child"], stdout=writer)
        os.read(reader, 1)
        """,
        ["died at program.py:5 of ValueError: bad flag"],
    ),
    "a main thread that cannot exit": (
        """
        jobs = queue.Queue()
        threading.Thread(target=jobs.get).start()
        raise ValueError("bad flag")
        """,
        ["raised ValueError: bad flag at program.py:5"],
    ),
    "a cancelled task": (
        """
        async def fill(jobs):
            await asyncio.sleep(60)
            await jobs.put(1)
        async def main():
            jobs = asyncio.Queue()
            filler = asyncio.create_task(fill(jobs), name="filler")
            await asyncio.sleep(0)
            filler.cancel()
            await jobs.get()
        asyncio.run(main())
        """,
        ["task filler was cancelled at program.py:4"],
    ),
}
HEALTHY = {
    "lifetimes": """
        import logging, traceback
        class Noisy:
            def __del__(self):
                print("freed")
        def inner(item):
            raise ValueError("some text")
        def outer():
            item, other = Noisy(), Noisy()
            try:
                inner(other)
            except ValueError as error:
                logging.exception("failed")
                del item, other
                print("one is gone")
                traceback.clear_frames(error.__traceback__)
                print("both are gone")
        outer()
    """,
    "locals and tracers": """
        import sys, traceback
        def holds():
            kept, later = locals(), 1
            try:
                1 / 0
            except Exception:
                traceback.print_exc()
            print(sorted(kept), later)
        def is_traced(before):
            value, trace = 1, lambda *_: trace
            def start():
                sys._getframe(1).f_trace = trace
                sys.settrace(trace)
            before and start()
            try:
                [][0] if before else {}[0]
            except Exception:
                traceback.print_exc()
            start()
            print(value)
            sys.settrace(None)
        holds(), is_traced(True), is_traced(False)
    """,
    "proxies": """
        import traceback
        class Lazy:
            __dict__ = property(lambda self: print("evaluated") or {})
        class Error(Exception):
            __context__ = property(lambda self: print("asked"))
        def fail(proxy):
            raise Error("some text")
        try:
            fail(Lazy())
        except Error:
            traceback.print_exc()
    """,
    "imports and hooks": """
        import sys
        print("traceback" in sys.modules, len(sys.meta_path), sys.excepthook is sys.__excepthook__)
        import inspect, pickle, traceback
        print(inspect.signature(traceback.format_exception))
        print(pickle.loads(pickle.dumps(traceback.print_exception)) is traceback.print_exception)
        sys.version_info >= (3, 11) and traceback.format_exception()
    """,
    "stacks of callbacks": """
        import traceback
        from concurrent.futures import Future
        from unittest import mock
        future = Future()
        future.add_done_callback(lambda _: traceback.print_stack())
        try:
            1 / 0
        except Exception as error:
            future.set_exception(error)
        mock.create_autospec(Future)().set_exception(ValueError())
    """,
    "a thread's tracer": """
        import threading
        threading.setprofile(lambda *_: threading.current_thread())
        worker = threading.Thread(target=int)
        worker.start(), worker.join()
        print(len(threading.enumerate()))
    """,
    "a waker behind a future's callback": """
        import concurrent.futures, threading, time
        def start():
            done, future = threading.Event(), concurrent.futures.Future()
            future.add_done_callback(lambda _: done.set())
            threading.Thread(target=lambda: (time.sleep(2), future.set_result(1))).start()
            return done
        print(start().wait())
    """,
    "an interrupt": "raise KeyboardInterrupt",
}


def hang(lab, code, **options):
    return lab.run(HEAD + textwrap.dedent(code), "--stall", "2", **options)


@pytest.mark.parametrize("name", one_quick(HANGS))
def test_the_verdict_names_the_exception(lab, name):
    code, parts = HANGS[name]
    summary = hang(lab, code).diagnosis["summary"]
    assert all(part in summary for part in parts), summary


@pytest.mark.slow
def test_on_each_interpreter(lab, python):
    for name in ("logged in a thread", "a future that no one reads", "a dead child"):
        code, parts = HANGS[name]
        done = hang(lab, code, python=[python.executable])
        assert all(part in done.diagnosis["summary"] for part in parts), done.err
        past = done.report["snapshot"]["processes"][0].get("past", [])
        assert "thread" not in name or [e["what"] for e in past] == ["start", "exception", "end"]
    for code in HEALTHY.values():
        assert_same(lab, code, python.executable)


def assert_same(lab, code, python=PYTHON):
    bare, watched = lab.call(python, lab.write(code)), lab.run(code, python=[python])
    assert (watched.status, watched.out, watched.err) == (bare.status, bare.out, bare.err)


@pytest.mark.parametrize("name", one_quick(HEALTHY))
def test_a_healthy_program_cannot_tell(lab, name):
    assert_same(lab, HEALTHY[name])


@pytest.mark.slow
@pytest.mark.parametrize("patch", ["gevent.monkey.patch_all", "eventlet.monkey_patch"])
def test_a_patched_program_cannot_tell(lab, patch):
    code = f"""
        import {patch.rpartition(".")[0]}; {patch}()
        import concurrent.futures, logging, threading
        def work():
            try:
                1 / 0
            except Exception:
                logging.exception("failed")
                raise
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            print([pool.submit(work).exception() for _ in range(3)], threading.active_count())
    """
    assert_same(lab, code)


def test_only_a_normal_end_is_an_end(lab):
    code = """
        def quits(): pass
        for target in (quits, lambda: 1 / 0):
            threading.Thread(target=target).start()
        queue.Queue().get()
    """
    report = hang(lab, code).report
    (end,) = (e for e in report["snapshot"]["processes"][0]["past"] if e["what"] == "end")
    assert [(frame["function"], frame["line"]) for frame in end["frames"]] == [("quits", 3)]
    assert 0 < end["time"] - report["started"] < report["seconds"]


def test_a_secret_in_a_handled_exception_is_masked(lab):
    code = """
        results = queue.Queue()
        def work():
            password = "".join(reversed("9x7Kq2mZp4Lw"))
            try:
                results.put(int(password))
            except ValueError:
                logging.disable(), __import__("traceback").format_exc()
        threading.Thread(target=work).start()
        results.get()
    """
    done = hang(lab, code)
    assert "invalid literal" in done.diagnosis["summary"]
    assert "wL4pZm2qK7x9" not in f"{done.report} {done.err}"


def in_agent(lab, code):
    """Run a program with the agent and no watchdog. The journal is the lab's folder."""
    environment = agent.environment_with_agent({}, agent.settings_variable(str(lab.path), 0))
    return lab.call(PYTHON, lab.write(code), env=environment)


def test_a_flood_is_bounded_and_the_last_exception_still_counts(lab):
    code = """
        import traceback
        for count in range(2000):
            try:
                exec(compile("1 / 0", f"place{count % 100}", "exec"))
            except Exception:
                traceback.format_exc()
        raise KeyError("the last")
    """
    in_agent(lab, code)
    lines = [line for path in lab.path.glob("*.raised*") for line in path.read_text().splitlines()]
    assert len(lines) < 40 and sum("the last" in line for line in lines) == 1


def test_uninstall_puts_everything_back(lab):
    code = """
        import _signal, _thread, concurrent.futures, importlib, sys, traceback
        _signal._hangcheck_agent.uninstall()
        for each in (
            sys.excepthook, sys.__excepthook__, traceback.format_exception,
            _thread.get_native_id, getattr(_thread, "_set_sentinel", None),
            vars(concurrent.futures.Future)["_invoke_callbacks"],
        ):
            assert not hasattr(each, "__wrapped__"), each
        assert importlib._bootstrap._verbose_message.__name__ == "_verbose_message"
    """
    done = in_agent(lab, code)
    assert (done.status, done.err) == (0, "")
