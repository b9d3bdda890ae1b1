"""Run a command with the calls refused that Docker's default seccomp profile refuses.

python platforms/like_docker.py hangcheck smoke
"""

import ctypes
import errno
import os
import platform
import sys

# Of those that the profile leaves out or gives only with a capability, these are the ones that
# hangcheck, a dumper or an event loop may try: unshare, setns, kcmp, bpf, perf_event_open, the
# three of io_uring, and pidfd_getfd.
REFUSED = {"x86_64": (272, 308, 312, 321, 298), "aarch64": (97, 268, 272, 280, 241)}
EVERYWHERE = (425, 426, 427, 438)
LOAD, JUMP_IF_EQUAL, RETURN, ERROR, ALLOW = 0x20, 0x15, 6, 0x50000, 0x7FFF0000
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2

if __name__ == "__main__":
    rows = [(LOAD, 0, 0, 0)]
    for number in (*REFUSED[platform.machine()], *EVERYWHERE):
        rows += [(JUMP_IF_EQUAL, 0, 1, number), (RETURN, 0, 0, ERROR | errno.EPERM)]
    rows.append((RETURN, 0, 0, ALLOW))
    words = (ctypes.c_uint64 * len(rows))(*(c | t << 16 | f << 24 | k << 32 for c, t, f, k in rows))
    program, libc = (ctypes.c_uint64 * 2)(len(rows), ctypes.addressof(words)), ctypes.CDLL(None)
    if libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) or libc.prctl(SET_SECCOMP, FILTER, program, 0, 0):
        sys.exit("the filter could not be installed")
    os.execvp(sys.argv[1], sys.argv[1:])
