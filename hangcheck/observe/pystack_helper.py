"""Print a process's native stacks as JSON: `pystack_helper.py PID SECONDS`.

pystack's own command has no JSON output. This runs as a process of its own, so that a crash or a
hang of pystack's is not hangcheck's.
"""

import json
import logging
import signal
import sys

_MOST_FRAMES = 60
_MOST_SYMBOL_CHARACTERS = 200


def main() -> None:
    signal.alarm(int(sys.argv[2]))  # The kernel lets the target go when its tracer dies.
    logging.disable()
    try:
        from pystack.engine import NativeReportingMode, get_process_threads

        threads = get_process_threads(int(sys.argv[1]), native_mode=NativeReportingMode.ALL)
        stacks = {}
        for thread in threads:
            innermost_first = thread.native_frames[::-1][:_MOST_FRAMES]
            stacks[thread.tid] = [each.symbol[:_MOST_SYMBOL_CHARACTERS] for each in innermost_first]
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
    json.dump(stacks, sys.stdout)


if __name__ == "__main__":
    main()
