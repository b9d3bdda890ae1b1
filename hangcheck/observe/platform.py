"""The seam between platforms: the one place that chooses between Linux's /proc and psutil."""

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
    """HANGCHECK_PLATFORM=portable makes Linux take the path that macOS takes."""
    return sys.platform == "linux" and os.environ.get("HANGCHECK_PLATFORM") != "portable"


def new_tree(root: int = 0) -> Tree:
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
    """The inspector is costly to import, and a program that keeps computing never needs one."""
    if is_linux():
        from hangcheck.observe.linux.inspector import LinuxInspector

        return LinuxInspector(tree)
    from hangcheck.observe.portable import PortableInspector

    return PortableInspector()


def tcp_connections(pids: list[int]) -> "list[Connection]":
    if not is_linux():
        return []
    from hangcheck.model.snapshot import Process
    from hangcheck.observe.linux.descriptors import Descriptors

    return Descriptors(list(map(Process, pids)), set(), thorough=False).tcp_connections()


def read_core(stream: BinaryIO, name: str, files: "Files") -> "Snapshot":
    from hangcheck.observe.linux import core

    return core.read_core(stream, name, files)
