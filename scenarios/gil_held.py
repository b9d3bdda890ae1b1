# /// script
# dependencies = []
#
# [tool.hangcheck]
# title = "A regular expression backtracks with the GIL held"
# kind = "gil-held"
# timeout = "6s"
# ///
"""Not even the main thread's timeout can run. The cure (--fixed) has no nested quantifier."""

import re
import sys
import threading

VERSION = re.compile(r"\d+(\.\d+)*$" if "--fixed" in sys.argv else r"(\d+\.?)+$")


def check(text):
    print("valid:", bool(VERSION.match(text)))


checker = threading.Thread(target=check, args=("1" * 60 + "-rc",), name="checker", daemon=True)
checker.start()
checker.join(timeout=1)
print("done")
