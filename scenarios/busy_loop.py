# /// script
# dependencies = []
#
# [tool.hangcheck]
# title = "A reader takes the end of a file for a pause"
# kind = "busy-loop"
# timeout = "6s"
# ///
"""The stream ends before the terminator. The cure (--fixed) is to stop at an empty read."""

import os
import sys

reader, writer = os.pipe()
os.write(writer, b"a reply cut short")
os.close(writer)
fixed = "--fixed" in sys.argv
reply = b""
while not reply.endswith(b"\n"):
    chunk = os.read(reader, 64)
    if fixed and not chunk:
        break
    reply += chunk
print("done", reply)
