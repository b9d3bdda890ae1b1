"""Tell whether a pasted frame is the user's code or a library's, and name the library's module.

The dump may come from another machine, so there is only the path to go by. That may be cut short by
the tool, as py-spy does, or trimmed by hand. A path that is not recognised counts as the user's.
"""

import functools
import re
import sys
from dataclasses import replace

from hangcheck.model import paths
from hangcheck.model.snapshot import Frame

# With no folder to go by, these names of the standard library are more often a program's own files.
_COMMON_FILE_NAMES = """
    calendar chunk cmd code crypt numbers operator parser pipes platform profile secrets
    statistics symbol test this token trace types
"""
_PYTHON_2_NAMES = {"Queue": "queue", "SocketServer": "socketserver", "httplib": "http.client"}
_STANDARD = {*sys.stdlib_module_names, *_PYTHON_2_NAMES} - set(_COMMON_FILE_NAMES.split())
_WELL_KNOWN_PACKAGES = """
    IPython MySQLdb OpenSSL PIL PyQt5 PyQt6 PySide2 PySide6 _pytest accelerate aiohttp airflow
    amqp anyio apscheduler asgiref asyncpg billiard boto3 botocore cassandra celery cheroot click
    confluent_kafka cv2 dask datasets debugpy deepspeed distributed django docker elasticsearch
    eventlet execnet fastapi fasteners filelock flask fsspec gevent google greenlet grpc gunicorn
    h5py httpcore httplib2 httpx huggingface_hub ipykernel jax jaxlib joblib kafka kazoo kombu
    kubernetes ldap3 lightning lockfile loguru loky matplotlib mpi4py multiprocess mxnet mysql
    numba numpy opentelemetry paho pandas paramiko pexpect pg8000 pika playwright pluggy polars
    portalocker prometheus_client psycopg psycopg2 psycopg_pool py4j pyarrow pymongo pymysql
    pyspark pytest pytorch_lightning ray redis regex requests rich s3transfer scipy selenium
    sentry_sdk serial sklearn sqlalchemy starlette tensorflow tokenizers torch tornado tqdm
    transformers trio twisted urllib3 uvicorn uvloop waitress wandb watchdog websocket websockets
    werkzeug xdist zmq
"""
_LIBRARY_FILES = _STANDARD | {"pytest_timeout"}
_LIBRARY_FOLDERS = _LIBRARY_FILES | set(_WELL_KNOWN_PACKAGES.split())
# .../site-packages/shop/db.py      python3.8/queue.py      C:/Python311/Lib/queue.py
_LIBRARY_ROOT = re.compile(
    r"(?:.*/|^)(?:(?:site|dist)-packages|[^/]+\.egg|(?P<standard>python\d\.?\d+t?(?:\.zip)?|[Ll]ib))/"
    r"(?P<rest>.+)"
)
# .../queue.py      <venv>/queue.py      $PREFIX/queue.py
_TRIMMED_START = re.compile(r"(?:.*/)?(?:\.{3,}|…|<[^/]+>|\[[^/]+\]|\*+|\$\w+)/")
# These paths are a library's in whatever folder they lie.
_UNMISTAKABLE = re.compile(
    r"/((?:concurrent/futures|jax/_src|torch/(?:distributed|utils/data|nn/modules))/.+"
    r"|multiprocessing/(?:pool|process|queues|synchronize|connection|popen_fork)\.py)$"
)

_SAME_AS = {**_PYTHON_2_NAMES, "multiprocess": "multiprocessing"}
"""`multiprocess` is a fork of multiprocessing that keeps its functions."""
_TELLING_FUNCTIONS = {
    "concurrent.futures._base": "result exception as_completed result_iterator _result_or_cancel "
    "_invoke_callbacks wait",
    "concurrent.futures.thread": "_worker _python_exit",
    "concurrent.futures.process": "_process_worker wait_result_broken_or_wakeup",
    "asyncio.base_events": "run_forever run_until_complete _run_once",
    "multiprocessing.pool": "_handle_workers _handle_tasks _handle_results _wait_for_updates",
    "multiprocessing.connection": "_recv _recv_bytes recv_bytes _send_bytes",
    "multiprocessing.popen_fork": "_launch poll wait",
    "multiprocessing.process": "_bootstrap",
    "multiprocessing.queues": "_feed _finalize_join",
    "multiprocessing.synchronize": "__enter__ wait",
    "logging.__init__": "callHandlers _acquireLock",
}
"""The functions that give away a file of the standard library that is printed with no folder."""
_MODULE_BY_FILE_AND_FUNCTION = {
    (f"{module.rpartition('.')[2]}.py", name): module.removesuffix(".__init__")
    for module, names in _TELLING_FUNCTIONS.items()
    for name in names.split()
}


def _dotted_name(path: str) -> str:
    name = re.sub(r"\.py[cx]?$", "", path)
    # Markdown takes the underscores of `__init__` for bold type.
    return re.sub(r"/(__|\*\*)?init(__|\*\*)?$", "", name).replace("/", ".")


def _is_library_path(path: str) -> bool:
    top, _, rest = path.partition("/")
    return top in _LIBRARY_FOLDERS if rest else top.removesuffix(".py") in _LIBRARY_FILES


@functools.lru_cache(maxsize=4096)
def _library_module(file: str) -> str:
    """Return the dotted name of the library module in this file, or "" for any other file."""
    path = re.sub(r"\\+", "/", file)
    if module := paths.library_module(path):
        is_mangled_init = module.endswith(("init", "**"))
        return _dotted_name(module.replace(".", "/")) if is_mangled_init else module
    # A user's own folder may be called `lib` too, so there the name has to be known.
    root = _LIBRARY_ROOT.match(path)
    if root and (not root["standard"] or _is_library_path(root["rest"])):
        return _dotted_name(root["rest"])
    if unmistakable := _UNMISTAKABLE.search(path):
        return _dotted_name(unmistakable[1])
    if trimmed := _TRIMMED_START.match(path):
        path = path[trimmed.end() :]
    return _dotted_name(path) if _is_library_path(path) else ""


def make_frame(file: str, line: int, function: str, source: str = "") -> Frame:
    top, dot, rest = _library_module(file).partition(".")
    module = _SAME_AS.get(top, top) + dot + rest
    is_typed_in = file.startswith(("<ipython-input", "<cell", "<stdin", "<python-input"))
    is_generated = file.startswith("<") and not file.endswith(".py") and not is_typed_in
    return Frame(file, line, function, module, not module and not is_generated, source)


def recognise_folderless_files(frames: list[Frame]) -> None:
    """Find files of the standard library that a stack names with no folder, such as `thread.py`.

    One telling function is enough. The stack's other frames in that file are then changed too.
    """
    module_by_file = {}
    for frame in frames:
        if frame.user:
            name = frame.file.rpartition(".../")[2]
            if module := _MODULE_BY_FILE_AND_FUNCTION.get((name, frame.name)):
                module_by_file[frame.file] = module
    if module_by_file:
        for index, frame in enumerate(frames):
            if frame.file in module_by_file:
                frames[index] = replace(frame, module=module_by_file[frame.file], user=False)
