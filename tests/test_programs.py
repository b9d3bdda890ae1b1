"""One labelled program for each mechanism, run for real. benchmarks/programs.py runs them all."""

import json

import pytest
import subjects
from support import EAGER

QUICK = [
    "pthread_mutex_ring_of_three", "flocks_in_opposite_order", "asyncio_semaphore_nested_gather",
    "sigchld_handler_takes_journal_lock", "feeder_blocks_joined_child", "fork_during_import",
    "pool_task_exits_under_imap", "subscriber_blocks_on_own_loop", "stored_generator_keeps_lock",
]  # fmt: skip
SLOW = [
    "asyncio_reads_stdout_before_stderr", "background_master_keeps_stdout", "checksum_opens_fifo",
    "background_step_stopped_by_sigttou", "manager_locks_in_opposite_order",
    "barrier_one_party_short", "endless_membership_test_holds_gil", "native_mutex_awaited_with_gil",
    "status_poll_misses_final_state", "read_loop_spins_after_close", "pool_respawns_while_polled",
    "consumer_tasks_die_unread", "fork_after_polars_pool", "grpc_only_worker_calls_itself",
    "grpc_done_callback_waits", "urllib3_pool_unread_responses", "tqdm_lock_lost_before_update",
    "jax_callback_reads_own_output", "dict_config_and_emit_ring", "finaliser_takes_table_lock",
    "close_registered_with_atexit", "forkserver_child_exits_pipe_kept",
    "prompt_on_private_terminal", "response_without_length", "uneven_shards_extra_barrier",
    "default_executor_starved", "consumer_fills_own_queue",
]  # fmt: skip
NOISY = [
    ("prefetcher_dies_of_value_error", "telemetry"), ("outer_steps_fill_executor", "probed"),
    ("join_before_large_result", "pulse"), ("token_and_connection_lock_tasks", "churn"),
    ("last_rank_one_batch_short", "telemetry"), ("fork_while_sender_holds_lock", "probed"),
]  # fmt: skip
slow = pytest.mark.slow


def check(lab, label, done):
    assert done.status == 124 and subjects.kind_is_right(label, done.diagnosis["kind"]), done.err
    assert subjects.line_is_right(label, done.diagnosis["blame"]["file"], done.line), done.err
    assert done.report["outcome"] == "hung" or not label["provable"], done.err
    assert lab.survivors() == []


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=slow) for name in SLOW)])
def test_hang(lab, name):
    label = subjects.BY_NAME[name]
    timeout = 90 if label["provable"] else subjects.time_to_hang(label)
    check(lab, label, subjects.run(lab, label, "--timeout", str(timeout)))


@slow
@pytest.mark.parametrize(("name", "beside"), NOISY)
def test_hang_beside_a_background(lab, name, beside):
    label = subjects.BY_NAME[name]
    check(lab, label, subjects.run(lab, label, "--timeout", "90", "--end-if-stuck", beside=beside))


@slow
@pytest.mark.parametrize("label", subjects.HEALTHY, ids=lambda label: label["name"])
def test_healthy(lab, label):
    """Each has a waker of its own, and the first promise is worth running them all."""
    stall = ("--stall", str(label["stall"])) if "stall" in label else ()
    done = subjects.run(lab, label, "--end-if-stuck", *stall)
    assert (done.status, done.out) == (0, label.get("stdout", done.out)), done.err
    # One that waits for over 10 s may have been given the notice.
    assert all(json.loads((each / "report.json").read_text())["cleared"] for each in lab.folders())


@slow
@pytest.mark.parametrize("sort", ["thread", "task", "process", "future", "job"])
def test_work_that_keeps_ahead_of_a_slow_walk_gives_no_proof(lab, sort):
    lab.program = EAGER
    done = subjects.run(lab, subjects.BY_NAME[f"{sort}_relay_too_fast_to_read"], "--end-if-stuck")
    assert (done.status, done.out) == (0, "done\n"), done.err


CALLBACK_BESIDE_FULL_PIPE = """
import multiprocessing, os
from concurrent.futures import ProcessPoolExecutor
callback_began, go = os.pipe(), os.pipe()
def large_result():
    os.write(go[1], b"x")
    os.read(callback_began[0], 1)
    return bytes(1 << 20)
def follow_up(_):
    os.write(callback_began[1], b"xx")
    pool.submit(int).result()
pool = ProcessPoolExecutor(3, multiprocessing.get_context("fork"))
pool.submit(os.read, go[0], 1).add_done_callback(follow_up)
for future in [pool.submit(large_result), pool.submit(large_result)]:
    future.result()
"""


@slow
def test_workers_that_back_up_behind_a_process_pools_callback_do_not_hide_it(lab):
    """One worker fills the pipe of results, and the other waits for that pipe's lock."""
    done = lab.run(CALLBACK_BESIDE_FULL_PIPE)
    assert (done.verdict, done.line) == (("hung", "callback-deadlock", "proven"), 11), done.err
