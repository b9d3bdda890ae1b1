"""Waits for a GPU or TPU, and the threads that spin beside them, on made-up snapshots."""

import pytest

from hangcheck.diagnose import Verdict
from hangcheck.model.snapshot import Activity, Frame, Process, Snapshot, Syscall, Thread


def line(*calls, number=9):
    return Frame("/job/train.py", number, "<module>", user=True, calls=list(calls))


def inside(module, function):
    return Frame(f"/site-packages/{module.replace('.', '/')}.py", 1, function, module)


def spinning(*frames, moved=False):
    activity = Activity(1, cpu=1, moved=moved, quiet=0 if moved else 5)
    return Thread(0, "python", state="running", frames=list(frames), activity=activity)


def blocked(*frames, call="futex"):
    activity, syscall = Activity(1, ran=False, quiet=5), Syscall(call, timed=call == "sleep")
    return Thread(0, state="blocked", frames=list(frames), syscall=syscall, activity=activity)


def native(name="python"):
    thread = spinning(moved=True)
    thread.name = name
    return thread


def process(*threads, pid=10, **fields):
    for index, thread in enumerate(threads):
        thread.tid, thread.main = pid + index, not index
    fields = {"libraries": ["CUDA"], "devices": ["/dev/nvidia0"]} | fields
    return Process(pid, name="python", python="3.12", threads=list(threads), **fields)


def verdict(*threads, **fields):
    return Verdict(Snapshot([process(*threads, **fields)]))


def job(*mains):
    ranks = [
        process(main, native(), pid=10 * (rank + 1), ppid=1, rank=rank, world=len(mains))
        for rank, main in enumerate(mains)
    ]
    launcher = Process(1, name="launcher", threads=[blocked(call="child")])
    launcher.threads[0].tid, launcher.threads[0].main = 1, True
    return Verdict(Snapshot([launcher, *ranks]))


SYNCHRONISING = {
    "synchronize": [inside("torch.cuda", "synchronize"), line()],
    "an event": [inside("torch.cuda.streams", "Event.synchronize"), line()],
    "a tensor's method": [line("torch.Tensor.item")],
    "a method of a result": [line("?.sum", "?.item")],
    "an operator": [line("torch.Tensor.?")],
    "JAX's method": [line("jaxlib._jax.ArrayImpl.block_until_ready")],
    "JAX's fetch": [inside("jax._src.array", "_value"), line()],
    "CuPy": [line("cupy.cuda.stream.Stream.synchronize")],
    "ctypes": [line("ctypes._FuncPtr", "?.cuStreamSynchronize")],
}


@pytest.mark.parametrize("waiting", [spinning, blocked])
@pytest.mark.parametrize("frames", SYNCHRONISING.values(), ids=SYNCHRONISING)
def test_a_thread_that_stays_in_a_synchronising_call_waits(frames, waiting):
    found = verdict(waiting(*frames), native(), native("worker"))
    assert not found.progressing and found.diagnosis.kind == "external-wait"
    assert "waits for the device" in found.diagnosis.summary and not found.diagnosis.fixes


@pytest.mark.parametrize("lacks", ["devices", "libraries"])
def test_the_same_call_computes_with_no_device_or_no_driver(lacks):
    assert verdict(spinning(line("torch.Tensor.item")), **{lacks: []}).progressing


def test_python_code_that_advances_is_progress():
    assert verdict(spinning(line("torch.Tensor.item"), moved=True)).progressing


@pytest.mark.parametrize(
    "frames",
    [
        [line("_hashlib.pbkdf2_hmac", "torch.Tensor.?")],
        [line("numpy.ndarray.?", "torch.Tensor.?")],
        [inside("jax._src.compiler", "backend_compile"), line()],
        [inside("torch.serialization", "save"), line()],
    ],
)
def test_work_on_the_host_is_progress(frames):
    assert verdict(spinning(*frames), rank=0, world=2).progressing


@pytest.mark.parametrize("world", [0, 2])
def test_a_launch_waits_only_in_a_rank(world):
    found = verdict(spinning(inside("torch.nn.modules.linear", "forward"), line()), world=world)
    assert found.progressing == (not world)


@pytest.mark.parametrize(
    ("call", "name", "progressing"),
    [
        ("sleep", "python", False),
        ("sleep", "NCCL Progress 0", False),
        ("sleep", "checkpointer", True),
        ("futex", "python", True),
    ],
)
def test_native_threads_count_if_they_may_be_a_pools(call, name, progressing):
    assert verdict(blocked(line(), call=call), native(name)).progressing == progressing


def test_a_compilers_threads_are_progress():
    main = blocked(inside("jax._src.compiler", "backend_compile"), line())
    assert verdict(main, native(), libraries=["JAX", "libtpu"], rank=0, world=2).progressing


@pytest.mark.parametrize(
    "frames",
    [
        [line("torch.Tensor.item")],
        [inside("torch.distributed.distributed_c10d", "barrier"), line()],
    ],
)
def test_the_rank_that_does_not_wait_for_its_device_is_the_culprit(frames):
    found = job(spinning(*frames), blocked(line(number=4), call="sleep"), spinning(*frames))
    assert not found.progressing
    assert (found.diagnosis.kind, found.diagnosis.ranks) == ("collective-mismatch", [1])


def test_a_job_goes_on_while_one_rank_works():
    found = job(spinning(line("torch.Tensor.item")), spinning(line(number=4), moved=True))
    assert found.progressing and found.diagnosis.kind == "slow"


@pytest.mark.parametrize(("name", "progressing"), [("TP_SHM_reactor", False), ("python", True)])
def test_the_reactor_of_torch_rpc_is_no_progress(name, progressing):
    found = verdict(blocked(line()), native(name), libraries=["PyTorch"], devices=[])
    assert found.progressing == progressing
