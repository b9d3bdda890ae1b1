"""Choose between Linux's /proc and psutil. No other module imports `observe/linux/`.

Each implementation is imported only when it is asked for, which keeps the start-up short.
"""

import os
import sys
from typing import TYPE_CHECKING, BinaryIO

from hangcheck.errors import HangcheckError
from hangcheck.observe.sandbox import has_foreign_proc
from hangcheck.observe.tree import Tree

if TYPE_CHECKING:
    from hangcheck.model.hosts import Connection
    from hangcheck.model.snapshot import Snapshot
    from hangcheck.observe.files import Files
    from hangcheck.observe.inspection import Inspector


def is_linux() -> bool:
    """HANGCHECK_PLATFORM=portable makes Linux take the path that macOS takes, so as to test it."""
    return sys.platform == "linux" and os.environ.get("HANGCHECK_PLATFORM") != "portable"


def new_tree(root: int = 0) -> Tree:
    """Return the tree under the process `root`. That may be set later, once it has started."""
    tree: Tree
    if has_foreign_proc():
        raise HangcheckError(
            "/proc belongs to another pid namespace, so no process can be read: mount one for "
            "this namespace, as `unshare --mount-proc` does"
        )
    if is_linux():
        from hangcheck.observe.linux.tree import LinuxTree

        tree = LinuxTree()
    else:
        from hangcheck.observe.portable import PortableTree

        tree = PortableTree()
    tree.root = root
    return tree


def new_inspector(tree: Tree) -> "Inspector":
    if is_linux():
        from hangcheck.observe.linux.inspector import LinuxInspector

        return LinuxInspector(tree)
    from hangcheck.observe.portable import PortableInspector

    return PortableInspector()


def tcp_connections(pids: list[int]) -> "list[Connection]":
    """Return the TCP sockets of these processes, and the connections that await an `accept`."""
    if not is_linux():
        return []
    from hangcheck.model.snapshot import Process
    from hangcheck.observe.linux.descriptors import DescriptorReader

    return DescriptorReader(list(map(Process, pids)), set(), thorough=False).list_tcp_connections()


def read_core(stream: BinaryIO, name: str, files: "Files") -> "Snapshot":
    """Read a Linux core file. `name` is what error messages call it."""
    from hangcheck.observe.linux import core

    return core.read_core(stream, name, files)
